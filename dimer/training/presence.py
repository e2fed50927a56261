"""A decision tree on which tracks have a peak at all, and the layers that put it in a net.

Filters add signal up, so to them one wide peak of GATA1 looks like GATA1 with its partner. Where
labels follow the mere presence of peaks, a small tree predicts them better. The net is then
trained to add to the tree's answer, and the two are joined into one plain chain of layers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from dimer.data.axes import Axes
from dimer.genomics.background import background_levels
from dimer.training import networks
from dimer.training.loop import batches
from dimer.training.objective import Batch, Labelled

_MOST_DEPTH = 4
_SMALLEST_LEAF = 3
# The χ² that a split needs, before the allowance for the number of tracks.
_SPLIT = 12
# Leaves share their answer if the χ² between them is below this.
_ALIKE = 5
# The height of a track's faint peaks is this quantile of its genes' highest values.
_FAINT = 0.02
# As shares of that height: a track is present above the first, and absent below the second. A
# label's average lies between them, where no leaf applies and the filters alone answer. In a track
# with a background, both levels are the top of that.
_PRESENT = 0.5
_ABSENT = 0.01
# A leaf switches over this share of the upper level.
_RAMP = 0.1
# The examples of a step that are also taught with random tracks removed. Together they weigh 1.
_KNOCKED_OUT = 32
# On this many examples, the tree must gain this share of what the net gains over a guess. It is
# below 1, since the net's many weights also fit noise.
_COMPARED = 2000
_NEARLY = 0.85
# Beside a tree, single examples do not teach the filters what an average needs. So the averages
# count this many times as much.
EMPHASIS = 6.0


class _Leaf(NamedTuple):
    """The examples that have some tracks and lack some others."""

    present: tuple[int, ...]
    absent: tuple[int, ...]
    rows: np.ndarray


@dataclass(frozen=True)
class Tree:
    """The leaves of a tree, over all tracks."""

    arrange: networks.ChannelsFirst
    upper: torch.Tensor  # (tracks,): a track is present if any bin is above this
    lower: torch.Tensor  # (tracks,): it is absent if none is above this
    present: torch.Tensor  # (tracks, leaves): 1 where the leaf needs the track
    absent: torch.Tensor  # (tracks, leaves): 1 where it needs the track to be empty
    outputs: torch.Tensor  # (leaves, O): logits, or the standardized number

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        """The outputs (n, O), which are 0 where no leaf applies."""
        heights = self.arrange(x).amax(2)
        unmet = (heights <= self.upper).float() @ self.present
        unmet += (heights > self.lower).float() @ self.absent
        return (unmet == 0).float() @ self.outputs

    def beats(self, net: nn.Module, examples: Labelled) -> bool:
        """Whether it explains nearly as much as this net does of the examples it was fitted to."""
        rows = np.unique(np.linspace(0, len(examples.X) - 1, _COMPARED, dtype=int))
        losses = np.zeros(3)
        with torch.no_grad():
            for part in np.array_split(rows, math.ceil(len(rows) / 256)):
                x = torch.from_numpy(np.array(examples.X[part], np.float32))
                batch = examples.batch(part, x)
                own = self(x)
                answers = (own, net(x), torch.zeros_like(own))
                losses += [float(examples.loss(outputs, batch)) for outputs in answers]
        of_tree, of_net, of_guess = losses
        return bool(of_guess - of_tree > _NEARLY * (of_guess - of_net))

    def knock_outs(self, batch: Batch) -> Batch:
        """Some of the batch's examples without random tracks, with the tree's answer.

        `rules` asks about such inputs. Of tracks that nearly always occur together, no gene does.
        """
        # Drawn by their weights, a rare label's examples come up as often as a common one's.
        x = batch.x[torch.multinomial(batch.weights, _KNOCKED_OUT, replacement=True)]
        shape = [len(x), *self.arrange.channel_shape]
        x = x * (torch.rand(shape) < 0.5)
        outputs = self(x)
        targets = outputs.softmax(1) if outputs.shape[1] > 1 else outputs
        weights = torch.full((len(x),), 1 / len(x))
        return Batch(x, targets, weights)


def grow(examples: Labelled, axes: Axes) -> Tree | None:
    """The tree of these examples, or None if no track's presence goes with their labels."""
    arrange = networks.ChannelsFirst(axes)
    parts = batches(examples.X, 256, shuffle=False)
    heights = torch.cat([arrange(x).amax(2) for _, x in parts]).numpy()
    background = background_levels(heights, heights <= 0)
    has = heights > background
    targets = examples.targets(np.arange(len(has))).numpy().astype(float)
    price = (_SPLIT + 2 * math.log(has.shape[1])) * targets.var(axis=0).sum()
    leaves = _best_leaves(has, targets, price)
    if len(leaves) == 1:
        return None

    present = torch.zeros(has.shape[1], len(leaves))
    absent = torch.zeros(has.shape[1], len(leaves))
    outputs = np.zeros((len(leaves), targets.shape[1]))
    for number, leaf in enumerate(leaves):
        present[list(leaf.present), number] = 1
        absent[list(leaf.absent), number] = 1
        alike = targets[_alike(leaf, leaves, targets)]
        if examples.numbers is None:
            logits = np.log(alike.sum(axis=0) * examples.weights + 1)
            outputs[number] = logits - logits.mean()
        else:
            outputs[number] = alike.mean(axis=0)
    faint = np.ones(has.shape[1])
    for track in np.flatnonzero(has.any(axis=0)):
        faint[track] = np.quantile(heights[has[:, track], track], _FAINT)
    upper = torch.tensor(np.where(background > 0, background, _PRESENT * faint)).float()
    lower = torch.tensor(np.where(background > 0, background, _ABSENT * faint)).float()
    return Tree(arrange, upper, lower, present, absent, torch.tensor(outputs).float())


