"""Whether default features of tracks give the known biology every time, and nothing from noise."""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dimer
from benchmarks import subjects_trained as subjects
from dimer import genomics
from dimer.training import Architecture, split

EPSILON = 0.02
FACTORS = {"GATA1": "ERY.GATA1.broadPeak.gz", "TAL1": "ERY.TAL1.broadPeak.gz"}
CONTROLS = {name: f"MEL.{name}.narrowPeak.gz" for name in ("CTCF", "RAD21", "MYC")}
# The least log2 fold change and the bases on either side: the defaults, and a wider study.
DEFAULT = 1.0, 5000
WIDE = 0.5, 50_000
# The peer: a net like the default, which sees blends of two genes but no averages, and stops early.
WITHOUT_AVERAGES = {
    "architecture": Architecture(
        filters=(16,), pooling="average", places=20, hidden=(32,), dropout=0.2
    ),
    "averages": False,
    "mixup": True,
}


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    """Every table of this benchmark."""
    if data is None:
        return {}
    seeds, runs = (2, 4) if quick else (10, 100)
    return {
        "Features of real tracks, across seeds": across_seeds(data, seeds),
        "A regression on log fold changes": fold_changes(data, seeds),
        "Shuffled labels": shuffled(binding(data, 50_000), runs),
        "Enriched intervals that hold a peak": intervals(data),
    }


