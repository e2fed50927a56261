"""DNA, RNA and protein: reading them, and gathering kept bases into named motifs."""
