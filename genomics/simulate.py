"""Simulated tracks and DNA, in which the right answer is known."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.axes import BASES
from dimer.data.control import CONTROL, is_control
from dimer.data.dataset import Dataset
from dimer.errors import InputError, PathLike, check_count, require
from dimer.files import text
from dimer.files.failures import trying_to
from dimer.files.storage import replacing
from dimer.genomics.io.bbi import bbi_kind
from dimer.genomics.windows import Window

_WINDOW = Window(upstream=5000, downstream=5000, bin_size=100)
_TRACKS = ("GATA1", "TAL1", "GATA2", "CTCF", "H3K4me3", "H3K27me3")
_ENHANCER = (500, 2000)
_UPSTREAM_SITE = (-3000, -1500)
_PLANTED = (
    ("induced", "GATA1", *_ENHANCER, "enriched"),
    ("induced", "TAL1", *_ENHANCER, "enriched"),
    ("repressed", "TAL1", *_UPSTREAM_SITE, "depleted"),
)
# The shares of genes that carry a planted site, in a label that has it and in one that lacks it.
_USUAL = 0.85
_RARE = 0.15
_PEAK_RADIUS = 300
_CHROMOSOMES = 10
_GENE_SPACING = 30_000


def simulate_g1e(
    n_genes: int = 3000, *, unchanged: bool = False, seed: int = 0, folder: PathLike | None = None
) -> Dataset:
    """Simulate binding around genes that are induced or repressed when GATA1 is restored.

    Most induced genes have GATA1 with TAL1 between +500 and +2,000. Most repressed genes have lost
    the TAL1 that the others keep between -3,000 and -1,500. GATA2, CTCF, H3K4me3 and H3K27me3 are
    decoys: they have signal, drawn without regard to the label. No value comes from an experiment.

    Parameters
    ----------
    n_genes : int
        Half of those that change are induced, and half repressed.
    unchanged : bool
        Make half of the genes a control, which has neither gained the one site nor lost the other.
    seed : int
    folder : path, optional
        Also write ``genes.gtf``, ``deseq2.csv`` and a bigWig for each track, such as ``GATA1.bw``.
        `build_dataset` makes the same X, y and ids of them.

    Returns
    -------
    Dataset
        X has the shape (genes, 6 tracks, 100 bins), for ±5 kb. ``attrs["planted"]`` lists the
        planted regions, and `planted` gives them as a mask.

    Examples
    --------
    >>> simulate_g1e(200).X.shape
    (200, 6, 100)
    """
    check_count("n_genes", n_genes, 2)
    check_count("seed", seed, 0)
    rng = np.random.default_rng(seed)
    numbers = rng.permutation(n_genes)
    labels = np.where(numbers % 2 == 0, "induced", "repressed")
    if unchanged:
        labels = np.where(numbers % 4 >= 2, CONTROL, labels)
    chrom = np.arange(n_genes) * _CHROMOSOMES // n_genes
    rank = np.arange(n_genes) - np.searchsorted(chrom, chrom)
    info = {
        "chrom": [f"chr{number + 1}" for number in chrom],
        "tss": (rank + 1) * _GENE_SPACING + rng.integers(0, 10_000, n_genes),
        "strand": rng.choice(["+", "-"], n_genes).tolist(),
    }
    columns = ("label", "track", "from", "to", "direction")
    truth = [dict(zip(columns, row, strict=True)) for row in _PLANTED]
    # Another seed's genes are other genes, and may be used to test this one's.
    suffix = f"_{seed}" if seed else ""
    data = Dataset(
        _reads(rng, labels),
        labels,
        ids=[f"sim{number:05d}{suffix}" for number in range(n_genes)],
        axes={"track": _TRACKS, "offset": _WINDOW.offsets},
        info=pd.DataFrame(info),
        attrs=_WINDOW.attrs | {"simulated": True, "planted": truth},
    )
    if folder is not None:
        _write_files(data, Path(folder), rng)
    return data


def _reads(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """Poisson read counts over a flat background, with triangular peaks."""
    n = len(labels)
    middles = _WINDOW.offsets + _WINDOW.bin_size / 2

    def peak(span: tuple[int, int], share: Any, radius: int = _PEAK_RADIUS) -> np.ndarray:
        centres = rng.uniform(span[0] + radius, span[1] - radius, (n, 1))
        present = (rng.random(n) < share)[:, None]
        return present * np.maximum(0, 1 - abs(middles - centres) / radius)

    def height(mean: float) -> np.ndarray:
        return rng.gamma(8, mean / 8, (n, 1))

    anywhere = (-_WINDOW.upstream, _WINDOW.downstream)
    enhancer = peak(_ENHANCER, np.where(labels == "induced", _USUAL, _RARE))
    share = np.where(labels == "repressed", _RARE, _USUAL)
    rates = {
        "GATA1": enhancer * height(20),
        "TAL1": enhancer * height(15) + peak(_UPSTREAM_SITE, share) * height(15),
        "GATA2": peak(_ENHANCER, 0.5) * height(15),
        "CTCF": peak(anywhere, 0.6) * height(25),
        "H3K4me3": peak((-1000, 1600), 0.9, radius=1000) * height(20),
        "H3K27me3": peak(anywhere, 0.3, radius=3000) * height(4),
    }
    stray = [0.5 + rates[track] + peak(anywhere, 0.2) * height(8) for track in _TRACKS]
    return rng.poisson(np.stack(stray, axis=1)).astype(np.float32)


def _write_files(data: Dataset, folder: Path, rng: np.random.Generator) -> None:
    with trying_to(f"make the folder {folder}", "Choose one that is writable."):
        folder.mkdir(parents=True, exist_ok=True)
    genes: Any = data.info
    with text.writing_text(folder / "genes.gtf") as file:
        file.write("##description: genes simulated by dimer\n")
        for name, chrom, tss, strand in genes.itertuples():
            first, last = (tss + 1, tss + 8000) if strand == "+" else (tss - 7998, tss + 1)
            file.write(
                f'{chrom}\tdimer\tgene\t{first}\t{last}\t.\t{strand}\t.\tgene_id "{name}";\n'
            )
    fold = np.where(data.y == "induced", 1, -1) * (1.2 + rng.exponential(1, len(data)))
    table = {
        "baseMean": rng.lognormal(6, 1, len(data)).round(2),
        "log2FoldChange": fold.round(3),
        "padj": 10.0 ** -rng.integers(3, 20, len(data)),
    }
    control = is_control(data.y)
    table["log2FoldChange"][control] = rng.uniform(-0.3, 0.3, len(data)).round(3)[control]
    table["padj"][control] = rng.uniform(0.2, 1, len(data)).round(3)[control]
    text.write_table(pd.DataFrame(table, index=data.ids), folder / "deseq2.csv")
    for number, track in enumerate(_TRACKS):
        _write_bigwig(np.asarray(data.X)[:, number], genes, folder / f"{track}.bw")


def _write_bigwig(values: np.ndarray, genes: pd.DataFrame, path: Path) -> None:
    minus = (genes["strand"] == "-").to_numpy()
    values = np.where(minus[:, None], values[:, ::-1], values)
    gene, place = np.nonzero(values)
    starts = _WINDOW.starts(genes["tss"].to_numpy(), minus)[gene] + place * _WINDOW.bin_size
    columns = (
        genes["chrom"].to_numpy()[gene],
        starts,
        starts + _WINDOW.bin_size,
        values[gene, place],
    )
    sizes = (genes.groupby("chrom")["tss"].max() + _GENE_SPACING).to_dict()
    # pybigtools writes only to a path, and chooses the format by its suffix.
    with replacing(path) as file, tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "track.bw")
        records = zip(*(column.tolist() for column in columns), strict=True)
        require("pybigtools", "bigwig").open(str(draft), "w").write(sizes, records)
        if bbi_kind(draft) is None:
            # pybigtools prints its errors instead of raising them, and writes the header last.
            raise OSError("pybigtools could not finish the file")
        with open(draft, "rb") as written:
            shutil.copyfileobj(written, file)


def simulate_sequences(
    n_sequences: int = 2000, length: int = 101, *, motif: str = "GTCACGTGAC", seed: int = 0
) -> Dataset:
    """Simulate uniformly random DNA, with a motif planted once in half of the sequences.

    Parameters
    ----------
    n_sequences, length : int
    motif : str
        Made of A, C, G and T.
    seed : int

    Returns
    -------
    Dataset
        X has the shape (sequences, length, 4), and the labels are ``bound`` and ``unbound``.
        ``info["motif_start"]`` is the motif's position, or -1; `planted` gives it as a mask.

    Examples
    --------
    >>> data = simulate_sequences(10, 30, motif="GATAAG")
    >>> int(planted(data).sum())
    30
    """
    check_count("n_sequences", n_sequences, 2)
    check_count("seed", seed, 0)
    if not isinstance(motif, str) or not motif or set(motif.upper()) - set(BASES):
        raise InputError(f"motif={motif!r} must be made of A, C, G and T.")
    check_count("length", length, len(motif))
    rng = np.random.default_rng(seed)
    letters = rng.integers(0, 4, (n_sequences, length))
    bound = rng.permutation(n_sequences) % 2 == 0
    starts = np.where(bound, rng.integers(0, length - len(motif) + 1, n_sequences), -1)
    places = starts[bound, None] + np.arange(len(motif))
    letters[np.flatnonzero(bound)[:, None], places] = ["ACGT".index(base) for base in motif.upper()]
    return Dataset(
        np.eye(4, dtype=np.float32)[letters],
        np.where(bound, "bound", "unbound"),
        ids=[f"seq{number:05d}" for number in range(n_sequences)],
        axes={"position": None, "base": BASES},
        info=pd.DataFrame({"motif_start": starts}),
        attrs={"simulated": True, "motif": motif.upper()},
    )


def planted(data: Dataset) -> np.ndarray:
    """Where a simulation put the information about the label.

    Parameters
    ----------
    data : Dataset
        From `simulate_g1e` or `simulate_sequences`.

    Returns
    -------
    array of bool
        For `simulate_g1e`, one example's shape, with the regions of both labels.
        For `simulate_sequences`, the shape (sequences, positions).

    Examples
    --------
    >>> planted(simulate_g1e(10)).sum(axis=1)
    array([15, 30,  0,  0,  0,  0])
    """
    if "motif" in data.attrs and data.info is not None:
        starts = data.info["motif_start"].to_numpy()[:, None]
        inside = data.axes["position"] - starts
        return (starts >= 0) & (inside >= 0) & (inside < len(data.attrs["motif"]))
    if "planted" not in data.attrs:
        raise InputError("Only simulate_g1e and simulate_sequences give data with a planted truth.")
    tracks = data.axes["track"][:, None]
    offsets = data.axes["offset"]
    sites = data.attrs["planted"]
    mask = np.any(
        [(tracks == s["track"]) & (offsets >= s["from"]) & (offsets < s["to"]) for s in sites],
        axis=0,
    )
    return mask if next(iter(data.axes)) == "track" else mask.T
