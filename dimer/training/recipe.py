"""One way to make a model of examples, which cross-validation repeats."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from dimer.data.axes import shape_of
from dimer.data.dataset import Dataset
from dimer.errors import InputError
from dimer.network import Model
from dimer.training import denoising, loop, networks, splits
from dimer.training.architectures import NAMED, Architecture
from dimer.training.hyperparameters import hyperparameters_for
from dimer.training.objective import Labelled
from dimer.training.resolution import places_for
from dimer.training.scaling import scaling


@dataclass(frozen=True)
class Recipe:
    """The arguments of `train`, checked. `classes` is None for a continuous y."""

    architecture: Architecture | nn.Module
    classes: list[Any] | None
    log: bool
    scale: bool
    balance: bool
    pretrain: bool | Dataset
    options: dict[str, Any]  # the hyperparameters that are not left to `hyperparameters_for`
    seed: int

    def fit(self, data: Dataset) -> Model:
        """A model of these examples, with its history, and notes on its training as metrics."""
        settings = hyperparameters_for(self.options, data, self.architecture)
        fitting, checking = splits.by_example(data, settings.validation, self.seed)
        examples = self._labelled(fitting, like=fitting)
        validation = self._labelled(checking, like=fitting)
        notes: dict[str, Any] = {}
        with loop.seeded(self.seed):
            layers = list(scaling(fitting, log=self.log, scale=self.scale))
            layers += self._body(fitting, examples)
            net = networks.sequence(layers)
            if self.pretrain is not False and isinstance(self.architecture, Architecture):
                X = fitting.X if self.pretrain is True else self.pretrain.X
                activation = self.architecture.activation
                notes["pretraining_loss"] = denoising.pretrain(net, activation, X, settings)
            fitted = loop.fit(
                net, examples, validation, settings, networks.by_track(net, data.axes)
            )
            model = networks.as_model(fitted.net, data.axes, self.classes, self._last(fitting))
        model.history = fitted.history
        model.metrics = notes | {"best_epoch": fitted.best_epoch}
        return model

    def _labelled(self, data: Dataset, like: Dataset) -> Labelled:
        """The examples with their targets. A continuous y is standardized as that of `like` is."""
        if self.classes:
            return Labelled.of_classes(data, self.classes, self.balance)
        mean, spread = _mean_and_spread(like)
        return Labelled.of_numbers(data, mean, spread)

    def _last(self, fitting: Dataset) -> nn.Module:
        """The layer from the net's outputs to probabilities, or to y's own units."""
        if self.classes:
            return nn.Softmax(dim=1)
        mean, spread = _mean_and_spread(fitting)
        return networks.Standardize(np.array([-mean / spread]), np.array([1 / spread]))

    def _body(self, data: Dataset, examples: Labelled) -> list[tuple[str, nn.Module]]:
        outputs = len(self.classes) if self.classes else 1
        plan = self.architecture
        if not isinstance(plan, Architecture):
            module = copy.deepcopy(plan).float().eval()
            _check_module(module, (2, *shape_of(data.axes)), outputs)
            return [(networks.OWN, module)]
        if plan is NAMED["tracks"] and data.kind == "tracks":
            targets = examples.targets(np.arange(len(data))).numpy()
            plan = replace(plan, places=places_for(data, targets, log=self.log))
        return list(networks.body(plan, data.axes, outputs))


def _mean_and_spread(data: Dataset) -> tuple[float, float]:
    y = np.asarray(data.y, float)
    return y.mean(), y.std() or 1.0


def _check_module(module: nn.Module, shape: tuple[int, ...], outputs: int) -> None:
    """Refuse a user's module that does not turn a batch of this shape into logits, or a number."""
    try:
        output = module(torch.rand(shape, dtype=torch.float32))
    except RuntimeError as error:
        raise InputError(f"The module cannot take a batch of the shape {shape}: {error}") from error
    found = tuple(getattr(output, "shape", ()))
    if found == (shape[0], outputs):
        is_softmax = output.min() >= 0 and (output.sum(1) - 1).abs().max() < 1e-6
        if not is_softmax:
            return
    if outputs == 1:
        end = "one number, of the shape (batch, 1)"
    else:
        end = f"one logit for each of the {outputs} classes, without a softmax"
    raise InputError(
        f"The module turns a batch of the shape {shape} into {found}. End it in {end}."
    )
