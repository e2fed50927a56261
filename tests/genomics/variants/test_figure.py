"""The figure of two alleles, read back from the outlines of its letters."""

import pytest
from matplotlib import pyplot
from matplotlib.collections import PathCollection

import dimer
from dimer.errors import InputError
from dimer.genomics import read_variants
from dimer.plots import letters, plot_variants
from tests.genomics.variants.cases import GENOME, counter, encode, vcf_text, write_genome


def drawn(panel):
    """The upper and the lower line: kept bases in capitals, and a space where there is none."""
    by_outline = {len(letters._glyph(base).vertices): base for base in "ACGT"}
    lines = [{}, {}]
    for glyphs in (each for each in panel.collections if isinstance(each, PathCollection)):
        for path in glyphs.get_paths():
            box = path.get_extents(glyphs.get_transform() - panel.transData)
            base = by_outline[len(path.vertices)]
            lines[int(box.y0 < 1)][round(box.x0 + 0.46)] = (
                base if box.height > 0.9 else base.lower()
            )
    return ["".join(line.get(x, " ") for x in range(max(line) + 1)) for line in lines]


@pytest.mark.parametrize(
    ("alleles", "ref", "alt"),
    [
        ("T:C", "ccGATAAGct", "ccGACAAGct"),
        ("TA:T", "ccGATAAGct", "ccGAT AGct"),
        ("T:TCC", "ccGAT  AAGct", "ccGATCCAAGct"),
    ],
)
def test_the_alleles_are_aligned_at_their_place_on_the_genome(tmp_path, alleles, ref, alt):
    variants = read_variants(f"chr1:53:{alleles}", genome=write_genome(tmp_path), length=40)
    named = variants.replace(ids=["$\\bad{$"])
    figure = dimer.extract(counter("GATAAG"), named, epsilon=0.1).plot()
    figure.canvas.draw()
    [panel] = figure.axes
    above, below = drawn(panel)
    assert above.replace(" ", "").upper() == GENOME["chr1"][32:72]
    assert (above[16 : 16 + len(ref)], below[16 : 16 + len(alt)]) == (ref, alt)
    assert len(below.replace(" ", "")) <= 40
    for x, label in zip(panel.get_xticks(), panel.get_xticklabels(), strict=True):
        assert len(above[: int(x) + 1].replace(" ", "")) + 32 == int(label.get_text())
    pyplot.close(figure)


def test_other_sequences_are_refused():
    peaks = dimer.genomics.read_sequences([GENOME["chr1"][32:72]])
    with pytest.raises(InputError, match="read_variants"):
        plot_variants(dimer.extract(counter("GATAAG"), peaks, epsilon=0.1))


@pytest.mark.parametrize("as_variants", [True, False])
def test_a_long_name_stays_inside_the_figure(tmp_path, as_variants):
    variants = read_variants("chr1:53:T:C", genome=write_genome(tmp_path), length=40)
    named = variants.replace(ids=["ENSMUST00000335295_HBB_PROMOTER_OF_A_DONOR"])
    data = named if as_variants else named.replace(info=None)
    figure = dimer.extract(counter("GATAAG"), data, epsilon=0.1, question="necessary").plot()
    figure.canvas.draw()
    assert figure.axes[0]._left_title.get_window_extent().x1 <= figure.bbox.x1
    pyplot.close(figure)


def test_an_allele_keeps_the_id_of_its_line_and_shows_the_motifs_scores(tmp_path):
    path = tmp_path / "hits.vcf"
    path.write_text(vcf_text([("chr1", 53, "rs7", "T", "C,G")]))
    database = tmp_path / "known.jaspar"
    database.write_text(">GATA\nA [0 9 0 9 9]\nC [0 0 0 0 0]\nG [9 0 0 0 0]\nT [0 0 9 0 0]\n")
    variants = read_variants(path, genome=write_genome(tmp_path), length=40)
    result = dimer.extract(counter("GATAAG"), variants, epsilon=0.1)
    figure = plot_variants(result, database=database)
    panel = figure.axes[1]
    assert panel.get_title("left").startswith("rs7, chr1:53 T>G")
    assert panel.texts[-1].get_text() == "GATA (+) lost, 9.8 to 3.1 bits"
    pyplot.close(figure)


def test_the_printed_sites_always_show_the_variant(tmp_path):
    bases = GENOME["chr1"]
    ids = [f"chr1:150:{bases[149]}:{'ACGT'.replace(bases[149], '')[0]}"]
    ids.append(f"chr1:150:{bases[149:200]}:{bases[149]}")
    variants = read_variants(ids, genome=write_genome(tmp_path), length=160)
    # The network counts the 70 bases up to the 155th, and so needs them all.
    build = dimer.network.Builder((160, 4))
    word = encode([bases[85:155]])[0][..., None]
    sites = build.activation(build.conv("input", word, [-69.0]), "relu")
    model = dimer.Model(build.graph(build.reduce(sites, "max", [0])))
    *_, snp, deletion = repr(dimer.extract(model, variants, epsilon=0.1)).splitlines()
    assert f"{bases[139:149]}[{bases[149]}>" in snp
    assert "[50 bases>-]" in deletion
