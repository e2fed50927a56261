"""Dates, missing values and pandas' other types, in forms that come back as they went in.

pandas is imported only where such a value turns up, since opening a model can do without it.
"""

import datetime
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

_TYPE = "dimer.type"
_ISO = {"datetime": datetime.datetime, "date": datetime.date, "time": datetime.time}


def dumps(value: Any) -> str:
    """JSON, in which each value that JSON lacks is an object that names its type."""
    return json.dumps(value, default=_described)


def loads(text: str) -> Any:
    """The inverse of `dumps`."""
    return json.loads(text, object_hook=_restored if _TYPE in text else None)


def _described(value: Any) -> Any:
    import pandas as pd

    def typed(name: str, *arguments: Any) -> dict[str, Any]:
        return {_TYPE: name, "value": arguments}

    if isinstance(value, np.datetime64 | np.timedelta64):
        value = pd.Timestamp(value) if value.dtype.kind == "M" else pd.Timedelta(value)
    if value is pd.NA or value is pd.NaT:
        return typed("NA" if value is pd.NA else "NaT")
    if isinstance(value, pd.Timestamp):
        return typed("Timestamp", value.isoformat())
    if isinstance(value, datetime.timedelta):
        name = "Timedelta" if isinstance(value, pd.Timedelta) else "timedelta"
        return typed(name, str(pd.Timedelta(value)))
    if isinstance(value, pd.Period):
        return typed("Period", value.ordinal, value.freqstr)
    if isinstance(value, pd.Interval):
        return typed("Interval", value.left, value.right, value.closed)
    for name, kind in _ISO.items():
        if isinstance(value, kind):
            return typed(name, value.isoformat())  # type: ignore[attr-defined]
    if isinstance(value, bytes):
        return typed("bytes", value.hex())
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _restored(item: dict[str, Any]) -> Any:
    if _TYPE not in item:
        return item
    import pandas as pd

    makers: dict[str, Any] = {
        "NA": lambda: pd.NA,
        "NaT": lambda: pd.NaT,
        "Timestamp": pd.Timestamp,
        "Timedelta": pd.Timedelta,
        "timedelta": lambda text: pd.Timedelta(text).to_pytimedelta(),
        "Period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
        "Interval": pd.Interval,
        "bytes": bytes.fromhex,
        **{name: kind.fromisoformat for name, kind in _ISO.items()},  # type: ignore[attr-defined]
    }
    return makers[item[_TYPE]](*item["value"])


@dataclass(frozen=True)
class Coded:
    """A column as the name of its type, its distinct values, and each row's place among them."""

    type_name: str
    codes: np.ndarray
    distinct: Any


def coded(column: Any) -> Coded | None:
    """A column of dates, categories or nullable values as its type, codes and distinct values.

    None for a column that NumPy's numbers and objects hold as it is.
    """
    kind = getattr(column, "dtype", np.dtype(object))
    if (isinstance(kind, np.dtype) and kind.kind not in "Mm") or kind.name == "str":
        return None
    import pandas as pd

    column = pd.Series(column).array
    if isinstance(column, pd.Categorical):
        return Coded("ordered" if column.ordered else "category", column.codes, column.categories)
    name = str(column.dtype)
    try:
        pd.api.types.pandas_dtype(name)
    except (TypeError, NotImplementedError):
        # A type whose name pandas cannot read back leaves the values as objects.
        return None
    codes, distinct = pd.factorize(column)
    return Coded(name, codes, np.asarray(distinct, None if kind.kind in "biuf" else object))


def decoded(name: str, codes: np.ndarray, distinct: Any) -> Any:
    """The inverse of `coded`."""
    import pandas as pd

    if name in ("category", "ordered"):
        return pd.Categorical.from_codes(codes, pd.Index(distinct), ordered=name == "ordered")
    kind = pd.api.types.pandas_dtype(name)
    if isinstance(kind, np.dtype) and kind.kind not in "Mm":
        raise TypeError(f"a column has the type {name!r}")
    return pd.array(distinct, kind).take(codes, allow_fill=True)
