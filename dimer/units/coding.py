"""Networks that scikit-learn learns without labels: sparse codes and stacks of RBMs."""

import math
import warnings
from typing import Any

import numpy as np

from dimer.data.axes import shape_of
from dimer.data.dataset import Dataset
from dimer.errors import InputError, check_count, check_number, require
from dimer.network import INPUT, Builder, Model
from dimer.training.architectures import layer_sizes
from dimer.units.responses import examples, flat_pieces

MAX_VALUES = 2**28


def patches(
    images: Any, *, size: int = 12, count: int = 20_000, shrink: int = 1, seed: int = 0
) -> Dataset:
    """Square patches from random places in grey images, each less its own mean.

    Parameters
    ----------
    images : list of arrays, array or Dataset
        Each of the shape (rows, cols), or (rows, cols, colours), which are averaged.
    size : int
        The side of a patch, in pixels.
    count : int
        The number of patches.
    shrink : int
        Each pixel of a patch is the mean of `shrink` × `shrink` pixels of the image.
    seed : int
        Chooses the images and the places.

    Returns
    -------
    Dataset
        ``X`` of shape (count, size, size), with the axes ``row`` and ``col``.

    Examples
    --------
    >>> patches([np.eye(30)], size=8, count=100).X.shape
    (100, 8, 8)
    """
    check_count("size", size, 2)
    check_count("count", count)
    check_count("shrink", shrink)
    side = size * shrink
    check_count("seed", seed, 0)
    images = images.X if isinstance(images, Dataset) else images
    if not len(images):
        raise InputError("images is empty. Give a list of one or more images.")
    random = np.random.default_rng(seed)
    sources = random.integers(len(images), size=count)
    cut = np.empty((count, size, size), "f")
    order = sources.argsort(kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(sources[order])) + 1):
        image = np.asarray(images[sources[rows[0]]], np.float32)
        if image.ndim < 2 or min(image.shape[:2]) < side or math.prod(image.shape[2:]) > 4:
            raise InputError(
                f"Image {sources[rows[0]]} has the shape {image.shape}. Give a list of images of "
                f"at least {side} × {side}, with any colours on the last axis."
            )
        grey = image.reshape(*image.shape[:2], -1)[..., :3].mean(axis=2)
        windows = np.lib.stride_tricks.sliding_window_view(grey, (side, side))
        corners = random.integers(windows.shape[:2], size=(len(rows), 2))
        chosen = windows[corners[:, 0], corners[:, 1]]
        cut[rows] = chosen.reshape(-1, size, shrink, size, shrink).mean(axis=(2, 4))
    return Dataset(cut - cut.mean(axis=(1, 2), keepdims=True), axes=["row", "col"])


def in_memory(data: Dataset) -> np.ndarray:
    """All examples as flat float32 rows."""
    if math.prod(data.X.shape) > MAX_VALUES:
        raise InputError(
            f"X has the shape {data.X.shape}, and learning without labels holds at most "
            f"{MAX_VALUES:,} values. Give a sample of the examples."
        )
    rows = np.concatenate([x.astype(np.float32) for _, x in flat_pieces(data)])
    if (rows == rows[0]).all():
        raise InputError("All examples of X are the same, so there is nothing to learn from them.")
    return rows


def fitted(estimator: Any, *arrays: np.ndarray) -> Any:
    """Fit a scikit-learn estimator whose steps are capped on purpose, so without its warning."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return estimator.fit(*arrays)


def _whitening(rows: np.ndarray, components: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernel and bias that give the rows' leading principal components, each of variance 1."""
    analysis = require("sklearn.decomposition", "demo").PCA
    fit = analysis(min(components, *rows.shape), random_state=seed).fit(rows.astype(float))
    varying = fit.explained_variance_ > 1e-9 * fit.explained_variance_[0]
    kernel = fit.components_[varying].T / np.sqrt(fit.explained_variance_[varying])
    return kernel, -fit.mean_ @ kernel


