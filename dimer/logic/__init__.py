"""Rules: all the least sets of parts that are enough, and how the parts work together."""
