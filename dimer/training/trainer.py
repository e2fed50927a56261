"""From labelled examples to a dimer model."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dimer.data import seen
from dimer.data.dataset import Dataset, as_dataset
from dimer.data.extent import extent_of
from dimer.data.labels import is_continuous
from dimer.data.stores.h5ad import is_anndata
from dimer.errors import InputError, listing, require
from dimer.training import splits
from dimer.training.architectures import NAMED, Architecture, choose_architecture
from dimer.training.hyperparameters import check_options, suits_fixed_run
from dimer.training.metrics import measure
from dimer.training.signal import signal_test

if TYPE_CHECKING:
    from torch import nn

    from dimer.network import Model
    from dimer.training.recipe import Recipe


def train(
    data: Any,
    y: Any = None,
    *,
    architecture: "str | Architecture | nn.Module | None" = None,
    log: bool = False,
    scale: bool | None = None,
    holdout: Any = splits.HOLDOUT,
    validation: float | None = None,
    balance: bool = True,
    averages: bool | None = None,
    mixup: bool = False,
    l1: float | None = None,
    l2: float | None = None,
    group_lasso: float | None = None,
    epochs: int | None = None,
    patience: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    pretrain: Any = False,
    seed: int = 0,
    progress: bool | None = None,
) -> "Model":
    """Train a classifier or a regression with PyTorch, as a model that needs no PyTorch.

    Parameters
    ----------
    data : Dataset, array or DataFrame, shape (examples, ...)
        A lazy Dataset is read from disk in blocks.
    y : array or Series, shape (examples,), optional
        Labels, if `data` has none. The model's classes are the distinct labels, sorted. Floats,
        such as log fold changes, give a model of one number, in their units.
    architecture : str, Architecture or torch.nn.Module, optional
        "tracks", "dna", "image" or "table", by default as ``data.kind`` says; "linear"; or "denas"
        (convolution, max-pool, sigmoid; a sigmoid layer). A module of your own takes batches in
        X's layout and gives a logit for each class, or one number; a copy of it is trained.
    log, scale : bool
        Begin the model with log(1 + x), and with z-scores for each track, channel or column.
        Either way the model takes X's own units. By default all but DNA is scaled.
    holdout : float, list of str, boolean mask or Dataset
        What is kept out of training for ``model.metrics``; see `dimer.training.split`. A share
        holds out whole chromosomes where the data has them.
    validation : float, optional
        The share of the remaining examples that decides when to stop. With 0, all epochs are run.
        By default 0.15; but with `averages`, tracks and small or wide tables get a run of fixed
        length unless this, `patience` or a module is given.
    balance : bool
        Give every class the same total weight in the loss.
    averages : bool, optional
        Also train on averages of examples that share a label, which is where `extract` asks the
        net. The default for tracks, and for tables with fewer than 5,000 examples, or than 30 for
        each column.
    mixup : bool
        Train on random blends of two examples and of their labels.
    l1, l2, group_lasso : float, optional
        The loss gains ``l1·Σ|w| + l2·Σw²`` over the weights, biases left out, and `group_lasso`
        times the length of the first layer's weights on each track, channel or column.
    epochs, patience : int, optional
        Stop after `epochs`, or once the validation loss has not fallen for `patience` epochs.
    batch_size : int, optional
        By default from 16 to 128, by the number of examples.
    learning_rate : float, optional
        Adam's step.
    pretrain : bool, Dataset or array
        First train each hidden layer as a denoising autoencoder, without labels: on the training
        examples if True, or on the examples given.
    seed : int
        PyTorch's own random state is left as it was. Its autocast, default dtype, TF32 and
        gradient settings do not change the model.
    progress : bool, optional
        Show a bar; by default only on a terminal.

    Returns
    -------
    Model
        ``metrics`` has the held-out ``auc`` with its 95% interval, ``auc_low`` to ``auc_high``,
        and ``linear_auc`` of a linear model; for a continuous y, the same for ``correlation``.
        ``signal_p_value`` tests whether the net beats chance on examples that it never saw;
        with more than two classes, ``label_p_values`` tests each against its nearest rival, or
        against the control. Data far outside ``input_range`` is refused by `extract`.
        ``history`` has a row for each epoch, and ``seen`` records which examples shaped the net.

    Examples
    --------
    >>> from dimer.genomics import simulate_g1e
    >>> model = train(simulate_g1e(600))
    >>> model.metrics["auc"] > 0.8, model.metrics["signal_p_value"] < 0.05
    (True, True)
    """
    data = as_dataset(data, y)
    given = {
        "epochs": epochs,
        "patience": patience,
        "batch_size": batch_size,
        "learning_rate": learning_rate,
        "l1": l1,
        "l2": l2,
        "group_lasso": group_lasso,
        "validation": validation,
    }
    options = {name: value for name, value in given.items() if value is not None}
    check_options(options)
    rest, held = splits.split(data, holdout=holdout, seed=seed)
    classes = _classes(data, rest, held)

    own = isinstance(architecture, require("torch", "torch").nn.Module)
    from dimer.training.recipe import Recipe
    from dimer.training.scaling import check_values

    pretrain = _unlabelled(pretrain, own, rest)
    shaping = [rest, pretrain] if isinstance(pretrain, Dataset) else [rest]
    for examples in (*shaping, held):
        check_values(examples, log=log)
    layers: Any = architecture
    if not own:
        layers = choose_architecture(layers, data.axes)
    if averages is None:
        # A linear model treats an average as it does its examples, and has nothing to learn of it.
        suited = data.kind == "tracks" if own else suits_fixed_run(rest)
        averages = suited and layers != NAMED["linear"]
    recipe = Recipe(
        architecture=layers,
        classes=classes,
        log=log,
        scale=data.kind != "dna" if scale is None else scale,
        balance=balance,
        pretrain=pretrain,
        options=options | {"averages": averages, "mixup": bool(mixup)},
        seed=seed,
    )
    model = replace(recipe, options=recipe.options | {"progress": progress}).fit(rest)
    figures = _held_out(model, recipe, rest, held) if len(held) else {}
    of_folds = replace(recipe, screens=pretrain is False)
    model.metrics = figures | signal_test(model, rest, held, of_folds.fit, seed) | model.metrics
    model.metrics["input_range"] = extent_of(rest, held)
    model.seen = seen.record(*shaping)
    return model


def _classes(data: Dataset, rest: Dataset, held: Dataset) -> list[Any] | None:
    """The classes, or None for a continuous y, once both parts' labels are known to be usable."""
    if not is_continuous(data.y):
        classes = splits.classes_of(rest)
        splits.label_numbers(held, classes)
        return classes
    for part in (rest, held):
        y = pd.Series(part.y).infer_objects()
        if len(y) and not pd.api.types.is_numeric_dtype(y):
            raise InputError("y is continuous, but the held-out labels are text. Give numbers.")
        infinite = np.isinf(y.to_numpy(float))
        if infinite.any():
            raise InputError(
                f"y is infinite for {listing(part.ids[infinite])}. Leave those examples out."
            )
    if len(pd.unique(rest.y)) < 2:
        raise InputError("y does not vary among the examples that are not held out. Check it.")
    return None


def _held_out(model: "Model", recipe: "Recipe", rest: Dataset, held: Dataset) -> dict[str, float]:
    """The model's figures, with that of a linear model on the same inputs."""
    figures = measure(model, held)
    linear = figures
    if not model.is_linear:
        options = {"averages": False}
        if "epochs" in recipe.options:
            options["epochs"] = recipe.options["epochs"]
        peer = replace(recipe, architecture=NAMED["linear"], pretrain=False, options=options)
        linear = measure(peer.fit(rest), held)
    name = "auc" if recipe.classes else "correlation"
    return figures | {f"linear_{name}": linear[name]}


def _unlabelled(pretrain: Any, own: bool, like: Dataset) -> Dataset | bool:
    if pretrain is not False and own:
        raise InputError("pretrain does not take a module of your own. Use an Architecture.")
    if isinstance(pretrain, bool):
        return pretrain
    if pretrain is None or np.isscalar(pretrain):
        raise InputError(f"pretrain={pretrain!r} must be True, False, or unlabelled examples.")
    named = isinstance(pretrain, Dataset) or is_anndata(pretrain) or hasattr(pretrain, "columns")
    more = as_dataset(pretrain) if named else Dataset(pretrain, axes=like.axes)
    return splits.laid_out_like(more, like)
