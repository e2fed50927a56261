"""The sampled search's numbers that were chosen by trial.

They decide how small a feature is and how soon it is found, never whether it meets its bound.
The benchmark `dna` shows what a change does to bases and time.
"""

# ---- The length of the search
# Twice the steps save about 3% of DeepSTARR's bases. A further slack has a head start.
STEPS = 32
FURTHER_STEPS = 10
# The search visits this many slacks at most. Those between share their rankings.
MOST_STAGES = 6
# The sets of gates that a step tries. Many small steps beat a few large ones. But a small network
# is slow to call for a few inputs, and a cohort's examples differ far more than shuffles do.
DRAWS = 4
CHEAP_DRAWS = 8
COHORT_DRAWS = 64

# ---- Steps
# These open gates evenly at random, as for Shapley values, to start from.
OPENING_STEPS = 3
# The first budget pays for this share of the gates, or this many. Too few can hide a site.
FIRST_SHARE = 0.15
FIRST_GATES = 60
# A gate that lies at x times the budget is drawn open with the odds x ** −sharpness. A soft edge
# explores, and a sharp one at the end shows what budget the feature itself needs.
FIRST_SHARPNESS = 3.0
LAST_SHARPNESS = 10.0
# The logarithm of the budget moves by about this much in a step.
STRIDE = 0.15
# How far a step goes toward the best gates, where those are fractions or smooth.
BLENDING = 0.2

# ---- Candidates
# Neighbours differ by this factor in area, or by one whole gate.
SPACING = 1.035
# A candidate is first run on this share of the shuffles. With fewer, more are tested in vain.
SCREENED_SHARE = 0.25
