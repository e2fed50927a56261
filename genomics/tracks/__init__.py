"""Signal around genes: building a dataset with its labels, and the regions of a result."""
