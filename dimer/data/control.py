"""The control of genomic tracks: the unchanged genes, which every other label is set against."""

from typing import Any

import numpy as np

CONTROL = "unchanged"


def is_control(labels: Any) -> np.ndarray:
    """Which of these labels, of any type, are the control's."""
    return np.asarray(labels, object) == CONTROL


def has_control(data: Any) -> bool:
    """Whether a Dataset holds tracks, and some of its examples have the label ``unchanged``."""
    return data.kind == "tracks" and data.y is not None and bool(is_control(data.y).any())
