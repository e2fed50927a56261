"""From annotations, tracks, expression tables and DNA to datasets, and back to the genome."""

from importlib import import_module
from typing import Any

# Imported on first use, so that a process that only bins a bigWig never loads pandas.
_HOMES = {
    "read_genes": ".genes",
    "read_schema": ".opening",
    "IntervalSchema": ".schemas",
    "ExpressionSchema": ".schemas",
    "build_dataset": ".build",
    "differential_labels": ".labels",
    "expression_labels": ".labels",
    "fold_change_labels": ".labels",
    "read_matrix": ".matrix",
    "read_sequences": ".sequences",
    "motifs": "dimer.api.motifs",
    "Motifs": "dimer.api.motifs",
    "split_by_chromosome": "dimer.data.splits",
    "chromosome_folds": "dimer.data.splits",
    "simulate_g1e": ".simulate",
    "simulate_sequences": ".simulate",
    "planted": ".simulate",
    "regions": ".merging",
    "runs": ".bases",
    "write_bed": ".export",
    "write_bedgraph": ".export",
    "write_fasta": ".export",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
