"""The pairs of motifs that cooperate, or stand in for each other, across many sequences."""

import numpy as np
import pandas as pd

_VOTES = {"cooperate": 1, "stand in": -1}
_KEYS = ["label", "first", "second"]
_FIGURES = ["relation", "n_sequences", "n_together", "share", "spacing", "spacing_iqr"]


def partner_table(parts: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """See `Rules.partners`."""
    from scipy.stats import binom, false_discovery_control

    columns = [*_KEYS, *_FIGURES, "p_value", "q_value"]
    if pairs.empty:
        return pd.DataFrame(columns=columns)
    sites = _site_pairs(parts, pairs)
    # A sequence has one vote, however many copies it has, so that the votes are independent.
    votes = np.sign(sites.groupby([*_KEYS, "example"], sort=False)["vote"].sum())
    tally = pd.DataFrame({"n_together": 1, "for": votes > 0, "against": votes < 0})
    table = tally.groupby(_KEYS, sort=False).sum()
    table = table[table["for"] + table["against"] > 0]
    cooperates = table["for"] >= table["against"]
    table["relation"] = np.where(cooperates, "cooperate", "stand in")
    table["n_sequences"] = table[["for", "against"]].max(axis=1)
    table["share"] = table["n_sequences"] / table["n_together"]

    related = sites.merge(table["relation"].reset_index(), on=[*_KEYS, "relation"])
    distance = related.groupby(_KEYS, sort=False)["distance"]
    table["spacing"] = distance.median()
    table["spacing_iqr"] = distance.quantile(0.75) - distance.quantile(0.25)

    # Noise would give either relation as often as the other.
    one_side = binom.sf(table["n_sequences"] - 1, table["for"] + table["against"], 0.5)
    table["p_value"] = np.minimum(2 * one_side, 1)
    table["q_value"] = false_discovery_control(table["p_value"])
    table = table.sort_values(["p_value", "n_sequences"], ascending=[True, False], kind="stable")
    return table.reset_index()[columns]


def _site_pairs(parts: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """Each pair of sites, with their families in alphabetical order and their distance."""
    index = pd.MultiIndex.from_frame(parts[["example", "part"]])
    sides = [pd.MultiIndex.from_frame(pairs[["example", side]]) for side in ("first", "second")]
    rows = np.array([index.get_indexer(side) for side in sides])
    family = np.sort(parts["family"].to_numpy(object)[rows], axis=0)
    middle = ((parts["from"] + parts["to"]) / 2).to_numpy()[rows]
    table = pairs[["label", "example", "relation"]].assign(
        first=family[0],
        second=family[1],
        distance=np.abs(middle[1] - middle[0]),
        vote=pairs["relation"].map(_VOTES).fillna(0),
    )
    # The rest of a sequence has no family.
    return table[table["first"] != ""]
