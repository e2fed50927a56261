"""One way to make a model of examples, which cross-validation repeats."""

import copy
from dataclasses import dataclass, replace
from functools import partial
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
from dimer.training.objective import Labelled
from dimer.training.regimen import regimen_for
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
    options: dict[str, Any]  # the fields of the regimen that are not left to `regimen_for`
    seed: int

    def fit(self, data: Dataset) -> Model:
        """A model of these examples, with its history, and notes on its training as metrics."""
        regimen = regimen_for(self.options, data, self.architecture)
        fitting, checking = splits.by_example(data, regimen.validation, self.seed)
        notes: dict[str, Any] = {}
        with loop.seeded(self.seed):
            parts, last = self._targets(fitting, checking)
            front = list(scaling(fitting, log=self.log, scale=self.scale))
            net = networks.sequence(*front, *self._body(fitting, parts[0]))
            if self.pretrain is not False and isinstance(self.architecture, Architecture):
                X = (fitting if self.pretrain is True else self.pretrain).X
                activation = self.architecture.activation
                notes["pretraining_loss"] = denoising.pretrain(net, activation, X, regimen)
            grouped = networks.by_track(net, data.axes)
            best, history, notes["best_epoch"] = loop.fit(net, *parts, regimen, grouped)
            model = networks.as_model(best, data.axes, self.classes, last)
        model.history, model.metrics = history, notes
        return model

    def _targets(
        self, fitting: Dataset, checking: Dataset
    ) -> tuple[tuple[Labelled, Labelled], nn.Module]:
        """Both parts with their targets, and the layer from the net's outputs to the model's."""
        last: nn.Module
        if self.classes:
            labelled = partial(Labelled.of_classes, classes=self.classes, balance=self.balance)
            last = nn.Softmax(dim=1)
        else:
            y = np.asarray(fitting.y, float)
            mean, spread = y.mean(), y.std() or 1.0
            labelled = partial(Labelled.of_numbers, mean=mean, spread=spread)
            last = networks.Standardize(np.array([-mean / spread]), np.array([1 / spread]))
        return (labelled(fitting), labelled(checking)), last

    def _body(self, data: Dataset, examples: Labelled) -> list[tuple[str, nn.Module]]:
        outputs = len(self.classes) if self.classes else 1
        if isinstance(layers := self.architecture, Architecture):
            if layers is NAMED["tracks"] and data.kind == "tracks":
                targets = examples.wanted(np.arange(len(data)))[0].numpy()
                layers = replace(layers, places=places_for(data, targets, log=self.log))
            return list(networks.body(layers, data.axes, outputs))
        own, shape = copy.deepcopy(layers).float().eval(), (2, *shape_of(data.axes))
        try:
            output = own(torch.rand(shape, dtype=torch.float32))
        except RuntimeError as error:
            raise InputError(
                f"The module cannot take a batch of the shape {shape}: {error}"
            ) from error
        found = tuple(getattr(output, "shape", ()))
        if found != (2, outputs) or (output.min() >= 0 and (output.sum(1) - 1).abs().max() < 1e-6):
            end = f"one logit for each of the {outputs} classes, without a softmax"
            raise InputError(
                f"The module turns a batch of the shape {shape} into {found}. End it in "
                f"{end if self.classes else 'one number, of the shape (batch, 1)'}."
            )
        return [(networks.OWN, own)]
