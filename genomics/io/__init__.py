"""Readers of genes, intervals and expression tables, and the schemas that say how each is laid out."""
