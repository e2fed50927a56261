"""One way to make a model of examples, which cross-validation repeats."""

import copy
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from dimer.data.axes import shape_of
from dimer.data.dataset import Dataset
from dimer.errors import InputError
from dimer.network import Model
from dimer.training import denoising, loop, networks, presence, screening, splits
from dimer.training.architectures import NAMED, Architecture
from dimer.training.hyperparameters import Hyperparameters, hyperparameters_for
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
    screens: bool = False  # whether a wide table may be cut down to its most promising columns

    def fit(self, data: Dataset) -> Model:
        """A model of these examples, with its history, and notes on its training as metrics."""
        settings = hyperparameters_for(self.options, data, self.architecture)
        fitting, checking = splits.by_example(data, settings.validation, self.seed)
        is_sparse = self.architecture is NAMED["table"] and settings.group_lasso > 0
        with loop.seeded(self.seed):
            if self.screens and is_sparse and screening.is_worthwhile(fitting):
                targets = self._labelled(fitting, fitting).targets(np.arange(len(fitting))).numpy()
                columns = screening.best_columns(fitting, targets, log=self.log)
                narrow = [screening.narrowed(part, columns) for part in (fitting, checking)]
                fitted, notes = self._fitted(narrow[0], narrow[1], settings)
                screening.widen(fitted.net, columns, data.X.shape[1])
            else:
                fitted, notes = self._fitted(fitting, checking, settings)
            model = networks.as_model(fitted.net, data.axes, self.classes, self._last(fitting))
        model.history = fitted.history
        model.metrics = notes | {"best_epoch": fitted.best_epoch}
        return model

    def _fitted(
        self, fitting: Dataset, checking: Dataset, settings: Hyperparameters
    ) -> tuple[loop.Fitted, dict[str, Any]]:
        """The trained net, and notes. Where a tree does as well, it is trained on beside it."""
        examples = self._labelled(fitting, like=fitting)
        validation = self._labelled(checking, like=fitting)
        net, notes = self._untrained(fitting, examples, settings)
        grouped = networks.by_track(net, fitting.axes)
        fitted = loop.fit(net, examples, validation, settings, grouped)
        tree = presence.grow(examples, fitting.axes) if self._is_for_tracks(fitting) else None
        if tree is None or not tree.beats(fitted.net, examples):
            return fitted, notes

        both = presence.WithTree(cast(nn.Sequential, fitted.net), tree)
        grouped = networks.by_track(both.net, fitting.axes)
        settings = replace(settings, emphasis=presence.EMPHASIS)
        fitted = loop.fit(both, examples, validation, settings, grouped, tree.knock_outs)
        return fitted._replace(net=cast(presence.WithTree, fitted.net).as_chain()), notes

    def _untrained(
        self, data: Dataset, examples: Labelled, settings: Hyperparameters
    ) -> tuple[nn.Sequential, dict[str, Any]]:
        """The net before it has seen a label, and notes on its pre-training."""
        layers = list(scaling(data, log=self.log, scale=self.scale))
        net = networks.sequence(layers + self._body(data, examples))
        if self.pretrain is False or not isinstance(self.architecture, Architecture):
            return net, {}
        X = data.X if self.pretrain is True else self.pretrain.X
        losses = denoising.pretrain(net, self.architecture.activation, X, settings)
        return net, {"pretraining_loss": losses}

    def _is_for_tracks(self, data: Dataset) -> bool:
        """Whether this is the default net for tracks, which adapts to the data."""
        return self.architecture is NAMED["tracks"] and data.kind == "tracks"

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
        if self._is_for_tracks(data):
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
