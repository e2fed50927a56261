"""Mini-batch descent with early stopping, on PyTorch."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import torch
from torch import nn

from dimer.data.stores.rows import CHUNK_VALUES, Rows
from dimer.errors import InputError
from dimer.network.engine.torch_settings import own_settings
from dimer.progress import progress_bar
from dimer.training.networks import Grouped
from dimer.training.objective import Averages, Labelled
from dimer.training.regimen import Regimen

# A fall in the validation loss smaller than this does not restart the patience.
_PROGRESS = 1e-3
# The running average of the weights reaches back over at most this many steps.
_MEMORY = 100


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


def descend(
    parameters: Iterable[torch.Tensor],
    loss_of: Callable[[np.ndarray, torch.Tensor], torch.Tensor],
    X: Rows,
    regimen: Regimen,
    after_step: Callable[[], None] = lambda: None,
    grouped: Grouped | None = None,
) -> Iterator[float]:
    """Run Adam over X, giving each epoch's mean loss, without the penalties, as it ends."""
    free = [p for p in parameters if p.requires_grad]
    weights, biases = [p for p in free if p.ndim > 1], [p for p in free if p.ndim <= 1]
    groups: list[dict] = [{"params": weights, "weight_decay": 2 * regimen.l2}, {"params": biases}]
    optimizer = torch.optim.Adam(groups, lr=regimen.learning_rate, fused=True)
    steps, step = regimen.epochs * math.ceil(len(X) / regimen.batch_size), 0
    for epoch in progress_bar(regimen.progress, "epochs", range(regimen.epochs)):
        total = 0.0
        for rows, x in batches(X, regimen.batch_size, shuffle=True):
            optimizer.zero_grad()
            loss = loss_of(rows, x)
            loss.backward()
            for weight in weights if regimen.l1 else ():
                if weight.grad is not None:
                    weight.grad.add_(weight.detach().sign(), alpha=regimen.l1)
            if grouped and regimen.group_lasso:
                _add_group_lasso(*grouped, regimen.group_lasso)
            for group in optimizer.param_groups if regimen.anneal else ():
                group["lr"] = regimen.learning_rate * min(1, 2 * (1 - step / steps))
            optimizer.step()
            step += 1
            after_step()
            total += loss.item() * len(rows)
        if not math.isfinite(total):
            raise InputError(
                f"The loss became {total} in epoch {epoch + 1}. Scale the data, or lower "
                f"learning_rate={regimen.learning_rate}."
            )
        yield total / len(X)


def _add_group_lasso(
    weight: torch.Tensor, shape: tuple[int, ...], within: tuple[int, ...], size: float
) -> None:
    assert weight.grad is not None
    values = weight.detach().view(shape)
    lengths = values.square().sum(within, keepdim=True).sqrt().clamp(min=1e-12)
    weight.grad.view(shape).addcdiv_(values, lengths, value=size)


def fit(
    net: nn.Module,
    fitting: Labelled,
    validation: Labelled,
    regimen: Regimen,
    grouped: Grouped | None,
) -> tuple[nn.Module, pd.DataFrame, int]:
    """The net at its best epoch, the history, and that epoch.

    What is validated and returned is a running average of the weights. It is steadier than the
    last step's weights, which matters when a few hundred examples decide where to stop.
    """
    running = copy.deepcopy(net).eval()
    rate = 1 / min(_MEMORY, math.ceil(len(fitting.X) / regimen.batch_size))
    pairs = list(zip(running.state_dict().values(), net.state_dict().values(), strict=True))
    averages = Averages(fitting) if regimen.averages else None

    def follow() -> None:
        for mean, value in pairs:
            mean.lerp_(value, rate) if mean.is_floating_point() else mean.copy_(value)

    def loss_of(rows: np.ndarray, x: torch.Tensor) -> torch.Tensor:
        wanted, shares = fitting.wanted(rows)
        if averages:
            x, wanted, shares = averages.join(rows, x, wanted, shares)
        if regimen.mixup:
            _blend(len(rows), x, wanted, shares)
        return fitting.loss(net(x), wanted, shares)

    history, best, best_epoch, least, last_gain = [], running, 0, math.inf, 0
    losses = descend(net.train().parameters(), loss_of, fitting.X, regimen, follow, grouped)
    for epoch, loss in enumerate(losses, 1):
        checked, accuracy = _validate(running, validation)
        history.append((epoch, loss, checked, accuracy))
        if not checked > least - _PROGRESS:
            last_gain = epoch
        # Without validation examples the loss is NaN, and the last epoch is kept.
        if not checked >= least:
            best = copy.deepcopy(running) if len(validation.X) else running
            best_epoch, least = epoch, checked
        if epoch - last_gain >= regimen.patience:
            break
    columns = ["epoch", "loss", "validation_loss", "validation_accuracy"]
    table = pd.DataFrame(history, columns=columns)
    return best, table if fitting.numbers is None else table[columns[:-1]], best_epoch


def _blend(count: int, x: torch.Tensor, wanted: torch.Tensor, shares: torch.Tensor) -> None:
    """Mixup of the first rows, in place. They are shuffled, so a neighbour is a random partner."""
    own = torch.rand(count, dtype=x.dtype)
    x[:count] = x[:count].roll(1, 0).lerp(x[:count], own.view(-1, *[1] * (x.ndim - 1)))
    mine, partners = own * shares[:count], (1 - own) * shares[:count].roll(1, 0)
    shares[:count], weight = mine + partners, mine / (mine + partners)
    wanted[:count] = wanted[:count].roll(1, 0).lerp(wanted[:count], weight[:, None])


@torch.no_grad()
def _validate(net: nn.Module, examples: Labelled) -> tuple[float, float]:
    if not len(examples.X):
        return math.nan, math.nan
    loss = right = 0.0
    for rows, x in batches(examples.X, 256, shuffle=False):
        outputs = net(x)
        loss += examples.loss(outputs, *examples.wanted(rows)).item() * len(rows)
        right += (outputs.argmax(1).numpy() == examples.groups[rows]).sum()
    return loss / len(examples.X), right / len(examples.X)
