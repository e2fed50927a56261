"""What the commands say of a dataset, a model, its regions and its rules."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dimer.cli.outputs import spelled_sets
from dimer.data.dataset import Dataset
from dimer.errors import listing

if TYPE_CHECKING:
    from dimer.logic.rules import Rules
    from dimer.network import Model
    from dimer.result.result import Result

_MOST_ROWS = 40
_WIDEST = 60
_MOST_INPUTS = 8


def describe_data(data: Dataset) -> None:
    """Its size, labels, ids and axes, and what was dropped."""
    print(repr(data).replace(" (see .dropped)", ""))
    print(f"ids: {listing(data.ids, 4)}")
    for name, values in data.axes.items():
        if values.dtype.kind in "iuf":
            print(f"{name}: {values[0]} to {values[-1]}")
        else:
            print(f"{name}: {listing(values, 12)}")
    if data.info is not None and len(data.info.columns):
        print(f"columns: {listing(data.info.columns, 20)}")
    if data.dropped is not None:
        for reason, count in data.dropped["reason"].value_counts().items():
            print(f"dropped {count:,}: {reason}")


def describe_variants(variants: pd.DataFrame) -> None:
    """How many variants a file holds, on which chromosomes, and the first few."""
    print(f"Variants: {len(variants):,}, with a row for each alternative allele")
    print(f"chrom: {listing(variants['chrom'].unique(), 12)}\n")
    print(as_text(variants.head()))


def describe_model(model: "Model", layers: bool = True) -> None:
    """Its layers, and what `train` measured of it."""
    lines = repr(model).splitlines()
    brief = [line for line in lines if line.startswith(("Model with", "classes:", "tasks:"))]
    print("\n".join(lines if layers else brief))
    figures = {name: value for name, value in model.metrics.items() if isinstance(value, float)}
    p_value = figures.pop("signal_p_value", None)
    for name in {"auc", "correlation"} & figures.keys():
        low = figures.pop(f"{name}_low", np.nan)
        high = figures.pop(f"{name}_high", np.nan)
        interval = f" (95% interval {low:.3f} to {high:.3f})" if np.isfinite(low) else ""
        print(f"held out: {name} {figures.pop(name):.3f}{interval}")
    if figures:
        print("held out:", ", ".join(f"{name} {value:.3g}" for name, value in figures.items()))
    if p_value is not None:
        verdict = "beats chance" if p_value < 0.05 else "is not shown to beat chance"
        print(f"On examples that it never saw, the net {verdict} (p = {p_value:.2g}).")
    each = zip(model.classes, model.metrics.get("label_p_values", ()), strict=False)
    unshown = [label for label, own in each if own >= 0.05]
    if unshown:
        print(f"It is not shown to tell these from their rivals: {listing(unshown, 20)}.")


def largest_regions(regions: pd.DataFrame, epsilon: float) -> str:
    """The first few regions of each label, to print."""
    rows = regions[regions["epsilon"] == epsilon].groupby("label", sort=False).head(4)
    if rows.empty:
        return f"There are no regions at ε = {epsilon:g}."
    for edge in ("from", "to"):
        if f"{edge}_low" in rows:
            ranges = zip(rows[edge], rows[f"{edge}_low"], rows[f"{edge}_high"], strict=True)
            rows = rows.assign(**{edge: [f"{at} ({low} to {high})" for at, low, high in ranges]})
    shown = ["label", "example", "track", "from", "to", "direction", "against", "inputs"]
    rows = rows.filter([*shown, "share", "difference", "q_value"])
    return f"The largest regions at ε = {epsilon:g}:\n{as_text(rows)}"


def strongest_inputs(result: "Result", epsilon: float) -> str:
    """The columns of a table that help each label most, to print."""
    kept = result.select(epsilon=epsilon).features
    if kept.empty:
        return f"No input is kept at ε = {epsilon:g}."
    lines = [f"The inputs with the highest scores at ε = {epsilon:g}:"]
    for label, rows in kept.groupby("label", sort=False, observed=True):
        names = rows.sort_values("score", ascending=False)[next(iter(result.axes))].tolist()
        more = f" and {len(names) - _MOST_INPUTS:,} more" if len(names) > _MOST_INPUTS else ""
        lines.append(f"{label}: {', '.join(map(str, names[:_MOST_INPUTS]))}{more}")
    return "\n".join(lines)


def describe_rules(rules: "Rules", note: str = "") -> None:
    """The rules, and then what unseen examples say of them, or the motifs that work as pairs."""
    listed = repr(rules)
    print(f"{listed}\n")
    if "..." in listed:
        print("The table of rules has them all in full.\n")
    if note:
        print(f"{note}\n")
    if rules.settings.get("tested"):
        shown = ["label", "parts", "verdict", "unseen", "label_share", "other_share", "q_value"]
        for title, sets in (("sets of the rules", rules.sets), ("sets left out", rules.refuted)):
            if len(sets):
                print(f"The {title}:\n{as_text(spelled_sets(sets).filter(shown))}\n")
    if rules.settings["kind"] == "sequences":
        partners = rules.partners()
        clear = partners[partners["q_value"] < 0.05].drop(columns=["share", "p_value"])
        if len(clear):
            print(f"The pairs of motifs with q < 0.05:\n{as_text(clear)}\n")


def as_text(table: pd.DataFrame) -> str:
    """A table's first rows, to print."""
    shown = table.head(_MOST_ROWS)
    lines = shown.to_string(index=False, float_format="{:.3g}".format, max_colwidth=_WIDEST)
    more = len(table) - len(shown)
    return f"{lines}\n… and {more:,} more" if more else lines
