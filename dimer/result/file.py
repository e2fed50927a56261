"""A result in HDF5. Checkpoints hold its features alone."""

import json
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np

from dimer.data.dataset import Dataset
from dimer.files import storage
from dimer.network import Model
from dimer.problem.baselines.choices import Baselines, Shuffles
from dimer.problem.features import FIGURES, STATUSES, FeatureTable, LastLP, no_lps
from dimer.problem.gates import DIRECTIONS, TILED_AXES, GateMap
from dimer.problem.shuffling.places import FIRST_RULE, Places
from dimer.problem.shuffling.shuffled import MOST_SHUFFLES
from dimer.problem.targets import QUESTIONS
from dimer.problem.tasks import MODES, Tasks

if TYPE_CHECKING:
    from dimer.result.result import Result

_ENTRIES = ("number", "gate", "score")
_OF_LPS = ("height", "end", "length", "value", "gate")
_LAYOUT = ("group", "names", "prices", "within")
# The figures of a file that does not list its own.
_UNORDERED = (
    *FIGURES,
    "probability",
    "cross_entropy",
    "reference_cross_entropy",
    "price",
    "n_pairs",
)


class Stored(NamedTuple):
    """What a file holds of a result."""

    tasks: Tasks
    epsilons: np.ndarray
    found: FeatureTable
    model: Model | None
    settings: dict[str, Any]


def write(file: h5py.Group, result: "Result") -> None:
    """Store all that a result holds."""
    tasks = result.tasks
    if tasks.of_variants or tasks.gate_map.tile:
        file.attrs["version"] = storage.RESULT_VERSION
    file.attrs["mode"] = tasks.mode
    file.attrs["settings"] = storage.to_json(result.settings)
    file["epsilons"] = result.epsilons
    if isinstance(tasks.baselines, Shuffles):
        file.attrs["shuffles"] = storage.to_json([tasks.baselines.seed, tasks.baselines.count])
        file.attrs["shuffle_rule"] = tasks.baselines.places.rule
    else:
        file["baselines"] = tasks.baselines.stacks
    storage.write_column(file, "labels", tasks.labels)
    tasks.references.write(file.create_group("references"))
    parts = {name: getattr(tasks.gate_map, name) for name in _LAYOUT}
    parts = {name: values for name, values in parts.items() if values is not None}
    storage.write_columns(file, "layout", parts)
    if tasks.gate_map.direction:
        file.attrs["direction"] = tasks.gate_map.direction
    if tasks.gate_map.tile:
        file.attrs["tile"] = tasks.gate_map.tile
    write_features(file, result.found)
    arrays = {
        "counts": tasks.counts,
        "errors": tasks.errors,
        "found/spread": tasks.spread,
        "control_error": tasks.control_error,
    }
    file.update({name: values for name, values in arrays.items() if values is not None})
    if tasks.seen is not None:
        storage.write_column(file, "seen", tasks.seen)
    if tasks.checksums is not None and tasks.groups is not None:
        file["checksums"] = tasks.checksums
        storage.write_column(file, "groups", tasks.groups)
    if result.model is not None and result.model.graph is not None:
        result.model.write(file.create_group("model"))


def read(file: h5py.Group) -> Stored:
    """The inverse of `write`."""
    settings = {"question": "sufficient"} | json.loads(file.attrs["settings"])
    tasks = _read_tasks(file, settings)
    epsilons = storage.read_array(file["epsilons"])
    found = read_features(file)
    known = settings["question"] in QUESTIONS and "method" in settings
    if not (known and _fits_together(tasks, epsilons, found)):
        raise ValueError("its parts do not fit together")
    model = Model.read(file["model"]) if "model" in file else None
    return Stored(tasks, epsilons, found, model, settings)


def _read_tasks(file: h5py.Group, settings: dict[str, Any]) -> Tasks:
    def optional(name: str) -> np.ndarray | None:
        return storage.read_array(file[name]) if name in file else None

    mode = str(file.attrs["mode"])
    references = Dataset.read(file["references"])
    layout = storage.read_columns(file["layout"])
    gate_map = GateMap(
        group=layout.get("group"),
        names=layout.get("names"),
        prices=layout.get("prices"),
        within=layout.get("within"),
        direction=file.attrs.get("direction"),
        removes=settings["question"] == "necessary",
        tile=int(file.attrs["tile"]) if "tile" in file.attrs else None,
    )
    name = settings["baseline"]
    if name == "paired" and mode != "example":
        # The paired baselines of averages and cohorts are kept as each label's mean.
        name = "array"
    baselines: Baselines | Shuffles
    if "shuffles" in file.attrs:
        rule = int(file.attrs.get("shuffle_rule", FIRST_RULE))
        places = Places.of(references.axes, gate_map.within, rule)
        seed, count = json.loads(file.attrs["shuffles"])
        baselines = Shuffles(places, int(seed), int(count))
    else:
        baselines = Baselines(name, storage.read_array(file["baselines"]))
    return Tasks(
        mode=mode,
        labels=storage.read_column(file["labels"]),
        references=references,
        baselines=baselines,
        gate_map=gate_map,
        counts=optional("counts"),
        errors=optional("errors"),
        seen=storage.read_column(file["seen"]) if "seen" in file else None,
        spread=optional("found/spread"),
        checksums=optional("checksums"),
        groups=storage.read_column(file["groups"]) if "groups" in file else None,
        control_error=optional("control_error"),
    )


