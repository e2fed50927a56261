"""The level above which a track counts as having a peak."""

import numpy as np

# A track that fewer than this share of the genes lack has a background, as read coverage does.
_LACKING = 0.02
# Its peaks are told from that background only if they are at least so many times as high.
_PEAK_OVER_BACKGROUND = 2.5


def background_levels(heights: np.ndarray, is_empty: np.ndarray) -> np.ndarray:
    """Each track's level, or 0 where any signal counts. Both arguments are (genes, tracks)."""
    levels = np.zeros(heights.shape[1])
    for track in np.flatnonzero(is_empty.mean(axis=0) < _LACKING):
        levels[track] = _otsu(heights[:, track])
    return levels


def _otsu(heights: np.ndarray) -> float:
    """The cut that best parts low from high values, by Otsu's method; 0 if all are alike."""
    # On the scale of square roots, counts of any size are about equally noisy.
    roots = np.sqrt(np.sort(heights).clip(min=0), dtype=float)
    below = np.arange(1, len(roots))
    low = roots.cumsum()[:-1] / below
    high = roots[::-1].cumsum()[::-1][1:] / below[::-1]
    if len(below):
        cut = np.argmax(below * below[::-1] * (high - low) ** 2)
        if high[cut] ** 2 > _PEAK_OVER_BACKGROUND * low[cut] ** 2:
            return (roots[cut] ** 2 + roots[cut + 1] ** 2) / 2
    return 0.0
