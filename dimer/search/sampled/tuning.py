"""The sampled search's numbers that were chosen by trial.

They decide how small a feature is and how soon it is found, never whether it meets its bound.
The benchmarks `dna` and `distant_sites` show what a change does to bases and time.
"""

# ---- The length of the search
# Twice the steps save about 5% of DeepSTARR's bases. A further slack has a head start.
OPENING_STEPS = 2
STEPS = 22
FURTHER_STEPS = 10
# The search visits this many slacks at most. Those between share their rankings.
MOST_STAGES = 6
# The sets of gates that a step tries. Many small steps beat a few large ones. But a small network
# is slow to call for a few inputs, and a cohort's examples differ far more than shuffles do.
DRAWS = 4
CHEAP_DRAWS = 8
COHORT_DRAWS = 64
# A sequence's steps get new shuffles until those hold so many values, but so many steps at least.
SHUFFLED_VALUES = 2**24
FEWEST_NEW_STEPS = 4

# ---- The descent from the whole sequence
# It starts with this share of the area, and takes this share of the steps.
FIRST_SHARE = 0.5
COARSE_SHARE = 0.35
# Its first blocks have this many gates, or fewer where that would leave too few blocks.
WIDEST = 64
FEWEST_BLOCKS = 32
# Together, its strides could shrink the budget by this power of the number of gates.
REACH = 0.75
# After a miss, the budget goes back by this share of a stride.
BACKING = 0.6

# ---- Steps
# A gate that lies at x times the budget is drawn open with the odds x ** −sharpness. A soft edge
# explores, and a sharp one at the end shows what budget the feature itself needs.
FIRST_SHARPNESS = 3.0
LAST_SHARPNESS = 10.0
# After the descent, the logarithm of the budget moves by about this much in a step.
STRIDE = 0.15
# How far a step goes toward the best gates, where those are fractions or smooth.
BLENDING = 0.2

# ---- Measured flips
# A draw's loss counts as measured if it is this many times what the scores foretell, and this many
# standard deviations of the plain shuffles beyond. Lower limits take noise for sites.
UNFORETOLD = 4.0
DEVIATIONS = 7.0
# Nor does it count if the draw shut a gate with this share of the typical slope.
STEEP_SHARE = 0.3
# The share of that loss which is put on the gates, and what a gate keeps of it once it is cleared.
# A shuffle can hold the right base by chance, so no gate is cleared for good.
BLAMED_SHARE = 0.5
CLEARED_SHARE = 0.25
# A shut gate is blamed outright if it has this share of the squares of a failed draw's slopes.
OUTSTANDING_SHARE = 0.1
# Against the gates' slopes, what their earlier blame counts, and what falls evenly on them all.
PAST_SUSPICION = 0.1
EVEN_SUSPICION = 0.01
# A draw's value tells far less than its slopes. So where the measured gains are this many times the
# slopes, the ranking is made again with this many times the steps.
MOSTLY_MEASURED = 2.0
STEPS_WITHOUT_SLOPES = 2

# ---- Variants, for which the benchmark `variant_features` shows what a change does
# The site in which a variant lies is taken to reach so many bases to each side.
SITE_REACH = 7
# A score beside the variant counts this many times more, which fades over so many bases.
NEAR_BONUS = 5.0
NEAR_BASES = 15.0

# ---- Candidates
# Neighbours differ by this factor in area, or by one whole gate.
SPACING = 1.035
# The ranking is trusted up to this many times its budget.
TRUSTED = 8.0
# The first candidate does without the last gates in line that have this share of the score.
IDLE_SHARE = 0.01
# A candidate is first run on this share of the pilot shuffles.
SCREENED_SHARE = 0.25
# Once so many have failed that, and none has passed, the best of them is run on all the shuffles.
FAILED_SCREENINGS = 3
# Candidates up to so many places apart fare alike on the same shuffles.
NEIGHBOURS = 3
# Beside one that fails, a candidate will do if it spares this share of the least margin at most.
NEAR_ENOUGH = 0.5
# A feature of up to so many tiles is also tried without each of them.
MOST_PRUNED = 12
# After a failed test, the next candidate is at least this many places larger.
FIRST_RETREAT = 2

# ---- The test
# A feature is chosen to pass within so many shuffles. More of them allow a smaller one.
PLANNED = 128
CHEAP_PLANNED = 384
# Where the values scatter widely, a feature that keeps this share of the slack may take this many
# times as long.
KEPT_SLACK = 0.8
LONGEST = 8
# The test gives up if it would take this many times as long.
PATIENCE = 2.5
# The evidence is looked at this many times for each batch of shuffles that is made.
LOOKS = 8
