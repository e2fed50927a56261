"""Gives a module the token ids of one-hot sequences, and takes their slopes at its embedding.

The module gets the id of each position's strongest letter. A forward hook then puts
``x @ letters + (1 - sum(x)) * blank`` in the place of that id's embedding, where `letters` holds
the embedding of each letter, and `blank` that of N or X, or else their mean. That is the module's
own value on one-hot input, and is linear in between. Tokens that the module adds or overwrites,
such as a mask, are left as they are, so the letter under a mask has no slope.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from dimer.errors import InputError
from dimer.formats.torch.vocabulary import Vocabulary

# So many tokens tell where a sequence lies among those that an embedding is given.
_TELLING_TOKENS = 64


class _Placement(NamedTuple):
    """Where the letters of a sequence are, among the tokens of one call of an embedding."""

    slots: np.ndarray  # the places among those tokens
    positions: np.ndarray  # the positions of the sequence that they hold
    batch_axis: int


class Feeder:
    """Feeds one-hot sequences to a module of tokens. Its first input must be a `sample`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        # By the name of an embedding, and the number of its call within one pass.
        self._placements: dict[tuple[str, int], _Placement] = {}

    def sample(self, count: int, length: int) -> np.ndarray:
        """Random one-hot sequences. The first differs from the others at every position."""
        width = len(self.vocabulary.letters)
        random = np.random.default_rng(count)
        first = random.integers(width, size=(1, length))
        others = (first + random.integers(1, width, size=(count - 1, length))) % width
        return np.eye(width)[np.vstack([first, others])]

    @contextmanager
    def feeding(self, module: torch.nn.Module, x: torch.Tensor) -> Iterator[torch.Tensor]:
        """The ids of x (examples, positions, letters), on which to call the module once."""
        letter_ids = self._letter_ids(x.detach())
        is_first = not self._placements
        placements = {} if is_first else self._placements
        calls: Counter[str] = Counter()

        def hook(name: str, part: Any, args: Any, kwargs: Any, output: torch.Tensor) -> Any:
            key = (name, calls[name])
            calls[name] += 1
            if is_first:
                given = args[0] if args else next(iter(kwargs.values()))
                found = _placement_of(_as_array(given), _as_array(letter_ids), name)
                if found:
                    placements[key] = found
            if key in placements:
                return self._mixed(part, x, output, placements[key])
            return None

        with ExitStack() as hooks:
            for name, part in module.named_modules():
                if isinstance(part, torch.nn.Embedding):
                    own = partial(hook, name)
                    handle = part.register_forward_hook(own, prepend=True, with_kwargs=True)
                    hooks.enter_context(handle)
            before = letter_ids.new_tensor(self.vocabulary.before).expand(len(x), -1)
            after = letter_ids.new_tensor(self.vocabulary.after).expand(len(x), -1)
            yield torch.cat([before, letter_ids, after], 1)
        if not placements:
            raise InputError(
                "The module passes its token ids, as (examples, positions), to no torch.nn."
                "Embedding, where dimer would take the slopes. If it makes one-hot input of them, "
                "give from_torch the part after that step, without tokens=."
            )
        self._placements = placements

    def _letter_ids(self, x: torch.Tensor) -> torch.Tensor:
        largest, column = x.max(2)
        ids = column.new_tensor(self.vocabulary.ids)[column]
        if self.vocabulary.blank is None:
            return ids
        return ids.masked_fill(largest < 1 - x.sum(2), self.vocabulary.blank)

    def _mixed(self, part: Any, x: torch.Tensor, output: torch.Tensor, at: _Placement) -> Any:
        """The embedding's output, with the sequence's letters as a function of x."""
        ids = self.vocabulary.ids
        blanks = ids if self.vocabulary.blank is None else [self.vocabulary.blank]
        # A subclass may scale its rows, so they are taken from its forward, which runs no hook.
        rows = part.forward(torch.tensor([ids + blanks], device=output.device))[0]
        letters = rows[: len(ids)]
        blank = rows[len(ids) :].mean(0)
        shares = x[:, at.positions].to(rows)
        mixed = shares @ letters + (1 - shares.sum(2, keepdim=True)) * blank
        slots = torch.from_numpy(at.slots.copy()).to(output.device)
        return output.index_copy(1 - at.batch_axis, slots, mixed.movedim(0, at.batch_axis))


def _as_array(ids: torch.Tensor) -> np.ndarray:
    return np.array(ids.tolist())


def _placement_of(given: np.ndarray, ids: np.ndarray, name: str) -> _Placement | None:
    """Where a sample's ids are among those given to an embedding; None if it reads no letters.

    What is the same for all examples was put there by the module: a mask, an end or a position.
    """
    batch_axes = [axis for axis in (0, 1) if given.ndim == 2 and given.shape[axis] == len(ids)]
    for batch_axis in batch_axes:
        tokens = np.moveaxis(given, batch_axis, 0)
        slots = np.flatnonzero((tokens != tokens[0]).any(0))
        if not len(slots):
            return None
        steps = slots - slots[0]
        starts = np.arange(ids.shape[1] - steps[-1])
        for slot, step in zip(slots[:_TELLING_TOKENS], steps, strict=False):
            starts = starts[(ids[:, starts + step] == tokens[:, [slot]]).all(0)]
        if len(starts) and np.array_equal(ids[:, starts[0] + steps], tokens[:, slots]):
            return _Placement(slots, starts[0] + steps, batch_axis)
    if batch_axes:
        raise InputError(
            f"The embedding {name!r} gets tokens that depend on the sequence, but are not its "
            "letters in their order. A module may crop the ids, add tokens at their ends and "
            "overwrite fixed positions. For the other strand, use dimer.ensemble(…, "
            "both_strands=True)."
        )
    return None
