"""A graph run by PyTorch in float32, on any of its devices. Autograd gives the gradient."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from dimer.errors import InputError
from dimer.network.engine.torch_settings import own_settings
from dimer.network.graph import Graph
from dimer.network.layers.layer import INPUT, Layer, Shape
from dimer.network.layers.moves import as_slice
from dimer.network.layers.recurrent import CELLS, Parts
from dimer.network.layers.rules import EXTERNAL
from dimer.network.layers.windows import Windows

Tensor = torch.Tensor
Function = Callable[..., Tensor]

# On a CPU, a layer's output for each thread should stay in the cache.
_CHUNK_VALUES = 2**19
# The kernels compute at least this many channels at once, whether they are wanted or not.
_VECTOR_WIDTH = 16


def checked_device(device: Any) -> torch.device:
    """The device of this name, once a tensor has been made on it."""
    try:
        return torch.zeros(1, device=device).device
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        found = torch.accelerator.current_accelerator() if _accelerated() else None
        other = f" or device={found.type!r}" if found else ", or run where PyTorch finds a GPU"
        raise InputError(
            f"device={device!r} cannot be used with this PyTorch, {torch.__version__} "
            f"({str(error).partition(chr(10))[0]:.200}). Use device='cpu'{other}."
        ) from error


def _accelerated() -> bool:
    return hasattr(torch, "accelerator") and torch.accelerator.is_available()


class Engine:
    """Runs a graph on flat float32 tensors, (n, inputs), that stay on one device.

    Attributes
    ----------
    device : torch.device
    values : int
        The floats that `linearize` holds for each row.
    """

    def __init__(self, graph: Graph, device: torch.device, values: int) -> None:
        self.device = device
        self.values = values
        self._graph = graph
        self._last_reads = graph.last_reads()
        with own_settings(device):
            self._functions = {
                layer.name: function_of(layer, graph.input_shapes(layer), device)
                for layer in graph.layers
            }

        widest = max(map(math.prod, graph.shapes.values()))
        # A recurrent layer pays for each of its steps once in every chunk.
        whole = any(layer.kind in (EXTERNAL, "recurrent") for layer in graph.layers)
        cached = device.type == "cpu" and not whole
        self._chunk = math.ceil(_CHUNK_VALUES / widest) if cached else None

    def _run(self, x: Tensor) -> Tensor:
        if self._chunk is not None:
            rows = self._chunk * torch.get_num_threads()
            if len(x) > rows:
                return torch.cat([self._run(part) for part in x.split(rows)])
        graph = self._graph
        values = {INPUT: x.reshape(len(x), *graph.input_shape)}
        for layer in graph.layers:
            inputs = [values[name] for name in layer.inputs]
            values[layer.name] = self._functions[layer.name](*inputs)
            for name in self._last_reads[layer.name]:
                del values[name]
        return values[graph.output].reshape(len(x), math.prod(graph.output_shape))

    def forward(self, x: Tensor) -> Tensor:
        """As `Model.forward`."""
        with own_settings(self.device):
            return self._run(x)

    def linearize(self, x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """As `Model.linearize`."""
        with own_settings(self.device, gradients=True):
            leaf = (x.clone() if x.is_inference() else x.detach()).requires_grad_()
            y = self._run(leaf)

        def pullback(g: Tensor) -> Tensor:
            if not y.requires_grad:
                return torch.zeros_like(leaf)
            with own_settings(self.device):
                return torch.autograd.grad(y, leaf, g, retain_graph=True)[0]

        return y.detach().clone(), pullback


def function_of(layer: Layer, shapes: list[Shape], device: torch.device) -> Function:
    """What a layer computes, as a function of batches on this device."""
    if layer.kind == EXTERNAL:
        return layer.config["module"].on(device)
    weights = {
        key: torch.from_numpy(np.array(w, int if key == "indices" else np.float32)).to(device)
        for key, w in layer.weights.items()
    }
    if layer.kind in _PREPARED:
        return _PREPARED[layer.kind](layer, shapes[0], device, **weights)
    settings = {**weights, **layer.config}
    if layer.kind == "activation":
        function = _ACTIVATIONS[settings.pop("function")]
    else:
        function = _FUNCTIONS[layer.kind]
    return lambda *xs: function(*xs, **settings)


def pad(x: Tensor, widths: Any, value: float = 0.0) -> Tensor:
    """`widths` has a pair for each axis but the batch's."""
    flat = [n for pair in reversed(widths) for n in pair]
    return F.pad(x, flat, value=value) if any(flat) else x


