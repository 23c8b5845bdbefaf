"""Expand what the user named into sources, and read their tables."""

import glob
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from ..config.options import ReadOptions
from ..errors import LedgerError, add_error_context
from ..files import convert_read_errors
from ..model.texts import join_truncated
from ..storage.urls import is_url, redact_location
from ..tables.headers import detect_language
from ..tables.matcher import HeaderMatcher
from ..tables.raw_table import RawTable
from .base import Source, SourceSkippedError
from .file import FileSource
from .fragments import has_ledger_id, has_ledger_rows
from .frame import FrameSource

type PerSource[T] = T | Callable[[Path | None], T]  # one value, or a function of each source's path

_JOURNAL_SUFFIX = ".journal.db"
_SQLITE_AUXILIARY_SUFFIXES = ("-wal", "-shm", "-journal", ".lock")


class SkippedSource(NamedTuple):
    name: str
    cause: str  # a key of the catalog's `skip_cause` table


class SourceSet(NamedTuple):
    tables: list[RawTable]
    skipped: list[SkippedSource]
    paths: list[Path]  # of the files that were read; no output may replace them


def read_sources(specs: Iterable[Any], matcher: PerSource[HeaderMatcher], options: PerSource[ReadOptions]) -> SourceSet:
    """Read every table in `specs` that `matcher` accepts."""
    sources = list_sources(specs := list(specs))
    matchers = [matcher(source.path) if callable(matcher) else matcher for source in sources]
    source_options = [options(source.path) if callable(options) else options for source in sources]
    with ThreadPoolExecutor(min(4, os.process_cpu_count() or 1)) as pool:
        map_sources = pool.map if len(sources) > 1 else map
        outputs = list(map_sources(_read_source, sources, matchers, source_options))
    results = [result for result, _ in outputs]
    _reject_headerless_ledgers([table for _, tables in outputs for table in tables], results, matchers)

    # A journal beside its ledger is loaded with that ledger, not as a source of its own.
    ledger_paths = [table.path for result in results for table in result.tables if table.kind != "journal"]
    stems = {path.with_name(path.stem.removesuffix(".audit") + _JOURNAL_SUFFIX) for path in ledger_paths if path}
    results = [r for r, s in zip(results, sources, strict=True) if not (s.is_discovered and s.path in stems)]
    tables = [table for result in results for table in result.tables]
    skipped = [entry for result in results for entry in result.skipped]
    if not tables:
        names = [Path(entry.name).name for entry in skipped]
        error = LedgerError("no_sources", names=join_truncated(names, 10) or "-")
        error.file = ", ".join(map(get_source_name, specs))
        raise error
    return SourceSet(tables, skipped, [path for result in results for path in result.paths])


def list_specs(value: Any) -> list[Any]:
    """Return the sources in `value`, which is one source or a list of them. A list of dicts is one source."""
    is_list = isinstance(value, list | tuple) and value and not isinstance(value[0], Mapping)
    return list(value) if is_list else [value]


def list_sources(specs: Iterable[Any]) -> list[Source]:
    """Return a `Source` for each spec, with directories and globs expanded. A file that is named twice appears once."""
    sources: dict[object, Source] = {}
    for source in (source for spec in specs for source in _expand_spec(spec)):
        key = os.path.realpath(source.path) if source.path else id(source)
        if key not in sources or sources[key].is_discovered:
            sources[key] = source
    frames = [source for source in sources.values() if isinstance(source, FrameSource)]
    for number, frame in enumerate(frames if len(frames) > 1 else (), 1):
        frame.name = f"{frame.type_name} {number}"
    return list(sources.values())


def _expand_spec(spec: Any) -> Iterator[Source]:
    if isinstance(spec, Source):
        yield spec
    elif not isinstance(spec, str | os.PathLike):
        yield FrameSource(spec)
    elif is_url(spec):
        from .database import DatabaseSource

        yield DatabaseSource(os.fspath(spec))
    elif paths := _discover_paths(os.fspath(spec)):
        names = (path for path in sorted(paths) if not path.endswith(_SQLITE_AUXILIARY_SUFFIXES))
        yield from (FileSource(name, is_discovered=True) for name in names)
    elif paths is None:
        yield FileSource(spec)


def _discover_paths(spec: str) -> list[str] | None:
    """Return the entries of a directory or the matches of a glob. None means that `spec` names one file."""
    if os.path.isdir(spec):  # noqa: PTH112 (Path("") is a directory)
        with convert_read_errors(spec):
            return list(map(str, Path(spec).iterdir()))
    # Windows shells pass a glob unexpanded.
    return None if os.path.lexists(spec) else glob.glob(spec, recursive=True) or None  # noqa: PTH207


def get_source_name(spec: Any) -> str:
    """Return the name of `spec` in messages. It never contains a password."""
    if not isinstance(spec, str | os.PathLike):
        return (spec if isinstance(spec, Source) else FrameSource(spec)).name
    return FileSource(redact_location(spec)).name


def _reject_headerless_ledgers(others: list[RawTable], results: list[SourceSet], matchers: list[HeaderMatcher]) -> None:
    """Raise `LedgerError` if one of the skipped tables `others` continues a ledger, as a rotated log does."""
    ledgers = {tuple(t.headers): (t, m) for result, m in zip(results, matchers, strict=True) for t in result.tables}
    for table, (ledger, matcher) in product(others, ledgers.values()):
        with add_error_context(file=ledger.name):
            is_headerless = ledger.kind != "journal" and has_ledger_rows(table, ledger, matcher)
        if is_headerless:
            with add_error_context(detect_language(ledger.headers), table.name):
                raise LedgerError("headerless_ledger", ledger=ledger.name)


def _read_source(source: Source, matcher: HeaderMatcher, options: ReadOptions) -> tuple[SourceSet, list[RawTable]]:
    """Return the result of reading `source`, and its tables if it is skipped for having no ledger header."""
    try:
        tables = source.read_tables(matcher, options)
        with convert_read_errors(source.name):
            status = source.path.stat() if source.path else None
    except SourceSkippedError as error:
        return SourceSet([], [SkippedSource(source.name, str(error))], []), []
    except LedgerError as error:
        error.file = error.file or source.name
        raise

    selected = [table for table in tables if table.kind == "journal" or matcher.is_candidate(table.headers)]
    if not selected and source.is_discovered:
        for table in tables:
            if has_ledger_id(table.headers):
                with add_error_context(detect_language(table.headers), source.name):
                    raise LedgerError("incomplete_ledger")
        others = [replace(table, name=source.name, columns=[]) for table in tables]
        return SourceSet([], [SkippedSource(source.name, "no_header")], []), others
    # Without a ledger, the closest table goes on, so that parsing can name the columns that it lacks.
    selected = selected or [max(tables, key=lambda table: matcher.score_header(table.headers))]
    skipped = [
        SkippedSource(f"{source.name} [{table.sheet}]", "no_header")
        for table in tables
        if all(table is not other for other in selected) and matcher.score_header(table.headers).has_id
    ]
    for table in selected:
        table.name = source.name
        if status and stat.S_ISREG(status.st_mode):
            table.path, table.mode, table.mtime = source.path, stat.S_IMODE(status.st_mode), status.st_mtime
    return SourceSet(selected, skipped, [source.path.absolute()] if source.path else []), []
