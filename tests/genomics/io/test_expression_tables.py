"""Each tool's table, with invented figures under the header that the tool writes."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimer import DimerError, DimerWarning
from dimer.genomics.tracks.labels import differential_labels, expression_labels, fold_change_labels
from tests.genomics.files import save

# Each gene's log2 fold change and adjusted p-value, as {f} and {q} of a row. {e} is the fold change
# as a natural logarithm, {g} the gene and {n} its row's number.
GENES = {"Hbb": (1.25, 0.001), "Kit": (-3.0, 0.04), "Actb": (0.75, 0.01), "Myc": (4.0, 0.5)}
LABELS = {"Hbb": "induced", "Kit": "repressed"}
FOLDS = {gene: fold for gene, (fold, _) in GENES.items()}
CUFFDIFF = "test_id gene_id gene locus sample_1 sample_2 status value_1 value_2 {} test_stat p_value q_value significant"  # noqa: E501

# fmt: off
ONE = {
    "DESeq2": ("baseMean log2FoldChange lfcSE stat pvalue padj", "{g} 9.5 {f} 0.2 5 0 {q}"),
    "shrunken": ("baseMean log2FoldChange lfcSE pvalue padj", "{g} 9.5 {f} 0.2 0 {q}"),
    "s-values": ("baseMean log2FoldChange lfcSE svalue", "{g} 9.5 {f} 0.2 {q}"),
    "tidy": ("row baseMean log2FoldChange padj", "{n} {g} 9.5 {f} {q}"),
    "Galaxy": ("", "{g} 9.5 {f} 0.2 5 0 {q}"),
    "Galaxy annotated": ("", "{g} 9.5 {f} 0.2 5 0 {q} chr1 5 90 + protein_coding x{n}"),
    "Galaxy's header": ("GeneID Base~mean log2(FC) StdErr Wald-Stats P-value P-adj",
                        "{g} 9.5 {f} 0.2 5 0 {q}"),
    "Illumina": (" GeneName baseMean log2FoldChange padj status control comparison",
                 "{g} x{n} 90 {f} {q} OK 20 16{n}"),
    "CLC": ("Name Chromosome Max~group~mean Log₂~fold~change Fold~change P-value FDR~p-value",
            "{g} 1 9.5 {f} 9 0 {q}"),
    "edgeR": ("logFC unshrunk.logFC logCPM PValue FDR", "{g} {f} 9 3.5 0 {q}"),
    "edgeR with Holm": ("genes logFC logCPM PValue FWER", "7{n} {g} {f} 3.5 0 {q}"),
    "limma": ("logFC AveExpr t P.Value adj.P.Val B", "{g} {f} 3.5 9 0 {q} 12"),
    "cuffdiff": (CUFFDIFF.format("log2(fold_change)"), "{g} {g} - c:1-9 a b OK 1 2 {f} 3 0 {q} no"),
    "cuffdiff 1": (CUFFDIFF.format("ln(fold_change)"), "{g} {g} - c:1-9 a b OK 1 2 {e} 3 0 {q} no"),
    "Seurat": ("p_val avg_log2FC pct.1 pct.2 p_val_adj", "{g} 0 {f} 0.9 0.1 {q}"),
    "Seurat 3": ("p_val avg_logFC pct.1 pct.2 p_val_adj", "{g} 0 {e} 0.9 0.1 {q}"),
    "presto": ("feature group avgExpr logFC auc pval padj", "{g} T 1 {e} 0.8 0 {q}"),
    "presto, cut down": ("feature logFC padj pct_in", "{g} {e} {q} 50"),
    "sleuth": ("target_id pval qval b se_b mean_obs", "{g} 0 {q} {e} 0.1 5"),
    "sleuth, converted": ("target_id qval b log2FC", "{g} {q} 9 {f}"),
    "Libra": ("cell_type gene avg_logFC p_val_adj de_family", "T {g} {f} {q} pseudobulk"),
    "lnFC": ("gene lnFC FDR", "{g} {e} {q}"),
    "scanpy": (" names scores logfoldchanges pvals pvals_adj", "9{n} {g} 5 {f} 0 {q}"),
    "pandas twice": (" Unnamed:~0 log2FoldChange padj", "{n} {g} {f} {q}"),
    "row numbers": ("id logFC FDR my_genes", "{n} {f} {q} {g}"),
    "filtered": (" logFC FDR note locus", "8{n} {f} {q} some~words~{n} {g}"),
    "a verdict": ("group logFC FDR locus", "{v} {f} {q} {g}"),
    "clustered genes": ("baseMean log2FoldChange padj cluster", "{g} 9.5 {f} {q} {k}"),
    "derived": ("abs_logFC A_vs_B.logFC -log10(FDR) A_vs_B.FDR", "{g} 7 {f} 2 {q}"),
}
# The comparison that is asked for, as {c} of a row; another, "b" or 1, has the opposite changes.
STACKED = {
    "Seurat": ("p_val avg_log2FC p_val_adj cluster gene", "{g}{u} 0 {f} {q} {i} {g}", 0),
    "scanpy": (" group names logfoldchanges pvals_adj", "{n} {c} {g} {f} {q}", "a"),
    "scanpy by group": ("group names logfoldchanges pvals_adj", "{i} {g} {f} {q}", "0"),
    "presto": ("feature group logFC padj", "{g} {c} {f} {q}", "a"),
    "muscat": ("gene cluster_id logFC p_adj contrast", "{g} T{i} {f} {q} {c}", "a"),
    "any name": ("drug locus logFC FDR", "{c} {g} {f} {q}", "a"),
    "any number": ("gene logFC FDR hours", "{g} {f} {q} {i}", 0),
    "Illumina": ("Gene~Name Control~Group Comparison~Group Log2(Fold~Change) Q-value",
                 "{g} wt {c} {f} {q}", ("wt", "a")),
}
SIDE_BY_SIDE = {
    "Cell Ranger": ("Feature~ID Feature~Name Cluster~1~Log2~fold~change Cluster~1~Adjusted~p~value "
                    "Cluster~10~Log2~fold~change Cluster~10~Adjusted~p~value",
                    "{g} x{n} 9 0 {f} {q}", "Cluster 10"),
    "merged": ("log2FoldChange.x padj.x log2FoldChange.y padj.y", "{g} 9 0 {f} {q}", "y"),
    "bound": ("log2FoldChange padj log2FoldChange.1 padj.1", "{g} 9 0 {f} {q}", 1),
    "scanpy": ("B_names B_logfoldchanges B_pvals_adj T_names T_logfoldchanges T_pvals_adj",
               "x{n} 9 0 {g} {f} {q}", "T"),
}
# fmt: on


def written(path, header, row, comparisons="a"):
    lines = [header] if header else []
    for i, c in enumerate(comparisons):
        for n, (g, (f, q)) in enumerate(GENES.items(), 1 + 4 * i):
            f, marks = f * (-1) ** i, {"u": ".1" * i, "v": "Up" if f > 0 else "Down", "k": n % 2}
            lines.append(row.format(g=g, f=f, e=f * math.log(2), q=q, n=n, c=c, i=i, **marks))
    return save(path / "table.tsv", "\n".join(lines).replace(" ", "\t").replace("~", " ") + "\n")


@pytest.mark.parametrize("tool", ONE)
def test_one_comparison(tmp_path, tool):
    path = written(tmp_path, *ONE[tool])
    for table in [path] + [pd.read_csv(path, sep="\t")] * bool(ONE[tool][0]):
        assert differential_labels(table).to_dict() == LABELS
        assert fold_change_labels(table).to_dict() == pytest.approx(FOLDS)


@pytest.mark.parametrize("tool", STACKED)
def test_stacked_comparisons_are_never_pooled(tmp_path, tool):
    header, row, contrast = STACKED[tool]
    path = written(tmp_path, header, row, "ab")
    with pytest.raises(DimerError, match="never pooled"):
        differential_labels(path)
    assert differential_labels(path, contrast=contrast).to_dict() == LABELS


@pytest.mark.parametrize("tool", SIDE_BY_SIDE)
def test_comparisons_side_by_side(tmp_path, tool):
    header, row, contrast = SIDE_BY_SIDE[tool]
    path = written(tmp_path, header, row)
    with pytest.raises(DimerError, match=f"side by side.*'{contrast}'"):
        differential_labels(path)
    assert differential_labels(path, contrast=contrast).to_dict() == LABELS


def test_comparisons_that_share_no_gene_or_take_two_columns():
    table = pd.DataFrame({"gene": ["Hbb", "Kit"], "avg_log2FC": 3, "p_val_adj": 0.0})
    for column, values in {"cluster": [0, 1], "cell type": "BT", "x": ["A_vs_B", "AvsC"]}.items():
        with pytest.raises(DimerError, match=f"in '{column}'"):
            differential_labels(table.assign(**{column: list(values)}))
    cells = {"T": table, "B": table.assign(avg_log2FC=-3)}
    both = pd.concat({"early": pd.concat(cells), "late": pd.concat(cells)[:2]})
    both = both.rename_axis(["contrast", "cell_type", None])
    assert set(differential_labels(both, contrast=("early", "B"))) == {"repressed"}
    by_gene = pd.concat({name: part.set_index("gene") for name, part in cells.items()})
    assert differential_labels(by_gene, contrast="B").index.tolist() == ["Hbb", "Kit"]


def markers(names, **changes):
    """Twelve genes of its own for each cluster, with some rows' clusters changed."""
    table = pd.DataFrame({"cluster": np.repeat(names, 12), "avg_log2FC": 2.0, "p_val_adj": 0.0})
    for row, name in changes.items():
        table.loc[int(row[1:]), "cluster"] = name
    return table.assign(gene=[f"G{n}" for n in range(len(table))])


