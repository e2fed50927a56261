"""The sites of one sequence: those of its feature, their spare copies, and those that oppose them.

A feature holds one set that is enough, so the other sites are looked for in the rest of the
sequence. With some known sites kept, the rest is put back from left to right, and the output jumps
where a site is completed. No slope is used, so a saturated site shows as well as any.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from dimer.genomics.sequences.bases import SITE_GAP
from dimer.logic.effects import CLEAR
from dimer.logic.enumeration import as_matrix, least_sets
from dimer.logic.sequences.knockouts import FEW, FEWEST, SOME, Knockouts

# Of a feature's runs, so many of the largest are tried, and so many of the strongest are sites.
_MOST_RUNS = 16
_MOST_OF_FEATURE = 8
# The search for further sites stops at this number.
_MOST_SITES = 16
# A run of fewer bases is a site only if it matters much. Two of this size are two sites, unless a
# single base lies between them.
_SITE_BASES = 5
# So few bases beside a site may be in the feature by chance.
_STRAY_BASES = 2
# A site of a feature may gain so many bases on each side.
_FLANK = 4
# The rest is put back in steps of about this width, but in no more than so many.
_STEP = 12
_MOST_STEPS = 32
# Most sites begin within so many bases of their jump.
_REACH = 20
# The sets of known sites that are asked in a round whether the rest holds a partner for them, and
# the trials that may be spent on listing those.
_MOST_CONTEXTS = 8
_CONTEXT_BUDGET = 20
# A change within so many standard errors moves no edge of a site.
_NOISE = 1.5

# The gates that are kept once the rest has been put back up to a place.
Prefix = Callable[[int], np.ndarray]


class Site(NamedTuple):
    """The gates [start, stop) of a sequence."""

    start: int
    stop: int


class Parts(NamedTuple):
    """A sequence's parts, from left to right."""

    masks: np.ndarray  # (parts, G): the gates of each
    free: np.ndarray  # (G,): the positions inside a site that the feature does not keep
    has_rest: bool = False  # whether the last part is all that lies outside the others

    @staticmethod
    def of(masks: np.ndarray) -> "Parts":
        """Parts that the user chose."""
        return Parts(masks, np.zeros(masks.shape[1], bool))

    def with_rest(self) -> "Parts":
        """With one more part, which is all that lies outside these."""
        return Parts(np.vstack([self.masks, ~self.masks.any(axis=0)]), self.free, has_rest=True)


def find_parts(knockouts: Knockouts, feature: np.ndarray) -> tuple[Parts, bool]:
    """A sequence's sites, given the gates (G,) of its feature; and whether they are enough."""
    search = _SiteSearch(knockouts)
    search.take_feature(feature)
    free = search.mask(search.helping) & ~feature
    search.widen()

    # Of sites that work only together, a scan shows the last, and the next scan the one before.
    while True:
        kept = search.mask(search.helping)
        if not search.scan(kept) or knockouts.enough(kept[None])[0]:
            break
    while len(search.sites) < _MOST_SITES:
        context = search.next_context()
        if context is None or not search.scan(context):
            break

    are_enough = knockouts.enough(search.mask(search.helping)[None])[0]
    return Parts(search.masks(search.sites), free), are_enough


def _pieces(kept: np.ndarray) -> list[Site]:
    """The unbroken stretches of kept bases."""
    edges = np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2)
    return [Site(*piece) for piece in edges.tolist()]


def _runs(kept: np.ndarray) -> list[Site]:
    """The runs of kept bases, joined across the free positions inside a site."""
    sites = _pieces(kept)
    for gap in range(1, SITE_GAP + 1):
        joined = sites[:1]
        for site in sites[1:]:
            last = joined[-1]
            fewer = min(kept[slice(*last)].sum(), kept[slice(*site)].sum())
            if site.start - last.stop <= gap and (gap == 1 or fewer < _SITE_BASES):
                joined[-1] = Site(last.start, site.stop)
            else:
                joined.append(site)
        sites = joined
    return sites


def _furthest(good: int, bad: int, holds: Callable[[int], bool]) -> int:
    """By bisection, the last number that holds on the way from `good`, which does, to `bad`."""
    while abs(bad - good) > 1:
        middle = (good + bad) // 2
        if holds(middle):
            good = middle
        else:
            bad = middle
    return good


def _narrowest(window: Site, core: Site, holds: Callable[[int, int], bool]) -> Site:
    """The least stretch between the core and the window whose start and stop hold."""
    start = _furthest(window.start, core.start + 1, lambda at: holds(at, window.stop))
    # Most sites end at their jump.
    if holds(start, core.stop):
        return Site(start, core.stop)
    return Site(start, _furthest(window.stop, core.stop, lambda at: holds(start, at)))


