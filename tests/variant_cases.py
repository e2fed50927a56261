"""A simulated enhancer, in which a site works only with its partner, beside a strong bystander."""

from typing import NamedTuple

import numpy as np

import dimer

SITE = "AGATAAGC"
PARTNER = "CCAGCTGT"
BYSTANDER = "TGACTCAT"
KINDS = ("SNP", "two bases", "deletion", "insertion", "new site")
# A word's strength by its number of matching bases. With one wrong, a "sharp" site is lost, and the
# others are only weakened. A "saturated" one has more slope with the wrong base than without.
RESPONSES = {
    "sharp": ("relu", 1.0, -7.0),
    "graded": ("relu", 0.5, -3.0),
    "saturated": ("sigmoid", 3.0, -21.0),
}


def enhancer(length: int, response: str = "sharp", sign: float = 1.0) -> dimer.Model:
    """The network of 2 × site × partner + 5 × bystander; the pair represses if `sign` is −1."""
    function, gain, bias = RESPONSES[response]
    words = dimer.genomics.read_sequences([SITE, PARTNER, BYSTANDER]).X
    build = dimer.network.Builder((length, 4))
    matches = build.conv("input", gain * np.moveaxis(words, 0, -1), [bias] * 3)
    best = build.flatten(build.reduce(build.activation(matches, function), "max", [0]))
    site, partner, bystander = (build.take(best, 0, [word]) for word in range(3))
    terms = build.concatenate([build.merge("multiply", [site, partner]), bystander])
    return dimer.Model(build.graph(build.dense(terms, [[2 * sign], [5]])), head="regression")


class Planted(NamedTuple):
    """Variants, with masks (variants, length) of where the words lie in each reference window."""

    variants: dimer.Dataset
    site: np.ndarray  # but for the bases that the variant changes
    partner: np.ndarray
    bystander: np.ndarray


def planted(folder, kinds, length: int = 100, seed: int = 0) -> Planted:
    """A variant of each of these kinds in the site, on a chromosome of its own."""
    random = np.random.default_rng(seed)
    middle = length // 2
    masks = np.zeros((3, len(kinds), length), bool)
    records = []
    ids = []
    for number, kind in enumerate(kinds):
        bases = random.choice(list("ACGT"), length + 10)
        left = random.integers(2, middle - 15)
        right = random.integers(middle + 8, length - 14)
        starts = [middle - random.integers(2, 5), *random.permutation([left, right])]
        for mask, start, word in zip(masks, starts, (SITE, PARTNER, BYSTANDER), strict=True):
            bases[start : start + 8] = list(word)
            mask[number, start : start + 8] = True
        # No word has a C in these places.
        first, second = bases[middle : middle + 2]
        ref, alt = {
            "SNP": (first, "C"),
            "two bases": (first + second, "CC"),
            "deletion": (first + second, "-"),
            "insertion": (first, first + "CCC"),
            "new site": ("C", first),
        }[kind]
        bases[middle] = ref[0]
        masks[0, number, middle : middle + len(ref)] = kind == "insertion"
        records.append(f">chr{number + 1}\n{''.join(bases)}\n")
        ids.append(f"chr{number + 1}:{middle + 1}:{ref}:{alt}")
    genome = folder / "genome.fa"
    genome.write_text("".join(records))
    return Planted(dimer.genomics.read_variants(ids, genome=genome, length=length), *masks)
