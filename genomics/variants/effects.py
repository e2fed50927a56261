"""A network's outputs for both alleles of each variant."""

import math
from typing import Any

import numpy as np
import pandas as pd

from dimer.data.alleles import alternatives, edits_of, is_variants
from dimer.data.dataset import Dataset, finite_chunks
from dimer.errors import InputError
from dimer.genomics.placement import MAX_ROWS
from dimer.network import Model, heads
from dimer.network.backend import Backend, backend_for, device_for
from dimer.network.layout import squeezed
from dimer.problem.intake import with_window_axes
from dimer.progress import progress_bar

KEYS = ["chrom", "pos", "id", "ref", "alt"]
# The first values of two windows nearly always tell them apart.
_GLANCE = 64


def variant_effects(
    model: Model,
    variants: Dataset,
    *,
    log_odds: bool = False,
    device: Any = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Score variants: each of the network's outputs for the two alleles, and their difference.

    Parameters
    ----------
    model : Model
        One model or an ensemble, which takes positions or bases first. A profile has no one score,
        so choose the part of it to sum with ``model.readout(where)``.
    variants : Dataset
        As `read_variants` gives it, or a part of that.
    log_odds : bool
        Give a classifier's log-odds of each class or task, in place of what it outputs. Near a
        probability of 0 or 1, they still show an effect.
    device : str, optional
        A PyTorch device, such as "cuda".
    batch_size : int, optional
        The most windows in one call of the network. By default it fits the memory.
    progress : bool, optional
        Whether to show a bar; by default, in a terminal or notebook.

    Returns
    -------
    DataFrame
        A row for each variant, in their order: `example`, its name in the Dataset; `chrom`, `pos`,
        `id`, `ref` and `alt`, as in the VCF; `ref_output` and `alt_output`; and `effect`, the
        second less the first. With several outputs there is a row for each, named in `output`.

    Examples
    --------
    >>> _ = Path("genome.fa").write_text(">chr1\\nTTGACCGATAAGGCATCCTA\\n")
    >>> variants = dimer.genomics.read_variants("chr1:9:T:C", genome="genome.fa", length=10)
    >>> build = dimer.network.Builder((10, 4))
    >>> counts_c = build.dense(build.flatten("input"), np.tile([0, 1, 0, 0], 10)[:, None])
    >>> variant_effects(dimer.Model(build.graph(counts_c)), variants)
          example chrom  pos          id ref alt  ref_output  alt_output  effect
    0  chr1:9:T:C  chr1    9  chr1:9:T:C   T   C         2.0         3.0     1.0
    """
    info = checked_info(variants)
    model = fitted(model, variants)
    names = _output_names(model, len(variants))
    if log_odds and model.head == "regression":
        raise InputError(
            "log_odds=True is for classes, and this model gives numbers. Leave it out."
        )
    # A backend stops at a classifier's logits, and runs a regression to its end.
    runner = model if log_odds or model.head == "regression" else model.replace(head="regression")
    backend = backend_for(runner, device_for(runner, device), batch_size)

    ref = np.empty((len(variants), len(names)))
    alt = np.empty_like(ref)
    length = len(variants.axes["position"])
    with progress_bar(progress, "variants", total=len(variants)) as bar:
        for place, windows in finite_chunks(variants):
            windows = np.asarray(windows, np.float32)
            changed = alternatives(windows, edits_of(info.iloc[place], length), variants.axes)
            # The alleles of one site share their reference window, which is run once.
            is_new = _differs_from_previous(windows)
            distinct = windows if is_new.all() else windows[is_new]
            ref[place] = _outputs(backend, distinct, model.head, log_odds)[is_new.cumsum() - 1]
            alt[place] = _outputs(backend, changed, model.head, log_odds)
            bar.update(len(windows))

    table = keys_of(info, np.arange(len(info)).repeat(len(names)))
    if len(names) > 1:
        table["output"] = pd.Index(names)[np.tile(np.arange(len(names)), len(info))]
    return table.assign(ref_output=ref.ravel(), alt_output=alt.ravel(), effect=(alt - ref).ravel())


def checked_info(variants: Any) -> pd.DataFrame:
    """The `info` of what is known to be a Dataset of variants."""
    if not is_variants(variants):
        raise InputError(
            f"Expected variants, and this {type(variants).__name__} holds no alleles. Read them "
            "with dimer.genomics.read_variants(source, genome=…, length=…)."
        )
    return variants.info


def keys_of(info: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """The columns by which these rows join to the Dataset and to the VCF."""
    keys = info.filter([*KEYS, "swapped"]).iloc[rows]
    return keys.rename_axis("example").reset_index()


def fitted(model: Model, variants: Dataset) -> Model:
    """The model that takes these windows as they are laid out."""
    if not isinstance(model, Model):
        raise InputError(
            f"model is a {type(model).__name__}. Open it with dimer.load_model or "
            "dimer.from_torch, and join several with dimer.ensemble."
        )
    given = variants.X.shape[1:]
    wanted = squeezed(model.input_shape)
    if math.prod(wanted) != math.prod(given) and len(wanted) == 2 and 4 in wanted:
        raise InputError(
            f"The windows have {len(variants.axes['position']):,} bases, and the model takes "
            f"{model.input_shape}. Read the variants with length={math.prod(wanted) // 4}."
        )
    return with_window_axes(model, variants.axes).for_axes(variants.axes)


def _output_names(model: Model, count: int) -> list[Any]:
    if model.head == "track":
        raise InputError(
            "The model gives a profile, which is no one score for a variant. Choose what to sum "
            "with model.readout(where), such as the window np.s_[..., 400:600]."
        )
    if model.head in ("sigmoid", "logit") or model.is_number:
        return [0]
    nothing = np.zeros((0, math.prod(model.input_shape)), np.float32)
    names = model.classes or list(range(model.forward(nothing).shape[1]))
    if count * len(names) > MAX_ROWS:
        raise InputError(
            f"{count:,} variants and {len(names):,} outputs would make more than {MAX_ROWS:,} "
            "rows, dimer's limit. Score them in parts, or choose with model.readout(where)."
        )
    return names


def _differs_from_previous(windows: np.ndarray) -> np.ndarray:
    flat = windows.reshape(len(windows), -1)
    differs = np.append(True, (flat[1:, :_GLANCE] != flat[:-1, :_GLANCE]).any(axis=1))
    alike = np.flatnonzero(~differs)
    differs[alike] = (flat[alike] != flat[alike - 1]).any(axis=1)
    return differs


def _outputs(backend: Backend, windows: np.ndarray, head: str, log_odds: bool) -> np.ndarray:
    """The scores (windows, outputs)."""
    values = backend.outputs(backend.to_device(windows.reshape(1, len(windows), -1)))[0]
    if not log_odds or head not in heads.CLASSIFIERS:
        return values
    if head in ("sigmoid", "logit"):
        return values[:, 1:]
    rivals = (np.delete(values, own, axis=1) for own in range(values.shape[1]))
    return values - np.column_stack([np.logaddexp.reduce(logits, axis=1) for logits in rivals])
