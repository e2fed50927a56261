"""Whether labels that are set against a control give the known biology, and nothing from noise."""

from pathlib import Path

import pandas as pd

from benchmarks import regions


def run(data: Path | None, quick: bool) -> dict[str, pd.DataFrame]:
    """Every table of this benchmark."""
    if data is None:
        return {}
    seeds, runs = (2, 4) if quick else (10, 100)
    genes = regions.dexamethasone(data, *regions.WIDE)
    return {
        "GR against unchanged genes": regions.against_control(data, seeds),
        "GATA1 and TAL1 against control factors": regions.known_biology(data, seeds),
        "Shuffled labels, with a control": regions.shuffled(genes, runs),
    }
