"""Moved to `h5ad`."""

from dimer.data.h5ad import is_anndata as is_anndata
