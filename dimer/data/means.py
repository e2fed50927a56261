"""The mean of a dataset's examples and of its control, which slices remember as baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dimer.data.stores.rows import Rows, StoredRows, chunks

_WATCHED_ROWS = 16


class _Pass:
    """One pass over X, made when its mean is first wanted. X is let go of then."""

    def __init__(self, X: Rows | None, mean: np.ndarray | None = None) -> None:
        self._X = X
        self._mean = mean

    def mean(self) -> np.ndarray | None:
        X = self._X
        if X is not None:
            self._mean = _finite_mean(X)
            self._X = None
        return self._mean


@dataclass(frozen=True)
class Mean:
    """A mean input that may be yet to be computed. All slices of one dataset share the work."""

    _pass: _Pass
    _order: tuple[int, ...]
    _watched: bytes = b""
    _control: _Pass | None = None
    # The number of examples behind the mean, where that is known.
    size: int | None = None

    @classmethod
    def known(cls, mean: np.ndarray) -> "Mean":
        """A mean that was stored or given."""
        return cls(_Pass(None, mean), tuple(range(mean.ndim)))

    def with_control(self, mean: np.ndarray) -> "Mean":
        """This mean, and a control's that was stored with it."""
        return replace(self, _control=_Pass(None, mean))

    @classmethod
    def of(cls, X: Rows, earlier: "Mean | None", control: np.ndarray) -> "Mean":
        """The mean of X, and that of its rows numbered `control`.

        It is `earlier`, unless the control is another or X has been changed in place, as by
        `X /= 255`.
        """
        watched = b""
        if isinstance(X, np.ndarray):
            with np.errstate(invalid="ignore"):
                watched = X[:: 1 + len(X) // _WATCHED_ROWS].sum(axis=0, dtype=float).tobytes()
        watched += control.tobytes()
        if earlier is not None and earlier._watched == watched:
            return earlier
        control_pass = None
        if len(control):
            # The control can be most of X, so it is read in chunks, and not copied whole.
            stored = X if isinstance(X, StoredRows) else StoredRows(X)
            control_pass = _Pass(stored.subset(control))
        mean = cls(_Pass(X), tuple(range(X.ndim - 1)), watched, control_pass, len(X))
        if isinstance(X, np.ndarray):
            # In memory the pass is cheap, and a small slice must not keep all of X alive.
            mean.value()
            mean.control()
        return mean

    def value(self) -> np.ndarray | None:
        """The mean in float64, read-only since it is shared; None if no example is finite."""
        return self._view(self._pass.mean())

    def control(self) -> np.ndarray | None:
        """The same for the control's examples; None if there are none."""
        return None if self._control is None else self._view(self._control.mean())

    def _view(self, mean: np.ndarray | None) -> np.ndarray | None:
        if mean is None:
            return None
        view = mean.transpose(self._order)
        view.flags.writeable = False
        return view

    def transpose(self, order: Sequence[int]) -> "Mean":
        """The same mean with the axes of one input permuted."""
        return replace(self, _order=tuple(self._order[axis] for axis in order), _watched=b"")


@np.errstate(invalid="ignore")
def _finite_mean(X: Rows) -> np.ndarray | None:
    """The mean of the examples without NaN or infinity: a slice is how users drop the others."""
    total = np.zeros(X.shape[1:])
    count = 0
    for _, values in chunks(X):
        part = values.sum(axis=0, dtype=float)
        if not np.isfinite(part).all():
            values = values[np.isfinite(values).reshape(len(values), -1).all(axis=1)]
            part = values.sum(axis=0, dtype=float)
        total += part
        count += len(values)
    return total / count if count else None
