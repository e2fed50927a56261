"""What stands in the place of an input whose gate is shut."""
