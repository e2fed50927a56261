"""Simulated peaks, and networks that are built by hand around a known rule on them."""

import numpy as np

import dimer

BINS = 6


def peaks(genes, tracks, frequency=0.4, seed=0, bins=BINS):
    """Genes that have a peak of each track with this chance, anywhere, one or two bins wide."""
    rng = np.random.default_rng(seed)
    names = list("ABCDEFGHIJKL"[:tracks]) if isinstance(tracks, int) else tracks
    shape = (genes, len(names), 1)
    start = rng.integers(0, bins - 1, shape)
    inside = (np.arange(bins) >= start) & (np.arange(bins) < start + rng.integers(1, 3, shape))
    X = inside * (rng.random(shape) < frequency) * rng.uniform(1, 2, shape)
    return dimer.Dataset(
        X.astype(np.float32),
        ids=[f"g{seed}_{number}" for number in range(genes)],
        axes={"track": names, "offset": 100 * np.arange(bins)},
    )


def holds(terms, data):
    """Whether each gene meets any term, such as "AB"; a small letter is a track it must lack."""
    has = np.asarray(data.X).any(axis=2)
    signs = _signs(terms, has.shape[1])
    return (has @ signs == (signs > 0).sum(axis=0)).any(axis=1)


def labelled(terms, data, flipped=0.0, seed=0):
    """The genes, "on" where they meet a term, but for some whose label is flipped."""
    wrong = np.random.default_rng(seed).random(len(data)) < flipped
    return data.replace(y=np.where(holds(terms, data) ^ wrong, "on", "off"))


def _signs(terms, tracks):
    signs = np.zeros((tracks, len(terms)))
    for number, term in enumerate(terms):
        for letter in term:
            signs[ord(letter.upper()) - ord("A"), number] = 1 if letter.isupper() else -1
    return signs


def network(terms, tracks, number=False):
    """A net whose log-odds of "on" are 4 where a term is met and else −4; or the number 1 or 0."""
    build = dimer.network.Builder((tracks, BINS))
    totals = np.eye(tracks).repeat(BINS, axis=0)
    lacks = build.activation(build.dense(build.flatten("input"), -totals, np.ones(tracks)), "relu")
    signs = _signs(terms, tracks)
    met = build.activation(build.dense(lacks, -signs, 1 - (signs < 0).sum(axis=0)), "relu")
    none = build.activation(build.dense(met, -np.ones((len(terms), 1)), [1.0]), "relu")
    if number:
        return dimer.Model(build.graph(build.dense(none, [[-1.0]], [1.0])))
    logits = build.dense(none, [[0.0, -8.0]], [0.0, 4.0])
    return dimer.Model(build.graph(logits), classes=["off", "on"])
