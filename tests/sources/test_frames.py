"""Tables in memory, with typed columns."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from ledgers import ZONE, audit, get_column, get_error_message, get_verdicts, make_frame, make_request, make_row

CONSTRUCTORS = {
    "dicts": list,
    "pandas": pd.DataFrame,
    "pandas objects": lambda records: pd.DataFrame(records).astype(object),
    "pandas dicts": lambda records: pd.DataFrame(records).convert_dtypes().to_dict("records"),
    "polars": pl.DataFrame,
    "polars categories": lambda records: pl.DataFrame(records).cast({"error": pl.Categorical}),
    "arrow": pa.Table.from_pylist,
}
RESULT_AT = datetime(2026, 9, 1, 8, 0, 1, tzinfo=ZoneInfo(ZONE))


@pytest.mark.parametrize("result_at", [RESULT_AT, RESULT_AT.astimezone(UTC), RESULT_AT.replace(tzinfo=None)], ids=str)
@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_typed_columns(name, result_at):
    typed = {"request_key": 2**62 + 1, "max_attempts": 3.0, "next_wait_s": Decimal(10), "manual": False}
    first = make_row(**typed, result_at=result_at, base_wait_s=timedelta(seconds=10))
    second = first | dict.fromkeys(["result_at", "error", "applied", "next_wait_s"])
    result = audit(CONSTRUCTORS[name]([first, second | {"run_id": "R-2", "request_key": 7, "attempts": 0}]))
    assert get_verdicts(result) == ["retry", "first_run"]
    assert get_column(result.rows, "request_key") == [str(2**62 + 1), "7"]
    assert result.rows.next_run_at[0].isoformat() == "2026-09-01T08:00:11+09:00"


@pytest.mark.parametrize("name", ["dicts", "polars", "arrow"])
def test_nested_fields_have_dotted_names(name):
    frame = CONSTRUCTORS[name]([make_row(applied="", target={"outcome": "yes"})])
    assert get_verdicts(audit(frame, policy={"columns": {"applied": "target.outcome"}})) == ["done"]


def test_source_index_is_the_index_of_the_frame():
    frame = make_frame(make_request(1), dict.fromkeys(make_row(), ""), make_request(2)).set_axis([30, 20, 10])
    assert get_column(audit(frame).rows, "source_index") == [30, 10]


def test_an_empty_list_is_an_empty_ledger():
    assert get_verdicts(audit([])) == []


@pytest.mark.parametrize("source", [7, None, b"a.csv", make_row(), [make_row(), 7], pd.Series([1]), pl.Series([1])])
def test_an_unsupported_type(source):
    assert "cannot be read. Pass a path" in get_error_message(source)
