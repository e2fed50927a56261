"""Protein sequences as one-hot datasets."""

import numpy as np
import pytest

from dimer.errors import InputError
from dimer.genomics import read_sequences

BY_PROPERTY = "ARNDCQEGHILKMFPSTWYVX"


def spelled(data):
    letters = data.axes["base"]
    return ["".join(np.where(x.any(axis=1), letters[x.argmax(axis=1)], ".")) for x in data.X]


def test_fasta_is_padded_and_rare_residues_are_blank(tmp_path):
    path = tmp_path / "proteins.fa"
    path.write_text(">sp|P1|ONE first\nMKnw\nUY*\n>two\nACXT\n")
    data = read_sequences(path, alphabet="protein", length=6)
    assert "".join(data.axes["base"]) == "ACDEFGHIKLMNPQRSTVWY"
    assert (data.ids.tolist(), spelled(data)) == (["sp|P1|ONE", "two"], ["MKNW.Y", ".AC.T."])
    assert data.X.sum() == 8 and "rna" not in data.attrs


def test_the_columns_can_be_in_the_networks_order():
    data = read_sequences(["RVX"], alphabet=BY_PROPERTY)
    np.testing.assert_array_equal(data.X[0], np.eye(21)[[1, 19, 20]])


@pytest.mark.parametrize(
    ("sequence", "arguments", "message"),
    [
        ("MKLE", {}, "not DNA.*alphabet='protein'"),
        ("MK-E", {"alphabet": "protein"}, "'-' at position 2, which is not protein"),
        ("MK*E", {"alphabet": "protein"}, "at position 2"),
        ("MKLE", {"alphabet": "peptide"}, "is not known"),
        ("MKLE", {"alphabet": BY_PROPERTY + "A"}, "every amino acid once"),
        ("MKLE", {"alphabet": "protein", "genome": "genome.fa"}, "genome= gives DNA"),
        ("MKLE", {"alphabet": "protein", "negatives": 1}, "is for DNA"),
    ],
)
def test_what_is_no_protein_is_refused(sequence, arguments, message):
    with pytest.raises(InputError, match=message):
        read_sequences([sequence], **arguments)
