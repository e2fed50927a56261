"""The rule of each sequence in a block. Parts have numbers here, and `naming` gives them names."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dimer.logic import effects
from dimer.logic.enumeration import BUDGET, LeastSets, as_matrix, check_part_count, least_sets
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
from dimer.problem.variants import Varied
from dimer.search.blocks import Block, solve_block
from dimer.search.settings import Settings

# An effect counts from this share of the sequence's whole effect on, if it is also beyond doubt.
_NOTABLE = 0.05
# Less than this share is the rounding of float32.
_ROUNDING = 1e-5
# The subsets of sites that a sequence's search may try, beyond those that the effects need.
_SITE_BUDGET = 300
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
                    feature = features.gates(np.array([task]), size)[0] > 0
                    parts = find_parts(knockouts, feature | _allele(block, task, settings))
                rule = _rule(knockouts, parts.masks, BUDGET if chosen else _SITE_BUDGET)
            found.append(Found(rule, parts))
    return found


def _allele(block: Block, task: int, settings: Settings) -> np.ndarray | bool:
    """The gates of a variant's own bases. They are always kept, and belong to their site."""
    if not isinstance(block, Varied):
        return False
    return settings.gate_map.to_gates(block.alleles.is_own[[task]].astype(float))[0] > 0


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
    if "effect" in figures:
        return {name: figures[name][0] for name in ("effect", "ref_output", "alt_output")}
    name = "probability" if "probability" in figures else "output"
    return {name: figures[name][0], f"baseline_{name}": figures[name][1]}


def _rule(knockouts: Knockouts, masks: np.ndarray, budget: int) -> Rule:
    """The least sets and the effects of the parts with these gates (parts, G)."""
    count = len(masks)

    def kept(subsets: np.ndarray) -> np.ndarray:
        return knockouts.values(subsets @ masks, SOME)

    def removed(subsets: np.ndarray) -> np.ndarray:
        return knockouts.values(~(subsets @ masks), SOME)

    def signs(value: pd.Series, error: pd.Series) -> np.ndarray:
        return _signs(knockouts, effects.Mean(value.to_numpy(), error.to_numpy()), _NOTABLE)

    parts, pairs = effects.effects_of(range(count), kept, removed)
    alone = signs(parts["alone"], parts["alone_error"])
    loss = signs(parts["loss"], parts["loss_error"])
    least = _confirmed_sets(knockouts, masks, *_directions(knockouts, kept, removed, count), budget)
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
    parts[["alone", "loss"]] = parts[["alone", "loss"]] * unit + 0
    parts[["alone_error", "loss_error"]] *= abs(unit)
    pairs[["interaction", "in_place"]] = pairs[["interaction", "in_place"]] * unit + 0
    pairs[["standard_error", "in_place_error"]] *= abs(unit)

    sets = set_table(least.sets, range(count))
    if least.sets:
        figures = knockouts.figures(members @ masks)
        sets["kept"] = figures["kept" if "kept" in figures else "probability"]
    status = "verified" if least.sets else "no_set"
    return Rule(None, None, "", least.complete, status, _figures(knockouts), parts, sets, pairs)


def _signs(knockouts: Knockouts, change: effects.Mean, least_share: float) -> np.ndarray:
    """1 or −1 for each change that is beyond doubt and has this share of the effect; else 0."""
    share = knockouts.as_share(change)
    return np.sign(share.value) * (np.abs(share.value) >= np.fmax(least_share, CLEAR * share.error))


def _directions(
    knockouts: Knockouts, kept: effects.Measure, removed: effects.Measure, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The parts that work both ways, and the repressors, by all single and double knock-outs."""
    added = effects.effects_beside_each(kept, count)
    taken = effects.effects_beside_each(removed, count)
    change = effects.Mean(np.c_[added.value, -taken.value], np.c_[added.error, taken.error])
    signs = _signs(knockouts, change, _ROUNDING)
    helps = (signs > 0).any(axis=1)
    lowers = (signs < 0).any(axis=1)
    if knockouts.is_sampled:
        # Among so many means, a slight one is no reason to double the trials.
        lowers &= ~helps | (_signs(knockouts, change, _NOTABLE) < 0).any(axis=1)
    return np.flatnonzero(lowers & helps), np.flatnonzero(lowers & ~helps)


def _confirmed_sets(
    knockouts: Knockouts, masks: np.ndarray, mixed: np.ndarray, repressors: np.ndarray, budget: int
) -> LeastSets:
    """The least sets that pass the full test. One that fails it counts as not enough."""
    count = len(masks)

    def enough(subsets: np.ndarray) -> np.ndarray:
        return knockouts.enough(subsets @ masks)

    for _ in range(_MOST_ROUNDS):
        least = least_sets(count, enough, mixed, budget, repressors)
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
