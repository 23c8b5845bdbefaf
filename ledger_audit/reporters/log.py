"""The log as text, CSV or JSON."""

import codecs
from collections.abc import Iterator
from datetime import tzinfo
from typing import Any

import numpy as np
import pyarrow.compute as pc
from rich.cells import cell_len

from ..i18n.translator import Translator
from ..model.columns import COLUMNS
from ..tables.arrays import Ints
from ..tables.strings import (
    StringColumn,
    Strings,
    get_data_buffer,
    is_empty,
    join_strings,
    match_pattern,
    replace_where,
    to_numpy,
    to_string_array,
)
from .csv_writer import encode_rows, escape_formulas
from .escaping import escape_control_characters
from .formatting import format_clock_times, format_iso_times, join_sentences, replace_empty_with_null
from .json_writer import encode_records
from .tables import Table

_FIELDS = ("user", "kind", "form", "key", "column", "old", "new", "note")
_BATCH_SIZE = 100_000
_MAX_KEY_WIDTH = 24


def render_log(log: Any, output_format: str, translate: Translator, zone: tzinfo) -> Iterator[bytes]:
    """Yield `log`, a table from `pipeline.log.build_log`, in `output_format`."""

    def build_table(rows: Ints) -> Table:
        batch = log.take(rows).combine_chunks()
        texts = {name: replace_empty_with_null(_get_texts(batch, name)) for name in _FIELDS}
        time = format_iso_times(to_numpy(batch["at"]), zone)
        return Table(time=time, **texts, undone=batch["is_undone"].combine_chunks())

    rows = np.arange(len(log))
    batches = np.split(rows, range(_BATCH_SIZE, len(rows), _BATCH_SIZE)) if len(rows) else []
    if output_format == "json":
        yield from (b"[", *encode_records(rows, build_table, True), b"]\n")
    elif output_format == "csv":
        yield codecs.BOM_UTF8 + encode_rows([to_string_array([name]) for name in ("time", *_FIELDS, "undone")])
        for table in map(build_table, batches):
            yield encode_rows([escape_formulas(column.cast("string").fill_null("")) for column in table.values()])
    else:
        for batch in batches:
            yield bytes(get_data_buffer(_format_lines(log.take(batch), translate, zone)))


def _get_texts(log: Any, name: str) -> Strings:
    return log[name].combine_chunks().fill_null("")


def _format_lines(log: Any, translate: Translator, zone: tzinfo) -> Strings:
    def label_values(texts: Strings, labels: dict[str, str]) -> Strings:
        column = StringColumn.encode_array(texts)
        names = [labels.get(text, text) for text in column.values.to_pylist()]
        width = max(map(cell_len, names)) if "" in labels else 0
        return to_string_array([name + " " * (width - cell_len(name)) for name in names]).take(column.codes)

    user, kind, form, key, column, old, new, note = (_get_texts(log, name) for name in _FIELDS)
    labels = {name.rpartition(".")[2]: text for name, text in translate.texts.items() if name.startswith("log.kind.")}
    action = pc.if_else(pc.and_(pc.equal(kind, "recording"), pc.not_equal(form, "")), form, kind)
    old, new = (
        pc.if_else(is_empty(texts) & ~is_empty(column), translate("record.null"), texts) for texts in (old, new)
    )
    headers = label_values(column, {name: each.get_header(translate.code) for name, each in COLUMNS.items()})
    change = pc.if_else(is_empty(column), join_strings(old, new), join_strings(headers, ": ", old, " → ", new))
    note = pc.if_else(is_empty(note) | to_numpy(pc.equal(column, "note")), "", join_strings("(", note, ")"))
    undone = pc.if_else(log["is_undone"].combine_chunks(), translate("log.undone"), "")
    lines = join_strings(
        format_clock_times(to_numpy(log["at"]), zone),
        label_values(user, {"": "-"}),
        label_values(action, labels | {"": ""}),
        pc.utf8_rpad(key, min(pc.max(pc.utf8_length(key)).as_py(), _MAX_KEY_WIDTH)),
        join_sentences(change, note, undone),
        separator="  ",
    )
    is_unusual = match_pattern(lines, r"[\x00-\x1f\x7f-\x{9f}\x{2028}-\x{202e}\x{2066}-\x{2069}]")
    lines = replace_where(
        lines, is_unusual, lambda t: to_string_array(list(map(escape_control_characters, t.to_pylist())))
    )
    return join_strings(pc.ascii_rtrim_whitespace(lines), "\n")
