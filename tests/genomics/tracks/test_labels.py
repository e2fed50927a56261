import pandas as pd
import pytest

from dimer import DimerError, DimerWarning
from dimer.genomics import differential_labels, expression_labels
from tests.genomics.files import save

ROWS = "NA\t2.5\t0.001\nKit\t-3\t0.04\nMyc\t4\tNA\nActb\t0.5\t0.001\nHbb\t6\t0.05\n"
CUFFDIFF = "test_id\tgene\tsample_1\tsample_2\tstatus\tlog2(fold_change)\tq_value\n" + (
    "X1\tKit\tG1E\tER4\tOK\t-inf\t0.01\nX2\t-\tG1E\tER4\tNOTEST\t5\t0.01\n"
    "X1\tKit\tG1E\tMEL\tOK\t1.79769e+308\t0.01\n"
)


@pytest.mark.parametrize(
    "header",
    [
        "log2FoldChange\tpadj",
        "\tlogFC\tFDR",
        "ID\tlogFC\tadj.P.Val",
        "Locus\tLog2 fold change\tPADJ",
    ],
)
def test_the_tables_of_each_tool(tmp_path, header):
    labels = differential_labels(save(tmp_path / "t.tsv", f"{header}\n{ROWS}"))
    assert labels.to_dict() == {"NA": "induced", "Kit": "repressed"}


def test_thresholds_direction_and_columns_are_options(tmp_path):
    path = save(tmp_path / "t.tsv", "effect\tq\n" + ROWS)
    with pytest.raises(DimerError, match=r"'effect', 'q'.*columns="):
        differential_labels(path)
    options = {"padj": 0.01, "log2_fold_change": 0, "induced": "negative"}
    labels = differential_labels(path, columns=("effect", "q"), **options)
    assert labels.to_dict() == {"NA": "repressed", "Actb": "repressed"}


def test_a_contrast_must_be_named_and_can_be_reversed(tmp_path):
    path = save(tmp_path / "gene_exp.diff", CUFFDIFF)
    for wrong in (None, ("G1E", "CH12")):
        with pytest.raises(DimerError, match=r"\('G1E', 'ER4'\) \(\d rows?\), \('G1E', 'MEL'\)"):
            differential_labels(path, contrast=wrong)
    assert differential_labels(path, contrast=("G1E", "ER4")).to_dict() == {"X1": "repressed"}
    assert differential_labels(path, contrast=("ER4", "G1E")).to_dict() == {"X1": "induced"}
    labels = differential_labels(path, contrast=("G1E", "MEL"), gene="gene")
    assert labels.to_dict() == {"Kit": "induced"}
    long = pd.DataFrame({"gene": "a", "contrast": ["x", "y"], "logFC": [2, -2], "FDR": 0.0})
    assert differential_labels(long, contrast="y").to_dict() == {"a": "repressed"}


def test_row_numbers_are_not_genes_but_entrez_ids_are(tmp_path):
    path = save(tmp_path / "t.csv", ",Gene,logFC,FDR\n2,Kit,-3,0\n1,Hbb,3,0\n")
    assert differential_labels(path).index.tolist() == ["Kit", "Hbb"]
    assert differential_labels(save(path, ",logFC,FDR\n16590,-3,0\n")).index.tolist() == ["16590"]
    with pytest.raises(DimerError, match="gene="):
        differential_labels(save(path, ",logFC,FDR\n2,-3,0\n1,3,0\n"))


def test_a_gene_whose_rows_disagree_is_reported():
    table = pd.DataFrame({"gene": list("aabbcc"), "logFC": [2, 3, 2, -2, 2, 0], "FDR": 0.01})
    with pytest.warns(DimerWarning, match="'b', 'c'.*disagree: 2"):
        assert differential_labels(table).to_dict() == {"a": "induced"}


@pytest.mark.parametrize(
    ("options", "adjusted", "message"),
    [
        ({}, 12.0, "not a probability"),
        ({}, "<0.001", "'<0.001'"),
        ({}, 0.5, "No gene passes"),
        ({"padj": 5}, 0.01, "padj=5"),
        ({"log2_fold_change": -1}, 0.01, "induced="),
        ({"induced": "up"}, 0.01, "'positive', 'negative'"),
    ],
)
def test_bad_differential_input_is_named(options, adjusted, message):
    table = pd.DataFrame({"gene": ["a"], "logFC": 3, "FDR": adjusted})
    with pytest.raises(DimerError, match=message):
        differential_labels(table, **options)


def test_expression_is_cut_at_quantiles_or_thresholds(tmp_path):
    path = save(tmp_path / "t.tsv", "one\ttwo\na\t0\t40\nb\t1\t1\nc\t2\t2\nd\t3\t3\ne\t4\t4\n")

    def initials(*columns, **options):
        labels = expression_labels(path, *columns, **options)
        return "".join(labels.reindex(list("abcde"), fill_value="-").str[0])

    assert initials("one") == "sssee"
    assert initials("one", quantile=(0.25, 0.75)) == "ss--e"
    assert initials(["one", "two"], threshold=3) == "essse"
    for columns, options, message in [
        ((), {}, "2 columns.*column="),
        (("three",), {}, "'one', 'two'"),
        (("one",), {"quantile": 50}, "quantile=50"),
    ]:
        with pytest.raises(DimerError, match=message):
            initials(*columns, **options)


def test_a_quantifier_s_table_needs_no_column_and_missing_levels_are_reported():
    table = pd.DataFrame({"Name": list("abc"), "Length": [9, 1, 5], "TPM": [0.0, 7.0, None]})
    with pytest.warns(DimerWarning, match="'c'.*no expression level"):
        assert expression_labels(table).to_dict() == {"a": "silent", "b": "expressed"}


def test_row_numbers_left_by_a_filter_are_not_gene_ids():
    table = pd.DataFrame({"logFC": [3, -3], "FDR": 0.001}, index=[17, 5])
    with pytest.raises(DimerError, match="rename_axis"):
        differential_labels(table)
    assert differential_labels(table.rename_axis("gene")).index.tolist() == ["17", "5"]
    assert differential_labels(table.assign(ENTREZID=[151, 165])).index.tolist() == ["151", "165"]
