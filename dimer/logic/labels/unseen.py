"""What unseen examples that really have a combination of parts say of it.

A net guesses where it saw few examples. So "GATA1 is enough" is tried on unseen genes that have
GATA1 and no other part. Where those are few, genes with further parts are let in, but never with a
*partner*: a part that changes the label's share among the genes that have GATA1, or that would
complete another set of the rule.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dimer.data import seen
from dimer.data.columns import with_columns
from dimer.data.control import CONTROL, has_control, is_control
from dimer.data.dataset import Dataset
from dimer.errors import InputError
from dimer.genomics.tracks.compared import matching
from dimer.genomics.tracks.evidence import LEVEL, check_labelled, loci_of
from dimer.genomics.tracks.leaks import among, refuse_seen
from dimer.logic.enumeration import Subset
from dimer.logic.labels.parts import Presence, having
from dimer.logic.request import Request
from dimer.problem.labels import groups_of

CONFIRMED = "confirmed"
REFUTED = "refuted"
UNCLEAR = "unclear"
UNTESTED = "untested"
# Fewer unseen examples than this get no test, and further parts are let in up to this many.
_FEWEST = 5
_WANTED = 30
# The z-score that makes a part a partner.
_PARTNER = 3.3
# The most that the empty set is said to give. Its label may be nearly as common in all examples.
_OF_EMPTY = 0.75


class Examples(NamedTuple):
    """Examples of a label and of those that it is set against."""

    has: np.ndarray  # (n, parts)
    is_own: np.ndarray  # (n,): whether the example has the label
    locus: np.ndarray  # (n,): a number that genes with overlapping windows share

    def take(self, rows: np.ndarray) -> "Examples":
        """Some of them."""
        return Examples(self.has[rows], self.is_own[rows], self.locus[rows])

    def having(self, subset: Iterable[int]) -> np.ndarray:
        """Which have all these parts."""
        return having(self.has, subset)

    def lacking(self, subset: Iterable[int]) -> np.ndarray:
        """Which have none of these parts."""
        return having(~self.has, subset)

    def share_among(self, chosen: np.ndarray) -> float:
        """The label's share among the chosen; NaN where there are none."""
        return self.is_own[chosen].mean() if chosen.any() else np.nan

    def for_blockers_of(self, subset: Subset) -> "Examples":
        """Those that have the set, with their further parts, and with the labels reversed."""
        some = self.take(self.having(subset))
        is_further = ~np.isin(np.arange(self.has.shape[1]), list(subset))
        return Examples(some.has & is_further, ~some.is_own, some.locus)


class Evidence(NamedTuple):
    """One set on the unseen examples. The fields are columns of the table `sets`."""

    without: tuple[Any, ...]  # the parts that its examples lack
    unseen: int
    label_share: float
    other_share: float  # among those that lack those parts too, and do not have the whole set
    p_value: float
    q_value: float = np.nan
    verdict: str = UNTESTED


def checked_test(request: Request) -> Dataset:
    """The user's test, laid out and labelled as the data is, once it is known to be unseen."""
    data = request.data
    check_labelled(request.test)
    test = matching(data, with_columns(request.test, data.axes), "test")
    model = request.backend.model
    model.check_labels(test.y)
    shaped = {
        "the rule": among(data.ids, seen.checksums(data), test),
        "the model": seen.recorded(model.seen, test),
    }
    refuse_seen(shaped, test, "find the rules on")
    if not model.is_number:
        return test
    labels = groups_of(np.asarray(test.y))
    if not set(labels.tolist()) & set(np.asarray(data.y).tolist()):
        raise InputError("test and X have no label in common. Give both the same kind of y.")
    return test.replace(y=labels)


def holdout_test(data: Dataset, test: Dataset, presence: Presence, label: Any) -> "HoldoutTest":
    """The test of a label's sets, which sets it against the control or else all other labels."""
    is_controlled = has_control(test) and label != CONTROL

    def compared(examples: Dataset, has: np.ndarray) -> Examples:
        is_own = np.asarray(examples.y == label)
        every = Examples(has, is_own, loci_of(examples))
        return every.take(is_own | is_control(examples.y)) if is_controlled else every

    unseen = compared(test, presence.of(test))
    own = unseen.is_own.sum()
    others = len(unseen.is_own) - own
    if min(own, others) < 2:
        raise InputError(
            f"test has {own:,} examples of the label {label!r} and {others:,} to set them against. "
            "Give at least two of each, or choose other labels with labels=."
        )
    return HoldoutTest(compared(data, presence.of_data), unseen)


