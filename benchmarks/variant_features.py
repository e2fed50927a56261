"""Features of variants: whether they hold the right sites, how large they are, and their cost."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from benchmarks import published, splice_sites
from tests import variant_cases

EPSILON = 0.1
BASES = np.array(list("ACGT"))
# A site is held if the feature lacks at most this many of its bases. Where a site's strength rises
# evenly with its matches, a SNP costs as much in a site that is one base short.
SPARE_BASES = 2


def kept_positions(result: dimer.Result) -> np.ndarray:
    """Whether each position is in each variant's feature; shape (variants, positions)."""
    return np.array([result.gate(example=name).max(axis=1) > 0 for name in result.keys["example"]])


def planted_sites(folder: Path, count: int) -> pd.DataFrame:
    """A site with its partner and a bystander, in 200 simulated bases."""
    kinds = np.repeat(variant_cases.KINDS, count)
    case = variant_cases.planted(folder, kinds, 200)
    rows = {}
    for response in variant_cases.RESPONSES:
        for role, sign in (("activate", 1), ("repress", -1)):
            model = variant_cases.enhancer(200, response, sign)
            found = kept_positions(dimer.extract(model, case.variants, epsilon=EPSILON))
            right = (
                ((case.site & ~found).sum(axis=1) <= SPARE_BASES)
                & ((case.partner & ~found).sum(axis=1) <= SPARE_BASES)
                & ~(case.bystander & found).any(axis=1)
            )
            shares = pd.Series(right).groupby(kinds, sort=False).mean().to_dict()
            rows[response, role] = shares | {"median_bases": np.median(found.sum(axis=1))}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["sites", "which"])


def as_variants(folder: Path, windows: list[str], alts: list[str]) -> dimer.Dataset:
    """A SNP in the middle of each window, which is a chromosome of its own."""
    genome = Path(tempfile.mkdtemp(dir=folder), "windows.fa")
    genome.write_text("".join(f">w{n}\n{bases}\n" for n, bases in enumerate(windows)))
    middle = len(windows[0]) // 2
    refs = [bases[middle] for bases in windows]
    names = [f"w{n}" for n in range(len(windows))]
    table = pd.DataFrame({"chrom": names, "pos": middle + 1, "ref": refs, "alt": alts})
    return dimer.genomics.read_variants(table, genome=genome, length=len(windows[0]))


