"""The rule of each sequence in a block. Parts have numbers here, and `naming` gives them names."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimer.logic import effects
from dimer.logic.enumeration import BUDGET, LeastSets, as_matrix, check_part_count, least_sets
from dimer.logic.record import Rule
from dimer.logic.sequences.knockouts import FEW, SOME, Knockouts, backgrounds_of
from dimer.logic.sequences.sites import Parts, find_parts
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
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.search.blocks import Block, solve_block
from dimer.search.settings import Settings
from dimer.search.statistics import estimate

# An effect counts from this share of the sequence's whole effect on, if it is also beyond doubt.
_NOTABLE = 0.05
# Less than this share is the rounding of float32.
_ROUNDING = 1e-5
# The subsets of sites that a sequence's search may try, beyond those that the effects need.
_SITE_BUDGET = 300
# So many sets may fail their confirmation before the search is given up.
_MOST_ROUNDS = 8


class UnnamedRule(NamedTuple):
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
) -> list[UnnamedRule]:
    """The rules of a block's sequences, among the parts `chosen` or else among their sites."""
    size = settings.gate_map.count(block.reference.shape[2])
    features = solve_block(model, block, settings) if chosen is None else None
    backend = backend_for(model, settings.device, settings.batch_size)
    found = []
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        for task, backgrounds in enumerate(backgrounds_of(backend, block, settings)):
            knockouts = Knockouts(backgrounds, size, float(settings.epsilons[0]))
            if features is None:
                status = _status(knockouts, settings)
            else:
                status = features.figures["status"][task]

            if status not in (OPTIMAL, VERIFIED):
                found.append(_missing(knockouts, list(STATUSES)[status]))
            elif features is not None:
                feature = features.gates(np.array([task]), size)[0] > 0
                found.append(_of_sites(knockouts, feature | _allele(block, task, settings)))
            elif chosen is not None:
                found.append(_tabulated(knockouts, chosen, _least_sets(knockouts, chosen, BUDGET)))
    return found


def _of_sites(knockouts: Knockouts, feature: np.ndarray) -> UnnamedRule:
    """The rule among a sequence's sites. Where weak bases add up, the rest is one more part."""
    parts, are_enough = find_parts(knockouts, feature)
    least = _least_sets(knockouts, parts, _SITE_BUDGET) if are_enough else None
    if least is None or not least.sets:
        parts = parts.with_rest()
        least = _least_sets(knockouts, parts, _SITE_BUDGET)
    return _tabulated(knockouts, parts, least)


def _missing(knockouts: Knockouts, status: str) -> UnnamedRule:
    no_parts = Parts.of(np.zeros((0, knockouts.size), bool))
    return UnnamedRule(Rule.missing(None, None, status, _figures(knockouts)), no_parts)


def _allele(block: Block, task: int, settings: Settings) -> np.ndarray | bool:
    """The gates of a variant's own bases. They are always kept, and belong to their site."""
    if not isinstance(block, Shuffled) or block.alleles is None:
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
    # As for a feature, a difference between the ends that is within its sampling error is none.
    if knockouts.is_sampled and estimate(target.difference(), target.weight).spare()[0] < 0:
        return BASELINE_SUFFICES
    return TO_SEARCH


def _figures(knockouts: Knockouts) -> dict[str, float]:
    """The summary's figures for the whole sequence and for its baselines."""
    figures = knockouts.figures(as_matrix([range(knockouts.size), ()], knockouts.size))
    if "effect" in figures:
        return {name: figures[name][0] for name in ("effect", "ref_output", "alt_output")}
    name = "probability" if "probability" in figures else "output"
    return {name: figures[name][0], f"baseline_{name}": figures[name][1]}


def _kept(knockouts: Knockouts, parts: Parts, subsets: np.ndarray) -> np.ndarray:
    """The values with these subsets alone in the backgrounds."""
    return knockouts.values(subsets @ parts.masks, SOME)


def _removed(knockouts: Knockouts, parts: Parts, count: int, subsets: np.ndarray) -> np.ndarray:
    """The values without these subsets. Little else is shuffled, so they scatter less."""
    return knockouts.values(~(subsets @ parts.masks), count)


def _tabulated(knockouts: Knockouts, parts: Parts, least: LeastSets) -> UnnamedRule:
    """The tables of these parts and their least sets."""
    if least.sets == [()]:
        return _missing(knockouts, "baseline_suffices")
    members = as_matrix(least.sets, len(parts.masks))
    figures = knockouts.figures(members @ parts.masks)
    part_table = _part_table(knockouts, parts, members)
    rule = Rule(
        label=None,
        example=None,
        text="",
        complete=least.complete,
        status="verified" if least.sets else "no_set",
        figures=_figures(knockouts),
        parts=part_table,
        sets={"parts": least.sets, "kept": figures["kept" if "kept" in figures else "probability"]},
        pairs=_pair_table(knockouts, parts, part_table["role"] == "opposes"),
    )
    return UnnamedRule(rule, parts)


