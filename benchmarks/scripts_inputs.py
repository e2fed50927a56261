"""The files that each job of `scripts` reads, at so many `times` its usual size."""

from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from benchmarks.subjects_digits import dense_case
from dimer import genomics
from dimer.genomics.sequences.meme import write_meme
from dimer.network import Builder
from docs.tools.outputs import BLOCK, DOWNLOAD, ROOT

WORDS = ("CAGATAAG", "CAGCTG", "CCACACCC")
LENGTH = 200
SWEEP = """
import numpy as np
import dimer

model = dimer.load_model("model.h5")
digits = dimer.load_dataset("digits.h5")
result = dimer.extract(model, digits, epsilon=np.geomspace(0.001, 0.5, {slacks}))
result.summary.to_csv("sweep.csv", index=False)
"""


def nothing(folder: Path, data: Path | None, times: int) -> None:
    """For a command that reads no file."""


def sweep(folder: Path, data: Path | None, times: int) -> None:
    """A 784-128-64 net, and the test digits 7 and 9."""
    _, model, digits = dense_case(data, (7, 9), (128, 64))
    model.save(folder / "model.h5")
    digits.save(folder / "digits.h5")
    (folder / "sweep.py").write_text(SWEEP.format(slacks=20 * times))


def _tutorial(name: str, folder: Path, data: Path, old: str = "", new: str = "") -> None:
    """A page's files, and its Python blocks as one script, with `new` in place of `old`."""
    page = (ROOT / "docs" / "tutorials" / f"{name}.md").read_text(encoding="utf-8")
    for file, place in DOWNLOAD.findall(page):
        (folder / file).write_bytes((data / place).read_bytes())
    code = "".join(block["code"] for block in BLOCK.finditer(page) if block["language"] == "python")
    assert old in code, f"the tutorial {name} no longer has {old}"
    (folder / "tutorial.py").write_text(code.replace(old, new), encoding="utf-8")


def tracks(folder: Path, data: Path, times: int) -> None:
    """Each chromosome is repeated end to end, with its genes under new names."""
    _tutorial("tracks", folder, data)

    def repeat(file: str, places: list, names: list, **form: object) -> None:
        path = folder / file
        table = pd.read_csv(path, compression="gzip", keep_default_na=False, **form)
        copies = [table.copy() for _ in range(times)]
        for number, copy in enumerate(copies[1:], 1):
            copy[places] += number * 250_000_000
            copy[names] += f"-copy{number}"
        pd.concat(copies).to_csv(path, index=False, **form | {"header": "header" not in form})

    for track in ("GR", "MED1", "BRD4"):
        repeat(f"{track}.bed.gz", [1, 2], [], sep="\t", header=None)
    repeat("genes.tsv", ["txStart", "txEnd"], ["#name", "name2"], sep="\t")
    repeat("deseq2.csv", [], ["gene_id", "symbol"])


def _more_enhancers(folder: Path, times: int) -> list[str]:
    """Add enhancers that begin as one of the ten and end as another, and give them all."""
    path = folder / "enhancers.fa"
    real = ["".join(record.split("\n")[1:]) for record in path.read_text().split(">")[1:]]
    random = np.random.default_rng(0)
    made = []
    for _ in range(len(real) * (times - 1)):
        first, second = random.choice(real, 2, replace=False)
        cut = random.integers(60, 190)
        made.append(first[:cut] + second[cut:])
    records = [f">joined{number}\n{letters}" for number, letters in enumerate(made)]
    path.write_text("\n".join([path.read_text().rstrip(), *records, ""]))
    return real + made


def motifs(folder: Path, data: Path, times: int) -> None:
    """One enhancer in ten gets a rule."""
    _tutorial("motifs", folder, data, "enhancers[:1]", f"enhancers[:{times}]")
    _more_enhancers(folder, times)


def variants(folder: Path, data: Path, times: int) -> None:
    """Random SNPs in the enhancers, of which three in five are explained, as on the page."""
    strongest = f"scores.effect.abs().rank(ascending=False).to_numpy() <= {3 * times}"
    _tutorial("variants", folder, data, "scores.effect.abs().to_numpy() > 1", strongest)
    _write_snps(folder / "variants.vcf", "".join(_more_enhancers(folder, times)), 5 * times)


def _write_snps(path: Path, genome: str, count: int) -> None:
    """A VCF of random SNPs, and their genome beside it."""
    (path.parent / "genome.fa").write_text(f">practice\n{genome}\n")
    random = np.random.default_rng(0)
    lines = ["##fileformat=VCFv4.2", "#CHROM POS ID REF ALT QUAL FILTER INFO"]
    for at in np.sort(random.choice(np.arange(LENGTH, len(genome) - LENGTH), count, False)):
        other = random.choice(list("ACGT".replace(genome[at], "")))
        lines.append(f"practice {at + 1} snp{at} {genome[at]} {other} . . .")
    path.write_text("\n".join(lines).replace(" ", "\t") + "\n")


def markers(folder: Path, data: Path, times: int) -> None:
    """The cells are repeated."""
    repeated = f"adata = sc.concat([adata] * {times}, index_unique='-')\ncells = "
    _tutorial("markers", folder, data, "cells = ", repeated)


def study(folder: Path, data: Path | None, times: int) -> None:
    """Simulated bigWigs, with their genes and a DESeq2 table."""
    genomics.simulate_g1e(1000 * times, unchanged=True, seed=26, folder=folder)


def _word_counter() -> dimer.Model:
    """A net that counts the words, and half counts those with one wrong letter."""
    build = Builder((LENGTH, 4))
    kernels = np.zeros((max(map(len, WORDS)), 4, len(WORDS)))
    for number, word in enumerate(WORDS):
        kernels[: len(word), :, number] = genomics.read_sequences([word]).X[0]
    bias = [1.5 - len(word) for word in WORDS]
    matches = build.flatten(build.activation(build.conv("input", kernels, bias), "relu"))
    windows = LENGTH - len(kernels) + 1
    return dimer.Model(build.graph(build.dense(matches, np.ones((windows * len(WORDS), 1)))))


def _peaks(count: int) -> list[str]:
    """Random DNA, each with two of the words."""
    random = np.random.default_rng(0)
    peaks = []
    for _ in range(count):
        first, second = random.choice(WORDS, 2)
        letters = "".join(random.choice(list("ACGT"), LENGTH))
        at = random.integers(10, 80)
        peaks.append((letters[:at] + first + letters[at:120] + second + letters[120:])[:LENGTH])
    return peaks


def snps(folder: Path, data: Path | None, times: int) -> None:
    """Simulated SNPs and their genome, with a net for them."""
    _word_counter().save(folder / "dna.h5")
    _write_snps(folder / "snps.vcf", "".join(_peaks(500 * times)), 2000 * times)


def features(folder: Path, data: Path | None, times: int) -> None:
    """The features of simulated peaks, and a thousand random motifs to compare theirs with."""
    peaks = genomics.read_sequences(_peaks(100 * times))
    result = dimer.extract(_word_counter(), peaks, epsilon=0.3, baseline="zero", progress=False)
    result.save(folder / "result.h5")
    random = np.random.default_rng(0)
    known = {f"m{n}": (random.dirichlet([0.3] * 4, 6 + n % 10), 100) for n in range(1000)}
    write_meme(folder / "known.meme", known, "ACGT", True)
