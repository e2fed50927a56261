"""Files that do not belong together are refused, and ordinary ones never are."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import DimerError, DimerWarning
from dimer.genomics import assemblies, build_dataset, differential_labels
from dimer.genomics.tracks import agreement
from tests.genomics.files import bigwig, genes_frame, save

WINDOW = {"upstream": 0, "downstream": 10, "bin_size": 10}
MM9, MM10 = (assemblies.LENGTHS[name] for name in ("mm9 (NCBI37)", "mm10 (GRCm38)"))
SIZES = {"1": 90_000, "2": 80_000, "3": 70_000, "4": 60_000, "Y": 50_000, "1_random": 40_000}


def spread(lengths, count):
    """Intervals at even steps, up to each chromosome's end."""
    ends = {f"chr{key}": np.linspace(500, size - 1000, count) for key, size in lengths.items()}
    return [(chrom, int(end) - 10, int(end)) for chrom, places in ends.items() for end in places]


def genes_on(lengths, count=10):
    return genes_frame(*((f"g{n}", *row, "+") for n, row in enumerate(spread(lengths, count))))


def track(folder, kind, lengths, count=50):
    rows = spread(lengths, count)
    if kind == "BED":
        return {"t": save(folder / "t.bed", rows)}
    sizes = {f"chr{key}": size for key, size in lengths.items()}
    return {"t": bigwig(folder / "t.bw", [(*row, 1) for row in rows], sizes)}


def without(*keys):
    return {key: size for key, size in SIZES.items() if key not in keys}


def test_labels_of_which_few_match_are_refused(tmp_path):
    genes, tracks = genes_on(SIZES), track(tmp_path, "BED", SIZES)
    labels = pd.Series("a", ["g1", "g2", *(f"ENSG{n}" for n in range(98))])
    with pytest.raises(DimerError, match=r"Only 2 of 100 labels.*'ENSG0'.*'g0'.*check=False"):
        build_dataset(genes, tracks, labels, **WINDOW)
    assert len(build_dataset(genes, tracks, labels, check=False, **WINDOW)) == 2
    with pytest.warns(DimerWarning, match="Only 20 of 118"):
        build_dataset(genes, tracks, {**labels, **dict.fromkeys(genes["name"][:20], "b")}, **WINDOW)


def test_few_genes_or_few_labels_are_ordinary(tmp_path):
    genes, tracks = genes_on(SIZES, 100), track(tmp_path, "BED", SIZES)
    labels = pd.Series("a", genes["name"])
    assert len(build_dataset(genes[:25], tracks, labels, **WINDOW)) == 25
    assert len(build_dataset(genes, tracks, labels[:25], **WINDOW)) == 25


def test_a_selection_of_genes_takes_the_labels_of_a_whole_genome(tmp_path):
    genes, tracks = genes_on(MM9, 15), track(tmp_path, "BED", MM9)
    labels = pd.Series("a", [f"g{n}" for n in range(0, 24_000, 12)])
    with pytest.warns(DimerWarning, match="Only 25 of 2,000 labels"):
        assert len(build_dataset(genes, tracks, labels, **WINDOW)) == 25
    with pytest.raises(DimerError, match="Only 2 of"):
        build_dataset(genes, tracks, labels[23:], **WINDOW)


@pytest.mark.parametrize("kind", ["BED", "bigWig"])
def test_a_genome_wide_track_without_a_large_chromosome_is_refused(tmp_path, kind):
    genes, tracks = genes_on(SIZES), track(tmp_path, kind, without("1"))
    with pytest.raises(DimerError, match=r"nothing on 'chr1', where 10 of 60.*absent='drop'"):
        build_dataset(genes, tracks, **WINDOW)
    assert len(build_dataset(genes, tracks, absent="drop", **WINDOW)) == 50
    assert len(build_dataset(genes, tracks, absent="zero", **WINDOW)) == 60
    with pytest.warns(DimerWarning, match="left out"):
        assert len(build_dataset(genes, tracks, check=False, **WINDOW)) == 50


@pytest.mark.parametrize("kind", ["BED", "bigWig"])
def test_a_track_of_one_chromosome_gives_no_false_zeros(tmp_path, kind):
    genes = genes_on({key: 1000 * size for key, size in SIZES.items()})
    with pytest.warns(DimerWarning, match="50 of 60 genes lie, so they are left out"):
        data = build_dataset(genes, track(tmp_path, kind, {"3": 70_000_000}), **WINDOW)
    assert set(data.info["chrom"]) == {"chr3"}


@pytest.mark.parametrize(("count", "covered"), [(2, 1), (3, 2), (4, 1), (6, 3)])
def test_a_small_simulated_genome_keeps_its_genes_wherever_the_peaks_are(tmp_path, count, covered):
    genes = genes_on(dict.fromkeys(range(1, count + 1), 500_000), 50)
    tracks = track(tmp_path, "BED", dict.fromkeys(range(1, covered + 1), 500_000))
    with pytest.warns(DimerWarning, match="so they have zeros"):
        data = build_dataset(genes, tracks, **WINDOW)
    assert data.X.ravel().tolist() == [1] * 50 * covered + [0] * 50 * (count - covered)


