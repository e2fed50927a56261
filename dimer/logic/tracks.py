"""A rule for each label of tracks or of a table.

A set is enough if most of the label's examples that have its parts keep the label with the other
parts removed. Each set has other examples, and a large one may have none. So the sets are tried
from the smallest up, as far as examples have them.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimer.data.control import CONTROL, has_control, is_control
from dimer.data.dataset import Dataset
from dimer.errors import InputError
from dimer.genomics.tracks.evidence import loci_of
from dimer.logic.cohorts import Cohort, Parts, Presence, parts_of
from dimer.logic.effects import mean_of
from dimer.logic.enumeration import Subset, least_sets
from dimer.logic.record import Rule, set_table
from dimer.logic.request import Request
from dimer.logic.text import rule_text
from dimer.logic.unseen import CONFIRMED, REFUTED, Examples, Judge, Trial, checked_test
from dimer.problem.baselines.choices import Baselines
from dimer.problem.labels import class_numbers, outputs_of
from dimer.problem.tasks import plan
from dimer.progress import progress_bar

# The subsets that one search may try.
BUDGET = 6000
# A set is tried on this many of its examples in turn, until the answer is so many standard errors
# from a half.
_SAMPLES = (16, 128, 1000)
_CLEAR = 3
# The examples on which the effect of a part is measured, and that of a pair.
_OF_PART = 256
_OF_PAIR = 64
# Up to so many parts, trying every subset is cheap.
_FEW_PARTS = 8
# A part opposes if its removal helps by this share of the strongest part's effect.
_OPPOSING = 0.1

# For each of some subsets, with its rows: whether each of those examples bears the subset out.
Outcome = Callable[[Sequence[Subset], Sequence[np.ndarray]], list[np.ndarray]]


def label_rules(request: Request) -> tuple[list[Rule], dict[str, Any]]:
    """The rule of each label, and the settings that were used."""
    model = request.backend.model
    data = request.data
    parts = parts_of(request.parts, data)
    test = None if request.test is None else checked_test(request)
    baseline = "zero" if request.baseline is None else request.baseline
    tasks, baselines = plan(
        model,
        data,
        "cohort",
        request.labels,
        baseline,
        parts.gate_map,
        seed=request.seed,
        effort=1,
        cap=request.backend.cap,
    )
    if not isinstance(baselines, Baselines):
        raise InputError(
            'baseline="shuffle" suits sequences, but a shuffled track still has its peaks. Leave '
            'baseline out for no signal, or pass "mean".'
        )
    whole = outputs_of(request.backend, data, np.float32)
    presences: dict[bytes, Presence] = {}
    rules = []
    for task, label in enumerate(progress_bar(request.progress, "labels", tasks.labels.tolist())):
        if class_numbers(model, [label])[0] in request.doubted:
            rules.append(Rule.missing(label, None, "no_signal", {"opposed_by": ""}))
            continue
        own = baselines.take(np.array([task]), np.arange(len(data)))
        level = own.stacks.mean(axis=(0, 1))
        change = tasks.references.X[task].ravel() - level
        side = np.where(change < 0, -1, 1)
        # Against zero, all labels share one answer.
        key = level.tobytes() + side.tobytes()
        presences[key] = presences.get(key) or Presence(parts, data, level, side)
        cohort = Cohort(request, parts, own, label, whole)
        is_low = parts.reduced(np.add, change[None])[0] < 0
        judging = None if test is None else _judging(data, test, presences[key], label)
        rules.append(_Label(cohort, parts, presences[key].of_data, judging).rule(label, is_low))
    unit = "output" if model.is_number else "log-odds"
    return rules, {"baseline": baselines.name, "unit": unit, "tested": test is not None}


def _judging(data: Dataset, test: Dataset, presence: Presence, label: Any) -> list[Examples]:
    """The fitted and the unseen examples of the label, with the control or else all others."""
    controlled = has_control(test) and label != CONTROL
    sides = []
    for examples, has in ((data, presence.of_data), (test, presence.of(test))):
        is_own = np.asarray(examples.y == label)
        used = is_own | is_control(examples.y) if controlled else np.ones(len(has), bool)
        sides.append(Examples(has, is_own, loci_of(examples)).take(used))
    own = sides[1].is_own.sum()
    others = len(sides[1].is_own) - own
    if min(own, others) < 2:
        raise InputError(
            f"test has {own:,} examples of the label {label!r} and {others:,} to set them against. "
            "Give at least two of each, or choose other labels with labels=."
        )
    return sides


class Found(NamedTuple):
    """What one search found."""

    sets: list[Subset]
    left_out: list[Subset]  # enough for the network, but not for the unseen examples
    complete: bool


class Search:
    """Finds the least sets that most of the examples that have them bear out."""

    def __init__(self, has: np.ndarray, rows: np.ndarray, outcome: Outcome) -> None:
        """`has` (examples, parts) is for all examples. `rows` are those that count, shuffled."""
        self._has = np.asfortranarray(has[rows])
        self._rows = rows
        self._outcome = outcome
        self._is_enough: dict[Subset, bool] = {}
        # A set needs 1% of the examples, from 5 to 20; and fewer where they are under 100.
        self._fewest = min(math.ceil(len(rows) / 20), np.clip(len(rows) // 100, 5, 20))

    def rows_of(self, subset: Iterable[int]) -> np.ndarray:
        """The examples that have all of these parts."""
        return self._rows[self._has[:, list(subset)].all(axis=1)]

    def run(self, among: Sequence[int], opposing: Sequence[int], judge: Judge | None) -> Found:
        """The least sets of the parts `among`. The judge's verdicts may ask for larger ones."""
        found = Found([], [], True)
        by_size: dict[int, list[Subset]] = {0: [frozenset()]}
        is_dense = len(among) > _FEW_PARTS and len(self.rows_of(among)) >= self._fewest
        if is_dense:
            by_size, complete = self._least_of_dense(among, opposing)
            found = found._replace(complete=complete)
        room = BUDGET
        for size in range(len(among) + 1):
            level = [each for each in by_size.get(size, []) if self._is_open(each, found.sets)]
            if len(level) > room:
                found = found._replace(complete=False)
            level = level[:room]
            room -= len(level)
            enough = [subset for subset, yes in zip(level, self._enough(level), strict=True) if yes]
            passed = _passed(enough, judge, found.left_out)
            found.sets.extend(passed)
            # In a dense search, only the judge leaves anything to look for.
            extended = set(enough if is_dense else level) - set(passed)
            larger = {each | {part} for each in extended for part in among}
            larger = {each for each in larger if len(each) > size}.union(by_size.get(size + 1, []))
            by_size[size + 1] = sorted(larger, key=sorted)
        return found

    def enough_alone(self, among: Sequence[int]) -> list[int]:
        """Those of these parts that are enough by themselves."""
        common = [part for part in among if self._is_open(frozenset([part]), [])]
        are_enough = self._enough([frozenset([part]) for part in common])
        return list(compress(common, are_enough))

    def _least_of_dense(
        self, among: Sequence[int], opposing: Sequence[int]
    ) -> tuple[dict[int, list[Subset]], bool]:
        """The network's least sets by size, where every subset has examples, from few trials."""
        numbers = np.array(among)

        def oracle(matrix: np.ndarray) -> np.ndarray:
            return np.array(self._enough([frozenset(numbers[row].tolist()) for row in matrix]))

        least = least_sets(len(among), oracle, np.flatnonzero(np.isin(numbers, opposing)))
        by_size: dict[int, list[Subset]] = {}
        for places in least.sets:
            by_size.setdefault(len(places), []).append(frozenset(numbers[list(places)].tolist()))
        return by_size, least.complete

    def _is_open(self, subset: Subset, sets: list[Subset]) -> bool:
        """Whether a subset holds none of these sets, and enough examples have it."""
        is_least = not any(other <= subset for other in sets)
        return is_least and len(self.rows_of(subset)) >= max(1, self._fewest)

    def _enough(self, subsets: list[Subset]) -> list[bool]:
        rows = {each: self.rows_of(each) for each in subsets if each not in self._is_enough}
        for size in _SAMPLES:
            outcomes = self._outcome(list(rows), [some[:size] for some in rows.values()])
            for subset, outcome in zip(list(rows), outcomes, strict=True):
                lead = 2 * int(outcome.sum()) - len(outcome)
                self._is_enough[subset] = lead > 0
                if len(outcome) == len(rows[subset]) or abs(lead) >= _CLEAR * len(outcome) ** 0.5:
                    del rows[subset]
        return [self._is_enough[subset] for subset in subsets]


