"""Least sets as one line of text, in which what they share is said once."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from dimer.logic.enumeration import Subset


class _Clause(NamedTuple):
    text: str
    word: str  # what joins its terms: "and", "or", or nothing for a single part
    first: int  # its first part


def rule_text(sets: Iterable[Iterable[Any]], names: Sequence[Any]) -> str:
    """The rule "one of these sets", such as `GATA1 and (TAL1 or LDB1)`; empty without a set.

    The sets hold names, and none lies inside another. `names` are all parts, in reading order.
    """
    number = {name: place for place, name in enumerate(names)}
    subsets = {frozenset(number[name] for name in parts) for parts in sets} - {frozenset()}
    return _factored(subsets, names).text if subsets else ""


def text_with_blockers(sets: list[Subset], unless: list[list[Subset]], names: Sequence[Any]) -> str:
    """The rule with what blocks each set, as in `GATA1 and not (CTCF or RAD21)`.

    These sets hold the numbers of parts. The empty set reads as its blockers alone.
    """
    by_blockers: dict[tuple[Subset, ...], list[Subset]] = {}
    for subset, blockers in zip(sets, unless, strict=True):
        by_blockers.setdefault(tuple(blockers), []).append(subset)

    clauses = []
    for shared, subsets in by_blockers.items():
        terms = []
        if any(subsets):
            terms.append(_factored(set(subsets), names))
        if shared:
            blocking = _term(_factored(set(shared), names), "not")
            terms.append(_Clause(f"not {blocking}", "", 0))
        if len(terms) > 1:
            clauses.append(_Clause(" and ".join(_term(term, "and") for term in terms), "and", 0))
        else:
            clauses += terms
    if len(clauses) == 1:
        return clauses[0].text
    return " or ".join(_term(clause, "or") for clause in clauses)


def _factored(sets: set[Subset], names: Sequence[Any]) -> _Clause:
    parts = sorted(frozenset().union(*sets))
    if len(parts) == 1:
        return _Clause(str(names[parts[0]]), "", parts[0])

    def meet(first: int, second: int) -> bool:
        return any(first in subset and second in subset for subset in sets)

    # Groups of parts that share no set are alternatives.
    groups = _connected(parts, meet)
    if len(groups) > 1:
        alternatives = [{subset for subset in sets if subset <= group} for group in groups]
        return _joined("or", [_factored(some, names) for some in alternatives])

    # A group is a factor if each of its choices occurs with each choice among the other parts.
    for group in _connected(parts, lambda first, second: not meet(first, second)):
        factors = [{subset & group for subset in sets}, {subset - group for subset in sets}]
        is_product = math.prod(len(factor) for factor in factors) == len(sets)
        if is_product and all(all(factor) for factor in factors):
            return _joined("and", [_factored(factor, names) for factor in factors])

    # Else a part must be named twice. The commonest is named once.
    counts = Counter(part for subset in sets for part in subset)
    commonest = max(parts, key=counts.__getitem__)
    holding = {subset for subset in sets if commonest in subset}
    return _joined("or", [_factored(holding, names), _factored(sets - holding, names)])


def _connected(parts: list[int], linked: Callable[[int, int], bool]) -> list[Subset]:
    """The groups of parts that chains of links join."""
    groups: list[Subset] = []
    for part in parts:
        touched = [group for group in groups if any(linked(part, other) for other in group)]
        groups = [group for group in groups if group not in touched]
        groups.append(frozenset({part}).union(*touched))
    return sorted(groups, key=min)


def _joined(word: str, clauses: list[_Clause]) -> _Clause:
    # Single parts come before brackets.
    clauses = sorted(clauses, key=lambda clause: ("(" in _term(clause, word), clause.first))
    text = f" {word} ".join(_term(clause, word) for clause in clauses)
    return _Clause(text, word, min(clause.first for clause in clauses))


def _term(clause: _Clause, word: str) -> str:
    return clause.text if clause.word in ("", word) else f"({clause.text})"