@pytest.mark.parametrize("name", ["nk cell", "NK_cell", " NK  Cell"])
def test_another_spelling_of_a_cluster_is_that_cluster(name):
    table = markers(["NK cell", "B"], r0=name, r5=name)
    for contrast in ("NK cell", "nk.cell"):
        assert len(differential_labels(table, contrast=contrast)) == 12
    assert len(differential_labels(table[:12])) == 12


def test_the_comparisons_are_named_with_their_sizes():
    with pytest.raises(DimerError, match=r"'NK' \(11 rows\), 'NKK' \(1 row\), 'B' \(12 rows\)"):
        differential_labels(markers(["NK", "B"], r11="NKK"))


def test_a_row_of_no_comparison_is_refused():
    with pytest.raises(DimerError, match="row 12: 'G11' is of no comparison"):
        differential_labels(markers(["NK", "B"], r11=""), contrast="NK")


@pytest.mark.parametrize("names", ["T1 T11", "CD4+ CD4-", "A_vs_B A_vs_C", "TypeA TypeB", "1.1 11"])
def test_a_small_cluster_of_a_series_stays_apart(names):
    table = markers(names.split())[:13]
    with pytest.warns(DimerWarning, match="tiny comparison"):
        assert len(differential_labels(table, contrast=names.split()[0])) == 12


