"""The rule of each sequence in a block. Parts have numbers here, and `naming` gives them names."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dimer.logic import effects
from dimer.logic.enumeration import LeastSets, as_matrix, check_part_count, least_sets
from dimer.logic.knockouts import CLEAR, SOME, Knockouts, backgrounds_of
from dimer.logic.record import Rule, set_table
from dimer.logic.sites import Parts, find_parts
from dimer.network import Model, one_blas_thread
from dimer.network.backend import backend_for
from dimer.problem.features import (
    BASELINE_SUFFICES,
    NO_SIGNAL,
    OPTIMAL,
    STATUSES,
    TO_SEARCH,
    VERIFIED,
)
from dimer.problem.gates import GateMap
from dimer.search.blocks import Block, solve_block
from dimer.search.settings import Settings

# An effect counts from this share of the sequence's whole effect on, if it is also beyond doubt.
_NOTABLE = 0.05
# The subsets that a sequence's search may try, beyond those that the effects need.
_BUDGET = 300
# So many sets may fail their confirmation before the search is given up.
_MOST_ROUNDS = 8


class Found(NamedTuple):
    """A sequence's rule, still without names."""

    rule: Rule
    parts: Parts


def chosen_parts(gate_map: GateMap, inputs: int) -> Parts:
    """The user's parts. Inputs without a group, and those outside the window, are in none."""
    size = gate_map.count(inputs)
    is_part = np.ones(size, bool) if gate_map.names is None else ~pd.isna(gate_map.names)
    if gate_map.within is not None:
        is_part &= gate_map.to_gates(gate_map.within[None].astype(float))[0] > 0
    check_part_count(int(is_part.sum()))
    return Parts.of(np.flatnonzero(is_part)[:, None] == np.arange(size))


def block_rules(
    model: Model, block: Block, settings: Settings, chosen: Parts | None
) -> list[Found]:
    """The rules of a block's sequences, among the parts `chosen` or else among their sites."""
    size = settings.gate_map.count(block.reference.shape[2])
    features = solve_block(model, block, settings) if chosen is None else None
    backend = backend_for(model, settings.device, settings.batch_size)
    found = []
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        for task, backgrounds in enumerate(backgrounds_of(backend, block, settings)):
            knockouts = Knockouts(backgrounds, size, float(settings.epsilons[0]))
            parts = chosen or Parts.of(np.zeros((0, size), bool))
            if features is None:
                status = _status(knockouts, settings)
            else:
                status = features.figures["status"][task]
            if status not in (OPTIMAL, VERIFIED):
                rule = Rule.missing(None, None, list(STATUSES)[status], _figures(knockouts))
            else:
                if features is not None:
                    parts = find_parts(knockouts, features.gates(np.array([task]), size)[0] > 0)
                rule = _rule(knockouts, parts.masks)
            found.append(Found(rule, parts))
    return found


def _status(knockouts: Knockouts, settings: Settings) -> int:
    """What the whole sequence and its baselines decide; TO_SEARCH where a rule is needed."""
    target = knockouts.target
    if target.label[0] in settings.doubted:
        return NO_SIGNAL
    status = int(target.statuses()[0])
    if status != TO_SEARCH:
        return status
    difference = effects.mean_of(target.difference())
    within_error = knockouts.is_sampled and difference.value[0] < CLEAR * difference.error[0]
    return BASELINE_SUFFICES if within_error else TO_SEARCH


def _figures(knockouts: Knockouts) -> dict[str, float]:
    """The summary's figures for the whole sequence and for its baselines."""
    figures = knockouts.figures(as_matrix([range(knockouts.size), ()], knockouts.size))
    name = "probability" if "probability" in figures else "output"
    return {name: figures[name][0], f"baseline_{name}": figures[name][1]}


def _rule(knockouts: Knockouts, masks: np.ndarray) -> Rule:
    """The least sets and the effects of the parts with these gates (parts, G)."""
    count = len(masks)

    def kept(subsets: np.ndarray) -> np.ndarray:
        return knockouts.values(subsets @ masks, SOME)

    def removed(subsets: np.ndarray) -> np.ndarray:
        return knockouts.values(~(subsets @ masks), SOME)

    def signs(value: pd.Series | np.ndarray, error: pd.Series | np.ndarray) -> np.ndarray:
        """1 or −1 for each effect that counts, and else 0."""
        share = knockouts.as_share(effects.Mean(np.asarray(value), np.asarray(error)))
        counts = np.abs(share.value) >= np.maximum(_NOTABLE, CLEAR * share.error)
        return np.sign(share.value) * counts

    parts, pairs = effects.effects_of(range(count), kept, removed)
    alone = signs(parts["alone"], parts["alone_error"])
    loss = signs(parts["loss"], parts["loss_error"])
    least = _confirmed_sets(knockouts, masks, np.flatnonzero((alone < 0) | (loss < 0)))
    if least.sets == [()]:
        return Rule.missing(None, None, "baseline_suffices", _figures(knockouts))

    members = as_matrix(least.sets, count)
    in_some = members.any(axis=0)
    opposes = (loss < 0) | ((loss == 0) & (alone < 0))
    roles = {"needed": in_some & members.all(axis=0), "spare": in_some, "opposes": opposes}
    parts["role"] = np.select(list(roles.values()), list(roles), "minor")

    pairs["in_place"], pairs["in_place_error"] = effects.interactions(removed, count)
    by_themselves = signs(pairs["interaction"], pairs["standard_error"])
    in_place = signs(pairs["in_place"], pairs["in_place_error"])
    pairs["relation"] = _relations(by_themselves + in_place, parts["role"].to_numpy() == "opposes")

    # The target's values are in units of a number's effect, and a label's log-odds.
    unit = getattr(knockouts.target, "effect", [1.0])[0]
    parts[["alone", "loss"]] *= unit
    parts[["alone_error", "loss_error"]] *= abs(unit)
    pairs[["interaction", "in_place"]] *= unit
    pairs[["standard_error", "in_place_error"]] *= abs(unit)

    sets = set_table(least.sets, range(count))
    if least.sets:
        figures = knockouts.figures(members @ masks)
        sets["kept"] = figures["kept" if "kept" in figures else "probability"]
    status = "verified" if least.sets else "no_set"
    return Rule(None, None, "", least.complete, status, _figures(knockouts), parts, sets, pairs)


def _confirmed_sets(knockouts: Knockouts, masks: np.ndarray, opposing: np.ndarray) -> LeastSets:
    """The least sets that pass the full test. One that fails it counts as not enough."""
    count = len(masks)
    for _ in range(_MOST_ROUNDS):
        least = least_sets(count, lambda s: knockouts.enough(s @ masks), opposing, _BUDGET)
        passes = knockouts.confirm(as_matrix(least.sets, count) @ masks)
        if passes.all():
            return least
    sets = [parts for parts, passed in zip(least.sets, passes, strict=True) if passed]
    return least._replace(sets=sets, complete=False)


def _relations(sign: np.ndarray, opposes: np.ndarray) -> np.ndarray:
    """A word for each pair, from the sign of its interaction and whether each part opposes."""
    opposers = opposes[effects.pairs_of(len(opposes))].sum(axis=1)
    # Two parts that oppose work together where they take away more than their sum.
    sign = np.where(opposers == 2, -sign, sign)
    relations = {
        "antagonize": (opposers == 1) & (sign < 0),
        "cooperate": (opposers != 1) & (sign > 0),
        "stand in": (opposers != 1) & (sign < 0),
    }
    return np.select(list(relations.values()), list(relations), "")
