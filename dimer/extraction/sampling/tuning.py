"""The sampled search's numbers that were chosen by trial. Those of the promise are in `confirm`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SamplingTuning:
    """The benchmark `dna` shows what a change does to bases and time."""

    # ---- The course
    # Twice the steps save about 3% of DeepSTARR's bases. A further slack has a head start.
    steps: int = 32
    further_steps: int = 10
    # The search visits this many slacks at most. Those between share their rankings.
    most_stages: int = 6
    # Many small steps beat a few large ones. But a small network is slow to call for a few inputs,
    # and a cohort's examples differ far more than one sequence's shuffles.
    draws: int = 4
    cheap_draws: int = 8
    cohort_draws: int = 64
    # Up to this many multiply-adds, a pass costs less than the call that makes it.
    cheap_work: int = 2**20
    # The search places the bound by this many steps' worth of shuffles of its own.
    pilot_steps: int = 4

    # ---- Steps
    # This share of them opens gates evenly at random, as for Shapley values, to start from. An
    # integrated gradient did no better, and would show the network fractions.
    opening: float = 0.1
    # The first budget pays for this share of the gates, or this many. Too few can hide a site.
    first_share: float = 0.15
    first_gates: int = 60
    # A gate that lies at x times the budget is drawn open with the odds x ** −sharpness. A soft
    # edge explores, and a sharp one at the end shows what budget the feature itself needs.
    sharpness: tuple[float, float] = (3.0, 10.0)
    # A slope is remembered for this share of the steps. An eighth costs a tenth more bases.
    memory: float = 0.8
    # A side of the trapezoid that has seldom been seen borrows this many draws from the other.
    borrowed: float = 2.0
    # The log of the budget moves by about this much in a step. Margins are measured against their
    # own recent size, which fades by the second, since a tight ε leaves only small ones to spare.
    stride: float = 0.15
    fading: float = 0.7

    # ---- Fractions and shaped gates
    # Whole gates find the sites sooner, so they have this share of the steps.
    whole_share: float = 0.5
    # How far a step goes toward the best gates, and what is left of old ones that counts as shut.
    blending: float = 0.2
    dust: float = 0.1
    # The layerwise method is slow, and only gives a ladder its start.
    layerwise_pairs: int = 24

    # ---- Ladders
    # The search aims at the bound itself, and the margin for sampling error takes a little more.
    allowance: float = 1.03
    # Neighbouring rungs differ by this factor in area, or by one whole gate. Under a shaping they
    # differ in total score, which grows about half as fast.
    spacing: float = 1.035
    shaped_spacing: float = 1.02
    # A total score below this share of the best gate's is as good as none.
    least_need: float = 0.01

    # ---- Choosing the rungs to test
    # A glimpse takes this share of the shuffles. With fewer, more rungs are tested in vain.
    glimpse: float = 0.25
    # A neighbour's test lowers a forecast by this many standard errors at most. A larger gap comes
    # from one bad background, which one more base may mend.
    most_doubt: float = 2.0
    # A rung is tested if it should miss by no more than this many standard errors. Without
    # that, necessary features have 1% more bases.
    hope: float = 0.4


TUNING = SamplingTuning()
