"""Small dense nets with a forward pass of their own, and a check of the promise against it."""

import warnings
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import expit, log_softmax, logsumexp

import dimer
from dimer.network import Builder

FUNCTIONS = {"relu": lambda z: np.maximum(z, 0), "tanh": np.tanh, "sigmoid": expit}


@dataclass
class Net:
    layers: list
    function: str = "relu"

    def logits(self, x, dtype=float):
        x = np.asarray(x, dtype)
        for number, (kernel, bias) in enumerate(self.layers):
            x = FUNCTIONS[self.function](x) if number else x
            x = x @ np.asarray(kernel, dtype) + np.asarray(bias, dtype)
        return x

    def model(self, shape=None, **options):
        build = Builder(shape or (len(self.layers[0][0]),))
        x = build.flatten("input")
        for number, (kernel, bias) in enumerate(self.layers):
            x = build.activation(x, self.function, name=f"hidden_{number}") if number else x
            last = number == len(self.layers) - 1
            x = build.dense(x, kernel, bias, name="scores" if last else None)
        return dimer.Model(build.graph(x), **options)


def random_net(seed, widths, function="relu", scale=2.0):
    random = np.random.default_rng(seed)
    layers = [
        (random.normal(size=(a, b)) * scale / a**0.5, random.normal(size=b) / 2)
        for a, b in pairwise(widths)
    ]
    return Net(layers, function)


def adder(weights, bias=0.0):
    """Two labels, with log-odds of weights·x + bias for label 1."""
    return Net([(np.c_[np.zeros(len(weights)), weights], np.array([0, bias]))])


def labelled(net, seed, count=60):
    """Examples with the net's own labels, of which there are at least two."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, len(net.layers[0][0]))) * 2
    kernel, bias = net.layers[-1]
    net.layers[-1] = (kernel, bias - net.logits(X).mean(axis=0))
    return X, net.logits(X).argmax(axis=1)


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dimer.DimerWarning)
        return dimer.extract(*arguments, progress=False, **options)


def least_area(net, shut, opened, weights, need):
    """The least area with weights·outputs ≥ need, by big-M for at most one hidden ReLU layer."""
    (kernel, bias), cost = net.layers[0], np.abs(opened - shut)
    a, bias, (inputs, units) = kernel.T * (opened - shut), bias + shut @ kernel, kernel.shape
    if len(net.layers) == 1:
        row = LinearConstraint(weights @ a, lb=need - weights @ bias)
        return milp(cost, constraints=row, bounds=Bounds(0, 1)).fun or np.inf
    # The variables are the gates, the activations and their switches.
    top, top_bias = net.layers[1]
    low, high = bias + np.minimum(a, 0).sum(1), bias + np.maximum(a, 0).sum(1)
    eye, zero = np.eye(units), np.zeros((units, units))
    lead = np.r_[np.zeros(inputs), top @ weights, np.zeros(units)]
    rows = [
        LinearConstraint(np.c_[-a, eye, zero], lb=bias),
        LinearConstraint(np.c_[-a, eye, -np.diag(low)], ub=bias - low),
        LinearConstraint(np.c_[0 * a, eye, -np.diag(np.maximum(high, 0))], ub=0),
        LinearConstraint(lead, lb=need - top_bias @ weights),
    ]
    return milp(
        np.r_[cost, np.zeros(2 * units)],
        constraints=rows,
        bounds=Bounds(0, np.r_[np.ones(inputs), np.full(units, np.inf), np.ones(units)]),
        integrality=np.r_[np.zeros(inputs + units), np.ones(units)],
    ).fun


def standing(logits, label, wanted):
    """The cross-entropy with each side weighted evenly, and the label that the wanted side gets."""
    log_p = log_softmax(logits.astype(float), axis=1)
    losses = [-log_p[wanted, label].mean()]
    if not wanted.all():
        losses.append(-logsumexp(np.delete(log_p[~wanted], label, axis=1), axis=1).mean())
    return np.mean(losses), logsumexp(log_p[wanted], axis=0).argmax()


def check_promise(net, result, X, y):
    """Rebuild every feature from the data, and hold the summary to what the net says of it."""
    X = X.reshape(len(X), -1)
    for row in result.summary.itertuples():
        example = getattr(row, "example", None)
        own = y == row.label
        references = {
            "mean": X[own].mean(axis=0, keepdims=True),
            "cohort": X,
            "example": X[[example or 0]],
        }[result.mode]
        stack = result.baselines(row.label, example).reshape(-1, 1, X.shape[1])
        wanted = np.tile(own if result.mode == "cohort" else [True], len(stack))
        change = references - stack

        def judged(gate, dtype=float, stack=stack, change=change, row=row, wanted=wanted):
            features = (stack + gate * change).reshape(-1, X.shape[1])
            return standing(net.logits(features, dtype), row.label, wanted)

        best, winner = judged(1)
        assert np.isclose(row.reference_cross_entropy, best, rtol=1e-7, atol=1e-12)
        assert (row.status == "reference_misclassified") == (winner != row.label)
        gate = result.gate(row.label, row.epsilon, example).ravel()
        if row.status in ("reference_misclassified", "constraints_unmet"):
            assert np.isnan(row.area) and np.isnan(gate).all()
            continue
        assert gate.min() >= 0 and gate.max() <= 1
        assert (row.status == "baseline_suffices") == (not gate.any())
        for dtype, tolerance in ((float, 1e-11), (np.float32, 1e-4)):
            loss, winner = judged(gate, dtype)
            assert loss <= best + row.epsilon + tolerance and winner == row.label
        assert np.isclose(row.cross_entropy, judged(gate)[0], rtol=1e-7, atol=1e-12)

    keys = [name for name in ("label", "example") if name in result.summary]
    for _, rows in result.summary.dropna().groupby(keys):
        assert rows.area.is_monotonic_decreasing
