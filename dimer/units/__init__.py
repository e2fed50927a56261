"""What the filters and units inside a network detect, and networks learned without labels.

A unit's number is its place in the layer's flattened output, as in ``result.hidden``.
"""

from dimer.units.autoencoder import sparse_autoencoder
from dimer.units.clusters import FilterClusters, filter_clusters, plot_clusters
from dimer.units.coding import patches, sparse_coding, stacked_rbms
from dimer.units.distortions import invariance
from dimer.units.plots import (
    plot_histograms,
    plot_invariance,
    plot_selectivity,
    plot_stimuli,
    plot_top_stimuli,
)
from dimer.units.stimuli import optimal_stimulus, top_stimuli, unit_model
from dimer.units.thresholds import histograms, selectivity

__all__ = [
    "FilterClusters",
    "filter_clusters",
    "histograms",
    "invariance",
    "optimal_stimulus",
    "patches",
    "plot_clusters",
    "plot_histograms",
    "plot_invariance",
    "plot_selectivity",
    "plot_stimuli",
    "plot_top_stimuli",
    "selectivity",
    "sparse_autoencoder",
    "sparse_coding",
    "stacked_rbms",
    "top_stimuli",
    "unit_model",
]
