"""Features of variants: whether they hold the right sites, how large they are, and their cost."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dimer
from benchmarks import published, splice_sites
from tests import variant_cases

EPSILON = 0.2
# Each ε and effort.
DEEPSTARR_OPTIONS = [(0.2, 1.0), (0.2, 8.0), (0.4, 1.0)]
BASES = np.array(list("ACGT"))
# A site is held if the feature lacks at most this many of its bases. Where a site's strength rises
# evenly with its matches, a SNP costs as much in a site that is one base short.
SPARE_BASES = 2


def kept_positions(result: dimer.Result) -> np.ndarray:
    """Whether each position is in each variant's feature; shape (variants, positions)."""
    return np.array([result.gate(example=name).max(axis=1) > 0 for name in result.keys["example"]])


def planted_sites(folder: Path, response: str, count: int) -> dict[str, object]:
    """Variants of each kind in 200 simulated bases, whose pair of sites activates or represses."""
    kinds = np.repeat(variant_cases.KINDS, count)
    rows = []
    for seed, sign in enumerate((1, -1)):
        case = variant_cases.planted(folder, kinds, 200, seed)
        result, table = measured(variant_cases.enhancer(200, response, sign), case.variants)
        found = kept_positions(result)
        is_right = (
            ((case.site & ~found).sum(axis=1) <= SPARE_BASES)
            & ((case.partner & ~found).sum(axis=1) <= SPARE_BASES)
            & ~(case.bystander & found).any(axis=1)
        )
        rows.append(table.assign(kind=kinds, is_right=is_right))
    table = pd.concat(rows)
    worst = table.groupby("kind")["is_right"].mean().min()
    return summed_up(table) | {"right_sites": f"{worst:.0%} in the worst kind"}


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
        lost = starts[_effects(model, contexts, result.info.loc[row.example]) / row.effect < 0.5]
        needed += len(lost)
        held += sum(kept[start : start + 10].any() for start in lost)
    return needed, held


def _spelled(windows: np.ndarray) -> list[str]:
    return ["".join(bases) for bases in BASES[windows.argmax(axis=2)]]


def _with_allele(texts: list[str], ref: str, allele: str, beyond: str) -> np.ndarray:
    """One-hot windows with this allele in the place of `ref`, made by editing their text."""
    length = len(texts[0])
    middle = length // 2
    edited = [t[:middle] + allele.strip("-") + t[middle + len(ref) :] + beyond for t in texts]
    return np.array([list(text[:length]) for text in edited])[..., None] == BASES


def _effects(model: dimer.Model, contexts: np.ndarray, variant: pd.Series) -> np.ndarray:
    """The effect of a variant in the middle of each context."""
    texts = _spelled(contexts)
    outputs = []
    for allele in (variant["ref"], variant["alt"]):
        inputs = _with_allele(texts, variant["ref"], allele, variant["beyond"])
        outputs.append(model.predict(inputs.astype(np.float32)).ravel())
    return outputs[1] - outputs[0]


def fresh_shares(model: dimer.Model, result: dimer.Result, count: int = 64) -> np.ndarray:
    """The share of each variant's effect that it has in its feature, on tangermeme's shuffles."""
    import torch
    from tangermeme.ersatz import dinucleotide_shuffle

    shares = []
    for row, kept in zip(result.summary.itertuples(), kept_positions(result), strict=True):
        window = result.reference(example=row.example).astype(np.float32)
        shuffles = dinucleotide_shuffle(torch.tensor(window.T[None]), n=count, random_state=1)
        contexts = np.where(kept[:, None], window, shuffles[0].mT.numpy())
        shares.append(_effects(model, contexts, result.info.loc[row.example]).mean() / row.effect)
    return np.array(shares)


def measured(
    model: dimer.Model, variants: dimer.Dataset, epsilon: float = EPSILON, effort: float = 1.0
) -> tuple[dimer.Result, pd.DataFrame]:
    """The variants' features, and a row of figures for each.

    Their cost is set beside that of the same windows as sequences, each with the allele that gives
    the higher output.
    """
    is_gain = dimer.genomics.variant_effects(model, variants)["effect"] > 0
    rows = zip(_spelled(np.array(variants.X)), variants.info.itertuples(), is_gain, strict=True)
    sequences = [
        _with_allele([text], row.ref, row.alt if gains else row.ref, row.beyond)
        for text, row, gains in rows
    ]
    options = {"epsilon": epsilon, "effort": effort, "n_jobs": 1}
    clock = time.process_time()
    result = dimer.extract(model, variants, **options)
    of_variants = time.process_time() - clock
    clock = time.process_time()
    dimer.extract(model, np.concatenate(sequences).astype(np.float32), **options)
    of_sequences = time.process_time() - clock

    figures = {
        "bases": result.summary["n_gates"],
        "holds": fresh_shares(model, result) >= 1 - epsilon,
        "of_variant": of_variants / len(variants),
        "of_sequence": of_sequences / len(variants),
    }
    return result, pd.DataFrame(figures)


def summed_up(table: pd.DataFrame) -> dict[str, object]:
    """One row of the benchmark's table, from the rows of `measured`."""
    return {
        "median_bases": float(table["bases"].median()),
        "most_bases": table["bases"].max(),
        "hold_on_fresh_shuffles": f"{table['holds'].sum()} of {len(table)}",
        "CPU_seconds_each": table["of_variant"].mean(),
        "cost_over_sequence": table["of_variant"].sum() / table["of_sequence"].sum(),
    }


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    rows = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for response in variant_cases.RESPONSES:
            row = planted_sites(folder, response, 2 if quick else 10)
            rows[f"simulated, {response}", EPSILON, 1.0] = row
        if data is not None:
            model = published.deepstarr(data).readout("Dense_Dev")
            variants = deepstarr_changes(model, data, folder, 4 if quick else 10)
            for options in DEEPSTARR_OPTIONS[: 1 if quick else None]:
                rows["DeepSTARR", *options] = summed_up(measured(model, variants, *options)[1])
        if splice_sites.is_at_hand():
            model = spliceai_donor()
            result, table = measured(model, new_donors(model, folder, 1 if quick else 3))
            needed, held = distant_sites(model, result)
            sites = {"right_sites": f"{held} of {needed} distant blocks"}
            rows["SpliceAI", EPSILON, 1.0] = summed_up(table) | sites
    table = pd.DataFrame.from_dict(rows, orient="index")
    return {"Features of variants": table.rename_axis(["network", "ε", "effort"])}
