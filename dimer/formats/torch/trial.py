"""Tries a module on random inputs, to see that it gives each example one fixed output."""

from itertools import product

import numpy as np

from dimer.errors import DimerError, InputError
from dimer.formats.torch.copy import Copy, Instance
from dimer.formats.torch.survey import Survey, survey_of


def tried(copy: Copy) -> Survey:
    """Settle how the copy is to be called, or refuse it. A large module runs on 4 or 5 inputs."""
    given = copy.fixed
    # What looks like a fault in float32 may be rounding, which float64 settles.
    dtypes = [copy.dtype]
    if copy.dtype == np.float32 and not copy.is_large:
        dtypes.append(np.dtype(np.float64))
    # Only the module knows if a first axis of length 1 is the batch, and a number an input.
    lone = {key: v[0, ...] for key, v in given.items() if np.shape(v)[:1] == (1,)}
    numbers = {key: np.array(v) for key, v in given.items() if type(v) in (int, float)}
    readings = [given, *(given | change for change in (lone, numbers) if change)]
    errors = []
    for fixed, dtype in product(readings, dtypes):
        copy.fixed = fixed
        copy.dtype = dtype
        try:
            return _checked(copy)
        except InputError as error:
            errors.append(error)
    # The error to show is that of the inputs as they were given, in the widest dtype.
    raise errors[len(dtypes) - 1]


def _checked(copy: Copy) -> Survey:
    x = copy.sample(2 if copy.is_large else 3)
    try:
        instance = copy.fresh(copy.dtype)
        survey = survey_of(instance, x)
    except DimerError:
        raise
    except Exception as error:
        raise InputError(_failure(copy, x, error)) from error

    def agrees(outputs: np.ndarray) -> bool:
        """Whether these are the outputs that the last inputs had in the first pass."""
        first_pass = survey.outputs
        mixed = np.concatenate([first_pass[: len(x) - len(outputs)], outputs])
        return same(mixed, first_pass, roughly=copy.is_large)

    alone = _alone(instance, x[-1:], survey)
    copy.takes_one = alone is not None and agrees(alone)
    try:
        # This differs from the first pass in the instance, the other examples and their places.
        fresh = copy.fresh(copy.dtype).predict(x[1:])
        if agrees(fresh) and (copy.takes_one or (alone is None and copy.is_large)):
            return survey
        again = instance.predict(x[1:])
        if agrees(fresh) and agrees(again):
            return survey
        is_random = not same(instance.predict(x[1:]), again, roughly=copy.is_large)
    except Exception as error:
        raise InputError(_failure(copy, x[1:], error)) from error
    if is_random:
        raise InputError(
            "The module's output is random even in evaluation mode. If it calls F.dropout, "
            "pass training=self.training there."
        )
    if not same(fresh, again, roughly=copy.is_large):
        raise InputError(
            "The module's output depends on what its first call left in it, such as random "
            "features or the statistics of a batch. Call it once on your own data first."
        )
    raise InputError(
        "The module's output for one example depends on the others in the batch. Check "
        "that recurrent and attention layers have batch_first=True, that batch "
        "normalization tracks running statistics, and the dim of each softmax."
    )


def _alone(instance: Instance, x: np.ndarray, survey: Survey) -> np.ndarray | None:
    """The output of a lone example; None if the module cannot give one."""
    instance.source.takes_one = True
    try:
        return instance.predict(x).reshape(survey.outputs[:1].shape)
    except Exception:
        return None


def _failure(copy: Copy, x: np.ndarray, error: Exception) -> str:
    cause = f"({type(error).__name__}: {error})"
    others = "Give each further input in fixed_inputs={name: array}, in one example's shape."
    if copy.feeder:
        return (
            f"The module fails on the token ids of {len(x)} sequences of {x.shape[1]} letters "
            f"{cause}. Check that length, and that tokens= belongs to this module. {others}"
        )
    return (
        f"The module fails on a batch of floats of shape {x.shape} {cause}. Check "
        f"input_shape={copy.input_shape}: it is one example's shape, in the module's own axis "
        f"order. {others} If the module takes token ids, give tokens=."
    )


def same(a: np.ndarray, b: np.ndarray, *, roughly: bool = False) -> bool:
    """Whether two batches of flat outputs agree, up to rounding.

    `roughly` allows for the rounding of a deep network in float32, where float64 cannot be asked.
    """
    if a.shape != b.shape:
        return False
    largest = np.abs(np.nan_to_num(b)).max(1, keepdims=True)
    if b.dtype == np.float32:
        slack = 1e-3 * largest.max() if roughly else 1e-5 * largest
    else:
        slack = 1e-8
    return bool(np.isclose(a, b, rtol=1e-6, atol=slack, equal_nan=True).all())
