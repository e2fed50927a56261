"""The shapes of the networks that `train` builds."""

from dataclasses import dataclass

from dimer.data.axes import Axes, kind_of, spatial_axes
from dimer.errors import check_choice, check_count, check_number


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A stack of convolutions, each with its pooling, then dense layers, then the outputs.

    Parameters
    ----------
    filters : tuple of int
        The number of filters in each convolution.
    kernel : int
        A filter's length along each axis, in bins, bases or pixels.
    pooling : {"max", "average"}
        How neighbouring places are merged after each convolution. Each pooling halves an axis.
    places : int, optional
        The last pooling is widened to leave at most this many places along an axis. With 1, the
        net sees whether a pattern is present but not where.
    hidden : tuple of int
        The number of units in each dense layer.
    activation : {"relu", "sigmoid", "tanh"}
        Of every hidden layer.
    dropout : float
        The share of each dense layer's inputs that is silenced in training.

    Examples
    --------
    >>> Architecture(filters=(32, 32), kernel=9, places=1, hidden=(16,)).activation
    'relu'
    """

    filters: tuple[int, ...] = ()
    kernel: int = 5
    pooling: str = "max"
    places: int | None = None
    hidden: tuple[int, ...] = ()
    activation: str = "relu"
    dropout: float = 0.0

    def __post_init__(self) -> None:
        for name in ("filters", "hidden"):
            object.__setattr__(self, name, layer_sizes(name, getattr(self, name)))
        check_count("kernel", self.kernel)
        if self.places is not None:
            check_count("places", self.places)
        check_choice("pooling", self.pooling, ("max", "average"))
        check_choice("activation", self.activation, ("relu", "sigmoid", "tanh"))
        check_number("dropout", self.dropout, below=1)


def layer_sizes(name: str, sizes: object) -> tuple[int, ...]:
    """One size or several, checked."""
    several = tuple(sizes) if isinstance(sizes, list | tuple) else (sizes,)
    for size in several:
        check_count(name, size)
    return several


NAMED = {
    "tracks": Architecture(filters=(16,), pooling="average", places=10, hidden=(32,), dropout=0.2),
    "dna": Architecture(filters=(32,), kernel=15, places=1, hidden=(32,)),
    "image": Architecture(filters=(8, 16), places=8, hidden=(64,), dropout=0.2),
    "table": Architecture(hidden=(64, 32), dropout=0.1),
    "linear": Architecture(),
    "denas": Architecture(filters=(16,), places=20, hidden=(32,), activation="sigmoid"),
}


def choose_architecture(given: Architecture | str | None, axes: Axes) -> Architecture:
    """The architecture asked for, or else the one that suits the axes."""
    if not isinstance(given, Architecture):
        name = kind_of(axes) if given is None else given
        check_choice("architecture", name, NAMED)
        given = NAMED[name]
    spatial_axes(axes, needed=bool(given.filters))
    return given
