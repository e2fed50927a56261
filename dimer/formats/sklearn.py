"""scikit-learn's networks and linear models, alone or in a pipeline, as native models."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dimer.errors import InputError, listing
from dimer.formats.probes import probes
from dimer.network import INPUT, Builder, Model

Reader = Callable[[Builder, str, Any, str], str]


def from_sklearn(estimator: Any, classes: Any = None) -> Model:
    """A fitted MLP, LogisticRegression or linear regressor, alone or at the end of a Pipeline.

    The steps before it may be scalers, feature selectors, PCA, TruncatedSVD and ``np.log1p``. They
    become part of the model, so features are found in the units of the pipeline's input.

    Parameters
    ----------
    estimator
        A search such as GridSearchCV stands for its best estimator.
    classes : sequence, optional
        Other names for ``estimator.classes_``, in their order, or names for a regressor's targets.

    Returns
    -------
    Model
        If the estimator was fitted on a DataFrame, columns are matched to it by name.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> fitted = LogisticRegression().fit([[0.0], [1.0]], ["low", "high"])
    >>> from_sklearn(fitted).classify([[2.0]]).tolist()
    ['high']
    """
    steps = list(_steps("model", estimator))
    front = steps[:-1]
    last_name, last = steps[-1]
    readers = [_reader(name, step, _TRANSFORMERS) for name, step in front]
    readers.append(_reader(last_name, last, _ESTIMATORS))
    if not any(hasattr(last, key) for key in ("coef_", "coefs_", "estimators_")):
        raise InputError(f"The {type(last).__name__} is not fitted. Call its fit(X, y) first.")
    first = next(step for _, step in steps if hasattr(step, "n_features_in_"))
    build = Builder([first.n_features_in_])
    x = INPUT
    for read, (name, step) in zip(readers, steps, strict=True):
        x = read(build, x, step, name)
    columns = getattr(first, "feature_names_in_", None)
    model = Model(
        build.graph(x),
        classes=getattr(last, "classes_", None) if classes is None else classes,
        head=None if hasattr(last, "classes_") else "regression",
        input_axes=None if columns is None else {"feature": columns.copy()},
    )
    _check_against(estimator, model)
    return model


def _steps(name: str, estimator: Any) -> Iterator[tuple[str, Any]]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, "steps"):
        for step in estimator.steps:
            yield from _steps(*step)
    elif name == "model" or estimator not in (None, "passthrough"):
        yield name, estimator


def _reader(name: str, step: Any, readers: dict[str, Reader]) -> Reader:
    kinds = (kind.__name__ for kind in type(step).__mro__)
    reader = next((readers[kind] for kind in kinds if kind in readers), None)
    # RidgeClassifier is a LinearModel too, but has no probabilities.
    if reader is None or (reader is _linear and hasattr(step, "classes_")):
        remedy = "Apply it to X yourself, or use" if readers is _TRANSFORMERS else "Give"
        raise InputError(
            f"from_sklearn cannot run the {type(step).__name__} ({name!r}). {remedy} one of "
            f"{listing(readers, 20)}."
        )
    return reader


def _check_against(estimator: Any, model: Model) -> None:
    """Refuse a subclass or option that changes the arithmetic."""
    assert model.graph is not None
    x = probes(model.graph)
    with np.errstate(all="ignore"):
        # A logarithm has no value at some of the probes.
        x = np.vstack([x, np.abs(x)])
        x = x[np.isfinite(model.forward(x)).all(1)]
    what = "predictions" if model.head == "regression" else "probabilities"
    if not _agrees(estimator, model, x):
        raise InputError(
            f"dimer's reading of the {type(estimator).__name__} does not give its {what}. Give an "
            "estimator of one of scikit-learn's own classes, without a changed predict method."
        )


def _agrees(estimator: Any, model: Model, x: np.ndarray) -> bool:
    predict = estimator.predict if model.head == "regression" else estimator.predict_proba
    with warnings.catch_warnings(action="ignore"):  # It would miss its columns' names.
        wanted = np.reshape(predict(x), (len(x), -1))
    found = model.predict(x)
    error = np.abs(found - wanted[:, -found.shape[1] :]).max(1)
    # The estimator may have been fitted, and so compute, in float32.
    return bool(np.all(error <= 1e-4 * (np.abs(wanted).max(1) + np.median(np.abs(wanted)))))


def _mlp(build: Builder, x: str, mlp: Any, _: str) -> str:
    *hidden, last = zip(mlp.coefs_, mlp.intercepts_, strict=True)
    for number, (kernel, bias) in enumerate(hidden, 1):
        x = _layer(build, x, kernel, bias, mlp.activation, f"hidden_{number}")
    return _layer(build, x, *last, mlp.out_activation_, "output")


def _layer(build: Builder, x: str, kernel: Any, bias: Any, function: str, name: str) -> str:
    """A dense layer and its activation, by scikit-learn's name for that."""
    if function == "identity":
        return build.dense(x, kernel, bias, name=name)
    logits = name == "output" and function != "exp"
    x = build.dense(x, kernel, bias, name="logits" if logits else f"{name}~linear")
    if function == "ovr":
        # Each sigmoid over the sum of all is the softmax of their logarithms.
        return build.softmax(build.softplus(x, -1.0), name=name)
    if function == "softmax":
        return build.softmax(x, name=name)
    function = {"logistic": "sigmoid", "exp": "exponential"}.get(function, function)
    return build.activation(x, function, name=name)


