"""Every number that was chosen by trial, with its reason. None of them bears on the promise."""

import math
from typing import NamedTuple

import numpy as np


class Schedule(NamedTuple):
    """A run of steps, whose reach shrinks geometrically from `first` to `last`."""

    first: float
    last: float
    steps: int

    def reaches(self, effort: float = 1.0) -> np.ndarray:
        """Each step's reach. Effort is shared evenly between more steps and more starts."""
        count = max(3, round(self.steps * math.sqrt(effort)))
        return self.first * (self.last / self.first) ** (np.arange(count) / (count - 1))


class Gait(NamedTuple):
    """How a step follows from those before it."""

    # A gate that keeps its direction goes farther, and one that turns less far, as in Rprop.
    stretch: float
    shrink: float
    # The newest tangent's weight in the running slope.
    news: float


class Refinement(NamedTuple):
    """The steps from a promising point to the last LP."""

    steps: Schedule
    # A point is polished if its tangent promises a saving over this reach.
    promise_reach: float
    polish: Schedule
    # A polish that saves this share was still on its way, and is repeated.
    polish_again: float
    # The last LP's box. A point that needed polishing lies where tangents hold only a short way.
    finish_reach: float
    polished_reach: float


class Glide(NamedTuple):
    """The small steps on batches of a cohort's pairs."""

    steps: Schedule = Schedule(0.25, 0.015, 120)
    # With fewer pairs, batches would be too noisy, and LPs on all of them are cheap.
    fewest_pairs: int = 1024
    # A batch has this many pairs at most, and at most this share of them.
    pairs: int = 512
    batches: int = 8
    # A batch's weight in the running slope and margin, which so remember about five.
    news: float = 0.2
    # At a tight ε area buys little margin, so the price must also feel the margin's own scale.
    room_weight: float = 0.2
    # The price's logarithm moves by this share of the shortfall, and leads by the second.
    price_pace: float = 0.3
    price_lead: float = 0.5
    # At the highest price, gates open by this share of a step. More overshoots into a worse basin.
    draw: float = 0.3


