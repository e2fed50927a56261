"""Matches to a database, against sums and chances that are counted out one by one."""

import itertools

import numpy as np
import pytest

from dimer.genomics.sequences.matching import Database


def _counted(query, target, pool):
    """The best score of all alignments, and for each alignment the sums of all random columns."""

    def distances(columns):
        return np.linalg.norm(query[:, None] - columns, axis=2)

    median = np.median(distances(pool), axis=1, keepdims=True)
    scores = median - distances(target)
    null = median - distances(pool)
    sums = []
    chance_sums = []
    for offset in range(1 - len(target), len(query)):
        overlap = [at for at in range(len(query)) if 0 <= at - offset < len(target)]
        sums.append(sum(scores[at, at - offset] for at in overlap))
        chance_sums.append(sum(np.ix_(*null[overlap])).ravel())
    return max(sums), chance_sums


@pytest.mark.parametrize("both_strands", [False, True])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_p_values_are_those_of_counting_all_random_targets(width, both_strands):
    random = np.random.default_rng(width)
    widths = [1] * 38 + [2, 3, 4] * 4
    matrices = {f"m{n}": random.dirichlet([0.4] * 4, size) for n, size in enumerate(widths)}
    query = random.dirichlet([0.4] * 4, width)
    found = Database(matrices, both_strands).nearest([query], 50).set_index("match")["p_value"]

    def strands(matrix):
        return [matrix, matrix[::-1, ::-1]] if both_strands else [matrix]

    pool = np.concatenate([strand for matrix in matrices.values() for strand in strands(matrix)])
    for name in list(matrices)[-14:]:
        scores, nulls = zip(
            *(_counted(query, strand, pool) for strand in strands(matrices[name])), strict=True
        )
        # Rounding moves each column's score by up to 0.01.
        least, most = (
            1 - np.prod([np.mean(null < max(scores) + shift) for null in itertools.chain(*nulls)])
            for shift in (0.02 * width, -0.02 * width)
        )
        assert least - 1e-9 <= found[name] <= most + 1e-9


def test_the_best_of_several_near_copies_comes_first():
    """Their p-values are all far below what 1 − a probability can hold."""
    random = np.random.default_rng(0)
    motif = random.dirichlet([0.2] * 4, 24)
    matrices = {f"blurred {share}": (1 - share) * motif + share / 4 for share in (0.2, 0, 0.1)}
    found = Database(matrices, True).nearest([motif[::-1, ::-1]], 3)
    assert found["match"].tolist() == ["blurred 0", "blurred 0.1", "blurred 0.2"]
    assert found["p_value"].between(1e-300, 1e-20).all()


def test_a_database_of_even_columns_matches_nothing():
    even = np.full((6, 4), 0.25)
    found = Database({f"m{n}": even for n in range(50)}, True).nearest([even], 1)
    assert found["p_value"].tolist() == [1]