def _coefficients(fit: Any) -> tuple[np.ndarray, np.ndarray]:
    """The kernel, (inputs, outputs), and bias of a linear estimator."""
    rows = np.atleast_2d(fit.coef_.toarray() if hasattr(fit.coef_, "toarray") else fit.coef_)
    return rows.T, np.broadcast_to(np.ravel(fit.intercept_), len(rows))


def _logistic(build: Builder, x: str, fit: Any, _: str) -> str:
    """Options and versions differ in how scores become probabilities, so the fit is asked."""
    parts = getattr(fit, "estimators_", [fit])
    for part in parts:
        _reader("estimator", part, {"LogisticRegression": _logistic})
    kernel, bias = map(np.hstack, zip(*map(_coefficients, parts), strict=True))
    # Inputs whose scores are near 0, where the ways differ most.
    scores = np.random.default_rng(0).normal(size=(8, len(bias)))
    inputs = np.linalg.lstsq(kernel.T, (scores - bias).T, rcond=1e-6)[0].T
    ways = [("softmax", 1), ("ovr", 1)] if len(bias) > 1 else [("logistic", 2)]
    for function, factor in ways:
        trial = Builder(kernel.shape[:1])
        weights = (factor * kernel, factor * bias, function, "output")
        if _agrees(fit, Model(trial.graph(_layer(trial, INPUT, *weights))), inputs):
            return _layer(build, x, *weights)
    return _layer(build, x, kernel, bias, "logistic", "output")


def _linear(build: Builder, x: str, fit: Any, _: str) -> str:
    kernel, bias = _coefficients(fit)
    if hasattr(fit, "x_weights_"):  # Partial least squares centres its input first.
        bias = bias - fit._x_mean @ kernel
    logarithm = type(getattr(getattr(fit, "_base_loss", None), "link", None)).__name__ == "LogLink"
    return _layer(build, x, kernel, bias, "exp" if logarithm else "identity", "output")


def _standardized(build: Builder, x: str, center: Any, spread: Any, name: str) -> str:
    scale = 1.0 if spread is None else 1 / np.asarray(spread, float)
    return build.affine(x, scale, None if center is None else -center * scale, name=name)


def _min_max(build: Builder, x: str, scaler: Any, name: str) -> str:
    x = build.affine(x, scaler.scale_, scaler.min_, name=name)
    low, high = scaler.feature_range
    return build.activation(x, "clip", low=low, high=high) if scaler.clip else x


def _max_abs(build: Builder, x: str, scaler: Any, name: str) -> str:
    x = _standardized(build, x, None, scaler.scale_, name)
    return build.activation(x, "clip", low=-1, high=1) if getattr(scaler, "clip", False) else x


def _projection(build: Builder, x: str, fit: Any, name: str) -> str:
    kernel = fit.components_.T
    if getattr(fit, "whiten", False):
        spread = np.sqrt(fit.explained_variance_)
        kernel = kernel / np.maximum(spread, np.finfo(spread.dtype).eps)
    return build.dense(x, kernel, -fit.mean_ @ kernel if hasattr(fit, "mean_") else None, name=name)


def _function(build: Builder, x: str, step: Any, name: str) -> str:
    if step.func not in (None, np.log1p):
        raise InputError(
            f"from_sklearn runs no FunctionTransformer but np.log1p, and {name!r} is another. "
            "Apply it to X yourself."
        )
    return build.activation(build.affine(x, shift=1.0), "log", name=name) if step.func else x


# LinearModel is the base of most, such as Ridge, Lasso, ElasticNet and their CV forms.
_LINEAR = (
    "LinearRegression LinearModel SGDRegressor PassiveAggressiveRegressor PoissonRegressor "
    "GammaRegressor TweedieRegressor PLSRegression"
)
_ESTIMATORS: dict[str, Reader] = {
    **dict.fromkeys(("MLPClassifier", "MLPRegressor"), _mlp),
    **dict.fromkeys(("LogisticRegression", "OneVsRestClassifier"), _logistic),
    **dict.fromkeys(_LINEAR.split(), _linear),
}
_TRANSFORMERS: dict[str, Reader] = {
    "StandardScaler": lambda build, x, s, name: _standardized(
        build, x, s.mean_ if s.with_mean else None, s.scale_, name
    ),
    "RobustScaler": lambda build, x, s, name: _standardized(build, x, s.center_, s.scale_, name),
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "PCA": _projection,
    "TruncatedSVD": _projection,
    "SelectorMixin": lambda build, x, s, name: build.take(x, 0, s.get_support(True), name=name),
    "FunctionTransformer": _function,
}
