"""Variants: reading them, scoring them, and naming the motifs that they break or make."""
