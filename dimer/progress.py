"""The progress bar that all long work shows."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

from tqdm import tqdm

# The bars that are not hidden, each with the passes of the network since it was made.
_PASSES: WeakKeyDictionary[tqdm, int] = WeakKeyDictionary()


def progress_bar(progress: bool | None, unit: str, steps: Any = None, total: Any = None) -> tqdm:
    """A bar; by default, only in a terminal or notebook, once the work has taken two seconds."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    # Where `disable` is not passed, tqdm's own TQDM_DISABLE has the last word.
    hidden = {} if progress or (progress is None and watched) else {"disable": True}
    bar = tqdm(
        steps,
        total=total,
        unit=f" {unit}",
        delay=0 if progress else 2,
        leave=bool(progress),
        # The bar is also drawn between steps, which must not count as a change of pace.
        miniters=0,
        smoothing=0,
        **hidden,
    )
    if not bar.disable:
        _PASSES[bar] = 0
    return bar


def count_passes(inputs: int) -> None:
    """Show on the open bars that so many more inputs have passed through the network."""
    if not _PASSES:
        return
    with tqdm.get_lock():
        for bar in list(_PASSES):
            _PASSES[bar] += inputs
            bar.set_postfix_str(f"{_PASSES[bar]:,} passes", refresh=False)
            bar.update(0)
