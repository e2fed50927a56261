"""From annotations, tracks, expression tables and DNA to datasets, and back to the genome."""

from importlib import import_module
from typing import Any

# Imported on first use, so that a process that only bins a bigWig never loads pandas.
_HOMES = {
    "read_genes": ".io.genes",
    "read_schema": ".io.opening",
    "IntervalSchema": ".io.schemas",
    "ExpressionSchema": ".io.schemas",
    "build_dataset": ".tracks.build",
    "differential_labels": ".tracks.labels",
    "expression_labels": ".tracks.labels",
    "fold_change_labels": ".tracks.labels",
    "read_matrix": ".tracks.matrix",
    "read_sequences": ".sequences.sequences",
    "read_variants": ".variants.reading",
    "variant_effects": ".variants.effects",
    "variant_motifs": ".variants.motifs",
    "motifs": "dimer.api.motifs",
    "Motifs": "dimer.api.motifs",
    "split_by_chromosome": "dimer.data.splits",
    "chromosome_folds": "dimer.data.splits",
    "simulate_g1e": ".simulate",
    "simulate_sequences": ".simulate",
    "planted": ".simulate",
    "regions": ".tracks.merging",
    "runs": ".sequences.bases",
    "write_bed": ".export",
    "write_bedgraph": ".export",
    "write_fasta": ".export",
    "write_table": "dimer.files.text",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
