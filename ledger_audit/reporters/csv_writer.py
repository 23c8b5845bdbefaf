"""CSV from columns, which a spreadsheet opens without evaluating any cell."""

import pyarrow as pa
import pyarrow.csv

from ..tables.raw_table import FORMULA_PREFIX
from ..tables.strings import Strings, join_strings, match_pattern, replace_where
from .formatting import replace_empty_with_null


def encode_rows(columns: list[Strings]) -> bytes:
    sink = pa.BufferOutputStream()
    table = pa.table(columns, names=list(map(str, range(len(columns)))))
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False, eol="\r\n", batch_size=16_384))
    return bytes(sink.getvalue())


def escape_formulas(texts: Strings) -> Strings:
    """Prefix an apostrophe to text that a spreadsheet would evaluate. Empty strings become unquoted nulls."""
    is_formula = match_pattern(texts, f"^{FORMULA_PREFIX}")
    is_formula[is_formula] = ~match_pattern(texts.filter(is_formula), r"^-(\d+(\.\d+)?)?$")
    return replace_empty_with_null(replace_where(texts, is_formula, lambda formulas: join_strings("'", formulas)))