def _best_leaves(has: np.ndarray, targets: np.ndarray, price: float) -> list[_Leaf]:
    """A greedy tree, grown again without each track that may only stand in for the true ones."""
    root = _Leaf((), (), np.arange(len(has)))

    def cost(leaves: list[_Leaf]) -> float:
        errors = (len(leaf.rows) * targets[leaf.rows].var(axis=0).sum() for leaf in leaves)
        return sum(errors) + price * len(leaves)

    best = list(_split(root, has, targets, price))
    for track in sorted({track for leaf in best for track in leaf.present}):
        fewer = has & (np.arange(has.shape[1]) != track)
        leaves = list(_split(root, fewer, targets, price))
        if cost(leaves) < cost(best):
            best = leaves
            has = fewer
    return best


def _split(leaf: _Leaf, has: np.ndarray, targets: np.ndarray, price: float) -> Iterator[_Leaf]:
    """The leaves below this one. Each split lowers the squared error by more than the price."""
    own = has[leaf.rows]
    sizes = own.sum(axis=0)
    others = len(own) - sizes
    sums = own.T @ (targets[leaf.rows] - targets[leaf.rows].mean(axis=0))
    gains = np.square(sums).sum(axis=1) * len(own) / np.maximum(1, sizes * others)
    gains[np.minimum(sizes, others) < _SMALLEST_LEAF] = 0
    track = int(gains.argmax())
    if gains[track] <= price or len(leaf.present + leaf.absent) == _MOST_DEPTH:
        yield leaf
        return
    having = _Leaf((*leaf.present, track), leaf.absent, leaf.rows[own[:, track]])
    lacking = _Leaf(leaf.present, (*leaf.absent, track), leaf.rows[~own[:, track]])
    for side in (having, lacking):
        yield from _split(side, has, targets, price)


def _alike(leaf: _Leaf, leaves: list[_Leaf], targets: np.ndarray) -> np.ndarray:
    """The rows of all leaves whose labels may differ from this one's by chance alone.

    They share one answer, so that a few wrong labels do not decide that of a small leaf.
    """
    mean = targets[leaf.rows].mean(axis=0)
    rows = []
    for other in leaves:
        gap = np.square(targets[other.rows].mean(axis=0) - mean).sum()
        variance = targets.var(axis=0).sum() * (1 / len(leaf.rows) + 1 / len(other.rows))
        if gap <= _ALIKE * variance:
            rows.append(other.rows)
    return np.concatenate(rows)


class WithTree(nn.Module):
    """The default net for tracks, whose outputs are added to a tree's."""

    def __init__(self, net: nn.Sequential, tree: Tree) -> None:
        super().__init__()
        self.net = net
        self.tree = tree

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.net(x) + self.tree(x)

    @torch.no_grad()
    def as_chain(self) -> nn.Sequential:
        """The same sum as a chain of layers, which `certify` and the layerwise method take.

        Each track of the tree adds two filters, for its signal above each of the two levels. Then
        come two units, which are 0 if the track is present and if it is absent; and in a further
        layer a unit for each leaf, relu(1 − its conditions' units).
        """
        tree = self.tree
        layers: dict[str, Any] = dict(self.net.named_children())
        used = tree.present.any(dim=1).nonzero()[:, 0]
        count = len(used)
        high = self._scaled(tree.upper)[used]
        low = self._scaled(tree.lower)[used]
        ramp = self._scaled((1 + _RAMP) * tree.upper)[used] - high

        conv = layers["conv1"]
        picks = torch.zeros(2 * count, *conv.weight.shape[1:])
        picks[torch.arange(2 * count), used.repeat(2), conv.weight.shape[2] // 2] = 1
        wider = nn.Conv1d(conv.in_channels, len(conv.bias) + 2 * count, conv.kernel_size, 1, "same")
        wider.weight = nn.Parameter(torch.cat([conv.weight, picks]))
        wider.bias = nn.Parameter(torch.cat([conv.bias, -high, -low]))
        layers["conv1"] = wider

        dense = layers["dense1"]
        places = dense.in_features // len(conv.bias)
        # The pooling took means, which its window turns back into sums.
        slope = layers["filters1"].kernel_size[0] / ramp
        totals = torch.diag(torch.cat([-slope, slope])).repeat_interleave(places, dim=1)
        biases = [dense.bias, torch.ones(count), torch.zeros(count)]
        layers["dense1"] = _linear(torch.block_diag(dense.weight, totals), torch.cat(biases))

        name, last = layers.popitem()
        conditions = torch.cat([tree.present[used], tree.absent[used]]).T
        weight = torch.block_diag(torch.eye(len(dense.bias)), -conditions)
        biases = [torch.zeros(len(dense.bias)), torch.ones(len(conditions))]
        layers["dense2"] = _linear(weight, torch.cat(biases))
        layers["hidden2"] = nn.ReLU()
        layers[name] = _linear(torch.cat([last.weight, tree.outputs.T], dim=1), last.bias)
        return networks.sequence(layers.items())

    def _scaled(self, levels: torch.Tensor) -> torch.Tensor:
        """A level for each track, in the units in which the filters see it."""
        front = self.net[: list(dict(self.net.named_children())).index("arrange")]
        return front(levels.view(self.tree.arrange.channel_shape)).flatten()


def _linear(weight: torch.Tensor, bias: torch.Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0])
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer
