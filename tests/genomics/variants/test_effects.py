"""variant_effects against PyTorch's own outputs on alleles that are spelled out."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimer
from dimer.errors import InputError
from dimer.genomics import read_variants, variant_effects
from tests.genomics.variants.cases import BY_HAND, GENOME, LENGTH, encode, vcf_text, write_genome

torch = pytest.importorskip("torch")
nn = torch.nn
ALTS = [row[3] for row in BY_HAND]
REFS = ["TTACGCATCCGATAAGCTTG"] * len(ALTS)


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    return write_genome(tmp_path_factory.mktemp("genome"))


@pytest.fixture(scope="module")
def variants(genome):
    path = genome.with_name("v.vcf")
    path.write_text(vcf_text(("chr1", pos, ".", ref, alt) for pos, ref, alt, _ in BY_HAND))
    return read_variants(path, genome=genome, length=LENGTH)


def network(outputs, *ending, seed=0):
    torch.manual_seed(seed)
    layers = [nn.Conv1d(4, 6, 5), nn.Tanh(), nn.Flatten(), nn.Linear(6 * (LENGTH - 4), outputs)]
    return nn.Sequential(*layers, *ending).eval()


def own(module, sequences):
    return module(torch.tensor(encode(sequences)).transpose(1, 2)).detach().numpy()


def check(table, ref, alt):
    np.testing.assert_allclose(table["ref_output"], ref.ravel(), atol=1e-5)
    np.testing.assert_allclose(table["alt_output"], alt.ravel(), atol=1e-5)
    np.testing.assert_allclose(table["effect"], (alt - ref).ravel(), atol=1e-5)


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    ("outputs", "ending"),
    [(1, ()), (3, ()), (1, (nn.Sigmoid(),)), (3, (nn.Sigmoid(),)), (3, (nn.Softmax(1),))],
)
def test_scores_are_the_frameworks_own(variants, outputs, ending, native, device):
    module = network(outputs, *ending)
    model = dimer.from_torch(module, (4, LENGTH), native=native)
    table = variant_effects(model, variants, device=device, batch_size=4)
    check(table, own(module, REFS), own(module, ALTS))
    assert table["alt"].tolist() == [row[2] for row in BY_HAND for _ in range(outputs)]
    assert ("output" in table) == (outputs > 1)


@pytest.mark.parametrize("last", [(1, nn.Sigmoid()), (3, nn.Sigmoid()), (3, nn.Softmax(1))])
def test_log_odds_are_those_of_the_probabilities(variants, last):
    module = network(*last)
    table = variant_effects(dimer.from_torch(module, (4, LENGTH)), variants, log_odds=True)
    ref, alt = (np.log(p / (1 - p)) for p in (own(module, REFS), own(module, ALTS)))
    check(table, ref, alt)


def test_named_tasks_in_either_order_of_axes_join_to_the_variants(variants):
    module = network(2)
    model = dimer.from_torch(module, (4, LENGTH)).replace(head="regression", classes=["dev", "hk"])
    table = variant_effects(model, variants[[3, 0]])
    assert table["output"].tolist() == ["dev", "hk"] * 2
    check(table, own(module, REFS[:2]), own(module, [ALTS[3], ALTS[0]]))
    turned = variants[[3, 0]].transpose("base", "position")
    pd.testing.assert_frame_equal(variant_effects(model, turned), table, atol=1e-5)
    assert len(table.merge(variants.info, on=["chrom", "pos", "id", "ref", "alt"])) == 4
    assert variant_effects(model, variants[:0]).columns.equals(table.columns)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(30, 34), st.integers(0, 5), st.text("ACGT", max_size=5)),
        min_size=1,
        max_size=8,
    )
)
def test_scores_equal_those_of_edited_strings(genome, changes):
    weights = np.random.default_rng(0).normal(size=(LENGTH * 4, 1))
    build = dimer.network.Builder((LENGTH, 4))
    model = dimer.Model(build.graph(build.dense(build.flatten("input"), weights)))
    bases = GENOME["chr2"]
    rows = [
        ("chr2", at + 1, at + n, bases[at : at + n] or "-", alt or "-") for at, n, alt in changes
    ]
    ensembl = pd.DataFrame(rows, columns=["chrom", "start", "end", "ref", "alt"])
    refs = [bases[at - 10 : at + 10] for at, _, _ in changes]
    alts = [(bases[at - 10 : at] + alt + bases[at + n :])[:LENGTH] for at, n, alt in changes]
    table = variant_effects(model, read_variants(ensembl, genome=genome, length=LENGTH))
    check(table, *(encode(texts).reshape(len(rows), -1) @ weights for texts in (refs, alts)))


@pytest.mark.parametrize("ending", [(), (nn.Sigmoid(),)])
def test_an_ensemble_gives_the_mean_of_its_members(variants, ending):
    modules = [network(1, *ending, seed=seed) for seed in (1, 2)]
    model = dimer.ensemble([dimer.from_torch(module, (4, LENGTH)) for module in modules])
    ref, alt = (np.mean([own(m, texts) for m in modules], axis=0) for texts in (REFS, ALTS))
    check(variant_effects(model, variants), ref, alt)


def test_a_profile_needs_a_readout(variants):
    module = nn.Conv1d(4, 2, 3).eval()
    model = dimer.from_torch(module, (4, LENGTH))
    with pytest.raises(InputError, match="readout"):
        variant_effects(model, variants)
    table = variant_effects(model.readout(np.s_[1, 5:15]), variants)
    check(table, *(own(module, texts)[:, 1, 5:15].sum(axis=1) for texts in (REFS, ALTS)))


def test_what_does_not_fit_is_refused(variants, genome):
    model = dimer.from_torch(network(1), (4, LENGTH))
    with pytest.raises(InputError, match="length=20"):
        variant_effects(model, read_variants("chr1:51:G:C", genome=genome, length=30))
    with pytest.raises(InputError, match="read_variants"):
        variant_effects(model, variants.replace(info=None))
    with pytest.raises(InputError, match="from_torch"):
        variant_effects(network(1), variants)
    with pytest.raises(InputError, match="for classes"):
        variant_effects(model, variants, log_odds=True)


def test_a_mask_with_a_row_for_each_output_is_shown_how_to_choose(tmp_path):
    variants = read_variants(
        ["chr1:53:T:C", "chr1:53:T:G"], genome=write_genome(tmp_path), length=40
    )
    with pytest.raises(InputError, match=r"mask has 4 rows.*np\.isin"):
        variants[pd.Series([True, False, False, False])]
