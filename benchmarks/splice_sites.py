"""SpliceAI, and annotated splice sites of human genes to explain with it.

The weights are those of `pip install --no-deps spliceai` (Jaganathan et al. 2019). The genes are
GenBank records, from Debian's package emboss-test.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import dimer

GENES = Path("/usr/share/EMBOSS/test/genbank/gbpri1.seq")
# The beta-globin region, thymidylate synthase, and FOS.
RECORDS = ("HUMHBB", "HUMTS1", "HUMFOS")
# SpliceAI's scores for a base, in their order.
KINDS = ("neither", "acceptor", "donor")
# SpliceAI reads this many bases on each side of those that it scores.
FLANK = 5000


def is_at_hand() -> bool:
    """Whether the weights and the genes are installed."""
    return find_spec("spliceai") is not None and GENES.exists()


def spliceai(length: int = 2 * FLANK + 1, fold: int = 1) -> dimer.Model:
    """One of SpliceAI's five networks, from (length, 4) to 3 scores for each base in the middle."""
    [folder] = find_spec("spliceai").submodule_search_locations
    return dimer.load_model(Path(folder, "models", f"spliceai{fold}.h5"), input_shape=(length, 4))


def sites(width: int) -> pd.DataFrame:
    """Each annotated site's name and kind, and the bases that have it as number `width // 2`."""
    from Bio import SeqIO

    rows = []
    for record in SeqIO.parse(GENES, "genbank"):
        if record.name not in RECORDS:
            continue
        for feature in record.features:
            exons = feature.location.parts
            if feature.type != "CDS" or feature.location.strand != 1:
                continue
            donors = [("donor", exon.end - 1) for exon in exons[:-1]]
            acceptors = [("acceptor", exon.start) for exon in exons[1:]]
            for kind, place in donors + acceptors:
                start = int(place) - width // 2
                bases = str(record.seq[max(start, 0) : start + width])
                if len(bases) == width and start >= 0:
                    rows.append((f"{record.name}:{place + 1}", kind, bases))
    return pd.DataFrame(rows, columns=["site", "kind", "bases"]).drop_duplicates("site")


def padded(bases: list[str], length: int) -> dimer.Dataset:
    """The sequences with N on both sides, so that their middle is the first base to be scored."""
    left = FLANK - len(bases[0]) // 2
    texts = [("N" * left + each).ljust(length, "N") for each in bases]
    return dimer.genomics.read_sequences(texts).replace(ids=np.arange(len(texts)))
