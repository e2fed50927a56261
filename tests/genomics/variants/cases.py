"""A small genome, and alleles spelled out by editing strings."""

import numpy as np

import dimer
from dimer.data.alleles import alternatives, edits_of

LENGTH = 20
_RANDOM = np.random.default_rng(0)
# Base 51 of chr1, counted from 1, is the G of GATAAG.
GENOME = {
    "chr1": "".join(_RANDOM.choice(list("ACGT"), 40))
    + "TTACGCATCCGATAAGCTTGACCGTA"
    + "".join(_RANDOM.choice(list("ACGT"), 334)),
    "chr2": "".join(_RANDOM.choice(list("ACGT"), 300)),
}
# pos, ref, alt, and the alternative window of 20 bases. The reference one is TTACGCATCC GATAAGCTTG.
BY_HAND = [
    (51, "G", "C", "TTACGCATCCCATAAGCTTG"),
    (51, "GAT", "CAC", "TTACGCATCCCACAAGCTTG"),
    (51, "G", "GTT", "TTACGCATCCGTTATAAGCT"),
    (51, "GATA", "G", "TTACGCATCCGAGCTTGACC"),
    (51, "GATA", "CC", "TTACGCATCCCCAGCTTGAC"),
    (51, "GA", "TTTA", "TTACGCATCCTTTATAAGCT"),
    (51, "GA", "-", "TTACGCATCCTAAGCTTGAC"),
    (51, "G", "CAG", "TTACGCATCCCAGATAAGCT"),
    (51, "GATAAGCTTG", "G", "TTACGCATCCGACCGTA" + GENOME["chr1"][66:69]),
    (51, "G", "GCCCCCCCCC", "TTACGCATCCGCCCCCCCCC"),
]
HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"


def write_genome(folder, records=GENOME):
    path = folder / "genome.fa"
    path.write_text("".join(f">{name}\n{bases}\n" for name, bases in records.items()))
    return path


def vcf_text(rows):
    return HEADER + "".join("\t".join(map(str, row)) + "\t.\tPASS\tAF=0.5\n" for row in rows)


def snps(count, step=5):
    """Rows of a VCF on chr1, in which no base becomes its complement."""
    other = dict(zip("ACGT", "GTAC", strict=True))
    bases = GENOME["chr1"]
    places = range(20, 20 + count * step, step)
    return [("chr1", pos, f"rs{pos}", bases[pos - 1], other[bases[pos - 1]]) for pos in places]


def spell(windows):
    return ["".join("ACGT"[row.argmax()] if row.any() else "N" for row in x) for x in windows]


def encode(sequences):
    return np.array([[[a == b for b in "ACGT"] for a in text] for text in sequences], np.float32)


def alt_windows(variants):
    edits = edits_of(variants.info, len(variants.axes["position"]))
    return alternatives(np.asarray(variants.X), edits, variants.axes)


def counter(word):
    """A network that counts a word in 40 bases."""
    build = dimer.network.Builder((40, 4))
    sites = build.conv("input", encode([word])[0][..., None], [1.0 - len(word)])
    flat = build.flatten(build.activation(sites, "relu"))
    return dimer.Model(build.graph(build.dense(flat, np.ones((41 - len(word), 1)))))