class Tuning(NamedTuple):
    """The search's constants. The benchmark `sweeps` shows what a change does to area and time."""

    # ---- Scouting
    # Long enough to show which basin a start falls into, and no longer.
    scout: Schedule = Schedule(0.5, 0.1, 7)
    # Neighbouring slacks share a basin, so a few of them stand for all.
    scouted_slacks: int = 4
    # All open, all shut and half open. Single examples come in bulk, and do without the third.
    starts: int = 3
    bulk_starts: int = 2
    # Random starts open these shares of the gates in turn. Most are sparse, as features are.
    start_densities: tuple[float, ...] = (0.1, 0.25, 0.5, 0.1, 0.05)
    # From this start on, every other one follows the slope at gates this far outside the box.
    # Units wake there that no random gates wake, and some basins lie only where those are strong.
    first_far_start: int = 8
    far_start_spread: float = 4.0
    far_start_densities: tuple[float, ...] = (1.0, 0.3)
    # The slope over this many of a cohort's pairs points the same way as over all of them.
    scout_pairs: int = 256
    # A sample without the few hard pairs is far surer than all, and is held to only this much more.
    most_surer: float = 3.0
    glide: Glide = Glide()

    # ---- Rugged networks, whose starts end with different slopes (1 − the least cosine)
    # Below this, more starts save well under 1% of the area; above the second, no more is learnt.
    smooth_below: float = 0.15
    rugged_above: float = 0.7
    # Starts for each unit of disagreement. In bulk, the last few would save under 1%.
    starts_per_disagreement: float = 19
    bulk_starts_per_disagreement: float = 5
    # A lone feature has no neighbouring slacks to learn from, and a batch this small takes little
    # longer than one row. So the features of a call share at least this many starts.
    shared_starts: int = 256
    # A share below the first is not worth a round of its own, and past the second little is gained.
    spare_starts: tuple[int, int] = (11, 64)
    # Starts that a higher effort adds even where none disagree.
    effort_starts: int = 4
    # Among many basins, a short run says little about how its start will end.
    rugged: Schedule = Schedule(0.5, 0.08, 16)
    # A point that another slack found needs a wide first step to reach this one's level.
    spread: Schedule = Schedule(0.6, 0.08, 9)
    # Points spread to this many slacks first, and from there to all.
    spread_slacks: int = 8
    # More points than this for one slack are mostly the same point.
    most_followed: int = 6
    # A slack chooses among this many points of its neighbours, which keeps long sweeps linear.
    nearby_points: int = 192

    # ---- Steps
    # The price may move by this factor in a step, so that one flat tangent cannot run away with it.
    price_range: float = 4.0
    settling: Gait = Gait(1.5, 0.7, 0.5)
    # Among many basins, steps that are hardly damped shake a point out of the shallow ones.
    roaming: Gait = Gait(1.1, 0.8, 0.55)
    most_stretch: float = 10.0
    # A tangent's price is trusted this little: making up a shortfall counts more, a surplus less.
    price_doubt: float = 0.5

    # ---- Refining
    refine: Refinement = Refinement(
        Schedule(0.4, 0.08, 6), 0.3, Schedule(0.15, 0.015, 10), 0.06, 0.1, 0.03
    )
    # A point that glided is near its optimum, and long steps would only shake it.
    refine_glided: Refinement = Refinement(
        Schedule(0.01, 0.004, 3), 0.006, Schedule(0.05, 0.006, 10), 0.025, 0.004, 0.004
    )
    # A feature gets no more steps once its tangent promises less than this share.
    settled: float = 0.02
    most_polishes: int = 4
    # Gates below this, with less than this share of the area, add rows to a table and nothing else.
    dust_gate: float = 0.02
    dust_share: float = 1e-3

    # ---- The last LP
    # Three tangents see a ridge from both sides, and older ones are from too far away.
    gathered_tangents: int = 3
    # The optimum may differ from the confirmed area by this share; else it is posed again, nearer.
    finish_agreement: float = 0.015
    # With effort or starts to spare, it is posed again this often, until it agrees to this share.
    finish_rounds: int = 5
    finish_settled: float = 0.002
    # Gates freed beyond those known to be wrong. Too few cost another call, too many a slow one.
    spare_gates: int = 16
    # Steps toward the rows' dual values, each far cheaper than the gates that it spares HiGHS.
    blends: Schedule = Schedule(1.0, 0.08, 8)
    # Ten labels need about twenty cutting planes.
    most_cuts: int = 80

    # ---- Landing inside the bound
    # The first steps move gates one way only, so that few move and the tangent stays true.
    gentle_steps: int = 3
    landing_steps: int = 14
    # The reach starts here and grows by this factor, up to the third.
    landing_reach: tuple[float, float, float] = (0.1, 1.4, 0.4)
    # Behind a kink, or under a shaping, some gates give way to others by this share of the reach.
    kink_trade: float = 0.25
    shaped_trade: float = 0.1
    # Aim past the bound by this share of the distance, doubled each step, up to the second.
    overshoot: tuple[float, float] = (0.03, 0.5)
    # Beyond this, a step's shortfall shows a kink and not a curve, and asking for more is no help.
    most_boost: float = 2.5
    # A margin worth less than this share of the area is not worth another pass.
    unused_margin: float = 3e-4
    # Ten times float32's rounding of a gate.
    hair: float = 1e-6
    # Halvings toward a point that would not land, which leave a hundredth of the way.
    bisections: int = 7

    # ---- Shaped gates
    # From the unshaped answer and from the reference; then from the better of the two.
    shaped_scout: Schedule = Schedule(0.5, 0.2, 4)
    shaped: Schedule = Schedule(0.3, 0.02, 10)
    # 4,096 forward passes cost no more than a search, and prove the optimum.
    most_enumerated: int = 12
    # Primal-dual iterations for a smooth step. The next step mends what they leave.
    smooth_iterations: int = 60
    # What they leave at the end is a haze of gates below this share of the widest.
    haze: float = 0.05
    # Whole gates: the flips that the slope favours and the network then judges, in each step.
    flips_tried: int = 6
    # Steps in which a flipped gate may not flip back. They vary, so that flips run in no circle.
    flip_bans: tuple[int, ...] = (2, 1, 3, 1, 2)
    # Steps without a gain before giving up.
    flip_patience: int = 8
    # A call with starts to spare rounds its gates this often, with noise of up to this width.
    roundings: int = 7
    rounding_noise: float = 4.0
    # With more open gates than this, rounding costs too small a share of the area to do it again.
    few_gates: int = 64
    # Integer programs, each cutting off the last answer; then ever more is asked, this many times.
    rounding_cuts: int = 4
    rounding_retries: int = 12
    # Gates that an integer program may flip beyond the partly open ones, on either side.
    undecided_gates: int = 16

    # ---- Sizes that affect the time alone
    # Dropping dead gates costs a scatter and a gather, which pays below this share of live ones.
    compact_below: float = 0.75
    # Below this share of changing inputs, a first layer that fits the cache is run on those alone.
    fold_below: float = 1 / 3
    most_folded_weights: int = 2**22
    # Gates stepped together: few enough for the cache, in lanes enough to share NumPy's overhead.
    piece_values: int = 2**17
    piece_lanes: int = 24
    # Steps hold Python's lock for up to a third of their time, so more threads only queue for it.
    threads: int = 3


TUNING = Tuning()