class HoldoutTest:
    """Tries the sets of one search on the unseen examples, the smaller sets first."""

    def __init__(self, fitted: Examples, unseen: Examples) -> None:
        self._fitted = fitted
        self._unseen = unseen
        self.evidence: dict[Subset, Evidence] = {}
        # The least of the refuted sets.
        self._refuted: list[Subset] = []

    def for_blockers_of(self, subset: Subset) -> "HoldoutTest":
        """A new test, of the further parts that take the label away from this set."""
        return HoldoutTest(
            self._fitted.for_blockers_of(subset), self._unseen.for_blockers_of(subset)
        )

    def run(self, subsets: Sequence[Subset]) -> None:
        """Try sets of one size. Their q-values allow for these and for all earlier ones."""
        from scipy.stats import false_discovery_control

        if not subsets:
            return
        earlier = [other for other, own in self.evidence.items() if own.verdict != REFUTED]
        other_sets = [other for other in (*earlier, *subsets) if not self.refuted_inside(other)]
        new = {subset: self._evidence_for(subset, other_sets) for subset in subsets}
        self.evidence |= new

        p_values = {
            each: own.p_value for each, own in self.evidence.items() if own.unseen >= _FEWEST
        }
        q_values = false_discovery_control(list(p_values.values()))
        for subset, q_value in zip(p_values, q_values, strict=True):
            if subset not in new:
                continue
            evidence = new[subset]._replace(q_value=q_value)
            verdict = self._verdict(subset, evidence)
            self.evidence[subset] = evidence._replace(verdict=verdict)
            if verdict == REFUTED and not self.refuted_inside(subset):
                self._refuted.append(subset)

    def refuted_inside(self, subset: Subset) -> list[Subset]:
        """The least refuted sets that this one holds."""
        return [other for other in self._refuted if other < subset]

    def _evidence_for(self, subset: Subset, other_sets: list[Subset]) -> Evidence:
        from scipy.stats import hypergeom

        unseen = self._unseen
        without = self._without(subset, other_sets)
        inside = unseen.having(subset) & unseen.lacking(without)
        others = unseen.lacking(without) & ~inside
        if not others.any():
            others = ~inside
        p_value = np.nan
        if inside.sum() >= _FEWEST:
            # Fisher's exact test, in which genes that share a locus count as one.
            size, own = self._by_locus(inside)
            other_size, other_own = self._by_locus(others)
            p_value = min(1, hypergeom.sf(own - 1, size + other_size, own + other_own, size))
        return Evidence(
            without=tuple(sorted(without)),
            unseen=int(inside.sum()),
            label_share=unseen.share_among(inside),
            other_share=unseen.share_among(others),
            p_value=p_value,
        )

    def _by_locus(self, chosen: np.ndarray) -> tuple[int, int]:
        """The number of these examples' loci, and the label's share of that number."""
        size = len(np.unique(self._unseen.locus[chosen]))
        return size, round(size * self._unseen.is_own[chosen].sum() / max(1, chosen.sum()))

    def _without(self, subset: Subset, other_sets: list[Subset]) -> set[int]:
        """The parts that the set's unseen examples must lack."""
        unseen = self._unseen
        partners: set[int] = set()
        for other in other_sets:
            if len(other - subset) == 1:
                partners |= other - subset
        for inner in (*self.refuted_inside(subset), subset):
            partners |= _partners(self._fitted, inner, either_way=True)
            # The unseen labels may only take away examples that would flatter the set.
            partners |= _partners(unseen, inner, either_way=False)
        if not subset:
            return partners
        without = set(range(unseen.has.shape[1])) - subset
        with_set = unseen.take(unseen.having(subset))
        for part in np.argsort(-with_set.has.sum(axis=0), kind="stable").tolist():
            if with_set.lacking(without).sum() >= _WANTED:
                break
            if part not in partners and with_set.has[:, part].any():
                without.discard(part)
        return without

    def _verdict(self, subset: Subset, evidence: Evidence) -> str:
        """Confirmed where the set raises the label's share; refuted where it is shown too weak.

        A set that is enough would give the label to most examples that otherwise lack it.
        """
        from scipy.stats import binom

        overall = self._unseen.is_own.mean()
        if evidence.q_value < LEVEL and evidence.label_share >= min(overall, 0.5):
            return CONFIRMED
        if subset:
            claimed = (1 + np.nan_to_num(evidence.other_share)) / 2
        else:
            # Where no part changes the label's share, all examples have the empty set.
            claimed = min((1 + np.nan_to_num(evidence.other_share, nan=overall)) / 2, _OF_EMPTY)
        inside = self._unseen.having(subset) & self._unseen.lacking(evidence.without)
        size, own = self._by_locus(inside)
        if binom.cdf(own, size, claimed) < LEVEL:
            return REFUTED
        return UNTESTED if evidence.unseen < _WANTED else UNCLEAR


def _partners(examples: Examples, subset: Subset, either_way: bool) -> set[int]:
    """The parts that raise the label's share among the set's examples, or `either_way` change it.

    The strongest is found first, and its examples are left out before the next is looked for. So
    a part that only occurs beside a partner is not taken for one.
    """
    partners = set()
    left = examples.take(examples.having(subset))
    while len(left.has):
        share = left.is_own.mean()
        frequency = left.has.mean(axis=0)
        variance = len(left.has) * share * (1 - share) * frequency * (1 - frequency)
        z = (left.is_own - share) @ left.has / np.sqrt(np.where(variance > 0, variance, np.inf))
        z = np.abs(z) if either_way else z
        part = int(z.argmax())
        if z[part] < _PARTNER:
            break
        partners.add(part)
        left = left.take(~left.has[:, part])
    return partners