def test_names_that_share_a_gene_are_two_comparisons():
    table = markers(["Tem", "TEM", "Temm"]).assign(gene=list("abcdefghijkl") * 3)
    table.loc[12:, "avg_log2FC"] = -2
    assert set(differential_labels(table[:25], contrast="Tem")) == {"induced"}
    with pytest.raises(DimerError, match="never pooled"):
        differential_labels(table, contrast="tem")


def test_names_side_by_side_keep_their_signs_and_must_agree(tmp_path):
    path = written(tmp_path, "CD4+_logFC CD4+_FDR CD4-_logFC CD4-_FDR", "{g} 9 0 {f} {q}")
    assert differential_labels(path, contrast="cd4-").to_dict() == LABELS
    mistyped = written(tmp_path, "B_logFC B_FDR NK_logFC NKK_FDR", "{g} 9 0 {f} {q}")
    with pytest.raises(DimerError, match="side by side"):
        differential_labels(mistyped)


def test_one_p_value_for_several_fold_changes_is_not_guessed(tmp_path):
    path = written(tmp_path, "logFC.early logFC.late logCPM F FDR", "{g} 9 {f} 3.5 8 {q}")
    with pytest.raises(DimerError, match=r"side by side.*columns="):
        differential_labels(path)
    assert differential_labels(path, columns=("logFC.late", "FDR")).to_dict() == LABELS


