"""What opening each gate gains, as learned from the draws that have been tried.

A gate's slope is averaged twice, over the draws that had it shut and over those that had it open.
The mean of the two is the trapezoid rule for what flipping it gains. Either slope alone misjudges a
base that completes a motif, or one that a second site makes idle.

At a saturated site the slopes are 0 or have the wrong sign, and only the network's output shows
that the site is needed. So where a draw loses far more than the scores foretell, that loss is put
on the gates that it shut, as their *measured* gain. A later draw that meets the bound clears the
gates that it does without. That narrows down on the site, as in group testing.

A shuffle can also make a repressor by chance, at a gate that most draws do well without. Such a
gate has much of that one draw's slope, and gets as much of the blame.

A variant's effect mostly rests on the site in which it lies, so the gates near it count for more.
Where it only weakens a saturated site, that site's slopes sum to the wrong sign, and only their
size is used.
"""

from array_api_compat import array_namespace, device

from dimer.network.backend import Array
from dimer.search.sampled import tuning


class Scores:
    """The scores of the G gates of T tasks, on the device.

    `live` (T, G) is 1 where a gate changes anything. A slope fades within `memory` steps.
    `distance` (T, G) is each gate's from its task's variant.
    """

    def __init__(self, live: Array, memory: int, distance: Array | None = None) -> None:
        xp = array_namespace(live)
        self._live = live
        self._distance = distance
        self._fading = memory / (1 + memory)
        # Fading sums of each gate's slopes and of their number: when it was shut, and when open.
        self._slopes = xp.stack([xp.zeros_like(live)] * 2)
        self._counts = xp.zeros_like(self._slopes)
        self._by_slopes = xp.zeros_like(live)
        self._measured = xp.zeros_like(live)
        # The gates of the latest draw that met the bound.
        self._accepted = xp.ones_like(live)

    def total(self) -> Array:
        """What opening each gate gains, (T, G). A measured gain overrules a negative slope."""
        xp = array_namespace(self._live)
        overruled = (self._measured > 0) & (self._by_slopes < 0)
        return xp.where(overruled, 0.0, self._by_slopes) + self._measured

    def lack_slopes(self) -> Array:
        """Whether each task's scores (T,) rest on measured gains far more than on slopes."""
        xp = array_namespace(self._live)
        by_slopes = xp.sum(xp.clip(self._by_slopes, 0.0), axis=1)
        return xp.sum(self._measured, axis=1) > tuning.MOSTLY_MEASURED * by_slopes

    def add_slopes(self, gate: Array, slope: Array) -> None:
        """Learn from the slopes (T, P, G) at these gates (T, P or 1, G)."""
        xp = array_namespace(gate)
        gate = xp.broadcast_to(gate, slope.shape)
        sides = xp.stack([1 - gate, gate])
        self._slopes = self._fading * self._slopes + xp.sum(sides * slope, axis=2)
        self._counts = self._fading * self._counts + xp.sum(sides, axis=2)

        overall = (self._slopes[0] + self._slopes[1]) / (self._counts[0] + self._counts[1])
        # A side that has seldom been seen borrows two draws from the other.
        each_side = (self._slopes + 2 * overall) / (self._counts + 2)
        self._by_slopes = (each_side[0] + each_side[1]) / 2
        if self._distance is not None:
            self._by_slopes = _near_variant_first(self._by_slopes, self._distance)

    def add_flips(self, gate: Array, slope: Array, shortfall: Array, noise: Array) -> None:
        """Learn from how far (T, P) each draw of whole gates (T, P, G) falls short of the bound.

        `slope` is each draw's own. What lies within its `noise` (T, P) is put down to its shuffle.
        """
        xp = array_namespace(gate)
        meets = (shortfall <= 0)[..., None]
        for draw in range(gate.shape[1]):
            self._accepted = xp.where(meets[:, draw], gate[:, draw], self._accepted)
        cleared = xp.any(meets & (gate == 0), axis=1)
        self._measured = xp.where(cleared, tuning.CLEARED_SHARE * self._measured, self._measured)

        flipped = self._accepted[:, None] - gate
        foretold = xp.sum(flipped * self.total()[:, None], axis=2)
        is_surprise = shortfall > noise + tuning.UNFORETOLD * xp.clip(foretold, 0.0)
        blame = xp.where(is_surprise, tuning.BLAMED_SHARE * (shortfall - foretold), 0.0)

        of_slope = _shares(slope**2)
        stands_out = (gate == 0) & (slope > 0) & (of_slope > tuning.OUTSTANDING_SHARE)
        culprits = xp.where(stands_out, of_slope, 0.0)
        unexplained = xp.where(self._shuts_a_steep_gate(gate), 0.0, 1 - xp.sum(culprits, axis=2))
        suspects = _shares(xp.where(flipped > 0, self._suspicion()[:, None], 0.0))
        blamed = culprits + unexplained[..., None] * suspects
        self._measured = self._measured + xp.sum(blame[..., None] * blamed, axis=1)

    def _shuts_a_steep_gate(self, gate: Array) -> Array:
        """Whether each draw does (T, P). That explains any loss, as bases may count together."""
        xp = array_namespace(gate)
        rising = xp.clip(self._by_slopes, 0.0)
        typical = xp.sum(rising * _shares(rising), axis=1, keepdims=True)
        steepest = xp.max((1 - gate) * rising[:, None], axis=2)
        return steepest > tuning.STEEP_SHARE * typical

    def _suspicion(self) -> Array:
        """How likely each gate (T, G) is to be the cause of a loss that no slope explains."""
        xp = array_namespace(self._live)
        # Any slope shows that the network heeds the gate, whatever its sign and size.
        heeded = _shares(xp.abs(self._by_slopes) ** 0.25)
        blamed_before = tuning.PAST_SUSPICION * _shares(self._measured)
        return heeded + blamed_before + tuning.EVEN_SUSPICION * _shares(self._live)


def _near_variant_first(score: Array, distance: Array) -> Array:
    xp = array_namespace(score)
    in_site = distance <= tuning.SITE_REACH
    is_reversed = xp.sum(xp.where(in_site, score, 0.0), axis=1, keepdims=True) < 0
    score = xp.where(in_site & is_reversed, xp.abs(score), score)
    return score * (1 + tuning.NEAR_BONUS * xp.exp(-distance / tuning.NEAR_BASES))


def _shares(values: Array) -> Array:
    """Values that sum to 1 along their last axis, unless all are 0."""
    total = array_namespace(values).sum(values, axis=-1, keepdims=True)
    return values / (total + 1e-30)


def smoothed(values: Array, width: int) -> Array:
    """The mean of values (T, G) over about `width` gates, in which the nearest count most."""
    xp = array_namespace(values)
    count = values.shape[1]
    place = xp.arange(count, device=device(values))
    # Two running means make a triangle. Where their window is even, they lean opposite ways.
    window = width // 2 + 1
    for before in (window // 2, (window - 1) // 2):
        start = place - before
        stop = start + window
        running = xp.cumulative_sum(values, axis=1, include_initial=True)
        at_start = xp.take(running, xp.where(start < 0, 0, start), axis=1)
        at_stop = xp.take(running, xp.where(stop > count, count, stop), axis=1)
        values = (at_stop - at_start) / window
    return values
