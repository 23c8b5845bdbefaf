"""The workbook's colours, and its kinds of column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rich.cells import cell_len

from ..tables.arrays import Floats
from ..tables.strings import StringColumn, Strings, create_null_column, to_numpy
from ..xlsx.sheets import Column, Style

RED = {"bg_color": "#FDE2E1", "font_color": "#9F1D1D"}
AMBER = {"bg_color": "#FEF0C7", "font_color": "#7A4A00"}
PURPLE = {"bg_color": "#EDE4FB", "font_color": "#5B2AA6"}
BLUE = {"bg_color": "#DFEBFB", "font_color": "#1B4B91"}
GREEN = {"bg_color": "#DCF3E3", "font_color": "#16613A"}
GREY = {"font_color": "#6B7280"}
WRAPPED = {"wrap_text": True, "align_vertical": "center"}
LISTED = WRAPPED | {"border_bottom": True, "border_color": "#E5E7EB"}


def estimate_width(header: str, text: StringColumn, max_width: int = 50) -> float:
    """Return a column width that fits `header` and a sample of `text`."""
    lines = pc.split_pattern(pa.concat_arrays([text.values[:200], text.values[-20:]]), "\n").values
    # A Hangul syllable is three bytes and two columns wide.
    widths = (to_numpy(pc.binary_length(lines)) + to_numpy(pc.utf8_length(lines))) // 2
    return min(max(cell_len(header) + 4, int(widths.max(initial=4)) + 2), max_width)


def build_text_column(header: str, texts: Strings, max_width: int = 26, highlights: Style | None = None) -> Column:
    """Return a column of a list sheet. `highlights` has a style by cell text."""
    text = StringColumn.from_array(texts)
    return Column(header, text, estimate_width(header, text, max_width), LISTED, highlights=highlights or {})


def build_number_column(header: str, numbers: Floats, is_amount: bool = False) -> Column:
    """Return a column of a list sheet. NaN is an empty cell."""
    nulls, style = StringColumn(create_null_column(len(numbers)).take_rows(), None), {"align_horizontal": "center"}
    if is_amount:
        style = {"align_horizontal": "right", "num_format": "#,##0.00_W_W" if np.nansum(numbers % 1) else "#,##0_W_W"}
    return Column(header, nulls, max(cell_len(header) + 4, 14 if is_amount else 9), LISTED | style, numbers)