class _SiteSearch:
    """The sites that are known so far. Gains are shares of the sequence's whole effect."""

    def __init__(self, knockouts: Knockouts) -> None:
        self._knockouts = knockouts
        self._places = np.arange(knockouts.size)
        # A site must bring the first gain, and its edges are cut off while they cost the second.
        self._notable = float(np.clip(0.4 * knockouts.epsilon, 0.02, 0.08))
        self._slight = self._notable / 3
        # Each site's sign: 1 if it helps, and −1 if it opposes.
        self._signs: dict[Site, int] = {}

    @property
    def sites(self) -> list[Site]:
        return sorted(self._signs)

    @property
    def helping(self) -> list[Site]:
        return [site for site in self.sites if self._signs[site] > 0]

    def masks(self, sites: Iterable[Site]) -> np.ndarray:
        return as_matrix((range(*site) for site in sites), len(self._places))

    def mask(self, sites: Iterable[Site]) -> np.ndarray:
        kept = np.zeros(len(self._places), bool)
        for start, stop in sites:
            kept[start:stop] = True
        return kept

    # ---- The feature's own sites

    def take_feature(self, feature: np.ndarray) -> None:
        """Begin with the feature's runs, but for stray bases."""
        runs = sorted(_runs(feature), key=lambda run: -feature[slice(*run)].sum())
        kept = self.mask(runs)
        # Where the search falls back on most of the sequence, the scans must find the sites.
        widest = max(2 * _REACH, len(feature) // 2)
        runs = [run for run in runs if run.stop - run.start <= widest][:_MOST_RUNS]
        loss = -self._knockouts.gain(kept, kept & ~self.masks(runs), FEWEST).value
        for number in np.argsort(-loss, kind="stable")[:_MOST_OF_FEATURE]:
            is_long = feature[slice(*runs[number])].sum() >= _SITE_BASES
            if loss[number] >= (self._slight if is_long else self._notable) or not self._signs:
                self._signs[self._without_strays(runs[number], feature, kept)] = 1

    def _without_strays(self, site: Site, feature: np.ndarray, kept: np.ndarray) -> Site:
        """The site without the loose bases at its ends that do nothing at all."""
        pieces = _pieces(feature & self.mask([site]))
        for end in (0, -1):
            while len(pieces) > 1 and pieces[end].stop - pieces[end].start <= _STRAY_BASES:
                others = pieces[1:] if end == 0 else pieces[:-1]
                narrow = Site(others[0].start, others[-1].stop)
                less = kept & ~self.mask([site]) | self.mask([narrow])
                if abs(self._knockouts.gain(less, kept, FEW).value[0]) > self._slight / 10:
                    break
                pieces = others
        return Site(pieces[0].start, pieces[-1].stop)

    def widen(self) -> None:
        """Add the flanks that add to each site. A feature keeps only what it needs of a site."""
        for site in self.sites:
            del self._signs[site]
            others = self.mask(self.sites)
            room = self._room(site.start)
            window = Site(max(site.start - _FLANK, room.start), min(site.stop + _FLANK, room.stop))
            if self._adds(others | self.mask([site]), others | self.mask([window]), 1, FEWEST):
                site = self._trimmed(others, window, 1, site)
            self._signs[site] = 1

    # ---- Further sites

    def next_context(self) -> np.ndarray | None:
        """Of the sets of known sites that fail but are enough with the rest, which gains most.

        Any new least set is made of such a set's sites and of some in the rest.
        """
        knockouts = self._knockouts
        masks = self.masks(self.helping)
        count = len(masks)
        least = least_sets(count, lambda some: knockouts.enough(some @ masks), (), _CONTEXT_BUDGET)
        if least.sets:
            failing = as_matrix(least.failing[:_MOST_CONTEXTS], count) @ masks
        else:
            # All the sites together fail, so each is left out in turn.
            failing = ~np.eye(count, dtype=bool) @ masks
        rest = ~self.mask(self.sites)
        contexts = np.vstack([masks.any(axis=0), failing])
        gains = knockouts.gain(contexts, contexts | rest, FEW).value
        # What the rest adds to all the sites is spread too thin to be a site.
        beyond = gains[1:] - max(gains[0], 0)
        for row in np.argsort(-beyond, kind="stable"):
            if beyond[row] >= 2 * self._notable and knockouts.enough(failing[[row]] | rest)[0]:
                return failing[row]
        return None

    def scan(self, context: np.ndarray) -> bool:
        """Add the sites in the rest that matter with these gates kept; and say if there are any."""
        size = len(self._places)
        count = min(math.ceil(size / _STEP), _MOST_STEPS)
        edges = np.linspace(0, size, count + 1).astype(int).tolist()
        rest = ~self.mask(self.sites)

        def up_to(stop: int) -> np.ndarray:
            return context | (rest & (self._places < stop))

        steps = np.array([up_to(edge) for edge in edges])
        rough = self._knockouts.gain(steps[:-1], steps[1:], FEWEST)
        moving = np.flatnonzero(np.abs(rough.value) >= self._notable / 2)
        jumps = self._knockouts.gain(steps[moving], steps[moving + 1], FEW)
        # A site that lies across an edge shows a part of its gain on either side.
        is_jump = np.abs(jumps.value) >= np.maximum(0.75 * self._notable, _NOISE * jumps.error)
        known = self.sites
        for jump in np.argsort(-np.abs(jumps.value), kind="stable")[:_MOST_SITES]:
            if not is_jump[jump] or len(self.sites) >= _MOST_SITES:
                continue
            sign = 1 if jumps.value[jump] > 0 else -1
            step = moving[jump]
            place = self._jump(up_to, Site(edges[step], edges[step + 1]), sign)
            if not self.mask(self.sites)[place]:
                for site in self._sites_at(place, up_to, sign):
                    self._add(site, sign, context)
        return self.sites != known

    def _jump(self, up_to: Prefix, step: Site, sign: int) -> int:
        """The gate in this step at which the output jumps."""
        start, stop = step
        while stop - start > 1:
            middle = (start + stop) // 2
            kept = np.array([up_to(start), up_to(middle), up_to(stop)])
            left, right = sign * self._knockouts.gain(kept[:-1], kept[1:], FEWEST).value
            if left >= right:
                stop = middle
            else:
                start = middle
        return start

    def _sites_at(self, place: int, up_to: Prefix, sign: int) -> list[Site]:
        """The site that makes the jump at this place, or the neighbours that do so together."""
        room = self._room(place)
        for reach in (_REACH, 2 * _REACH):
            window = Site(max(room.start, place - reach), min(room.stop, place + _REACH // 2))
            before = up_to(window.start)
            if not self._is_notable(before, window, sign):
                return []
            site = self._trimmed(before, window, sign, Site(place, place + 1))
            # A site that reaches the window's edge may go on beyond it.
            if site.start > window.start:
                break
        if not self._is_notable(before, site, sign):
            return []
        return self._split(before, site, sign)

    def _split(self, context: np.ndarray, site: Site, sign: int) -> list[Site]:
        """A wide site as the runs of its bases that matter, if those do as much."""
        if site.stop - site.start <= _STEP:
            return [site]
        whole = context | self.mask([site])
        each_removed = whole & (self._places != np.arange(*site)[:, None])
        losses = -sign * self._knockouts.gain(whole, each_removed, FEWEST).value
        for least in (self._notable, self._slight):
            runs = _runs(np.isin(self._places, site.start + np.flatnonzero(losses > least)))
            if runs and not self._adds(context | self.mask(runs), whole, sign):
                return runs
        return [site]

    def _add(self, site: Site, sign: int, context: np.ndarray) -> None:
        """Add a site. One that lies close to a kept one may be no more than its flank."""
        is_short = site.stop - site.start < _SITE_BASES
        for other in self.helping:
            gap = max(other.start - site.stop, site.start - other.stop)
            is_beside = gap <= (SITE_GAP if is_short else 0)
            if not (context[other.start] and is_beside):
                continue
            if sign < 0 and is_short:
                return
            joined = Site(min(site.start, other.start), max(site.stop, other.stop))
            inside = sum(joined.start <= start < joined.stop for start, _ in self.sites)
            if sign > 0 and inside == 1 and (is_short or joined.stop - joined.start <= _REACH):
                del self._signs[other]
                site = joined
                break
        self._signs[site] = sign

    # ---- Edges

    def _room(self, place: int) -> Site:
        """The gates between the known sites on either side of a place."""
        start = max((stop for _, stop in self.sites if stop <= place), default=0)
        stop = min((start for start, _ in self.sites if start > place), default=len(self._places))
        return Site(start, stop)

    def _trimmed(self, context: np.ndarray, window: Site, sign: int, core: Site) -> Site:
        """The least of a window that does as much in this context, with the `core` left in."""
        whole = context | self.mask([window])

        def does_as_much(first: int, start: int, stop: int) -> bool:
            return not self._adds(context | self.mask([Site(start, stop)]), whole, sign, first)

        site = _narrowest(window, core, partial(does_as_much, FEWEST))
        # So few shuffles can all hold a needed base by chance.
        if does_as_much(FEW, *site):
            return site
        return _narrowest(window, core, partial(does_as_much, FEW))

    def _adds(self, less: np.ndarray, more: np.ndarray, sign: int, first: int = FEW) -> bool:
        """Whether the gates `more` do more than slightly better than `less`, beyond the noise."""
        for count, errors in ((first, CLEAR), (SOME, _NOISE)):
            gain = self._knockouts.gain(less, more, count)
            if sign * gain.value[0] <= self._slight:
                return False
            if sign * gain.value[0] > errors * gain.error[0]:
                return True
        return False

    def _is_notable(self, context: np.ndarray, site: Site, sign: int) -> bool:
        """Whether the site matters here beyond doubt."""
        with_site = context | self.mask([site])
        rough = self._knockouts.gain(context, with_site, FEW)
        if abs(sign * rough.value[0] - self._notable) > CLEAR * rough.error[0]:
            return bool(sign * rough.value[0] > self._notable)
        gain = self._knockouts.gain(context, with_site, SOME)
        return bool(sign * gain.value[0] >= max(self._notable, CLEAR * gain.error[0]))