def write_features(file: h5py.Group, features: FeatureTable) -> None:
    """Store the figures, the open gates and the last LPs."""
    group = file.create_group("found")
    group.attrs["figures"] = storage.to_json(list(features.figures))
    group.update(features.figures | {name: getattr(features, name) for name in _ENTRIES})
    if any(features.lps):
        _write_lps(file.create_group("lps"), features.lps)


def read_features(file: h5py.Group) -> FeatureTable:
    """The inverse of `write_features`."""
    group = file["found"]
    names = json.loads(group.attrs["figures"]) if "figures" in group.attrs else _UNORDERED
    figures = {name: storage.read_array(group[name]) for name in (*names, *FIGURES)}
    lps = _read_lps(file["lps"]) if "lps" in file else no_lps(len(figures["area"]))
    number, gate, score = (storage.read_array(group[name]) for name in _ENTRIES)
    return FeatureTable(figures, number, gate, score, lps)


def _write_lps(group: h5py.Group, lps: np.ndarray) -> None:
    """As one sparse matrix: for each LP, a line of its centre and reach, and one for each row."""
    from scipy import sparse

    kept = [lp for lp in lps if lp]
    lines = [sparse.vstack([lp.centre[None], sparse.csr_array(lp.rows)], "csr") for lp in kept]
    group["height"] = [len(lp.need) + 1 if lp else 0 for lp in lps]
    group["end"] = np.concatenate([np.r_[lp.radius, lp.need] for lp in kept])
    group["length"] = np.concatenate([np.diff(matrix.indptr) for matrix in lines])
    group["value"] = np.concatenate([matrix.data for matrix in lines])
    group["gate"] = np.concatenate(
        [
            m.indices if lp.gates is None else lp.gates[m.indices]
            for m, lp in zip(lines, kept, strict=True)
        ],
        dtype=np.int32,
    )


def _read_lps(group: h5py.Group) -> np.ndarray:
    from scipy import sparse

    stored = {name: storage.read_array(group[name]) for name in _OF_LPS}
    end = stored["end"]
    starts = np.r_[0, stored["length"].cumsum()]
    lines = sparse.csr_array((stored["value"], stored["gate"], starts))
    lines.check_format()
    lps = no_lps(len(stored["height"]))
    for row, (first, stop) in enumerate(pairwise(np.r_[0, stored["height"].cumsum()])):
        if stop > first:
            lps[row] = LastLP(
                rows=lines[first + 1 : stop],
                need=end[first + 1 : stop],
                centre=lines[first : first + 1].toarray()[0],
                radius=end[first],
            )
    return lps


def _has_its_tiles(tasks: Tasks) -> bool:
    """Whether the data can be cut into tiles, if it is; and a sequence's gates are its tiles."""
    tile = tasks.gate_map.tile
    if tile is None:
        return True
    if tile < 1 or tasks.references.kind not in TILED_AXES:
        return False
    return not tasks.in_tiles or tasks.gate_count == len(tasks.references.axes["position"][::tile])


def _fits_together(tasks: Tasks, epsilons: np.ndarray, found: FeatureTable) -> bool:
    """Whether all shapes agree and all indices are in range, so that no later call can trip."""
    count = tasks.baselines.count
    stacks = tasks.baselines.stacks if isinstance(tasks.baselines, Baselines) else None
    size = tasks.inputs
    features = len(tasks) * len(epsilons)
    entries = (int(found.figures["n_gates"].sum()),)
    owners = len(tasks) if tasks.baselines.name == "paired" else len(tasks.labels)
    shapes = [
        *((values, (features,)) for values in found.figures.values()),
        *((values, entries) for values in (found.number, found.gate, found.score)),
        (tasks.spread, (len(tasks), size)),
        (epsilons, (len(epsilons),)),
        (tasks.checksums, None if tasks.seen is None else tasks.seen.shape),
        (tasks.control_error, (size,)),
        (tasks.counts, (len(tasks.labels),)),
        (tasks.errors, (len(tasks.labels), size)),
        (stacks, (1 if stacks is None or len(stacks) == 1 else owners, count, size)),
        (tasks.gate_map.group, (size,)),
        (tasks.gate_map.prices, (tasks.gate_count,)),
    ]
    indices = [
        (found.figures["status"], len(STATUSES)),
        (found.figures["n_gates"], tasks.gate_count + 1),
        (found.number, tasks.gate_count),
        (tasks.label_numbers(slice(None)), len(tasks.labels)),
        (tasks.gate_map.group, size),
        (stacks if tasks.baselines.name == "shuffle" else None, size),
    ]
    return (
        tasks.mode in MODES
        and tasks.gate_map.direction in (None, *DIRECTIONS)
        and _has_its_tiles(tasks)
        and len(found.lps) == features
        and all(lp is None or lp.rows.shape[1] <= tasks.gate_count for lp in found.lps)
        and (tasks.gate_map.within is None or tasks.gate_map.within.shape == (size,))
        and features * count * size > 0
        and (stacks is not None or count <= MOST_SHUFFLES)
        and (tasks.gate_map.names is None or len(tasks.gate_map.names) == tasks.gate_count)
        and all(a is None or (a.shape == shape and a.dtype.kind in "iuf") for a, shape in shapes)
        and all(
            a is None or (a.dtype.kind == "i" and ((a >= 0) & (a < n)).all()) for a, n in indices
        )
    )
