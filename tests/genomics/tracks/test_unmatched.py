"""Labels that name no gene are refused with the column that would."""

import pandas as pd
import pytest

from dimer import DimerError
from dimer.genomics import (
    build_dataset,
    differential_labels,
    expression_labels,
    fold_change_labels,
)
from tests.genomics.files import genes_frame, save

SYMBOLS = [f"Sym{n}" for n in range(30)]
IDS = [f"ENSG{n:011}" for n in range(30)]
GENES = genes_frame(*((name, "chr1", 100 * n, 9000, "+") for n, name in enumerate(SYMBOLS)))
TABLE = pd.DataFrame({"gene_id": IDS, "note": "x", "called": SYMBOLS, "logFC": 2.0, "FDR": 0.01})


@pytest.fixture
def tracks(tmp_path):
    return {"t": save(tmp_path / "t.bed", [("chr1", 5, 9)])}


@pytest.mark.parametrize("by_chance", [0, 1])
@pytest.mark.parametrize(
    "read",
    [differential_labels, fold_change_labels, lambda table: expression_labels(table, "logFC")],
)
def test_the_labels_other_column_is_named(tracks, read, by_chance):
    table = TABLE.assign(gene_id=SYMBOLS[:by_chance] + IDS[by_chance:])
    with pytest.raises(DimerError, match="pass gene='called'"):
        build_dataset(GENES, tracks, read(table))


def test_the_genes_other_column_is_named(tmp_path, tracks):
    GENES.assign(stable=IDS).to_csv(tmp_path / "g.csv", index=False)
    with pytest.raises(DimerError, match=r"column 'stable' of .*g\.csv"):
        build_dataset(tmp_path / "g.csv", tracks, dict.fromkeys(IDS, "up"))


def test_no_column_is_named_where_none_would_match(tracks):
    with pytest.raises(DimerError, match=r"with gene=\.$"):
        build_dataset(GENES, tracks, differential_labels(TABLE.drop(columns="called")))
