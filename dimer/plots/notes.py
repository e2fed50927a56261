"""What every figure says of how its result was made."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from dimer.result.result import Result


def verb_of(result: "Result") -> str:
    """What an open gate does to its input."""
    return "removed" if result.question == "necessary" else "kept"


def side_of(result: "Result") -> str | None:
    """The side of the baseline to which the features were confined, if any."""
    direction = result.tasks.gate_map.direction
    if direction is None:
        return None
    return "above" if direction == "up" else "below"


def provenance(result: "Result") -> list[str]:
    """What any figure should say: simulated data, a direction, and how well the model does."""
    notes = []
    if result.attrs.get("simulated"):
        notes.append("Simulated data.")
    side = side_of(result)
    if side:
        notes.append(f"Only inputs {side} the baseline could be {verb_of(result)}.")
    metrics = result.model.metrics if result.model else {}
    for key, name in (("auc", "AUC"), ("correlation", "correlation")):
        if np.isfinite(metrics.get(key, np.nan)):
            notes.append(_held_out(metrics, key, name))
    return notes


def _held_out(metrics: dict[str, Any], key: str, name: str) -> str:
    text = f"Held-out {name} {metrics[key]:.2f}"
    low = metrics.get(f"{key}_low", np.nan)
    high = metrics.get(f"{key}_high", np.nan)
    if np.isfinite(low):
        text += f" (95% interval {low:.2f} to {high:.2f})"
    if "examples" in metrics:
        text += f" on {metrics['examples']:,} examples"
    linear = metrics.get(f"linear_{key}", np.nan)
    if np.isfinite(linear):
        text += f"; linear model {linear:.2f}"
    return f"{text}."