def _passed(enough: list[Subset], judge: Judge | None, left_out: list[Subset]) -> list[Subset]:
    """Those of the network's sets that enter the rule. The least of the others join `left_out`.

    To the network, any set that holds a refuted one is enough. So such a set must be confirmed.
    """
    if judge is None or not enough:
        return enough
    judge.try_all(enough)
    passed = []
    for subset in enough:
        verdict = judge.trials[subset].verdict
        inside = judge.refuted_inside(subset)
        if verdict == CONFIRMED or not (inside or verdict == REFUTED):
            passed.append(subset)
        elif not inside:
            left_out.append(subset)
    return passed


class _Label:
    """The searches and tables of one label."""

    def __init__(
        self, cohort: Cohort, parts: Parts, has: np.ndarray, judging: list[Examples] | None
    ) -> None:
        self._cohort = cohort
        self._names = parts.names
        self._has = has
        self._judging = judging
        self._own = Search(has, cohort.order[cohort.is_own[cohort.order]], self._keeps)
        self._judge = None if judging is None else Judge(*judging)

    def rule(self, label: Any, is_low: np.ndarray) -> Rule:
        """The label's rule. A part that `is_low` lies below the baseline in the label's mean."""
        names = self._names
        parts = self._part_table()
        helps = self._cohort.direction * parts["loss"].to_numpy()
        least = _OPPOSING * parts[["alone", "loss"]].abs().max(axis=None)
        opposing = np.flatnonzero(-helps > np.maximum(least, _CLEAR * parts["loss_error"])).tolist()

        found = self._own.run(range(len(names)), opposing, self._judge)
        blocks = [self._blocking(subset, opposing) for subset in found.sets]
        unless = [block.sets for block in blocks]
        sets = self._set_table(found.sets, unless)
        sets.insert(1, "unless", [tuple(self._named(some)) for some in unless])
        blockers = frozenset().union(*(subset for some in unless for subset in some))
        parts["role"] = [_role(part, found.sets, blockers) for part in range(len(names))]

        words = [f"low {name}" if low else name for name, low in zip(names, is_low, strict=True)]
        text = _text(found.sets, unless, words)
        status = "verified" if text else "baseline_suffices" if found.sets else "no_set"
        return Rule(
            label=label,
            example=None,
            text=text,
            complete=found.complete and all(block.complete for block in blocks),
            status=status,
            figures={"opposed_by": ", ".join(str(names[part]) for part in sorted(blockers))},
            parts=parts,
            sets=sets,
            pairs=self._pair_table(),
            refuted=self._set_table(found.left_out, [[] for _ in found.left_out]),
        )

    def _keeps(self, subsets: Sequence[Subset], rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [answers.keeps for answers in self._cohort.answers(subsets, rows)]

    def _blocking(self, subset: Subset, opposing: list[int]) -> Found:
        """The least sets of further parts that take the label away from this set.

        The label's own examples rarely have those, so examples of any label count.
        """
        rows = self._having(subset)

        def loses(added: Sequence[Subset], rows: Sequence[np.ndarray]) -> list[np.ndarray]:
            before = self._cohort.answers([subset] * len(added), rows)
            after = self._cohort.answers([subset | each for each in added], rows)
            return [old.has_label & ~new.has_label for old, new in zip(before, after, strict=True)]

        judge = None
        if self._judging is not None:
            sides = [side.take(side.having(subset)) for side in self._judging]
            others = ~np.isin(np.arange(len(self._names)), list(subset))
            judge = Judge(*(Examples(has & others, ~own, locus) for has, own, locus in sides))
        search = Search(self._has, rows, loses)
        among = sorted(set(range(len(self._names))) - subset)
        if subset:
            # A part that helps most examples can still block this set.
            candidates = {*opposing, *search.enough_alone(among)}
            among = [part for part in among if part in candidates]
        return search.run(among, [], judge)

    def _having(self, subset: Iterable[int]) -> np.ndarray:
        """The examples of any label that have these parts, shuffled."""
        order = self._cohort.order
        return order[self._has[:, list(subset)].all(axis=1)[order]]

    def _named(self, subsets: Iterable[Iterable[int]]) -> pd.Series:
        return set_table(map(sorted, subsets), self._names)["parts"]

    def _set_table(self, subsets: list[Subset], unless: list[list[Subset]]) -> pd.DataFrame:
        """A row for each set. It serves no example that has one of the sets that block it."""
        rows = []
        for subset, blocks in zip(subsets, unless, strict=True):
            having = self._own.rows_of(subset)
            for block in blocks:
                having = having[~self._has[having][:, list(block)].all(axis=1)]
            rows.append(having)
        keeps = self._keeps(subsets, [some[: _SAMPLES[-1]] for some in rows])
        table = pd.DataFrame({"parts": self._named(subsets)})
        table["examples"] = np.array([len(some) for some in rows], int)
        table["kept"] = np.array([each.sum() / max(1, len(each)) for each in keeps], float)
        table["share"] = table["kept"] * table["examples"] / self._cohort.is_own.sum()
        if self._judge is None:
            return table
        trials = pd.DataFrame([self._judge.trials[each] for each in subsets], columns=Trial._fields)
        return table.join(trials.assign(without=self._named(trials["without"])))

    def _part_table(self) -> pd.DataFrame:
        every = frozenset(range(len(self._names)))
        rows = []
        for part, name in enumerate(self._names):
            having = self._having([part])
            one = frozenset([part])
            alone, alone_error = self._effect({one: 1, frozenset(): -1}, having[:_OF_PART])
            loss, loss_error = self._effect({every: 1, every - one: -1}, having[:_OF_PART])
            rows.append((name, alone, loss, alone_error, loss_error, len(having)))
        columns = ["part", "alone", "loss", "alone_error", "loss_error", "examples"]
        return pd.DataFrame(rows, columns=columns)

    def _pair_table(self) -> pd.DataFrame:
        rows = []
        for first, second in combinations(range(len(self._names)), 2):
            having = self._having([first, second])
            signs = {(first, second): 1, (first,): -1, (second,): -1, (): 1}
            terms = {frozenset(parts): sign for parts, sign in signs.items()}
            effect = self._effect(terms, having[:_OF_PAIR])
            rows.append((self._names[first], self._names[second], *effect, len(having)))
        columns = ["first", "second", "interaction", "standard_error", "examples"]
        return pd.DataFrame(rows, columns=columns)

    def _effect(self, terms: dict[Subset, int], rows: np.ndarray) -> tuple[float, float]:
        """The mean of a signed sum of subsets' outputs on these rows, and its standard error."""
        if not len(rows):
            return np.nan, np.nan
        answers = self._cohort.answers(list(terms), [rows] * len(terms))
        mean = mean_of(np.array(list(terms.values())) @ np.array([each.output for each in answers]))
        return float(mean.value), float(mean.error) if len(rows) > 1 else np.nan


def _role(part: int, sets: list[Subset], blockers: Subset) -> str:
    count = sum(part in subset for subset in sets)
    if count:
        return "needed" if count == len(sets) else "spare"
    return "opposes" if part in blockers else "minor"


def _text(sets: list[Subset], unless: list[list[Subset]], words: list[Any]) -> str:
    """The rule, with what blocks its sets, as in `GATA1 and not (CTCF or RAD21)`."""

    def either(subsets: list[Subset]) -> str:
        return rule_text(([words[part] for part in subset] for subset in subsets), words)

    by_blocks: dict[tuple[Subset, ...], list[Subset]] = {}
    for subset, blocks in zip(sets, unless, strict=True):
        by_blocks.setdefault(tuple(blocks), []).append(subset)
    clauses = []
    for blocked_by, subsets in by_blocks.items():
        clause = either(subsets)
        if blocked_by:
            is_one = len(blocked_by) == len(blocked_by[0]) == 1
            block = either(list(blocked_by)) if is_one else f"({either(list(blocked_by))})"
            clause = f"({clause})" if len(subsets) > 1 else clause
            clause = f"{clause} and not {block}" if clause else f"not {block}"
        needs_brackets = len(by_blocks) > 1 and (blocked_by or max(map(len, subsets)) > 1)
        clauses.append(f"({clause})" if needs_brackets else clause)
    return " or ".join(clauses)