def _unit(knockouts: Knockouts) -> float:
    """What a value of 1 is in the output. It is a number's whole effect, or 1 in log-odds."""
    return getattr(knockouts.target, "effect", [1.0])[0]


def _part_table(knockouts: Knockouts, parts: Parts, members: np.ndarray) -> dict[str, np.ndarray]:
    """Each part's effects, and its role in the sets (sets, parts)."""
    count = len(parts.masks)
    alone = effects.single_effects(partial(_kept, knockouts, parts), count)
    loss = effects.single_effects(partial(_removed, knockouts, parts, SOME), count).times(-1)
    role = _roles(members, _signs(knockouts, alone), _signs(knockouts, loss))
    alone = alone.times(_unit(knockouts))
    loss = loss.times(_unit(knockouts))
    return {
        "alone": alone.value,
        "loss": loss.value,
        "alone_error": alone.error,
        "loss_error": loss.error,
        "role": role,
    }


def _pair_table(knockouts: Knockouts, parts: Parts, opposes: np.ndarray) -> dict[str, np.ndarray]:
    """Each pair's interaction in the backgrounds and in the whole sequence, and its relation."""
    count = len(parts.masks)
    together = effects.interactions(partial(_kept, knockouts, parts), count)
    in_place = effects.interactions(partial(_removed, knockouts, parts, FEW), count)
    relation = _relations(_signs(knockouts, together) + _signs(knockouts, in_place), opposes)
    together = together.times(_unit(knockouts))
    in_place = in_place.times(_unit(knockouts))
    first, second = effects.pairs_of(count).T
    return {
        "first": first,
        "second": second,
        "interaction": together.value,
        "standard_error": together.error,
        "in_place": in_place.value,
        "in_place_error": in_place.error,
        "relation": relation,
    }


def _signs(knockouts: Knockouts, change: effects.Mean, share: float = _NOTABLE) -> np.ndarray:
    """1 or −1 for each change that is beyond doubt and has this share of the effect; else 0."""
    change = knockouts.as_share(change)
    is_clear = np.abs(change.value) >= np.fmax(share, effects.CLEAR * change.error)
    return np.sign(change.value) * is_clear


def _directions(knockouts: Knockouts, parts: Parts) -> tuple[np.ndarray, np.ndarray]:
    """The parts that work both ways, and the repressors, by all single and double knock-outs."""
    count = len(parts.masks)
    added = effects.effects_beside_each(partial(_kept, knockouts, parts), count)
    taken = effects.effects_beside_each(partial(_removed, knockouts, parts, FEW), count)
    change = effects.Mean(np.c_[added.value, -taken.value], np.c_[added.error, taken.error])
    signs = _signs(knockouts, change, _ROUNDING)
    helps = (signs > 0).any(axis=1)
    lowers = (signs < 0).any(axis=1)
    if knockouts.is_sampled:
        # Among so many means, a slight one is no reason to double the trials.
        lowers &= ~helps | (_signs(knockouts, change) < 0).any(axis=1)
    return np.flatnonzero(lowers & helps), np.flatnonzero(lowers & ~helps)


def _least_sets(knockouts: Knockouts, parts: Parts, budget: int) -> LeastSets:
    """The least sets that pass the full test. One that fails it counts as not enough."""
    masks = parts.masks
    count = len(masks)
    mixed, repressors = _directions(knockouts, parts)

    def enough(subsets: np.ndarray) -> np.ndarray:
        return knockouts.enough(subsets @ masks)

    for _ in range(_MOST_ROUNDS):
        least = least_sets(count, enough, mixed, budget, repressors)
        passes = knockouts.confirm(as_matrix(least.sets, count) @ masks)
        if passes.all():
            return least
    sets = [each for each, passed in zip(least.sets, passes, strict=True) if passed]
    return least._replace(sets=sets, complete=False)


def _roles(members: np.ndarray, alone: np.ndarray, loss: np.ndarray) -> np.ndarray:
    """A word for each part, from the sets (sets, parts) and from the signs of its effects."""
    in_some = members.any(axis=0)
    roles = {
        "needed": in_some & members.all(axis=0),
        "spare": in_some,
        "opposes": (loss < 0) | ((loss == 0) & (alone < 0)),
    }
    return np.select(list(roles.values()), list(roles), "minor")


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