def _as_images(function: Callable[..., Tensor], windows: Windows, fill: float, most: Any) -> Any:
    """One of PyTorch's convolutions or poolings, which pad both sides alike and by up to `most`.

    Its fastest kernels have their channels last in memory, as we do, so moving them to the front
    copies nothing. Those kernels are not 1-D: a sequence is an image one row high.
    """
    even = [min(*pair, limit) for pair, limit in zip(windows.padding, most, strict=True)]
    rest = [(a - n, b - n) for (a, b), n in zip(windows.padding, even, strict=True)]
    is_sequence = len(even) == 1
    strides = windows.strides
    dilation = windows.dilation
    if is_sequence:
        even = [0, *even]
        strides = (1, *strides)
        dilation = (1, *dilation)

    def run(x: Tensor) -> Tensor:
        x = pad(x, [*rest, (0, 0)], fill).contiguous()
        if is_sequence:
            x = x.unsqueeze(1)
        y = function(x.movedim(-1, 1), stride=strides, padding=even, dilation=dilation)
        y = y.movedim(1, -1)
        return y.squeeze(1) if is_sequence else y

    return run


def _cells(x: Tensor, windows: Windows) -> Tensor:
    """A view of each window's values, (n, *output, channels, *window)."""
    x = pad(x, [*windows.padding, (0, 0)])
    sizes = zip(windows.span, windows.strides, windows.dilation, strict=True)
    for axis, (span, stride, gap) in enumerate(sizes, 1):
        x = x.unfold(axis, span, stride)[..., ::gap]
    return x


def _conv(layer: Layer, shape: Shape, device: Any, kernel: Tensor, bias: Tensor) -> Function:
    windows = Windows.of(layer, shape)
    groups = layer.config["groups"]
    plain = _plain_conv(windows, kernel, bias, groups)
    is_thin = len(shape) == 2 and 2 * shape[-1] <= _VECTOR_WIDTH <= len(bias)
    is_ordinary = groups == 1 and windows.strides == (1,) and windows.dilation == (1,)
    if not is_thin or not is_ordinary or max(windows.padding[0]) >= windows.span[0]:
        return plain
    pullback = _thin_pullback(windows, kernel)
    return lambda x: _WithPullback.apply(x, plain, pullback)


def _thin_pullback(windows: Windows, kernel: Tensor) -> Function:
    """The gradient of a first layer on DNA, with several neighbouring places as one's channels."""
    length = windows.size[0]
    before = windows.padding[0][0]
    window, channels, _ = kernel.shape
    width = _VECTOR_WIDTH // channels
    turned = kernel.flip(0).mT
    band = torch.cat([F.pad(turned, (0, 0, 0, 0, n, width - 1 - n)) for n in range(width)], -1)
    # PyTorch pads both sides alike without a copy, so whole tiles are added in front, and dropped.
    front = window - 1 - before
    behind = length - windows.output[0] + before + -length % width
    spare = max(0, math.ceil((behind - front) / width)) * width
    tiles = Windows(windows.output, band.shape[:1], (width,), (1,), ((front + spare,) * 2,))
    conv = _plain_conv(tiles, band, None, 1)
    places = tiles.output[0] * width
    return lambda g: conv(g).reshape(len(g), places, channels)[:, spare : spare + length]


class _WithPullback(torch.autograd.Function):
    """An affine function with a pullback of our own."""

    @staticmethod
    def forward(context: Any, x: Tensor, function: Function, pullback: Function) -> Tensor:
        context.pullback = pullback
        return function(x)

    @staticmethod
    def backward(context: Any, g: Tensor) -> Any:
        return context.pullback(g), None, None


