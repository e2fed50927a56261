"""What each kind of layer computes. `rules.py` has the table of them all."""
