"""Modules that take token ids, against the same modules called on ids by hand."""

import pickle
import re
from collections import OrderedDict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import dimer
from dimer import DimerError, from_torch
from dimer.genomics import read_sequences
from tests.network.test_torch import Custom

AMINO_ACIDS = "LAGVSERTIDPKQNFYMHWC"
TOKENS = {"T": 5, "G": 6, "C": 7, "A": 8}
START, END, UNKNOWN, MASK = range(4)


class Tokenizer:
    """Takes the longest word that it knows, as Hugging Face's tokenizers are called."""

    unk_token_id = UNKNOWN

    def __init__(self, words, apart=False):
        self.ids = {word: number for number, word in enumerate(words, 4)}
        longest_first = sorted(words, key=len, reverse=True)
        self.pattern = r"\S+" if apart else "|".join([*longest_first, r"\S"])

    def __call__(self, text, add_special_tokens=True):
        ids = [self.ids.get(word, UNKNOWN) for word in re.findall(self.pattern, text)]
        return {"input_ids": [START, *ids, END] if add_special_tokens else ids}


class Scaled(nn.Embedding):
    def forward(self, ids):
        return 3 * super().forward(ids)


class LanguageModel(nn.Module):
    """Like ESM-2, it reads the ids themselves to blank out its masks."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.places = nn.Embedding(30, 6)
        self.words = Scaled(30, 6)
        self.mix = nn.GRU(6, 6, batch_first=True, bidirectional=True)
        self.out = nn.Linear(12, 30)

    def forward(self, input_ids, gain=1.0):
        places = torch.arange(input_ids.shape[1]).expand_as(input_ids)
        x = self.words(input_ids).masked_fill((input_ids == MASK)[..., None], 0)
        hidden = self.mix(x + self.places(places))[0]
        return OrderedDict(logits=gain * self.out(hidden), hidden_states=hidden)


def masking(s, ids):
    ids[:, 3] = MASK
    return s.lm(ids)["logits"][:, 3].log_softmax(1)[:, 7]


def overwriting(s, ids):
    scores = []
    for allele in "AT":
        ids[:, 2] = TOKENS[allele]
        scores.append(s.lm(ids.clone())["logits"].mean((1, 2)))
    return scores[0] - scores[1]


def framing(s, ids):
    start = torch.full((len(ids), 2), START)
    return s.lm(torch.cat([start, ids[:, 1:]], 1))["logits"][:, 0, :1]


# Each with the position that it never reads.
WRAPPERS = {
    "mask": (masking, 3),
    "two alleles": (overwriting, 2),
    "own ends": (framing, 0),
    "positions first": (lambda s, ids: s.lm.words(ids[:, :7].T).cumsum(0).sin().sum((0, 2)), 7),
}


def ids_of(texts, tokens=TOKENS):
    return torch.tensor([[tokens[letter] for letter in text] for text in texts])


@pytest.fixture(scope="module", params=WRAPPERS)
def wrapped(request):
    forward, unread = WRAPPERS[request.param]
    net = Custom(forward, lm=LanguageModel())
    return net, from_torch(net, (8,), tokens=TOKENS), unread


@given(texts=st.lists(st.text("ACGT", min_size=8, max_size=8), min_size=1, max_size=3))
def test_it_predicts_what_the_module_does_on_ids(wrapped, texts):
    net, model, _ = wrapped
    wanted = net(ids_of(texts)).detach().ravel()
    np.testing.assert_allclose(model.predict(read_sequences(texts)).ravel(), wanted, atol=1e-5)


def test_it_is_smooth_between_letters_and_has_no_slope_where_it_does_not_read(wrapped):
    _, model, unread = wrapped
    rng = np.random.default_rng(0)
    # Every position is a tie between two letters, so the ids change within the step.
    x = np.tile([0.4, 0.4, 0.1, 0.0], (1, 8))
    step = rng.normal(size=x.shape)
    gradient = model.linearize(x)[1](np.ones((1, 1)))
    change = (model.forward(x + 1e-6 * step) - model.forward(x - 1e-6 * step)) / 2e-6
    assert (gradient * step).sum() == pytest.approx(change.item(), rel=1e-5)
    assert np.flatnonzero(~gradient.reshape(8, 4).any(1)).tolist() == [unread]
    on_device = pickle.loads(pickle.dumps(model)).on("cpu").linearize(torch.tensor(x).float())
    np.testing.assert_allclose(on_device[1](torch.ones(1, 1)), gradient, atol=1e-4)


@pytest.mark.parametrize(
    ("words", "apart", "texts"),
    [
        (AMINO_ACIDS + "XBU", False, ["MKHCWXAY", "ACGTACGT"]),
        (AMINO_ACIDS + "X", True, ["MKHCWXAY"]),
        ("TGCAN", False, ["GATNAGGC"]),
        ("UGCA", False, ["GATTAGGC"]),
    ],
)
def test_a_tokenizer_gives_the_letters_the_ends_and_the_unknown(words, apart, texts):
    net = LanguageModel()
    tokenizer = Tokenizer(words, apart)
    model = from_torch(net, (8,), tokens=tokenizer, fixed_inputs={"gain": 2.0})
    letters = "ACGT" if len(words) < 20 else "ACDEFGHIKLMNPQRSTVWY"
    assert "".join(model.input_axes["base"]) == letters
    X = np.array([[[a == b for b in letters] for a in text] for text in texts], float)
    spelled = [" ".join(text if "T" in words else text.replace("T", "U")) for text in texts]
    ids = torch.tensor([tokenizer(text)["input_ids"] for text in spelled])
    np.testing.assert_allclose(model.predict(X), net(ids, 2.0)["logits"].detach(), atol=1e-5)


def test_with_no_token_for_it_a_blank_is_the_mean_letter():
    model = from_torch(LanguageModel(), (8, 4), tokens=TOKENS)
    blank, even = model.predict(np.stack([np.zeros((8, 4)), np.full((8, 4), 0.25)]))
    np.testing.assert_allclose(blank, even, atol=1e-12)


def test_n_has_a_column_only_if_the_shape_asks_for_one():
    net = LanguageModel()
    tokens = TOKENS | {"N": 9}
    wanted = net(ids_of(["TN"], tokens))["logits"].detach()
    for width in (4, 5):
        model = from_torch(net, (2, width), tokens=tokens)
        np.testing.assert_allclose(
            model.predict(np.eye(5)[None, [0, 4], :width]), wanted, atol=1e-5
        )


def test_the_ids_are_part_of_the_fingerprint():
    net = Custom(lambda s, ids: 0 * s.words(ids).sum((1, 2)), words=nn.Embedding(10, 2))
    models = [from_torch(net, (8,), tokens=TOKENS | {"A": number}) for number in (8, 8, 9)]
    assert models[0].fingerprint == models[1].fingerprint != models[2].fingerprint


def test_extract_finds_the_residues_that_a_protein_model_needs():
    tokenizer = Tokenizer(AMINO_ACIDS)
    words = nn.Embedding.from_pretrained(torch.eye(24)[:, [tokenizer.ids[a] for a in "CH"]])

    def finger(s, ids):
        found = s.words(ids)
        return found[:, 4, 0] + found[:, 7, 0] + found[:, 15, 1]

    model = from_torch(Custom(finger, words=words), (20,), tokens=tokenizer)
    X = np.array(list("MKYCPVCDRRFSRSHELTRI"))[None, :, None] == model.input_axes["base"]
    result = dimer.extract(model, X, epsilon=0.1)
    assert result.runs()["pattern"].tolist() == ["C..C", "H"]


@pytest.mark.parametrize(
    ("tokens", "shape", "message"),
    [
        (Tokenizer([*"ACGT", "TA", "GCC"]), (8,), "Tokenizer makes .* BPE"),
        (Tokenizer([*"ACGT", "AAAAAA"]), (8,), "k-mer"),
        (Tokenizer(["AAA", "AAC"]), (8,), "Tokenizer has no token for each single base"),
        (Tokenizer(AMINO_ACIDS + "e"), (8,), r"\(positions, 4\) for DNA"),
        ({"AAA": 4, "AAC": 5}, (8,), "'AAA'.*one token a letter"),
        ({"A": 4, "C": 4}, (8,), "of its own"),
        ({"A": 4, "C": 400}, (8,), "belongs to this module"),
        ("ACGT", (8,), "Give a dict"),
        (TOKENS, (4, 8), r"\(positions, 4\)"),
        (None, (8,), "give tokens="),
    ],
)
def test_other_tokens_are_refused(tokens, shape, message):
    with pytest.raises(DimerError, match=message):
        from_torch(LanguageModel(), shape, tokens=tokens)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda s, ids: nn.functional.one_hot(ids, 9).float().mean(1), "no torch.nn.Embedding"),
        (lambda s, ids: (s.words(ids) + s.words(ids.flip(1))).sum(1), "both_strands"),
    ],
)
def test_a_module_whose_slopes_would_be_wrong_is_refused(forward, message):
    with pytest.raises(DimerError, match=message):
        from_torch(Custom(forward, words=nn.Embedding(9, 2)), (8,), tokens=TOKENS)
