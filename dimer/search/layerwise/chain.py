"""A network as a chain of stages, and how conditions on a stage's output map to its input.

Conditions are stated about the reference's activations, so that it meets all of them:

    rows:  matrix·(h − h_ref) ≥ −room          box:  −down ≤ h − h_ref ≤ up
"""

from typing import NamedTuple, NoReturn

import numpy as np
from scipy import sparse

from dimer.errors import InputError
from dimer.network import RULES, Graph, Layer, Model, is_monotone
from dimer.network.layers.matrices import from_rows, matrices_of, pooled_cells, step_of

# Each multiply-add becomes an entry of a sparse matrix, which is copied a few times.
MAX_WORK = 50_000_000
# A square layer goes whole into one LP, where each weight takes cvxpy and HiGHS about 400 bytes.
MAX_WEIGHTS = 10_000_000
_FAR = 1e30


class Conditions(NamedTuple):
    """Linear conditions on a stage's values:  matrix·(h − h_ref) ≥ −room."""

    matrix: sparse.csr_array  # (R, units)
    room: np.ndarray  # (R,), 0 or more

    def as_box(self) -> "Box | None":
        """The same conditions as a box, if each row is on a single unit."""
        counts = np.diff(self.matrix.indptr)
        if (counts > 1).any():
            return None
        sides = np.full((2, self.matrix.shape[1]), np.inf)
        weight = self.matrix.data
        places = ((weight < 0).astype(int), self.matrix.indices)
        np.minimum.at(sides, places, self.room[counts > 0] / np.abs(weight))
        return Box(down=sides[0], up=sides[1])


class Box(NamedTuple):
    """How far each value may lie below and above the reference's."""

    down: np.ndarray  # (units,), 0 or more; infinite where there is no lower edge
    up: np.ndarray

    def as_rows(self) -> Conditions:
        """One row for each finite edge."""
        side, unit = np.nonzero(np.isfinite(self))
        matrix = from_rows(unit[:, None], 1.0 - 2 * side[:, None], len(self.down))
        return Conditions(matrix, np.stack(self)[side, unit])


class Stage:
    """One layer on flat values. `matrix` is None unless it is linear."""

    def __init__(self, graph: Graph, layer: Layer) -> None:
        self._step = step_of(graph, layer)
        self._shape = graph.shapes[layer.inputs[0]]
        self.matrix = matrices_of(graph, layer)[0] if RULES[layer.kind].linear else None
        self._cells = pooled_cells(graph, layer) if layer.kind == "max_pool" else None

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._step(x.reshape(-1, *self._shape))[0].reshape(len(x), -1)

    def invert(self, box: Box, reference: np.ndarray) -> Box:
        """A box around the `reference` input that this monotone layer maps into the given one."""
        if self._cells is not None:
            return _unpooled(self._cells, box, reference)
        sign = np.array([[-1.0], [1.0]])
        sides = np.stack(box)
        center = self(reference[None])

        def inside(distance: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                return sign * (self(reference + sign * distance) - center) <= sides

        # Positive doubles order as their bits do, so bisecting on the bits finds each edge at
        # any scale, for any monotone function, flat stretches and jumps included. Of their 63
        # bits, 56 halvings leave the last 7, which are far below any solver's tolerance.
        far = np.full(sides.shape, _FAR)
        near = np.zeros(sides.shape, np.int64)
        beyond = far.view(np.int64)
        for _ in range(56):
            middle = near + (beyond - near) // 2
            fits = inside(middle.view(float))
            near = np.where(fits, middle, near)
            beyond = np.where(fits, beyond, middle)
        edges = np.where(inside(far) | np.isinf(sides), np.inf, near.view(float))
        return Box(down=edges[0], up=edges[1])


def _unpooled(cells: np.ndarray, box: Box, reference: np.ndarray) -> Box:
    """The lower edge goes to the cell that wins on the reference, and the upper edge to all."""
    values = np.where(cells < 0, -np.inf, reference[cells])
    winner = cells[np.arange(len(cells)), values.argmax(axis=1)]
    headroom = box.up[:, None] + (values.max(axis=1, keepdims=True) - values)
    down = np.full(len(reference), np.inf)
    up = np.full(len(reference), np.inf)
    np.minimum.at(down, winner, box.down)
    np.minimum.at(up, cells.ravel(), headroom.ravel())
    return Box(down, up)


def chain_of(model: Model) -> list[Stage]:
    """The stages from the input to the logits. Any other network is refused."""
    graph = model.logit_graph
    if graph is None:
        refuse("this model runs through PyTorch, which hides its layers")
    for layer in graph.layers:
        if len(layer.inputs) > 1:
            refuse(f"the layer {layer.name!r} ({layer.kind}) joins several branches")
        if not _invertible(layer):
            what = layer.config.get("function", layer.kind)
            refuse(f"the layer {layer.name!r} ({what}) is neither linear nor monotone")
        if (size := np.size(layer.weights.get("kernel", ()))) > MAX_WEIGHTS:
            refuse(f"the layer {layer.name!r} has {size:,} weights; the limit is {MAX_WEIGHTS:,}")
    if graph.work > MAX_WORK:
        refuse(f"this model has {graph.work:,} multiply-adds, where the limit is {MAX_WORK:,}")
    return [Stage(graph, layer) for layer in graph.layers]


def _invertible(layer: Layer) -> bool:
    if layer.kind == "activation":
        return is_monotone(layer)
    if layer.kind == "prelu":
        return bool((layer.weights["slope"] >= 0).all())
    return layer.kind == "max_pool" or RULES[layer.kind].linear


def refuse(reason: str) -> NoReturn:
    """Say why the layerwise method cannot be used."""
    raise InputError(
        'method="layerwise" maps one reference back through a chain of dense, convolution, '
        f'pooling and monotone layers, but {reason}. Use method="joint".'
    )
