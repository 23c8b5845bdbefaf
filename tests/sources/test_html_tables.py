"""HTML and MHTML tables that admin systems export under the name .xls."""

from email.message import EmailMessage

import pytest
from ledgers import CASES, EIGHT, audit, get_column, get_error_message, get_verdicts, get_waits, save_file

PAGE = (CASES / "as-exported" / "html-table.xls").read_text(encoding="utf-8")
HEADER = "<tr><th>request_key<th>attempts<th>max_attempts<th>error<th>applied<th>note"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp949", "utf-16"])
def test_the_bytes_decide_the_encoding(encoding):
    assert get_waits(audit(save_file(PAGE.encode(encoding), "export.xls"))) == EIGHT


@pytest.mark.parametrize("transfer_encoding", ["quoted-printable", "base64", "8bit"])
@pytest.mark.parametrize("charset", ["utf-8", "euc-kr"])
def test_mhtml(charset, transfer_encoding):
    message = EmailMessage()
    message.set_content("<html><frameset></frameset></html>", subtype="html")
    message.add_related(PAGE.encode(charset), "text", "html", cte=transfer_encoding)
    assert get_waits(audit(save_file(message.as_bytes(), "export.xls"))) == EIGHT


def test_a_table_inside_a_layout_table():
    table = PAGE[PAGE.index("<table>") : PAGE.index("</body>")]
    page = f"<!-- export --><table><tr><td>9월 기록표</td></tr><tr><td>{table}</td></tr></table>"
    assert get_waits(audit(save_file(page, "export.xls"))) == EIGHT


def test_a_header_and_its_rows_in_separate_tables():
    assert get_waits(audit(save_file(PAGE.replace("</tr>", "</tr></table><table>", 1), "export.xls"))) == EIGHT


def test_markup_in_cells():
    rows = "<tr><td>\n <b>A</b>&amp;007&nbsp;<td>0<td>3<td><td><td>a<br>b<tr><td>K-2<td>1<td>3<td>503<td>"
    result = audit(save_file(f"<table>{HEADER}{rows}<table><tr><td>yes</table></table>", "export.xls"))
    assert get_column(result.rows, "request_key") == ["A&007", "K-2"]
    assert get_verdicts(result) == ["reconcile", "done"]
    assert result.rows.reason_code[0] == "unread_note"


def test_merged_cells_are_not_null():
    rows = "<tr><td>K-1<td>1<td>3<td>503<td rowspan=2>yes<td>a<tr><td>K-2<td>1<td>3<td>429<td>b"
    rows += "<tr><td>K-3<td>1<td>3<td colspan=2>429<td>c"
    assert get_verdicts(audit(save_file(f"<table>{HEADER}{rows}", "export.xls"))) == ["done", "done", "invalid"]


def test_spans_past_the_column_limit():
    assert "1,000 columns" in get_error_message(save_file(f"<table>{HEADER}<tr>" + "<td colspan=999999>x" * 9999))
