"""A table in memory: a pandas or Polars frame, an Arrow table, or a list of dicts."""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..config.options import ReadOptions
from ..errors import LedgerError
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable, check_size, format_array, format_cell, format_column
from ..tables.strings import StringColumn, to_string_array
from .base import Source
from .json_records import read_records

if TYPE_CHECKING:
    import pandas as pd


class FrameSource(Source):
    """Any object with the Arrow stream interface, a pandas frame, or a list of dicts."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.name = self.type_name = type(frame).__name__

    def read_tables(self, matcher: HeaderMatcher, options: ReadOptions) -> list[RawTable]:
        frame = self.frame
        if "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame):
            return [_read_pandas_frame(frame)]
        if isinstance(frame, list | tuple) and all(isinstance(record, Mapping) for record in frame):
            return [read_records(({str(key): value for key, value in r.items()} for r in frame), matcher)]
        try:
            table = pa.RecordBatchReader.from_stream(frame).read_all()
        except TypeError, pa.ArrowException:
            raise LedgerError("bad_source_type", type=self.type_name) from None
        check_size(*table.shape)
        if any(map(pa.types.is_struct, table.schema.types)):  # nested fields get dotted names, as in JSON
            return [read_records((record for batch in table.to_batches() for record in batch.to_pylist()), matcher)]
        return [RawTable(table.column_names, [StringColumn.from_array(format_array(c)) for c in table.columns])]


def _read_pandas_frame(frame: pd.DataFrame) -> RawTable:
    """Convert `frame` to text. Named index levels become columns."""
    index = frame.index
    if any(index.names):
        frame = frame.reset_index(allow_duplicates=True)
    check_size(*frame.shape)
    columns = [_format_series(series) for _, series in frame.items()]
    return RawTable(list(map(format_cell, frame.columns)), columns, source_index=index)


def _format_series(series: pd.Series[Any]) -> StringColumn:
    if series.dtype == object:
        return StringColumn.from_array(format_column(series.where(series.notna(), None).tolist()))
    if series.dtype.name in ("str", "string") or series.dtype.kind == "M":
        return StringColumn.from_array(pa.array(series.astype("str")).cast(pa.string()))
    codes, values = series.factorize()
    return StringColumn(to_string_array([*map(format_cell, values.tolist()), ""]), codes % (len(values) + 1))
