"""JSON records: nested keys, and logs large enough to be parsed in blocks."""

import json
from pathlib import Path

import pytest
from ledgers import audit, get_column, get_verdicts, make_request, save_file

ROW_COUNT = 1_500


def to_json_lines(records):
    return [json.dumps(record) for record in records]


@pytest.mark.parametrize("is_array", [True, False])
def test_ever_changing_nested_keys(is_array):
    records = [
        make_request(n, applied="", context={f"trace-{n}": {f"span-{n}": n}, "outcome": ["no", "yes"][n % 2]})
        for n in range(3_000)
    ]
    path = save_file(json.dumps(records) if is_array else "\n".join(to_json_lines(records)), "log.json")
    result = audit(path, policy={"columns": {"applied": "context.outcome"}})
    assert get_verdicts(result) == ["retry", "done"] * 1_500
    result.write("annotated.csv")
    assert "span-2999" in Path("annotated.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "cells",
    [
        {},
        {"attempts": "1"},
        {"attempts": 1.0},
        {"request_key": 12345678901234567890123},
        {"result_id": "receipt-1", "applied": None},
        {"applied": True},
        {"error": {"code": 500}},
        {"result_at": "2026-09-01T08:00:01+00:00"},
    ],
    ids=str,
)
def test_a_late_record_of_another_shape_reads_as_in_an_array(cells):
    records = [make_request(number) for number in range(ROW_COUNT)]
    records[-2] |= cells
    from_lines = audit(save_file("\n".join([*to_json_lines(records), ""]), "log.jsonl")).rows
    from_array = audit(save_file(json.dumps(records), "log.jsonl")).rows
    assert from_lines.equals(from_array)


@pytest.mark.parametrize("line", ["", '{"run_id": "R-x", "requ', '{"attempts": 1} {"attempts": 2}', "null"])
def test_a_late_empty_or_broken_line_keeps_line_numbers(line):
    lines = to_json_lines(make_request(number) for number in range(ROW_COUNT))
    result = audit(save_file("\n".join([*lines[:-1], line, lines[-1], ""]), "log.jsonl"))
    assert get_column(result.rows, "row")[-2:] == [ROW_COUNT - (not line), ROW_COUNT + 1]
    assert (get_verdicts(result)[-2] == "invalid") == bool(line)
