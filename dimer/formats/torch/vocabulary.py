"""The token id of each letter, from a dict or from a Hugging Face tokenizer."""

from collections.abc import Callable, Mapping
from itertools import product
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from dimer.data.alphabets import AMINO_ACIDS, alphabet_of
from dimer.errors import InputError, listing
from dimer.network.layers.layer import Shape

_BASES = "ACGT"
# A run this long holds a whole word of a k-mer tokenizer.
_LONGEST_RUN = 12


class Vocabulary(NamedTuple):
    """How a one-hot sequence becomes token ids."""

    letters: list[str]  # the columns
    ids: list[int]  # one for each column
    blank: int | None  # the id of N or X, for a position with no letter
    before: list[int]  # the tokenizer's own tokens at the ends
    after: list[int]


def vocabulary_of(tokens: Any, shape: Shape) -> Vocabulary:
    """What `tokens=` means for inputs of the shape (positions,) or (positions, letters)."""
    width = shape[1] if len(shape) == 2 else None
    if isinstance(tokens, Mapping):
        vocabulary = _from_dict(tokens, width)
    elif callable(tokens):
        vocabulary = _from_tokenizer(tokens, width)
    else:
        raise InputError(
            f"tokens is a {type(tokens).__name__}. Give a dict from letters to ids, such as "
            "{'A': 7, 'C': 8, 'G': 9, 'T': 10}, or a Hugging Face tokenizer."
        )
    if shape[1:] not in ((), (len(vocabulary.letters),)):
        raise InputError(
            f"input_shape={shape} does not fit the letters {''.join(vocabulary.letters)} of "
            f"tokens=. Give (positions,) or (positions, {len(vocabulary.letters)})."
        )
    return vocabulary


def _from_dict(tokens: Mapping, width: int | None) -> Vocabulary:
    words = [key for key in tokens if not (isinstance(key, str) and len(key) == 1)]
    if words:
        raise InputError(
            f"tokens has the keys {listing(words)}, but dimer needs one token a letter, and cannot "
            "use k-mers or other words. Give only the letters of the sequences."
        )
    ids = {letter.upper(): number for letter, number in tokens.items()}
    are_whole = all(isinstance(number, Integral) and int(number) >= 0 for number in ids.values())
    if not are_whole or len(set(ids.values())) < max(2, len(tokens)):
        raise InputError(
            f"tokens={dict(tokens)!r:.200} must give each of two or more letters, in one case, a "
            "whole number of its own, from 0 up."
        )
    unknown = alphabet_of(np.array(list(ids))).unknown
    # Sequences are read with no column for N or X, so it has one only if the shape asks for it.
    letters = [letter for letter in ids if letter != unknown or width == len(ids)]
    blank = int(ids[unknown]) if unknown in ids else None
    return Vocabulary(letters, [int(ids[letter]) for letter in letters], blank, [], [])


def _from_tokenizer(tokenizer: Callable[..., Any], width: int | None) -> Vocabulary:
    name = f"The tokenizer {type(tokenizer).__name__}"
    unknown_id = getattr(tokenizer, "unk_token_id", None)

    def encode(text: str, ends: bool = False) -> list[int]:
        try:
            return [int(n) for n in tokenizer(text, add_special_tokens=ends)["input_ids"]]
        except (TypeError, LookupError) as error:
            raise InputError(
                f"{name} does not give input_ids for a text, as Hugging Face's do ({error}). "
                "Give tokens= a dict from letters to ids."
            ) from error

    known = {}
    for letter in AMINO_ACIDS + "UXe":
        encoded = encode(letter)
        if len(encoded) == 1 and encoded != [unknown_id]:
            known[letter] = encoded[0]
    spelled = _letters_among(known, width, name)
    ids = [known[letter] for letter in spelled]

    # ProtBERT and ProtT5 know only letters that are written apart.
    gap = " " if unknown_id in encode(spelled) else ""
    # Every pair of letters, and a run of each, bring out the words of BPE and of k-mers.
    pairs = "".join(map("".join, product(spelled, repeat=2)))
    for text in (pairs, "".join(letter * _LONGEST_RUN for letter in spelled)):
        wanted = [known[letter] for letter in text]
        written = gap.join(text)
        found = encode(written)
        if found != wanted or len(set(ids)) < len(ids):
            raise InputError(
                f"{name} makes {len(found)} tokens of {len(text)} letters, as BPE and k-mer "
                "tokenizers do, and dimer needs one token a letter. Changing one letter would "
                "change the tokens around it. Use a model that reads single letters."
            )
    whole = encode(written, ends=True)
    starts = (n for n in range(len(whole)) if whole[n : n + len(wanted)] == wanted)
    start = next(starts, 0)
    letters = list(spelled.replace("U", "T"))
    blank = known.get("N" if len(letters) == len(_BASES) else "X")
    return Vocabulary(letters, ids, blank, whole[:start], whole[start + len(wanted) :])


def _letters_among(known: dict[str, int], width: int | None, name: str) -> str:
    """The alphabet of a tokenizer that has a token for each of these letters."""
    bases = _BASES if "T" in known else _BASES.replace("T", "U")
    fitting = [letters for letters in (AMINO_ACIDS, bases) if set(letters) <= known.keys()]
    if not fitting:
        raise InputError(
            f"{name} has no token for each single base or amino acid, as k-mer tokenizers do not, "
            "and dimer needs one token a letter. Use a model that reads single letters."
        )
    asked = [letters for letters in fitting if len(letters) == width]
    # A, C, G and T are amino acids too, but only a tokenizer of any text tells e from E.
    if not asked and len(fitting) == 2 and known.get("e") not in (None, known["E"]):
        raise InputError(
            f"{name} reads any text, so it does not show the alphabet. Give input_shape as "
            "(positions, 4) for DNA or (positions, 20) for protein. It must be one token a letter, "
            "which BPE and k-mer tokenizers are not."
        )
    return (asked or fitting)[0]