def sparse_coding(
    X: Any,
    *,
    atoms: int = 72,
    sparsity: float = 2.0,
    steps: int = 30,
    epochs: int = 8,
    seed: int = 0,
) -> Model:
    """Learn atoms, a few of which add up to each example (Olshausen and Field).

    The code c ≥ 0 of a whitened example x minimises ``‖x − c·atoms‖² / 2 + sparsity·Σc``. The
    model finds it by `steps` unrolled steps of accelerated proximal descent (FISTA). Whitening
    keeps one principal component for every two atoms, since a code has no sign.

    Parameters
    ----------
    X : array, DataFrame or Dataset, shape (examples, ...)
        Often from `patches`.
    atoms : int
        The size of the dictionary.
    sparsity : float
        The penalty on a code's sum. A greater one leaves fewer atoms in use.
    steps : int
        The steps of descent that the model takes to find a code.
    epochs : int
        The passes over X while the atoms are learned.
    seed : int

    Returns
    -------
    Model
        With the layers "whiten", "match" (each atom's product with the whitened input) and "code".

    Examples
    --------
    >>> X = np.random.default_rng(0).laplace(size=(300, 6))
    >>> sparse_coding(X, atoms=12).activations(X, "code").shape
    (300, 12)
    """
    for name, count in {"atoms": atoms, "steps": steps, "epochs": epochs}.items():
        check_count(name, count)
    check_count("seed", seed, 0)
    check_number("sparsity", sparsity, positive=True)
    data = examples(X)
    rows = in_memory(data)
    kernel, bias = _whitening(rows, math.ceil(atoms / 2), seed)
    learner = require("sklearn.decomposition", "demo").MiniBatchDictionaryLearning(
        atoms,
        alpha=sparsity,
        max_iter=epochs,
        fit_algorithm="cd",
        positive_code=True,
        tol=0,
        max_no_improvement=None,
        random_state=seed,
    )
    dictionary = fitted(learner, rows @ kernel + bias).components_
    build = Builder(shape_of(data.axes))
    white = build.dense(build.flatten(INPUT), kernel, bias, name="whiten")
    match = build.dense(white, dictionary.T, name="match")
    code = _unrolled(build, match, dictionary @ dictionary.T, sparsity, steps)
    return Model(build.graph(code), head="regression", input_axes=data.axes)


def _unrolled(build: Builder, match: str, gram: np.ndarray, sparsity: float, steps: int) -> str:
    rate = 1 / np.linalg.eigvalsh(gram)[-1]
    drive = build.affine(match, rate, -rate * sparsity)
    inhibition = np.eye(len(gram)) - rate * gram
    code = build.activation(drive, "relu", name="code" if steps == 1 else None)
    ahead = code
    for step in range(2, steps + 1):
        total = build.merge("add", [drive, build.dense(ahead, inhibition)])
        before = code
        code = build.activation(total, "relu", name="code" if step == steps else None)
        momentum = (step - 1) / (step + 2)
        ahead = build.add("add", [code, before], factors=[1 + momentum, -momentum])
    return code


def stacked_rbms(
    X: Any, *, hidden: Any = (128, 64), epochs: int = 10, learning_rate: float = 0.05, seed: int = 0
) -> Model:
    """Learn restricted Boltzmann machines, each on the hidden probabilities of the one below.

    Parameters
    ----------
    X : array, DataFrame or Dataset, shape (examples, ...)
        Values from 0 to 1, such as pixels or peak coverage.
    hidden : int or tuple of int
        The units of each machine.
    epochs : int
        The passes over X for each machine.
    learning_rate : float
    seed : int

    Returns
    -------
    Model
        With the sigmoid layers "hidden1", "hidden2", ….

    Examples
    --------
    >>> X = np.random.default_rng(0).random((50, 8)) > 0.5
    >>> stacked_rbms(X, hidden=(6, 3)).predict(X).shape
    (50, 3)
    """
    sizes = layer_sizes("hidden", hidden or 0)
    check_count("epochs", epochs)
    check_count("seed", seed, 0)
    check_number("learning_rate", learning_rate, positive=True)
    data = examples(X)
    rows = in_memory(data)
    if rows.min() < 0 or rows.max() > 1:
        raise InputError(
            f"An RBM takes values from 0 to 1, but X runs from {rows.min():g} to {rows.max():g}. "
            "Scale or binarize it."
        )
    machine = require("sklearn.neural_network", "demo").BernoulliRBM
    # scikit-learn takes the rows in order, and sorted examples would bias its chain.
    rows = np.random.default_rng(seed).permutation(rows)
    build = Builder(shape_of(data.axes))
    x = build.flatten(INPUT)
    for number, units in enumerate(sizes, 1):
        options = {"learning_rate": learning_rate, "n_iter": epochs, "random_state": seed}
        rbm = machine(units, batch_size=20, **options)
        rows = rbm.fit_transform(rows)
        x = build.dense(x, rbm.components_.T, rbm.intercept_hidden_, name=f"dense{number}")
        x = build.activation(x, "sigmoid", name=f"hidden{number}")
    return Model(build.graph(x), head="regression", input_axes=data.axes)
