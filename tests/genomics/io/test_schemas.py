"""A schema shows how a table is read, and a name or an edited record overrules it."""

import math

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dimer import DimerError
from dimer.genomics import (
    ExpressionSchema,
    IntervalSchema,
    build_dataset,
    differential_labels,
    expression_labels,
    fold_change_labels,
    read_genes,
    read_schema,
    read_sequences,
)
from dimer.genomics.io import layouts, recognition, tools
from tests.genomics.files import bigwig, save
from tests.genomics.io import test_expression_tables as expression_tables
from tests.genomics.io.test_layouts import ANNOTATIONS, PEAKS, PLACES, bins, gff, tabs


@pytest.mark.parametrize("kind", ANNOTATIONS)
def test_an_annotation_reads_the_same_under_its_own_schema(tmp_path, kind):
    content, namings = ANNOTATIONS[kind]
    path = save(tmp_path / "genes.txt", tabs(content) if isinstance(content, str) else content)
    schema = read_schema(path)
    assert eval(repr(schema)) == schema
    for by, names in namings.items():
        genes = read_genes(path, by=by, schema=schema)
        assert genes[["start", "end", "strand"]].to_numpy().tolist() == PLACES
        assert genes["name"].tolist() == names.split()


@pytest.mark.parametrize("kind", PEAKS)
def test_peaks_read_the_same_under_their_own_schema_or_its_name(tmp_path, kind):
    content, value = PEAKS[kind]
    path = save(tmp_path / "peaks.txt", tabs(content))
    schema = read_schema(path)
    assert bins(path, value=value, schema={"t": schema}) == [[0, 0, 7.5, 7.5]]
    assert bins(path, value=value, schema={"t": schema.layout}) == [[0, 0, 7.5, 7.5]]


@pytest.mark.parametrize("tool", expression_tables.ONE)
def test_a_comparison_reads_the_same_under_its_own_schema(tmp_path, tool):
    path = expression_tables.written(tmp_path, *expression_tables.ONE[tool])
    schema = read_schema(path)
    assert None not in (schema.gene, schema.fold_change, schema.adjusted_p, schema.log_base)
    folds = fold_change_labels(path, schema=schema).to_dict()
    assert folds == pytest.approx(expression_tables.FOLDS)


@pytest.mark.parametrize("form", ["STACKED", "SIDE_BY_SIDE"])
def test_a_schema_leaves_the_choice_of_comparison_open(tmp_path, form):
    for header, row, contrast in getattr(expression_tables, form).values():
        path = expression_tables.written(tmp_path, header, row, "ab" if form == "STACKED" else "a")
        schema = read_schema(path)
        with pytest.raises(DimerError, match="contrast="):
            differential_labels(path, schema=schema)
        labels = differential_labels(path, contrast=contrast, schema=schema)
        assert labels.to_dict() == expression_tables.LABELS


@pytest.mark.parametrize("tool", expression_tables.COUNTS)
def test_counts_have_a_column_of_levels(tmp_path, tool):
    content = expression_tables.COUNTS[tool]
    path = save(tmp_path / "c", content.replace(" ", "\t").replace("#\t", "# ").replace("~", " "))
    schema = read_schema(path, kind="expression" if tool == "featureCounts" else None)
    assert schema.level in schema.columns
    assert list(expression_labels(path, schema=schema)) == ["silent", "expressed"] * 2


def test_every_layout_has_a_name_of_its_own():
    for rows, by_name in ((layouts.LAYOUTS, recognition.by_name), (tools.TOOLS, tools.by_name)):
        for row in rows:
            assert all(by_name(name) is row for name in (row.name, *row.aliases))


def test_a_name_overrules_what_the_rows_look_like(tmp_path):
    # Whole values that lie within the peak look like BED's thickStart and thickEnd.
    path = save(tmp_path / "p.txt", tabs("chr1|1000|1002|p|0|.|1000|1001|3|1"))
    assert read_schema(path).layout == "BED"
    assert bins(path, value="signalValue", schema={"t": "narrowpeak"}) == [[0, 0, 1000, 1000]]
    for peaks in (path, pd.read_table(path, header=None)):
        data = build_dataset(peaks, {"t": path}, anchor="summit", schema="narrowPeak")
        assert data.info["tss"].tolist() == [1001]
    signal = save(tmp_path / "s.bed", tabs("chr1|1000|1002|2.5"))
    assert bins(signal, schema={"t": "bedGraph"}) == [[0, 0, 2.5, 2.5]]


