"""What an export says about entries that it does not list."""

import json

import pytest
from ledgers import to_csv
from receipts import get_result, make_control, make_export, make_lost_reply, reconcile


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"total_count": 3}, "retry"),
        ({"page": {"totalCount": "3"}}, "retry"),
        *(({name: 3}, "no_count") for name in ("count", "size", "limit")),
        *((fields, "next_page") for fields in ({"total": 9}, {"count": 9}, {"totalPages": 2}, {"nextKey": "M4"})),
    ],
)
def test_total_that_a_json_export_states(fields, expected):
    assert get_result(reconcile(entries=json.dumps({"data": make_export()} | fields))) == expected


@pytest.mark.parametrize(
    ("above", "below", "count", "expected"),
    [
        ("총 3건\n", "", None, "retry"),
        ("", "총 3건\n", None, "no_count"),
        ("Page 1 of 1\n", "", 3, "retry"),
        *(
            (f"{line}\n", "", 3, "next_page")
            for line in ("Page 1 of 3", "Showing 3 of 1532", "전체 40건", "1/2 페이지")
        ),
        *(("", f"{line}\n", 3, "next_page") for line in ("Page 1 of 3", "Showing 1-3 of 40", "Results truncated")),
    ],
)
def test_captions_of_a_table(above, below, count, expected):
    assert get_result(reconcile(entries=above + to_csv(*make_export()) + below, receipts_count=count)) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        *((line, "next_page") for line in ("조회결과 120건 중 3건", "3 of 120 results", "Results truncated")),
        *((line, "next_page") for line in ("최대 3건까지 다운로드됩니다", "Limited to 3 rows", "총 1,532건")),
        *((line, "retry") for line in ("조회결과 3건 중 3건", "최대 1,000건까지 다운로드됩니다")),
    ],
)
def test_title_line_overrides_a_matching_count(line, expected):
    assert get_result(reconcile(entries=f"{line}\n{to_csv(*make_export())}", receipts_count=3)) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"links": [{"rel": "next", "href": "/p2"}]}, "next_page"),
        ({"links": [{"rel": "self", "href": "/p1"}]}, "retry"),
        ({"@odata.nextLink": "/p2"}, "next_page"),
        ({"LastEvaluatedKey": {"id": "x"}}, "next_page"),
        ({"LastEvaluatedKey": {}}, "retry"),
        ({"next_page_yn": "Y"}, "next_page"),
        ({"next_page_yn": "N"}, "retry"),
        ({"scheduled": [{"ref": "OD-48213"}]}, "other_list"),
        ({"queue": {"waiting": ["od48213"]}}, "other_list"),
        ({"scheduled": [{"ref": "OD-48214"}]}, "retry"),
    ],
)
def test_json_field_overrides_a_matching_count(fields, expected):
    rows, content = [make_control(), make_lost_reply("OD-48213")], json.dumps({"data": make_export()} | fields)
    assert get_result(reconcile(rows, content, receipts_count=3), "OD-48213") == expected