def test_a_natural_logarithm_is_converted_when_the_user_names_its_column(tmp_path):
    path = written(tmp_path, "logFC_(Intercept) logFC_dex p_dex padj gene", "-5 {e} 0 {q} {g}")
    assert fold_change_labels(path, columns=("logFC_dex", "padj")).to_dict() == pytest.approx(FOLDS)


def test_limma_without_its_header_is_not_taken_for_galaxys_deseq2(tmp_path):
    with pytest.raises(DimerError, match="expected a header"):
        differential_labels(written(tmp_path, "", "{g} {f} 3.5 9 0 {q} 12"))


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.sampled_from([30, 300]))
def test_several_probes_of_a_gene_are_not_taken_for_comparisons(seed, n):
    random = np.random.default_rng(seed)
    genes = random.integers(0, n // 2, n)
    table = pd.DataFrame(
        {
            "probe": [f"p{k}" for k in range(n)],
            "symbol": [f"G{gene}" for gene in genes],
            "logFC": np.where(genes % 2, 2, -2),
            "AveExpr": random.uniform(5, 7, n).round(1),
            "count": random.integers(0, 200, n),
            "FDR": 0.0,
        }
    )
    expected = {f"G{gene}": "induced" if gene % 2 else "repressed" for gene in genes}
    assert differential_labels(table).to_dict() == expected


def test_the_control_class_passes_neither_cut():
    rows = {"up": (3, 0), "flat": (0.2, 0.8), "slight": (0.2, 0), "noisy": (3, 0.8), "x": (0, None)}
    table = pd.DataFrame(rows, index=["logFC", "FDR"]).T
    labels = differential_labels(table, unchanged=True)
    assert labels.to_dict() == {"up": "induced", "flat": "unchanged"}
    with pytest.raises(DimerError, match="cut to the significant genes"):
        differential_labels(table[table["FDR"] == 0], unchanged=True)


def test_fold_changes_are_signed_averaged_and_finite():
    table = pd.DataFrame(
        {
            "gene": ["a", "a", "b", "c", "d", "e"],
            "logFC": [-1, -2, 0.5, 1.79769e308, -np.inf, 7],
            "FDR": [0, 0, 0.9, 0, 0, None],
        }
    )
    with pytest.warns(DimerWarning, match="not tested: 1; an infinite fold change: 2"):
        assert fold_change_labels(table, induced="negative").to_dict() == {"a": 1.5, "b": -0.5}
    assert fold_change_labels(table[:3], padj=0.05).to_dict() == {"a": -1.5}


def test_symbols_that_a_spreadsheet_made_dates_are_reported():
    table = pd.DataFrame({"gene": ["1-Mar", "sep-1", "2024-09-02"], "logFC": 3, "FDR": 0.0})
    with pytest.warns(DimerWarning, match="a date for a name: 2"):
        assert differential_labels(table).index.tolist() == ["sep-1"]


HTSEQ_END = "__no_feature {0}900\n__ambiguous {0}800\n__alignment_not_unique {0}700\n"
STAR_TOP = (
    "N_unmapped 900 900 900\nN_multimapping 80 80 80\nN_noFeature 70 990 75\nN_ambiguous 9 1 8\n"
)
# fmt: off
COUNTS = {
    "HTSeq": "A 0\nB 50\nC 3\nD 40\n" + HTSEQ_END.format(""),
    "HTSeq with names": "A a 0\nB b 50\nC c 3\nD d 40\n" + HTSEQ_END.format(" "),
    "HTSeq with a header": " s.bam\nA 0\nB 50\nC 3\nD 40\n" + HTSEQ_END.format(""),
    "old HTSeq": "A 0\nB 50\nC 3\nD 40\nno_feature 900\nalignment_not_unique 700\n",
    "a title": "Counts \nA 0\nB 50\nC 3\nD 40\n",
    "tabs at the ends": "A 0 \nB 50 \nC 3 \nD 40 \n",
    "two columns": "A 0.5\nB 50\nC 3\nD 40\n",
    "STAR": STAR_TOP + "A 0 0 0\nB 50 1 49\nC 3 2 1\nD 40 40 0\n",
    "STAR, stranded": STAR_TOP + "A 0 0 0\nB 500 0 500\nC 60 59 1\nD 40 0 40\n",
    "featureCounts": '# Program:featureCounts v2.0.1; Command:"featureCounts"~"-a"~"g.gtf"\n'
    "Geneid Chr Start End Strand Length s.bam\nA 1 5 90 + 86 0\nB 1;1 5;50 9;90 +;+ 46 50\n"
    "C 2 5 90 - 86 3\nD 2 5 9 - 5 40\n",
    "GDC": "# gene-model:~GENCODE~v36\ngene_id gene_name unstranded tpm_unstranded\n"
    "N_unmapped  900 \nA a 9 0\nB b 1 50\nC c 9 3\nD d 1 40\n",
    "kallisto": "target_id length est_counts tpm\nA 9 9 0\nB 9 1 50\nC 9 9 3\nD 9 1 40\n",
    "row numbers": " gene 2020\n1 A 0\n2 B 50\n3 C 3\n4 D 40\n",
}
# fmt: on


@pytest.mark.parametrize("tool", COUNTS)
def test_counts(tmp_path, tool):
    content = COUNTS[tool].replace(" ", "\t").replace("#\t", "# ").replace("~", " ")
    labels = expression_labels(save(tmp_path / "counts.txt", content))
    assert labels.to_dict() == {"A": "silent", "B": "expressed", "C": "silent", "D": "expressed"}


def test_several_samples_without_a_header_lose_no_gene(tmp_path):
    path = save(tmp_path / "counts.txt", "A\t7\t90\nB\t50\t2\n__no_feature\t900\t800\n")
    assert expression_labels(path, "column 3").to_dict() == {"A": "expressed", "B": "silent"}


def test_row_names_that_rbind_made_distinct_are_not_pooled():
    first = pd.DataFrame({"logFC": 2.0, "FDR": 0.01}, [f"Sox{n}" for n in range(20, 40)])
    stacked = pd.concat([first, first.set_axis(first.index + "1").assign(logFC=-2.0)])
    with pytest.raises(DimerError, match=r"'Sox20' and 'Sox201'.*rbind"):
        differential_labels(stacked)
    named = differential_labels(stacked.assign(contrast=np.repeat(["a", "b"], 20)), contrast="a")
    assert named.to_dict() == dict.fromkeys(first.index, "induced")
    numbered = pd.DataFrame({"logFC": 2.0, "FDR": 0.01}, [f"g{n}" for n in range(500)])
    assert len(differential_labels(numbered)) == 500


@pytest.mark.parametrize("column", ["seurat_clusters", "leiden", "sampleB"])
def test_groups_that_share_no_gene_are_known_by_their_column(column):
    table = pd.DataFrame({"gene": list("ABCD"), "logFC": 2, "FDR": 0.01, column: [0, 0, 1, 1]})
    with pytest.raises(DimerError, match="never pooled"):
        differential_labels(table)
    assert differential_labels(table, contrast=1).index.tolist() == ["C", "D"]


def test_rsem_s_isoforms_are_not_their_genes():
    table = pd.DataFrame(
        {"transcript_id": ["t1", "t2"], "gene_id": "A", "TPM": [5, 0], "IsoPct": 0}
    )
    assert expression_labels(table).to_dict() == {"t1": "expressed", "t2": "silent"}


@pytest.mark.parametrize("reader", [differential_labels, fold_change_labels])
def test_a_row_under_a_mistyped_comparison_is_reported_and_not_adopted(reader):
    genes = [f"G{number}" for number in range(20)]
    names = ["early"] * 20 + ["late"] * 19 + ["ltae"]
    table = pd.DataFrame({"gene": genes * 2, "contrast": names, "logFC": 2.0, "FDR": 0.01})
    with pytest.warns(DimerWarning, match="'G19'.*'ltae'"):
        labels = reader(table, contrast="late")
    assert labels.index.tolist() == genes[:19]
    assert [name for name, _ in labels.attrs["dropped"]] == ["G19"]
    assert "dropped" not in reader(table, contrast="early").attrs