def test_peaks_for_sequences_take_a_schema(tmp_path):
    genome = save(tmp_path / "g.fa", ">1\nAAAACGTTTT\n")
    peaks = pd.DataFrame({"on": ["1"], "from": [5], "to": [6]})
    schema = IntervalSchema(chrom="on", start="from", end="to", one_based=True)
    data = read_sequences(peaks, genome=genome, length=2, schema=schema)
    assert data.X[0].argmax(axis=1).tolist() == [1, 2]


@given(order=st.permutations(range(5)), first=st.integers(0, 1), by_number=st.booleans())
def test_a_record_reads_columns_of_any_name_and_order(tmp_path, order, first, by_number):
    roles = {"id": "what", "chrom": "on", "start": "pos1", "end": "pos2", "strand": "way"}
    rows = [["A", "chr1", 100 + first, 900, "+"], ["B", "chr1", 2000 + first, 2900, "-"]]
    frame = pd.DataFrame(rows, columns=list(roles.values())).iloc[:, order]
    if by_number:
        roles = {role: frame.columns.get_loc(name) + 1 for role, name in roles.items()}
    frame.to_csv(tmp_path / "g.csv", index=False)
    for source in (frame, tmp_path / "g.csv"):
        genes = read_genes(source, schema=IntervalSchema(**roles, one_based=bool(first)))
        assert genes[["start", "end", "strand"]].to_numpy().tolist() == PLACES
        assert genes["name"].tolist() == ["A", "B"]


def test_what_a_table_does_not_settle_is_none_until_it_is_edited(tmp_path):
    path = save(tmp_path / "t.tsv", tabs("Chr|Start|End|a|b\nchr1|1001|1002|3|4"))
    schema = read_schema(path)
    assert (schema.start, schema.one_based) == ("Start", None)
    # Replicates share a record, though their headers stand on different lines.
    other = save(tmp_path / "u.csv", "# run 2\nEnd,Start,Chr,a,b\n1002,1001,chr1,3,4\n")
    assert bins([path, other], schema={"t": schema.replace(one_based=True)}) == [[0, 0, 1, 1]]


def test_an_edited_record_of_expression():
    table = pd.DataFrame({"feature": ["a", "b"], "alias": ["A", "B"], "group": ["T", "NK"]})
    table = table.assign(logFC=1.0, auc=0.9, padj=0.01)
    schema = read_schema(table)
    assert (schema.layout, schema.log_base, schema.comparison) == ("presto", math.e, ("group",))
    edited = schema.replace(log_base=2, gene="alias", comparison=())
    assert fold_change_labels(table, schema=edited).to_dict() == {"A": 1, "B": 1}
    assert fold_change_labels(table, schema=edited, gene="feature").index.tolist() == ["a", "b"]
    cut = table[["feature", "logFC", "padj"]]
    assert fold_change_labels(cut, schema="presto")["a"] == pytest.approx(1 / math.log(2))


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("narrowPeek", "no layout.*'narrowPeak'"),
        ("narrowPeak", "does not fit schema='narrowPeak'"),
        ("MACS", "does not fit schema='MACS'"),
        (IntervalSchema(chrom=1, start=2), "needs a chromosome, a start and an end"),
        (IntervalSchema(chrom=1, start=2, end=7), "column 7.*from 1 to 6"),
        (IntervalSchema(chrom=1, start=2, end="to"), "column 'to'"),
        (IntervalSchema(chrom=1, start=2, end=3, one_based="no"), "True or False"),
        (ExpressionSchema(), "kind='intervals'"),
    ],
)
def test_a_schema_that_does_not_fit_is_refused(tmp_path, schema, message):
    with pytest.raises(DimerError, match=message):
        read_genes(save(tmp_path / "g.bed", "chr1 5 9 A 0 +"), schema=schema)


def test_edits_that_could_not_take_effect_are_refused(tmp_path):
    genes = save(tmp_path / "g.gff", gff("gene 101 900 + ID=A"))
    with pytest.raises(DimerError, match="columns are fixed"):
        read_genes(genes, schema=read_schema(genes).replace(id=2))
    with pytest.raises(DimerError, match="field='strat'"):
        read_schema(genes).replace(strat=2)
    with pytest.raises(DimerError, match="has no columns"):
        bins(bigwig(tmp_path / "t.bw", [("chr1", 0, 1, 1)], {"chr1": 5000}), schema={"t": "BED"})
    with pytest.raises(DimerError, match="does not fit schema='sleuth'"):
        fold_change_labels(pd.DataFrame({"symbol": ["a"], "logFC": 1, "FDR": 0}), schema="sleuth")
