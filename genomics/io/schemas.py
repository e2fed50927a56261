"""Records that say how a table is read. `read_schema` gives one, and `schema=` takes one."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from dimer.errors import InputError, check_choice

# A column's name, or its number from 1.
Column = str | int


@dataclass(frozen=True, kw_only=True, repr=False)
class _Schema:
    layout: str = "table"
    columns: tuple[Any, ...] = ()

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed.

        Parameters
        ----------
        **changes
            Any of the record's fields, each with its new value.

        Returns
        -------
        IntervalSchema or ExpressionSchema

        Examples
        --------
        >>> IntervalSchema(chrom=1, start=2, end=3).replace(one_based=True)
        IntervalSchema(layout='table', chrom=1, start=2, end=3, one_based=True)
        """
        for name in changes:
            check_choice("field", name, [field.name for field in fields(self)])
        return replace(self, **changes)

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name == "layout" or value != field.default:
                shown.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, kw_only=True, repr=False)
class IntervalSchema(_Schema):
    """How a table of genes, peaks or signal is read.

    A column is given by its name, or by its number from 1. None means that there is none.

    Parameters
    ----------
    layout : str
        The format or tool, such as "narrowPeak". It decides how strands are written, and whether
        the rows of one name are parts of one gene.
    columns : tuple of str
        The header or, for a format without one, the names that the format gives its columns.
    chrom, start, end, strand : str or int
    one_based : bool, optional
        Whether starts count from 1. None means that the table does not show it.
    id, symbol, entrez, locus_tag, transcript : str or int, optional
        The columns of names, among which `read_genes` chooses with ``by=``.
    other_names : tuple of str or int
        More columns of names, which labels may also use.
    transcript_start, transcript_end : str or int, optional
        A transcript's own edges, where the table also has its gene's.
    length : str or int, optional
        The intervals' lengths, which can show how the table counts.
    summit, summit_offset : str or int, optional
        A summit's position, or its distance from the peak's start.

    Examples
    --------
    >>> table = pd.DataFrame({"on": ["chr1"], "from": [101], "to": [900], "way": ["+"]})
    >>> schema = IntervalSchema(chrom="on", start="from", end="to", strand="way", one_based=True)
    >>> dimer.genomics.read_genes(table, schema=schema)["start"].tolist()
    [100]
    """

    chrom: Column | None = None
    start: Column | None = None
    end: Column | None = None
    strand: Column | None = None
    one_based: bool | None = None
    id: Column | None = None
    symbol: Column | None = None
    entrez: Column | None = None
    locus_tag: Column | None = None
    transcript: Column | None = None
    other_names: tuple[Column, ...] = ()
    transcript_start: Column | None = None
    transcript_end: Column | None = None
    length: Column | None = None
    summit: Column | None = None
    summit_offset: Column | None = None

    def __post_init__(self) -> None:
        _check_tuple("other_names", self.other_names)


@dataclass(frozen=True, kw_only=True, repr=False)
class ExpressionSchema(_Schema):
    """How a table of expression, or of its changes, is read.

    A column is given by its name. A field that is None is left to the reader, which works it out
    or asks.

    Parameters
    ----------
    layout : str
        The tool, such as "DESeq2".
    columns : tuple of str
        The header. Row names that have no name of their own are called "row names".
    gene, fold_change, adjusted_p : str, optional
    log_base : float, optional
        The base of the fold changes' logarithm, such as 2 or ``math.e``.
    comparison : tuple of str, optional
        The columns that together say which comparison a row is of; () for none.
    level : str, optional
        The column that `expression_labels` cuts.

    Examples
    --------
    >>> table = pd.DataFrame({"gene": ["Hbb"], "effect": [1.0], "q": [0.01]})
    >>> schema = ExpressionSchema(fold_change="effect", adjusted_p="q", log_base=4)
    >>> dimer.genomics.fold_change_labels(table, schema=schema).to_dict()
    {'Hbb': 2.0}
    """

    gene: str | None = None
    fold_change: str | None = None
    adjusted_p: str | None = None
    log_base: float | None = None
    comparison: tuple[str, ...] | None = None
    level: str | None = None

    def __post_init__(self) -> None:
        if self.comparison is not None:
            _check_tuple("comparison", self.comparison)
        base = self.log_base
        if base is not None and not (isinstance(base, int | float) and 1 < base < float("inf")):
            raise InputError(f"log_base={base!r} must be a number above 1, such as 2 or math.e.")


def _check_tuple(name: str, value: Any) -> None:
    if not isinstance(value, tuple | list):
        raise InputError(f"{name}={value!r} must be a tuple of columns, such as ({value!r},).")


def check_schema(schema: Any, record: type[_Schema], kind: str) -> None:
    """Refuse a `schema=` that is neither a layout's name nor this kind of record."""
    if schema is not None and not isinstance(schema, str | record):
        raise InputError(
            f"schema= must be a layout's name or an {record.__name__} here, not "
            f"{type(schema).__name__}. read_schema(source, kind={kind!r}) gives one."
        )
