"""Mini-batch descent with early stopping, on PyTorch."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.optim.adam import adam

from dimer.data.stores.rows import CHUNK_VALUES, Rows
from dimer.errors import InputError
from dimer.network.engine.torch_settings import own_settings
from dimer.progress import progress_bar
from dimer.training.hyperparameters import Hyperparameters
from dimer.training.networks import WeightGroups
from dimer.training.objective import Averages, Batch, Labelled

# A fall in the validation loss smaller than this does not restart the patience.
_PROGRESS = 1e-3
# The running average of the weights reaches back over at most this many steps.
_MEMORY = 100


class Fitted(NamedTuple):
    """A net at its best epoch, and a row for each epoch."""

    net: nn.Module
    history: pd.DataFrame
    best_epoch: int


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Random numbers from `seed`, in float32 with gradients. The caller's state is put back."""
    with torch.random.fork_rng(devices=[]), own_settings(torch.device("cpu"), gradients=True):
        torch.default_generator.manual_seed(seed)
        yield


def batches(X: Rows, size: int, *, shuffle: bool) -> Iterator[tuple[np.ndarray, torch.Tensor]]:
    """Row numbers and their values. Many batches are read at once, which suits rows on disk."""
    order = torch.randperm(len(X)).numpy() if shuffle else np.arange(len(X))
    # Equal batches leave no last one so small that its step is noise.
    groups = np.array_split(order, math.ceil(len(X) / size))
    together = max(1, CHUNK_VALUES // (size * math.prod(X.shape[1:])))
    for start in range(0, len(groups), together):
        block = groups[start : start + together]
        values = torch.from_numpy(np.ascontiguousarray(X[np.concatenate(block)], np.float32))
        yield from zip(block, values.split([len(rows) for rows in block]), strict=True)


class _Adam:
    """PyTorch's Adam, without its class `Optimizer`, which takes seconds to import a compiler."""

    def __init__(self, parameters: list[torch.Tensor], decay: float) -> None:
        self.parameters = parameters
        self.decay = decay
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.counts = [torch.zeros((), device=parameter.device) for parameter in parameters]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Move each parameter that has a gradient."""
        gradients = {at: p.grad for at, p in enumerate(self.parameters) if p.grad is not None}
        adam(
            params=[self.parameters[at] for at in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self.means[at] for at in gradients],
            exp_avg_sqs=[self.squares[at] for at in gradients],
            max_exp_avg_sqs=[],
            state_steps=[self.counts[at] for at in gradients],
            fused=True,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            lr=learning_rate,
            weight_decay=self.decay,
        )


def descend(
    parameters: Iterable[torch.Tensor],
    loss_of: Callable[[np.ndarray, torch.Tensor], torch.Tensor],
    X: Rows,
    settings: Hyperparameters,
    after_step: Callable[[], None] = lambda: None,
    grouped: WeightGroups | None = None,
) -> Iterator[float]:
    """Run Adam over X, giving each epoch's mean loss, without the penalties, as it ends."""
    free = [parameter for parameter in parameters if parameter.requires_grad]
    weights = [parameter for parameter in free if parameter.ndim > 1]
    biases = [parameter for parameter in free if parameter.ndim <= 1]
    optimizers = [_Adam(weights, 2 * settings.l2), _Adam(biases, 0.0)]
    steps = settings.epochs * math.ceil(len(X) / settings.batch_size)
    step = 0
    for epoch in progress_bar(settings.progress, "epochs", range(settings.epochs)):
        total = 0.0
        for rows, x in batches(X, settings.batch_size, shuffle=True):
            for parameter in free:
                parameter.grad = None
            loss = loss_of(rows, x)
            loss.backward()
            if settings.l1:
                _add_l1(weights, settings.l1)
            if settings.group_lasso and grouped is not None:
                _add_group_lasso(grouped, settings.group_lasso)
            pace = min(1, 2 * (1 - step / steps)) if settings.anneal else 1
            for optimizer in optimizers:
                optimizer.step(settings.learning_rate * pace)
            step += 1
            after_step()
            total += loss.item() * len(rows)
        if not math.isfinite(total):
            raise InputError(
                f"The loss became {total} in epoch {epoch + 1}. Scale the data, or lower "
                f"learning_rate={settings.learning_rate}."
            )
        yield total / len(X)


def _add_l1(weights: list[torch.Tensor], penalty: float) -> None:
    """Add the gradient of penalty·Σ|w|."""
    for weight in weights:
        if weight.grad is not None:
            weight.grad.add_(weight.detach().sign(), alpha=penalty)


def _add_group_lasso(groups: WeightGroups, penalty: float) -> None:
    """Add the gradient of `penalty` times the sum of the groups' lengths."""
    assert groups.weight.grad is not None
    values = groups.weight.detach().view(groups.shape)
    lengths = values.square().sum(groups.within, keepdim=True).sqrt().clamp(min=1e-12)
    groups.weight.grad.view(groups.shape).addcdiv_(values, lengths, value=penalty)


def fit(
    net: nn.Module,
    fitting: Labelled,
    validation: Labelled,
    settings: Hyperparameters,
    grouped: WeightGroups | None,
    extend: Callable[[Batch], Batch | None] = lambda _: None,
) -> Fitted:
    """Train the net until the epochs or the patience run out. `extend` gives more rows for a step.

    What is validated and returned is a running average of the weights. It is steadier than the
    last step's weights, which matters when a few hundred examples decide where to stop.
    """
    running = copy.deepcopy(net).eval()
    rate = 1 / min(_MEMORY, math.ceil(len(fitting.X) / settings.batch_size))
    pairs = list(zip(running.state_dict().values(), net.state_dict().values(), strict=True))
    averages = Averages(fitting, settings.emphasis) if settings.averages else None

    def update_running() -> None:
        for mean, value in pairs:
            if mean.is_floating_point():
                mean.lerp_(value, rate)
            else:
                mean.copy_(value)

    def loss_of(rows: np.ndarray, x: torch.Tensor) -> torch.Tensor:
        batch = fitting.batch(rows, x)
        extra = extend(batch)
        if averages is not None:
            batch = averages.join(rows, batch)
        if extra is not None:
            batch = Batch(*map(torch.cat, zip(batch, extra, strict=True)))
        if settings.mixup:
            _mixup(batch, len(rows))
        return fitting.loss(net(batch.x), batch)

    history = []
    best = running
    best_epoch = 0
    least_loss = math.inf
    last_gain = 0
    net.train()
    losses = descend(net.parameters(), loss_of, fitting.X, settings, update_running, grouped)
    for epoch, loss in enumerate(losses, 1):
        validation_loss, accuracy = _validate(running, validation)
        history.append((epoch, loss, validation_loss, accuracy))
        # Without validation examples the loss is NaN, both tests pass, and the last epoch is kept.
        if not validation_loss > least_loss - _PROGRESS:
            last_gain = epoch
        if not validation_loss >= least_loss:
            best = copy.deepcopy(running) if len(validation.X) else running
            best_epoch = epoch
            least_loss = validation_loss
        if epoch - last_gain >= settings.patience:
            break
    columns = ["epoch", "loss", "validation_loss", "validation_accuracy"]
    table = pd.DataFrame(history, columns=columns)
    if fitting.numbers is not None:
        table = table.drop(columns="validation_accuracy")
    return Fitted(best, table, best_epoch)


def _mixup(batch: Batch, count: int) -> None:
    """Blend the first rows, in place. They are shuffled, so a neighbour is a random partner."""
    x = batch.x[:count]
    targets = batch.targets[:count]
    weights = batch.weights[:count]
    share = torch.rand(count, dtype=x.dtype)
    x[:] = x.roll(1, 0).lerp(x, share.view((count,) + (1,) * (x.ndim - 1)))
    own = share * weights
    partners = (1 - share) * weights.roll(1, 0)
    weights[:] = own + partners
    targets[:] = targets.roll(1, 0).lerp(targets, (own / weights)[:, None])


@torch.no_grad()
def _validate(net: nn.Module, examples: Labelled) -> tuple[float, float]:
    if not len(examples.X):
        return math.nan, math.nan
    loss = 0.0
    right = 0.0
    for rows, x in batches(examples.X, 256, shuffle=False):
        outputs = net(x)
        loss += examples.loss(outputs, examples.batch(rows, x)).item() * len(rows)
        right += (outputs.argmax(1).numpy() == examples.groups[rows]).sum()
    return loss / len(examples.X), right / len(examples.X)
