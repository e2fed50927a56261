"""The one way in for what users give as a model, X and y."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dimer.data.alleles import is_variants
from dimer.data.axes import Axes, shape_of
from dimer.data.columns import with_columns
from dimer.data.dataset import Dataset, as_dataset
from dimer.errors import InputError, listing
from dimer.network import Model
from dimer.network.layout import fits, squeezed


def take_in(
    models: Sequence[Any], X: Any, y: Any, axes: Axes | None = None
) -> tuple[list[Model], Dataset]:
    """The checked models, and X with y as the one Dataset that all later steps read.

    The models are adapted to the layout of X. Where a result has already settled the layout, as
    `axes`, both the models and X are adapted to that.
    """
    if axes is not None:
        checked = [model_for(model, axes) for model in models]
        return checked, _laid_out_as(as_dataset(X, y, axes), axes)
    layouts = [getattr(model, "input_axes", None) for model in models]
    data = with_columns(as_dataset(X, y, layouts[0]), *layouts)
    if is_variants(data):
        models = [with_window_axes(model, data.axes) for model in models]
    checked = [model_for(model, data.axes) for model in models]
    for model in checked:
        model.check_labels(data.y)
    return checked, data


def model_for(model: Any, axes: Axes) -> Model:
    """What the user gave as a model, checked, and taking inputs laid out as `axes`."""
    if not isinstance(model, Model):
        raise InputError(
            f"model is a {type(model).__name__}, not a dimer model. Make one with dimer.load_model "
            "(from a saved file), dimer.from_torch or dimer.from_sklearn."
        )
    if not model.is_number:
        model.check_classifier()
    return model.for_axes(axes)


def with_window_axes(model: Any, axes: Axes) -> Any:
    """The model with its axes named, if it has none and takes variants' windows bases first."""
    if not isinstance(model, Model) or model.input_axes is not None:
        return model
    given = shape_of(axes)
    if given != squeezed(model.input_shape) == given[::-1]:
        return model.replace(input_axes=dict(reversed(axes.items())))
    return model


def _laid_out_as(data: Dataset, axes: Axes) -> Dataset:
    """The examples with their inputs in the order of the result's, which gates rely on."""
    data = with_columns(data, axes)
    if data.axes.keys() == axes.keys():
        if list(data.axes) != list(axes):
            data = data.transpose(*axes)
        for name, values in axes.items():
            given = data.axes[name]
            unnamed = any(np.array_equal(v, np.arange(len(v))) for v in (given, values))
            if not unnamed and not np.array_equal(given, values):
                raise InputError(
                    f"X has the {name} {listing(given)}, but the features were extracted with "
                    f"{listing(values)}. Give the same, in the same order."
                )
    if not fits(shape_of(data.axes), shape_of(axes)):
        raise InputError(
            f"One example of X has the shape {shape_of(data.axes)}, but the features were "
            f"extracted from inputs of shape {shape_of(axes)}. Lay out both alike."
        )
    return data