@pytest.mark.filterwarnings("ignore:.*so they have zeros")
@pytest.mark.parametrize(("lacks", "count"), [(("Y", "1_random"), 500), (("1",), 3)])
def test_small_chromosomes_and_sparse_peaks_are_ordinary(tmp_path, lacks, count):
    tracks = track(tmp_path, "BED", without(*lacks), count)
    assert len(build_dataset(genes_on(SIZES), tracks, **WINDOW)) == 60


@pytest.mark.parametrize("name", ["t.bw", "t.bedgraph"])
def test_a_chromosome_of_zeros_is_missing_but_one_between_clusters_is_not(tmp_path, name):
    def written(rows):
        sizes = {f"chr{key}": 1000 * size for key, size in SIZES.items()}
        path = tmp_path / name
        return {"t": bigwig(path, rows, sizes) if name == "t.bw" else save(path, rows)}

    genes = genes_on({key: 1000 * size for key, size in SIZES.items()})
    rows = spread({key: 1000 * size for key, size in SIZES.items()}, 50)
    with pytest.raises(DimerError, match="nothing on 'chr1',"):
        build_dataset(genes, written([(*row, int(row[0] != "chr1")) for row in rows]), **WINDOW)
    clusters = [(f"chr{key}", at, at + 1, 1) for key in without("1") for at in range(300)]
    with warnings.catch_warnings(action="ignore", category=DimerWarning):
        assert len(build_dataset(genes, written([("chr1", 0, 1, 0), *clusters]), **WINDOW)) == 60


@pytest.mark.parametrize(("ours", "theirs"), [(MM9, MM10), (MM10, MM9)])
def test_text_files_of_two_assemblies_are_refused(tmp_path, ours, theirs):
    genes, tracks = genes_on(ours), track(tmp_path, "BED", theirs)
    with pytest.raises(
        DimerError, match=r"t\.bed \[fits mm\d+.*DataFrame \[fits mm\d+.*reaches.*check=False"
    ):
        build_dataset(genes, tracks, **WINDOW)
    assert len(build_dataset(genes, tracks, check=False, **WINDOW)) == len(genes)


def test_peaks_past_the_ends_that_a_bigwig_states_are_refused(tmp_path):
    longer = {key: size + 100_000 for key, size in SIZES.items()}
    tracks = track(tmp_path, "bigWig", SIZES) | {"u": track(tmp_path, "BED", longer)["t"]}
    with pytest.raises(DimerError, match=r"t\.bed runs past the end of 6.*t\.bw"):
        build_dataset(genes_on(SIZES), tracks, **WINDOW)


def test_one_stated_length_shows_the_assembly(tmp_path):
    tracks = track(tmp_path, "bigWig", {"19": 61_431_566})
    with pytest.raises(DimerError, match=r"t\.bw \[fits mm10.*DataFrame \[fits mm9"):
        build_dataset(genes_on(MM9), tracks, **WINDOW)


def test_a_bigwig_with_padded_lengths_is_ordinary(tmp_path):
    sizes = {f"chr{key}": 10**9 for key in MM9}
    path = bigwig(tmp_path / "t.bw", [(*row, 1) for row in spread(MM9, 10)], sizes)
    assert build_dataset(genes_on(MM9), {"t": path}, **WINDOW).X.all()


def test_two_versions_of_an_accession_are_refused(tmp_path):
    genes = genes_frame(("g", "NC_000001.10", 5, 9, "+"))
    with pytest.raises(DimerError, match=r"NC_000001\.10.*NC_000001\.11"):
        build_dataset(genes, {"t": save(tmp_path / "t.bed", [("NC_000001.11", 5, 9)])})


@given(
    assembly=st.sampled_from(list(assemblies.LENGTHS)),
    counts=st.lists(st.sampled_from([1, 10, 100, 10_000]), min_size=2, max_size=5),
    stray=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_files_of_one_assembly_are_never_refused(assembly, counts, stray, seed):
    rng, lengths = np.random.default_rng(seed), assemblies.LENGTHS[assembly]
    extents = [
        agreement.Extent(
            "f", reach={k: int(rng.integers(1, n, count).max()) for k, n in lengths.items()}
        )
        for count in counts
    ]
    extents[0].reach[next(iter(lengths))] += 10**9 * stray
    assert agreement.check_assembly(extents) is None


MM9_FILES = ["erythroid_mm9/ERY.TAL1.broadPeak.gz", "erythroid_mm9/MEL.MYC.narrowPeak.gz"]
MM10_FILES = ["erythroid/atac/G1E.atac.mm10.bed"]


@pytest.mark.parametrize("assembly", ["mm9", "mm10"])
@pytest.mark.parametrize("name", MM9_FILES + MM10_FILES)
def test_real_files_build_only_with_their_own_assembly(real_data, assembly, name):
    genes, tracks = (
        real_data / f"erythroid/annotation/{assembly}.refseq.tsv",
        {"t": real_data / name},
    )
    if (name in MM9_FILES) == (assembly == "mm9"):
        labels = differential_labels(real_data / "erythroid/proxy_expression/CMP_vs_ERY.deseq2.csv")
        assert len(build_dataset(genes, tracks, labels, **WINDOW)) > 2500
    else:
        with pytest.raises(DimerError, match="different assemblies"):
            build_dataset(genes, tracks, **WINDOW)