def deepstarr_changes(model: dimer.Model, data: Path, folder: Path, count: int) -> dimer.Dataset:
    """Each enhancer's strongest single-base change, with the enhancer rotated to centre it."""
    enhancers = dimer.genomics.read_sequences(data / "sequence_models/deepstarr.enhancers.fa")
    windows = []
    alts = []
    for x in enhancers.X[:count]:
        mutants = np.repeat(x[None], x.size, axis=0)
        place, base = np.divmod(np.arange(x.size), 4)
        mutants[np.arange(x.size), place] = np.eye(4)[base]
        strongest = np.abs(model.predict(mutants) - model.predict(x[None])).argmax()
        windows.append("".join(np.roll(BASES[x.argmax(axis=1)], len(x) // 2 - place[strongest])))
        alts.append(BASES[base[strongest]])
    return as_variants(folder, windows, alts)


def spliceai_donor() -> dimer.Model:
    """SpliceAI's probability of a donor among the five bases in the middle."""
    model = splice_sites.spliceai(2 * splice_sites.FLANK + 5)
    return model.readout(np.s_[:, splice_sites.KINDS.index("donor")])


def new_donors(model: dimer.Model, folder: Path, count: int) -> dimer.Dataset:
    """Changes that complete a donor's GT in a gene, and raise SpliceAI's score by over 0.5.

    The first is IVS2-654 C>T of beta-globin, a cause of thalassaemia.
    """
    from Bio import SeqIO

    genes = {record.name: str(record.seq) for record in SeqIO.parse(splice_sites.GENES, "genbank")}
    changes = [(genes["HUMHBB"], genes["HUMHBB"].index("TGGGTTAAGGCAATAGCAAT") + 10, "T")]
    gene = genes["HUMTS1"]
    half = model.input_shape[0] // 2
    for at in range(half, len(gene) - half):
        for alt, before in (("G", 3), ("T", 4)):
            site = gene[at - before : at] + alt + gene[at + 1 : at + 9 - before]
            matches = sum(a == b for a, b in zip(site, "CAGGTAAGT", strict=True))
            if gene[at] != alt and site[3:5] == "GT" and matches >= 7:
                changes.append((gene, at, alt))
    windows = [gene[at - half : at + half + 1] for gene, at, _ in changes]
    variants = as_variants(folder, windows, [alt for _, _, alt in changes])
    effects = dimer.genomics.variant_effects(model, variants)["effect"].to_numpy()
    return variants[np.flatnonzero(effects > 0.5)[:count]]


def distant_sites(model: dimer.Model, result: dimer.Result) -> tuple[int, int]:
    """How many distant blocks the SNPs need, and how many of those their features reach into.

    A block of 10 bases, 20 to 300 from the SNP, is needed if its complement halves the effect.
    """
    middle = model.input_shape[0] // 2
    starts = middle + np.r_[-300:-20:10, 20:300:10]
    needed = 0
    held = 0
    for row, kept in zip(result.summary.itertuples(), kept_positions(result), strict=True):
        contexts = np.repeat(result.reference(example=row.example)[None], len(starts), axis=0)
        for context, start in zip(contexts, starts, strict=True):
            context[start : start + 10] = context[start : start + 10, ::-1].copy()
        lost = starts[_effects(model, contexts, row.ref, row.alt) / row.effect < 0.5]
        needed += len(lost)
        held += sum(kept[start : start + 10].any() for start in lost)
    return needed, held


def _effects(model: dimer.Model, contexts: np.ndarray, ref: str, alt: str) -> np.ndarray:
    """The effect of a SNP in the middle of each context."""
    inputs = contexts.astype(np.float32)
    outputs = []
    for allele in (ref, alt):
        inputs[:, inputs.shape[1] // 2] = allele == BASES
        outputs.append(model.predict(inputs).ravel())
    return outputs[1] - outputs[0]


def measured(
    model: dimer.Model, variants: dimer.Dataset, allele: str, epsilon: float
) -> tuple[dimer.Result, dict[str, float]]:
    """The variants' features, and their cost beside those of one allele's windows as sequences."""
    sequences = np.array(variants.X)
    sequences[:, sequences.shape[1] // 2] = variants.info[allele].to_numpy(str)[:, None] == BASES
    clock = time.process_time()
    dimer.extract(model, sequences, epsilon=epsilon, n_jobs=1)
    of_sequences = time.process_time() - clock
    clock = time.process_time()
    result = dimer.extract(model, variants, epsilon=epsilon, n_jobs=1)
    of_variants = time.process_time() - clock

    summary = result.summary
    return result, {
        "variants": len(variants),
        "median_effect": summary["effect"].abs().median(),
        "median_bases": summary["n_gates"].median(),
        "most_bases": summary["n_gates"].max(),
        "hold_on_fresh_shuffles": np.mean(fresh_shares(model, result) >= 1 - epsilon),
        "CPU_seconds_each": of_variants / len(variants),
        "cost_over_sequence": of_variants / of_sequences,
    }


def fresh_shares(model: dimer.Model, result: dimer.Result, count: int = 64) -> np.ndarray:
    """The share of each SNP's effect that it has in its feature, on tangermeme's shuffles."""
    import torch
    from tangermeme.ersatz import dinucleotide_shuffle

    shares = []
    for row, kept in zip(result.summary.itertuples(), kept_positions(result), strict=True):
        window = result.reference(example=row.example).astype(np.float32)
        shuffles = dinucleotide_shuffle(torch.tensor(window.T[None]), n=count, random_state=1)
        contexts = np.where(kept[:, None], window, shuffles[0].mT.numpy())
        shares.append(_effects(model, contexts, row.ref, row.alt).mean() / row.effect)
    return np.array(shares)


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    rows = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tables = {"Variants in planted sites": planted_sites(folder, 4 if quick else 20)}
        if data is not None:
            model = published.deepstarr(data).readout("Dense_Dev")
            variants = deepstarr_changes(model, data, folder, 4 if quick else 10)
            for epsilon in (0.2,) if quick else (0.1, 0.2, 0.3):
                _, rows["DeepSTARR", epsilon] = measured(model, variants, "ref", epsilon)
        if splice_sites.is_at_hand():
            model = spliceai_donor()
            result, figures = measured(
                model, new_donors(model, folder, 1 if quick else 4), "alt", 0.2
            )
            needed, held = distant_sites(model, result)
            rows["SpliceAI", 0.2] = figures | {"distant_blocks_held": f"{held} of {needed}"}
    if rows:
        table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["network", "epsilon"])
        tables["Variants in published networks"] = table
    return tables
