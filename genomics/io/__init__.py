"""Readers of genes, intervals and expression tables, and the schemas of their layouts."""
