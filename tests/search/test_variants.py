"""Features of variants, against planted sites and against alleles that are spelled out as text."""

import re

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimer
from dimer.errors import DimerWarning, InputError
from dimer.formats.ensemble import ensemble
from dimer.network.backend import NumpyBackend
from dimer.problem.gates import EACH_INPUT
from dimer.problem.shuffling.places import Places
from dimer.problem.shuffling.shuffled import Shuffled
from dimer.problem.targets import KeepDifference, KeepEffect
from dimer.problem.variants import alleles_of
from dimer.search.sampled.sampler import Sampler
from dimer.search.settings import Settings
from tests.genomics.variants.cases import encode, spell
from tests.variant_cases import BYSTANDER, KINDS, PARTNER, SITE, enhancer, planted

LENGTH = 60


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return planted(tmp_path_factory.mktemp("genome"), KINDS, LENGTH)


@pytest.fixture(scope="module")
def result(case):
    return dimer.extract(enhancer(LENGTH), case.variants, epsilon=0.1)


def kept(result):
    """Whether each position is in each feature; shape (variants, positions)."""
    gates = np.array([result.gate(example=name) for name in result.summary["example"]])
    return gates.max(axis=1 + list(result.axes).index("base")) > 0


def with_alternative(texts, row):
    """Windows with a row of `info` applied, by editing the text."""
    ref, alt = (row[allele].strip("-") for allele in ("ref", "alt"))
    edited = [t[: len(t) // 2] + alt + t[len(t) // 2 + len(ref) :] + row["beyond"] for t in texts]
    return [text[: len(texts[0])] for text in edited]


def linear(weights, **options):
    build = dimer.network.Builder((len(weights) // 4, 4))
    return dimer.Model(build.graph(build.dense(build.flatten("input"), weights)), **options)


def test_the_feature_is_the_site_and_its_partner(case, result):
    found = kept(result)
    assert (found >= case.site | case.partner).all()
    assert not (found & case.bystander).any()
    # Only the insertion changes no base of the reference.
    assert found[:, LENGTH // 2].tolist() == [kind == "insertion" for kind in KINDS]
    outputs = result.summary[["effect", "ref_output", "alt_output"]].values.tolist()
    assert outputs == [[-2, 7, 5]] * 4 + [[2, 5, 7]]
    columns = ["chrom", "pos", "ref", "alt"]
    assert result.summary[columns].values.tolist() == case.variants.info[columns].values.tolist()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_snp_that_only_weakens_a_saturated_site(tmp_path, sign):
    case = planted(tmp_path, ["SNP", "new site"] * 6, 200)
    found = kept(dimer.extract(enhancer(200, "saturated", sign), case.variants, epsilon=0.2))
    assert (found >= case.partner).all()
    # The two sites have 15 bases beside the variant.
    assert found.sum(axis=1).max() <= 1.5 * 15


def test_runs_spell_the_site_with_the_reference_allele(result):
    runs = result.runs()
    at_variant = runs[(runs["from"] <= LENGTH // 2) & (runs["to"] > LENGTH // 2)]
    assert [SITE in pattern for pattern in at_variant["pattern"]] == [True] * 4 + [False]
    assert runs["area"].sum() == pytest.approx(result.summary["area"].sum())


def test_the_summary_is_what_spelled_alleles_give_on_the_baselines(case):
    model = enhancer(LENGTH, "saturated")
    result = dimer.extract(model, case.variants, epsilon=0.3)
    for (name, row), figures in zip(
        result.info.iterrows(), result.summary.itertuples(), strict=True
    ):
        if len(row["alt"]) > len(row["ref"]):
            # The base before an insertion is context, which a shuffle may replace.
            continue
        baselines = result.baselines(example=name)
        assert {text[LENGTH // 2 :][: len(row["ref"])] for text in spell(baselines)} == {row["ref"]}
        np.testing.assert_allclose(baselines.mean(0), result.baseline(example=name), atol=1e-9)
        contexts = np.where(result.gate(example=name), result.reference(example=name), baselines)
        alternatives = encode(with_alternative(spell(contexts), row))
        share = (model.predict(alternatives) - model.predict(contexts)).mean() / figures.effect
        assert share == pytest.approx(figures.kept, abs=0.03)
        assert share >= 0.7


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.text("ACGT", min_size=18, max_size=18), st.integers(0, 5), st.text("ACGT", max_size=5))
def test_outputs_and_slopes_are_those_of_the_two_texts(text, size, alt):
    row = {"ref": text[6 : 6 + size] or "-", "alt": alt or "-"}
    row["beyond"] = text[12 : 12 + max(size - len(alt), 0)]
    data = dimer.Dataset(encode([text[:12]]), axes=["position", "base"], info=pd.DataFrame([row]))
    weights = np.random.default_rng(0).normal(size=(48, 1))
    model = linear(weights, head="regression")
    x = data.X.reshape(1, 1, -1)
    tasks = Shuffled(np.zeros(1, int), x, np.ones(1, bool), Places.of(data.axes), 4)
    tasks = tasks._replace(alleles=alleles_of(data, np.arange(1)))
    sampler = Sampler(NumpyBackend(model), tasks, Settings(KeepDifference, np.ones(1), EACH_INPUT))

    outputs, pullback = sampler.linearize(slice(0, 1), x)
    both = encode([text[:12], *with_alternative([text[:12]], row)])
    np.testing.assert_allclose(outputs.ravel(), model.predict(both).ravel(), atol=1e-5)
    slope = np.array([[[0.5, 2.0]]])
    moved, _ = sampler.linearize(slice(0, 1), x + np.eye(48, dtype=np.float32))
    np.testing.assert_allclose(
        pullback(slope)[0, 0], ((moved - outputs) * slope).sum(2)[0], atol=1e-4
    )


def test_a_little_of_the_site_or_the_partner_is_necessary(case):
    result = dimer.extract(enhancer(LENGTH), case.variants, epsilon=0.1, question="necessary")
    found = kept(result)
    assert (found & (case.site | case.partner)).any(axis=1).all()
    assert (found.sum(axis=1) <= 6).all()
    assert (result.summary["kept"] <= 0.11).all()


def test_no_effect_and_no_need_of_context(case):
    weights = np.zeros((LENGTH, 4))
    weights[5] = [1, 2, 3, 4]
    with pytest.warns(DimerWarning, match="No variant changes"):
        result = dimer.extract(linear(weights.reshape(-1, 1)), case.variants, epsilon=0.1)
    assert set(result.summary["status"]) == {"no_effect"}
    assert result.summary["area"].isna().all()
    assert (result.summary["effect"] == 0).all()
    assert result.runs().empty

    weights[LENGTH // 2, 1] = 3
    with pytest.warns(DimerWarning, match="in shuffled context too"):
        result = dimer.extract(linear(weights.reshape(-1, 1)), case.variants[[0, 3]], epsilon=0.1)
    assert result.summary["status"].tolist() == ["baseline_suffices", "no_effect"]
    assert result.summary.loc[0, ["area", "effect", "baseline_kept"]].tolist() == [0, 3, 1]


@pytest.mark.filterwarnings("ignore::dimer.DimerWarning")
@pytest.mark.parametrize(
    ("classes", "labels", "label"), [("ab", None, "b"), ("ab", "a", "a"), ("abc", ["c"], "c")]
)
def test_classes_are_compared_by_a_labels_log_odds(case, classes, labels, label):
    weights = np.random.default_rng(0).normal(size=(4 * LENGTH, len(classes))) / 5
    model = linear(weights, classes=list(classes))
    variants = case.variants[:3]
    summary = dimer.extract(model, variants, epsilon=0.5, labels=labels, effort=0.1).summary
    assert set(summary["label"]) == {label}
    rows = zip(spell(variants.X), variants.info.to_dict("records"), strict=True)
    alternatives = encode([with_alternative([text], row)[0] for text, row in rows])
    for column, X in (("ref_output", variants.X), ("alt_output", alternatives)):
        shares = np.exp(model.logits(X))
        own = shares[:, classes.index(label)]
        np.testing.assert_allclose(summary[column], np.log(own / (shares.sum(1) - own)), atol=1e-4)


def test_a_result_is_saved_and_tried_on_fresh_shuffles(result, tmp_path):
    result.save(tmp_path / "result.h5")
    with h5py.File(tmp_path / "result.h5") as file:
        assert file.attrs["version"] == 3
    loaded = dimer.load_result(tmp_path / "result.h5")
    for table in ("summary", "features", "info"):
        pd.testing.assert_frame_equal(getattr(loaded, table), getattr(result, table))
    pd.testing.assert_frame_equal(loaded.runs(), result.runs())
    trials = loaded.select(example=loaded.summary["example"][2]).evaluate(loaded.model)
    assert trials["holds"].tolist() == [True, False, False, False]
    assert trials["kept"][:2].round(1).tolist() == [1, 0]


def test_the_order_of_axes_and_a_checkpoint_change_nothing(case, result, tmp_path):
    model = enhancer(LENGTH).replace(input_axes=["position", "base"])
    flipped = case.variants.transpose("base", "position")
    for _ in range(2):
        again = dimer.extract(model, flipped, epsilon=0.1, checkpoint=tmp_path)
        assert np.array_equal(kept(again), kept(result))
    # The same windows with other alleles are other blocks.
    same = flipped.replace(info=flipped.info.assign(alt=flipped.info["ref"], beyond=""))
    with pytest.warns(DimerWarning, match="no_effect"):
        dimer.extract(model, same, epsilon=0.1, checkpoint=tmp_path)


def test_tiles_and_the_default_slacks(case):
    result = dimer.extract(enhancer(LENGTH), case.variants[2], gates=dimer.Gates(tile=10))
    needed = np.flatnonzero(case.site[2] | case.partner[2]) // 10
    assert len(result.epsilons) == 20
    assert set(result.select(epsilon=0.01).features["tile"]) == set(needed)


def test_on_a_device_and_in_an_ensemble(case):
    pytest.importorskip("torch")
    model = ensemble([enhancer(LENGTH), enhancer(LENGTH, sign=2)])
    result = dimer.extract(model, case.variants, epsilon=0.1, device="cpu", batch_size=64)
    assert (kept(result) >= case.site | case.partner).all()
    assert not (kept(result) & case.bystander).any()
    assert result.summary["effect"].abs().tolist() == [3] * 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "zero"}, "Leave baseline out"),
        ({"reference": "mean"}, "Leave reference out"),
        ({"method": "layerwise"}, "Leave method out"),
        ({"question": KeepEffect}, "KeepDifference"),
    ],
)
def test_what_makes_no_sense_is_refused(case, options, message):
    with pytest.raises(InputError, match=message):
        dimer.extract(enhancer(LENGTH), case.variants, epsilon=0.1, **options)


def test_windows_without_their_allele_are_refused(case, result):
    other_strand = case.variants.replace(X=case.variants.X[:, ::-1, ::-1])
    with pytest.raises(InputError, match="does not hold its reference allele"):
        dimer.extract(enhancer(LENGTH), other_strand, epsilon=0.1)
    with pytest.raises(InputError, match="Leave baseline out"):
        result.evaluate(result.model, baseline="zero")


def test_printing_shows_the_site_with_both_alleles(result):
    rows = repr(result).splitlines()[-len(KINDS) :]
    for row, variant in zip(rows, result.info.itertuples(), strict=True):
        before, ref, alt, after = re.search(r"(\w*)\[(.+)>(.+)\](\w*)", row).groups()
        assert SITE in before + (alt if variant.ref == "C" else ref.strip("-")) + after
        assert PARTNER in row
        assert BYSTANDER not in row
