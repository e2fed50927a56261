"""The layerwise search, `method="layerwise"`: one LP for each layer, from the top down."""

from dimer.search.layerwise.solve import solve

__all__ = ["solve"]