def _plain_conv(windows: Windows, kernel: Tensor, bias: Tensor | None, groups: int) -> Function:
    kernel = kernel[None] if kernel.ndim == 3 else kernel
    kernel = kernel.movedim(-1, 0).contiguous().movedim(-1, 1)
    conv = F.conv2d if kernel.ndim == 4 else F.conv3d

    def run(x: Tensor, **options: Any) -> Tensor:
        return conv(x, kernel, bias, groups=groups, **options)

    return _as_images(run, windows, 0.0, windows.padded)


def _local(layer: Layer, shape: Shape, device: Any, kernel: Tensor, bias: Tensor) -> Function:
    windows = Windows.of(layer, shape)
    rank = len(shape) - 1
    matrices = kernel.movedim(-2, rank).flatten(rank, -2)

    def run(x: Tensor) -> Tensor:
        patches = _cells(x, windows).flatten(rank + 1)
        return torch.einsum("n...i,...io->n...o", patches, matrices) + bias

    return run


def _max_pool(layer: Layer, shape: Shape, device: Any) -> Function:
    windows = Windows.of(layer, shape)
    if windows.is_global:
        return lambda x: x.flatten(1, -2).max(1)[0].reshape(len(x), *windows.output, shape[-1])
    window = (1, *windows.window) if len(shape) == 2 else windows.window
    pool = F.max_pool2d if len(window) == 2 else F.max_pool3d
    most = [n // 2 for n in windows.window]
    return _as_images(lambda x, **options: pool(x, window, **options), windows, -math.inf, most)


def _avg_pool(layer: Layer, shape: Shape, device: Any) -> Function:
    windows = Windows.of(layer, shape)
    rank = len(shape) - 1
    if windows.is_global:
        return lambda x: x.mean(tuple(range(1, rank + 1)), keepdim=True)
    axes = tuple(range(-rank, 0))
    count = _cells(torch.ones(1, *windows.size, 1, device=device), windows).sum(axes)
    return lambda x: _cells(x, windows).sum(axes) / count


def _take(layer: Layer, shape: Shape, device: Any, indices: Tensor) -> Function:
    axis = layer.config["axis"] + 1
    places = as_slice(layer.weights["indices"])
    if places is None:
        return lambda x: x.index_select(axis, indices)
    index = (slice(None),) * axis + (places,)
    return lambda x: x[index]


def _recurrent(layer: Layer, shape: Shape, device: Any, **weights: Tensor) -> Function:
    config = layer.config
    usual = (config["gate"]["function"], config["activation"]["function"], config["state"])
    if config["cell"] in _FUSED and usual == ("sigmoid", "tanh", "hidden"):
        return _fused_recurrent(config["cell"], device, **weights)

    def without_pullback(function: str, **settings: Any) -> Callable[[Tensor], Any]:
        return lambda x: (_ACTIVATIONS[function](x, **settings), None)

    functions = [without_pullback(**config[key]) for key in ("gate", "activation")]
    parts = Parts(weights["recurrent_kernel"], None, weights.get("recurrent_bias"), *functions)
    cell = CELLS[config["cell"]]
    shown = cell.states.index(config["state"])

    def run(x: Tensor) -> Tensor:
        drives = torch.einsum("npc,bcu->pbnu", x, weights["kernel"]) + weights["bias"][:, None]
        state = (torch.zeros_like(drives[0, 0]),) * len(cell.states)
        outputs = []
        for drive in drives:
            state, _ = cell.step(parts, drive, *state)
            outputs.append(state[shown])
        return torch.stack(outputs, 1)

    return run


# PyTorch's own layers, and which of dimer's blocks of weights each takes in turn.
_FUSED = {"lstm": (torch.nn.LSTM, [0, 1, 3, 2]), "gru_reset_after": (torch.nn.GRU, [1, 0, 2])}


def _fused_recurrent(cell: str, device: Any, **weights: Tensor) -> Function:
    """The module stays in training mode, without which cuDNN gives no gradient."""
    kind, order = _FUSED[cell]
    _, channels, units = weights["kernel"].shape
    # On the meta device, no random numbers are drawn for the first weights.
    module = kind(channels, units, batch_first=True, device="meta").to_empty(device=device)
    hidden_bias = torch.zeros_like(weights["bias"])
    hidden_bias[-1] = weights.get("recurrent_bias", 0)
    module.requires_grad_(False).load_state_dict(
        {
            "weight_ih_l0": weights["kernel"][order].mT.flatten(0, 1),
            "weight_hh_l0": weights["recurrent_kernel"][order].mT.flatten(0, 1),
            "bias_ih_l0": weights["bias"][order].flatten(),
            "bias_hh_l0": hidden_bias[order].flatten(),
        }
    )
    return lambda x: module(x)[0]


def _layer_norm(x: Tensor, axes: Shape, epsilon: float) -> Tensor:
    variance, mean = torch.var_mean(x, [axis + 1 for axis in axes], correction=0, keepdim=True)
    return (x - mean) * (variance + epsilon).rsqrt()


def _add(*xs: Tensor, factors: tuple[float, ...]) -> Tensor:
    total = xs[0] if factors[0] == 1 else factors[0] * xs[0]
    for x, factor in zip(xs[1:], factors[1:], strict=True):
        total = torch.add(total, x, alpha=factor)
    return total


def _relu(x: Tensor, slope: float, cap: float | None, threshold: float) -> Tensor:
    if cap is None and not threshold:
        return F.leaky_relu(x, slope) if slope else F.relu(x)
    y = torch.where(x > threshold, x, 0).clamp(max=math.inf if cap is None else cap)
    return y + slope * (x - threshold).clamp(max=0)


def _sqrt(x: Tensor) -> Tensor:
    """With the slope 0 at 0, as in NumPy's engine."""
    return torch.where(x == 0, 0, torch.where(x == 0, 1, x).sqrt())


def _signed_log1p(x: Tensor) -> Tensor:
    """PyTorch's sign and abs would lose the slope at 0, which is where most counts are."""
    sign = torch.where(x < 0, -1.0, 1.0)
    return sign * (sign * x).log1p()


_ACTIVATIONS: dict[str, Function] = {
    **{name: getattr(F, name) for name in ("elu", "selu", "softplus", "softsign", "mish", "gelu")},
    **{name: getattr(torch, name) for name in ("sigmoid", "tanh", "log", "square", "abs", "erf")},
    "relu": _relu,
    "clip": lambda x, low, high: x if low is high is None else x.clamp(low, high),
    "hard_sigmoid": lambda x, slope, offset: F.hardtanh(slope * x + offset, 0, 1),
    "exponential": torch.exp,
    "signed_log1p": _signed_log1p,
    "sqrt": _sqrt,
    "reciprocal": torch.reciprocal,
    "power": torch.pow,
    "softshrink": lambda x, threshold: F.softshrink(x, threshold),
    "swish": F.silu,
    "hard_swish": F.hardswish,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
}
# Each takes a layer's inputs, and its weights and settings by name.
_FUNCTIONS: dict[str, Function] = {
    "dense": lambda x, kernel, bias: F.linear(x, kernel.T, bias),
    "affine": lambda x, scale, shift: torch.addcmul(shift, x, scale),
    "prelu": lambda x, slope: torch.where(x > 0, x, slope * x),
    "layer_norm": _layer_norm,
    "softmax": lambda x, axis, log: x.log_softmax(axis + 1) if log else x.softmax(axis + 1),
    "reshape": lambda x, shape: x.reshape(len(x), *shape),
    "permute": lambda x, order: x.permute(0, *(axis + 1 for axis in order)),
    "pad": pad,
    "concatenate": lambda *xs, axis: torch.cat(xs, axis + 1),
    "add": _add,
    "matmul": torch.matmul,
    "multiply": lambda *xs: reduce(torch.mul, xs),
    # Of equal inputs the first takes the gradient.
    "maximum": lambda *xs: reduce(lambda a, b: torch.where(a >= b, a, b), xs),
    "minimum": lambda *xs: reduce(lambda a, b: torch.where(a <= b, a, b), xs),
    "constant": lambda x, value: value.expand(len(x), *value.shape),
}
# Each makes the function from a layer, its input's shape, the device and its weights.
_PREPARED: dict[str, Callable[..., Function]] = {
    "conv": _conv,
    "local": _local,
    "max_pool": _max_pool,
    "avg_pool": _avg_pool,
    "take": _take,
    "recurrent": _recurrent,
}
