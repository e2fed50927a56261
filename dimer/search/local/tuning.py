"""The local search's numbers that were chosen by trial.

They decide how small a feature is and how soon it is found, never whether it meets its bound.
The benchmarks `sweeps` and `examples` show what a change does to area and time.
"""

# ---- Trust radii, as shares of a gate's range, and the lengths of a run of steps
WIDE_RADIUS = 0.5
MIDDLE_RADIUS = 0.08
NARROW_RADIUS = 0.01
# A short run settles a point in its basin, and a middle one shows which basin a start falls into.
# Among many basins, that takes a long one.
SHORT_RUN = 4
MIDDLE_RUN = 7
LONG_RUN = 16
# A point that came from another slack, or that is not settled, gets this many steps.
FURTHER_RUN = 10

# ---- Steps
# The price may move by this factor in a step, so that one flat tangent cannot run away with it.
PRICE_RANGE = 4.0
# A tangent's price is trusted this little: making up a shortfall counts more, and a surplus less.
PRICE_DOUBT = 0.5
# A gate that keeps its direction gets this much more room, and one that turns less, as in Rprop.
GROW = 1.5
SHRINK = 0.7

# ---- Multistart
# Neighbouring slacks share a basin, so this many of them stand for all.
PROBED_SLACKS = 4
# Random starts open these shares of the gates in turn.
START_DENSITIES = (0.1, 0.25, 0.5)
# From this start on, every other one is a far start, whose slope is taken this far outside the box.
FIRST_FAR_START = 8
FAR_SPREAD = 4.0
# The slope over this many of a cohort's pairs points the same way as over all of them.
SAMPLED_PAIRS = 256
# Starts disagree by 1 − the least cosine of their slopes. Below this, more starts save under 1%.
LEAST_DISAGREEMENT = 0.15
# The random starts that are added for each unit of disagreement.
STARTS_PER_DISAGREEMENT = 16
# A small batch takes little longer than one row, so the features of a call share this many starts.
SHARED_STARTS = 256
# A share below the first is not worth a round of its own, and past the second little is gained.
FEWEST_SPARE_STARTS = 11
MOST_SPARE_STARTS = 64
# A slack chooses among this many points of its neighbours, which keeps long sweeps linear in time.
NEARBY_POINTS = 192

# ---- Large cohorts
# With fewer pairs, minibatches would be too noisy, and LPs on all the pairs are cheap.
MINIBATCH_ABOVE = 1024
MINIBATCH_STEPS = 120
# A minibatch's weight in the running slope and margin, which so remember about five.
MINIBATCH_WEIGHT = 0.2
# The price's logarithm moves by this share of the shortfall in a step.
PRICE_PACE = 0.3
# Minibatches end near the optimum, where longer steps than this would only shake the point.
FINE_RADIUS = 0.004

# ---- Refining, and the last LP
# A point is refined until its tangent promises to save less than this share of the area.
SETTLED = 0.02
MOST_POLISHES = 4
# Three tangents see a ridge from both sides, and older ones are from too far away.
KEPT_TANGENTS = 3
# The LP's optimum may differ from the confirmed area by this share; else it is posed again.
AGREEMENT = 0.015
# With starts to spare, it is posed again up to this often, until they agree to this share.
THOROUGH_ROUNDS = 5
THOROUGH_AGREEMENT = 0.002

# ---- Restoring feasibility
# The first steps move gates one way only, so that few move and the tangent stays true.
ONE_WAY_STEPS = 4
# Behind a kink, some gates give way to others by this share of the radius.
TRADE = 0.25
# A step aims past the bound by this share of the distance, which doubles with each step.
OVERSHOOT = 0.03
# After a step that fell short, the next asks for up to this many times the shortfall.
MOST_BOOST = 2.5
# A margin worth less than this share of the area is not worth another pass.
UNUSED_MARGIN = 3e-4

# ---- Whole, smooth and constrained gates
# 4,096 forward passes cost no more than a search, and prove the optimum.
MOST_ENUMERATED = 12
# Primal-dual iterations for a smooth step. The next step mends what they leave.
SMOOTH_ITERATIONS = 60
# They leave many gates slightly open, and those below this share of the widest are shut.
TINY_SHARE = 0.05
# The flips that the slope favours and the network then judges, in each step of the tabu search.
FLIPS_TRIED = 6
# Steps without a gain before that search gives up.
FLIP_PATIENCE = 8
# A call with starts to spare rounds its gates this often, with noise of up to this width.
ROUNDINGS = 7
ROUNDING_NOISE = 4.0
# With more open gates than this, rounding costs too small a share of the area to do it again.
FEW_GATES = 64
# Gates that an LP or integer program is given beyond those in doubt. Too many make it slow.
SPARE_GATES = 16

# ---- Sizes that affect the time alone
# Gates stepped together: few enough for the cache, in rows enough to share NumPy's overhead.
PIECE_VALUES = 2**18
PIECE_ROWS = 24
# Steps hold Python's lock for up to a third of their time, so more threads only queue for it.
THREADS = 3