@cache
def binding(
    data: Path, flank: int, read_labels: Any = genomics.differential_labels
) -> dimer.Dataset:
    """GATA1, TAL1 and three controls, in 100 bins around genes that change in erythroblasts."""
    tracks = {name: data / "erythroid_mm9" / file for name, file in (FACTORS | CONTROLS).items()}
    table = data / "erythroid/proxy_expression/CMP_vs_ERY.deseq2.csv"
    labels = read_labels(table, induced="negative")
    window = {"upstream": flank, "downstream": flank, "bin_size": flank // 50}
    genes = data / "erythroid/annotation/mm9.refseq.tsv"
    return genomics.build_dataset(genes, tracks, labels, **window, progress=False)


@cache
def dexamethasone(data: Path, log2_fold_change: float, flank: int) -> dimer.Dataset:
    """GR, MED1 and BRD4, in 100 bins around genes that respond to dexamethasone and a control."""
    folder = data / "dexamethasone"
    tracks = {name: folder / f"{name}.dex.bed.gz" for name in ("GR", "MED1", "BRD4")}
    table = folder / "dex_6h_vs_0h.deseq2.csv.gz"
    labels = genomics.differential_labels(table, gene="symbol", log2_fold_change=log2_fold_change)
    window = {"upstream": flank, "downstream": flank, "bin_size": flank // 50}
    genes = folder / "hg38.refseq.tsv.gz"
    return genomics.build_dataset(genes, tracks, labels, **window, progress=False)


def _datasets(data: Path) -> dict[str, dimer.Dataset]:
    return {
        "binding, ±5 kb": binding(data, 5000),
        "binding, ±50 kb": binding(data, 50_000),
        "stomach": subjects.stomach_data(data),
        "accessibility": subjects.erythroid_data(data),
    }


@cache
def _study(genes: dimer.Dataset, seed: int) -> tuple[dimer.Result, dimer.Dataset, dimer.Dataset]:
    """The default features, the genes behind them, and those held out."""
    rest, unseen = split(genes, seed=seed)
    model = dimer.train(rest, holdout=unseen, seed=seed, progress=False)
    return dimer.extract(model, rest, epsilon=EPSILON, progress=False), rest, unseen


def _has_features(result: dimer.Result) -> bool:
    return bool((result.summary["area"] > 0).all())


def _cosine(results: list[dimer.Result], label: str) -> float:
    """The mean cosine between two seeds' features, each less its baseline."""
    changes = np.array([np.ravel(each.array(label) - each.baseline(label)) for each in results])
    changes /= np.linalg.norm(changes, axis=1, keepdims=True)
    return float((changes @ changes.T)[np.triu_indices(len(changes), 1)].mean())


def across_seeds(data: Path, seeds: int) -> pd.DataFrame:
    """Each seed holds out other chromosomes, and starts from other weights."""
    rows = []
    for name, genes in _datasets(data).items():
        results, runs = [], []
        for seed in range(seeds):
            result, rest, unseen = _study(genes, seed)
            peer = dimer.train(rest, holdout=unseen, seed=seed, progress=False, **WITHOUT_AVERAGES)
            metrics, options = result.model.metrics, {"progress": False}
            runs.append(
                {
                    "both labels": _has_features(result),
                    "at all 20 default ε": _has_features(
                        dimer.extract(result.model, rest, **options)
                    ),
                    "both, without averages": _has_features(
                        dimer.extract(peer, rest, epsilon=EPSILON, **options)
                    ),
                    "AUC": metrics["auc"],
                    "AUC without averages": peer.metrics["auc"],
                    "linear AUC": metrics["linear_auc"],
                }
            )
            results.append(result)
        table = pd.DataFrame(runs)
        counts, means = table.select_dtypes(bool).sum(), table.select_dtypes(float).mean()
        cosine = min(_cosine(results, label) for label in results[0].labels)
        rows.append({"data": name, "seeds": seeds, **counts, "lesser cosine": cosine, **means})
    return pd.DataFrame(rows)


def against_control(data: Path, seeds: int) -> pd.DataFrame:
    """In how many seeds GR has a region of each kind. It binds near both kinds of changed gene."""
    rows = []
    for log2_fold_change, flank in (DEFAULT, WIDE):
        genes = dexamethasone(data, log2_fold_change, flank)
        runs, largest = [], []
        for seed in range(seeds):
            result, _, unseen = _study(genes, seed)
            regions = result.regions(test=unseen).query("track == 'GR'")
            induced = regions.query("label == 'induced' and direction == 'enriched'")
            untested = result.regions().query("track == 'GR'")
            calls = set(zip(untested["label"], untested["direction"], strict=True))
            tested_calls = set(zip(regions["label"], regions["direction"], strict=True))
            runs.append(
                {
                    "induced: enriched": ("induced", "enriched") in calls,
                    "induced: enriched, q < 0.05": (induced["q_value"] < 0.05).any(),
                    "repressed: has a feature": result.summary["area"].iloc[1] > 0,
                    "repressed: enriched": ("repressed", "enriched") in calls,
                    "repressed: unclear": ("repressed", "unclear") in calls,
                    "repressed: depleted": ("repressed", "depleted") in calls | tested_calls,
                }
            )
            largest.append(induced.head(1))
        study = {"log2 fold change": log2_fold_change, "window": f"±{flank // 1000} kb"}
        edges = {"edges in range, %": _edges_in_range(pd.concat(largest))}
        rows.append({**study, "seeds": seeds, **pd.DataFrame(runs).sum(), **edges})
    return pd.DataFrame(rows)


def _edges_in_range(regions: pd.DataFrame) -> float:
    """How often one seed's edge lies in the range that another seed gives for it."""
    other_seed = ~np.eye(len(regions), dtype=bool)
    inside = []
    for edge in ("from", "to"):
        at = regions[edge].to_numpy()[:, None]
        low = regions[f"{edge}_low"].to_numpy()
        high = regions[f"{edge}_high"].to_numpy()
        inside.append(((low <= at) & (at <= high))[other_seed])
    return 100 * float(np.mean(inside))


def known_biology(data: Path, seeds: int) -> pd.DataFrame:
    """The feature of `induced`, whose regions are tested together with those of `repressed`."""
    rows = []
    for flank in (5000, 50_000):
        studies, runs = [_study(binding(data, flank), seed) for seed in range(seeds)], []
        for result, _, unseen in studies:
            regions = result.regions(test=unseen).query("label == 'induced'")
            known = regions[regions["track"].isin(list(FACTORS))]
            controls = regions["share"][regions["track"].isin(list(CONTROLS))].sum()
            enriched = result.regions(label="induced").query("direction == 'enriched'")
            both = set(FACTORS) <= set(enriched["track"])
            runs.append((100 * known["share"].sum(), 100 * controls, known["q_value"].min(), both))
        on_factors, on_controls, q_values, both_enriched = np.array(runs).T
        rows.append(
            {
                "window": f"±{flank // 1000} kb",
                "seeds": seeds,
                "both enriched": int(both_enriched.sum()),
                "least on GATA1 and TAL1, %": on_factors.min(),
                "mean on controls, %": on_controls.mean(),
                "most on controls, %": on_controls.max(),
                "cosine": _cosine([result for result, _, _ in studies], "induced"),
                "seeds with q < 0.05": int((q_values < 0.05).sum()),
                "worst seed's least q": f"{q_values.max():.1g}",
            }
        )
    return pd.DataFrame(rows)


def fold_changes(data: Path, seeds: int) -> pd.DataFrame:
    """The features of the top and bottom quarters, at ±50 kb."""
    genes, rows = binding(data, 50_000, genomics.fold_change_labels), []
    for seed in range(seeds):
        rest, _ = split(genes, seed=seed)
        model = dimer.train(genes, seed=seed, progress=False)
        regions = dimer.extract(model, rest, epsilon=[0.02, 0.2], progress=False).regions()
        known = 100 * regions["share"] * regions["track"].isin(list(FACTORS))
        shares = known.groupby([regions["label"], regions["epsilon"]]).sum()
        rows.append(shares.reset_index(name="share").assign(r=model.metrics["correlation"]))
    columns = {
        "least on GATA1 and TAL1, %": ("share", "min"),
        "mean, %": ("share", "mean"),
        "held-out correlation": ("r", "mean"),
    }
    return pd.concat(rows).groupby(["label", "epsilon"]).agg(**columns).reset_index()


def shuffled(whole: dimer.Dataset, runs: int) -> pd.DataFrame:
    """How often noise gives a feature; and, with that guard off, how often a region passes."""
    rows = []
    for size in (len(whole), 300):
        features = 0
        called = 0
        passed = 0
        p_values = []
        for seed in range(runs):
            random = np.random.default_rng([size, seed])
            genes = whole[np.sort(random.permutation(len(whole))[:size])]
            rest, unseen = split(genes.replace(y=random.permutation(genes.y)), seed=seed)
            model = dimer.train(rest, holdout=unseen, seed=seed, progress=False)
            options = {"epsilon": EPSILON, "progress": False}
            features += (dimer.extract(model, rest, **options).summary["area"] > 0).any()
            forced = dimer.extract(model, rest, require_signal=False, **options)
            called += (forced.regions()["direction"] != "unclear").any()
            regions = forced.regions(test=unseen)
            passed += (regions["q_value"] < 0.05).any()
            p_values += regions["p_value"].tolist()
        rows.append(
            {
                "genes": size,
                "runs": runs,
                "runs with any feature": features,
                "runs with any direction": called,
                "regions tested": len(p_values),
                "p < 0.05, %": 100 * np.mean(np.less(p_values, 0.05)),
                "runs with any q < 0.05": passed,
            }
        )
    return pd.DataFrame(rows)


def intervals(data: Path) -> pd.DataFrame:
    """The lines of `write_bed` against the peak files themselves."""
    rows = []
    for flank in (5000, 50_000):
        genes = binding(data, flank)
        with tempfile.TemporaryDirectory() as scratch:
            _study(genes, 0)[0].write_bed(path := Path(scratch, "features.bed"), genes)
            bed = pd.read_csv(path, sep="\t", header=None)
        names = bed[3].str.split("|", expand=True)
        for track, lines in bed[names[4] == "enriched"].groupby(names[3]):
            file = data / "erythroid_mm9" / (FACTORS | CONTROLS)[track]
            peaks = dict(list(pd.read_csv(file, sep="\t", header=None).groupby(0)))
            held = sum(
                chrom in peaks and ((peaks[chrom][1] < end) & (peaks[chrom][2] > start)).any()
                for chrom, start, end in lines[[0, 1, 2]].itertuples(index=False)
            )
            rows.append((f"±{flank // 1000} kb", track, len(lines), held))
    return pd.DataFrame(rows, columns=["window", "track", "enriched intervals", "overlap a peak"])
