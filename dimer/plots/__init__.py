"""Figures of results. Each function returns a matplotlib Figure, to show or to save."""

from dimer.plots.alleles import plot_variants
from dimer.plots.features import plot_features
from dimer.plots.matrix import plot_matrix
from dimer.plots.sweep import plot_sweep

__all__ = ["plot_features", "plot_matrix", "plot_sweep", "plot_variants"]
