"""A rule for each label of tracks or of a table.

A set is enough if most of the label's examples that have its parts keep the label with the other
parts removed. Further parts *block* it if most examples that have them lose the label by them.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dimer.errors import InputError
from dimer.logic.effects import CLEAR, mean_of
from dimer.logic.enumeration import Subset
from dimer.logic.labels.knockouts import Cohort
from dimer.logic.labels.levelwise import SAMPLES, FoundSets, LevelwiseSearch
from dimer.logic.labels.parts import Presence, having, part_map_for
from dimer.logic.labels.unseen import Evidence, HoldoutTest, checked_test, holdout_test
from dimer.logic.record import Rule, named_sets
from dimer.logic.request import Request
from dimer.logic.text import text_with_blockers
from dimer.problem.baselines.choices import Baselines
from dimer.problem.labels import class_numbers, outputs_of
from dimer.problem.tasks import plan
from dimer.progress import progress_bar

# The examples on which the effect of a part is measured, and that of a pair.
_OF_PART = 256
_OF_PAIR = 64
# A part opposes if its removal helps by this share of the strongest part's effect.
_OPPOSING = 0.1


def label_rules(request: Request) -> tuple[list[Rule], dict[str, Any]]:
    """The rule of each label, and the settings that were used."""
    model = request.backend.model
    data = request.data
    parts = part_map_for(request.parts, data)
    unseen = None if request.test is None else checked_test(request)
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
    # Finding who has each part reads all the data. Against zero, all labels share the answer.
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
        key = level.tobytes() + side.tobytes()
        if key not in presences:
            presences[key] = Presence(parts, data, level, side)
        presence = presences[key]

        cohort = Cohort(request, parts, own, label, whole)
        test = None if unseen is None else holdout_test(data, unseen, presence, label)
        is_low = parts.reduced(np.add, change[None])[0] < 0
        rules.append(_Label(cohort, parts.names, presence.of_data, test).rule(label, is_low))
    unit = "output" if model.is_number else "log-odds"
    return rules, {"baseline": baselines.name, "unit": unit, "tested": unseen is not None}


class _Label:
    """The searches and tables of one label. `has` (examples, parts) is for all examples."""

    def __init__(
        self, cohort: Cohort, names: list[Any], has: np.ndarray, test: HoldoutTest | None
    ) -> None:
        self._cohort = cohort
        self._names = names
        self._has = has
        self._test = test
        own_rows = cohort.order[cohort.is_own[cohort.order]]
        self._search = LevelwiseSearch(has, own_rows, self._keeps)

    def rule(self, label: Any, is_low: np.ndarray) -> Rule:
        """The label's rule. A part that `is_low` lies below the baseline in the label's mean."""
        names = self._names
        parts = self._part_table()
        opposing = self._opposing(parts)
        found = self._search.run(range(len(names)), opposing, self._test)
        blockings = [self._blocking(subset, opposing) for subset in found.sets]
        unless = [blocking.sets for blocking in blockings]

        sets = self._set_table(found.sets, unless)
        sets.insert(1, "unless", [tuple(self._named(some)) for some in unless])
        blockers = frozenset().union(*(subset for some in unless for subset in some))
        parts["role"] = [_role(part, found.sets, blockers) for part in range(len(names))]

        words = [f"low {name}" if low else name for name, low in zip(names, is_low, strict=True)]
        text = text_with_blockers(found.sets, unless, words)
        if text:
            status = "verified"
        elif found.sets:
            status = "baseline_suffices"
        else:
            status = "no_set"
        return Rule(
            label=label,
            example=None,
            text=text,
            complete=found.complete and all(blocking.complete for blocking in blockings),
            status=status,
            figures={"opposed_by": ", ".join(str(names[part]) for part in sorted(blockers))},
            parts=parts,
            sets=sets,
            pairs=self._pair_table(),
            refuted=self._set_table(found.refuted, [[] for _ in found.refuted]),
        )

    def _keeps(self, subsets: Sequence[Subset], rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [answers.keeps for answers in self._cohort.answers(subsets, rows)]

    def _opposing(self, parts: pd.DataFrame) -> list[int]:
        """The parts whose removal clearly helps the label on average, from the table of parts."""
        gain = -self._cohort.direction * parts["loss"]
        strongest = parts[["alone", "loss"]].abs().max(axis=None)
        least = np.maximum(_OPPOSING * strongest, CLEAR * parts["loss_error"])
        return np.flatnonzero(gain > least).tolist()

    def _blocking(self, subset: Subset, opposing: list[int]) -> FoundSets:
        """The least sets of further parts that take the label away from this set.

        The label's own examples rarely have those, so examples of any label count.
        """

        def loses(added: Sequence[Subset], rows: Sequence[np.ndarray]) -> list[np.ndarray]:
            before = self._cohort.answers([subset] * len(added), rows)
            after = self._cohort.answers([subset | each for each in added], rows)
            return [old.has_label & ~new.has_label for old, new in zip(before, after, strict=True)]

        search = LevelwiseSearch(self._has, self._rows_of(subset), loses)
        among = sorted(set(range(len(self._names))) - subset)
        if subset:
            # A part that helps most examples can still block this set.
            candidates = {*opposing, *search.enough_alone(among)}
            among = [part for part in among if part in candidates]
        test = None if self._test is None else self._test.for_blockers_of(subset)
        return search.run(among, [], test)

    def _rows_of(self, subset: Iterable[int]) -> np.ndarray:
        """The examples of any label that have these parts, shuffled."""
        order = self._cohort.order
        return order[having(self._has, subset)[order]]

    def _named(self, subsets: Iterable[Iterable[int]]) -> np.ndarray:
        return named_sets(map(sorted, subsets), self._names)

    def _set_table(self, subsets: list[Subset], unless: list[list[Subset]]) -> pd.DataFrame:
        """A row for each set. It serves no example that has one of the sets that block it."""
        rows = []
        for subset, blockers in zip(subsets, unless, strict=True):
            served = self._search.rows_of(subset)
            for blocker in blockers:
                served = served[~having(self._has[served], blocker)]
            rows.append(served)
        keeps = self._keeps(subsets, [some[: SAMPLES[-1]] for some in rows])
        table = pd.DataFrame({"parts": self._named(subsets)})
        table["examples"] = np.array([len(some) for some in rows], int)
        table["kept"] = np.array([each.sum() / max(1, len(each)) for each in keeps], float)
        table["share"] = table["kept"] * table["examples"] / self._cohort.is_own.sum()
        if self._test is None:
            return table
        tested = [self._test.evidence[subset] for subset in subsets]
        evidence = pd.DataFrame(tested, columns=Evidence._fields)
        evidence["without"] = self._named(evidence["without"])
        return table.join(evidence)

    def _part_table(self) -> pd.DataFrame:
        every = frozenset(range(len(self._names)))
        rows = []
        for part, name in enumerate(self._names):
            examples = self._rows_of([part])
            one = frozenset([part])
            alone, alone_error = self._effect({one: 1, frozenset(): -1}, examples[:_OF_PART])
            loss, loss_error = self._effect({every: 1, every - one: -1}, examples[:_OF_PART])
            rows.append((name, alone, loss, alone_error, loss_error, len(examples)))
        columns = ["part", "alone", "loss", "alone_error", "loss_error", "examples"]
        return pd.DataFrame(rows, columns=columns)

    def _pair_table(self) -> pd.DataFrame:
        rows = []
        for first, second in combinations(range(len(self._names)), 2):
            examples = self._rows_of([first, second])
            signs = {(first, second): 1, (first,): -1, (second,): -1, (): 1}
            terms = {frozenset(parts): sign for parts, sign in signs.items()}
            effect = self._effect(terms, examples[:_OF_PAIR])
            rows.append((self._names[first], self._names[second], *effect, len(examples)))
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
