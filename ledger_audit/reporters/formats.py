"""The formatter interface, and the files that formatters write. Each formatter is imported on first use."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import isfinite
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import LedgerError
from ..storage.atomic_write import check_output_path, write_file_atomically
from ..storage.urls import is_url

if TYPE_CHECKING:
    from .summary import Summary

type Formatter = Callable[[Summary], Iterator[bytes]]

FORMAT_BY_EXTENSION = {
    ".xlsx": "xlsx",
    ".html": "html",
    ".md": "markdown",
    ".csv": "csv",
    ".json": "json",
    ".prom": "prometheus",
}


def get_formatter(name: str) -> Formatter:
    """Return the formatter of the format `name`."""
    formatter: Formatter
    match name:
        case "xlsx":
            from .workbook.report import render_workbook as formatter
        case "html":
            from .page.rendering import render_page as formatter
        case "period":
            from .period.html import render_period_page as formatter
        case "markdown":
            from .page.handover import render_handover as formatter
        case "csv":
            from .annotated_csv import render_csv as formatter
        case "json":
            from .json_audit import render_json as formatter
        case "json-by-file":
            from .json_audit import render_json_by_file as formatter
        case "prometheus":
            from .prometheus import render_prometheus as formatter
    return formatter


def get_default_paths(source_name: str) -> list[str]:
    """Return the files that `report` writes without `--output`. Those for NAME.audit.xlsx are NAME.audit-2.*."""
    path = Path(source_name.removesuffix(".gz"))
    if is_url(source_name) or not (path.exists() or re.fullmatch(r"[^*?]*", source_name)):
        stem = "ledger"
    else:
        stem = "stdin" if source_name == "-" else path.resolve().name if path.is_dir() else path.stem
    earlier = re.fullmatch(r"(.*)\.audit(?:-(\d+))?", stem)
    stem = f"{earlier[1]}.audit-{int(earlier[2] or 1) + 1}" if earlier else f"{stem}.audit"
    return [f"{stem}.xlsx", f"{stem}.html"]


def write_reports(summary: Summary, paths: Iterable[Path], inputs: Iterable[Path], force: bool = False) -> None:
    """Write each of `paths` in the format of its extension. If one path is rejected, none is written."""
    paths, inputs = list(paths), list(inputs)
    for path in paths:
        if path.suffix.lower() not in FORMAT_BY_EXTENSION:
            raise LedgerError("unknown_extension", name=path, extensions=" ".join(FORMAT_BY_EXTENSION))
        check_output_path(path, inputs, force)
    sources = [path for path in inputs if path.suffix != ".toml"]  # a policy's permissions do not apply to the data
    has_period = any(map(isfinite, summary.triage.period))
    for path in paths:
        name = FORMAT_BY_EXTENSION[path.suffix.lower()]
        chunks = get_formatter("period" if name == "html" and has_period else name)(summary)
        write_file_atomically(path, chunks, True, partial(check_output_path, path, inputs, force), sources)
