"""The settings under which dimer calls PyTorch, whatever the caller's own are.

Autocast, TF32 and the default dtype change what a network computes, and `no_grad` and
`inference_mode` take its gradient away. Every call into PyTorch is made within `own_settings`.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

_UNROUNDED = ("ieee", "none")


@contextmanager
def own_settings(device: torch.device, *, gradients: bool = False) -> Iterator[None]:
    """Compute in each tensor's full precision, and put the caller's settings back afterwards."""
    with ExitStack() as stack:
        stack.enter_context(_PROCESS)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        for kind in {"cpu", device.type}:
            if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        yield


class _ProcessSettings:
    """The settings that threads share. The first to enter sets them, and the last restores them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.callback(torch.set_default_dtype, torch.get_default_dtype())
                torch.set_default_dtype(torch.float32)
                _turn_off_tf32(self._undo)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


def _turn_off_tf32(undo: ExitStack) -> None:
    """PyTorch has two sets of switches for this, and raises an error where they disagree."""
    switches = _precision_switches()
    for switch in switches:
        undo.callback(_restore, switch, switch.fp32_precision)
    # The older switches cannot be read once the caller has used the newer ones.
    with suppress(RuntimeError):
        precision = torch.get_float32_matmul_precision()
        if precision != "highest":
            undo.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")
    with suppress(RuntimeError):
        if torch.backends.cudnn.allow_tf32:
            torch.backends.cudnn.allow_tf32 = False
            undo.callback(setattr, torch.backends.cudnn, "allow_tf32", True)
    for switch in switches:
        if switch.fp32_precision not in _UNROUNDED:
            switch.fp32_precision = "ieee"


def _precision_switches() -> list[Any]:
    """The switches for each kind of operation, which came with PyTorch 2.9."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        return []
    on_gpu = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
    on_cpu = [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
    return on_gpu + on_cpu


def _restore(switch: Any, precision: str) -> None:
    # A switch at "none" follows its backend's, and shows that one's value.
    switch.fp32_precision = "none"
    if switch.fp32_precision != precision:
        switch.fp32_precision = precision


_PROCESS = _ProcessSettings()
