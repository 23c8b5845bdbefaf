"""Empty ledgers for users to fill in."""

import csv
import io
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

from ..errors import LedgerError
from ..i18n.translator import Translator
from ..model.columns import COLUMNS, MAIN
from ..storage.atomic_write import check_output_path, write_file_atomically

# result_at, attempts, error, applied, next_wait_s, state. In each row, max_attempts is 3 and base_wait_s is 10.
_SAMPLES = (
    ("09:00:05", 1, "connection", "no", 10, "retry"),
    ("09:00:20", 2, "connection", "no", 20, "retry"),
    ("08:58:41", 3, "connection", "no", None, "limit_stop"),
    ("08:55:12", 1, "denied", "no", None, "manual_stop"),
    ("08:57:33", 1, "timeout", "unknown", None, "reconcile"),
    ("08:50:09", 2, "none", "yes", None, "done"),
    ("08:52:47", -1, "connection", "no", None, "invalid"),
    (None, 0, "none", None, 0, "first_run"),
)


def write_templates(paths: Sequence[Path], translate: Translator, sample: bool, full: bool, force: bool) -> None:
    """Write a template to each of `paths`. If one path is rejected, none is written."""
    for path in paths:
        if path.suffix.lower() not in TEMPLATES:
            raise LedgerError("unknown_extension", name=path, extensions=" ".join(TEMPLATES))
        check_output_path(path, force=force, replace_own=False)
    for path in paths:
        data = TEMPLATES[path.suffix.lower()](translate, sample, full)
        write_file_atomically(path, [data], False, partial(check_output_path, path, force=force, replace_own=False))


def _build_sample_rows(translate: Translator) -> list[list[object]]:
    rows: list[list[object]] = []
    for number, (clock, attempts, error, applied, wait_s, state) in enumerate(_SAMPLES, 1):
        result_at = clock and datetime.fromisoformat(f"2026-09-01 {clock}")
        result = translate(f"sample.{error}"), applied and translate(f"applied.{applied}")
        ids = f"R-{number:03}", f"RK-{number:02}"
        rows.append([*ids, result_at, attempts, 3, *result, 10, wait_s, translate(f"verdict.{state}")])
    return rows


def _render_csv(translate: Translator, sample: bool, full: bool) -> bytes:
    headers = [column.get_header(translate.code) for column in (COLUMNS.values() if full else MAIN)]
    rows = [row + [None] * (len(headers) - len(row)) for row in _build_sample_rows(translate)] if sample else []
    text = io.StringIO()
    csv.writer(text).writerows([headers, *rows])
    return text.getvalue().encode("utf-8-sig")


def _render_workbook(translate: Translator, sample: bool, full: bool) -> bytes:
    from .workbook.template import build_template

    return build_template(translate, _build_sample_rows(translate), sample)  # always with the optional columns


TEMPLATES = {".csv": _render_csv, ".xlsx": _render_workbook}
