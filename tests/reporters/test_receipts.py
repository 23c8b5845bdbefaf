"""The receipts section of each output."""

import re
from pathlib import Path

import openpyxl
import pytest
from ledgers import AS_OF, SAMPLES, ZONE, audit, make_time
from receipts import make_control, make_entry, make_export, make_lost_reply, reconcile

from ledger_audit.engine.receipts.requests import ReceiptReason
from ledger_audit.i18n.translator import load_catalog

LEDGER, GATEWAY = SAMPLES / "outage.csv", SAMPLES / "outage-gateway.csv"


def test_output_teaches_the_options_that_complete_the_command(cli):
    output = cli("check", LEDGER, "--receipts", GATEWAY, "--now", make_time("09:00")).out
    assert "paid ×34 · failed ×2 (failed) · pending ×1" in output
    assert "key = order_id · status = status · time = created_at · amount = amount · ID = transaction_id" in output
    options = re.findall(r"^ +(--[a-z-]+) ", output, re.MULTILINE)
    assert options == ["--receipts-applied", "--receipts-until", "--receipts-count", "--timezone"]
    assert "37" not in output.partition("Receipts")[2].partition("--timezone")[0]

    arguments = [word for pair in zip(options, ("paid", make_time("08:30"), 37, ZONE), strict=True) for word in pair]
    output = cli("check", LEDGER, "--receipts", GATEWAY, *arguments).out
    assert "14 applied · 10 not applied" in output
    assert "ledger-audit record" in output


def test_samples_agree_in_both_languages(cli):
    def get_verdicts(suffix, status):
        options = ("--receipts-applied", status, "--receipts-until", make_time("08:30"), "--format", "json")
        ledger, gateway = SAMPLES / f"outage{suffix}.csv", SAMPLES / f"outage-gateway{suffix}.csv"
        return cli("check", ledger, "--receipts", gateway, *options, "--receipts-count", 37, *AS_OF).json["counts"]

    assert get_verdicts("", "paid") == get_verdicts("-ko", "결제완료") == {"reconcile": 2, "retry": 10, "done": 26}


@pytest.mark.parametrize("name", ["out.xlsx", "out.html", "out.md"])
def test_each_output_shows_duplicates_before_the_settled_and_unsettled_requests(name):
    audit(
        LEDGER, receipts=[GATEWAY], receipts_applied=["paid"], receipts_until=make_time("08:30"), receipts_count=37
    ).write(name)
    if name.endswith(".xlsx"):
        cells = (cell for sheet in openpyxl.load_workbook(name) for row in sheet.values for cell in row)
        text = "\n".join(map(str, cells))
    else:
        text = Path(name).read_text(encoding="utf-8")
    assert text.index("89,000 in excess") < text.index("14 applied · 10 not applied")
    assert "has it with another amount" in text


def test_next_step_of_a_request_names_the_failed_condition():
    row = reconcile([make_control(), make_lost_reply(attempts=2)])["requests"]["OD-2"]
    assert "--receipts-lookback" in row["next_step"]
    assert "receipts_no_lookback" in [action["code"] for action in row["actions"]]


def test_secret_in_an_export_is_redacted():
    document = reconcile(entries=make_export(make_entry(status="error password=hunter2hunter2")))
    assert document["receipts"]["unsettled"] == {"unnamed_status": ["OD-2"]}
    assert "hunter2" not in str(document)


def test_every_cause_has_a_message():
    causes = {reason.name.lower() for reason in ReceiptReason} - {"none", "absent", "found"}
    assert {key.rpartition(".")[2] for key in load_catalog("en") if key.startswith("receipts.reason.")} == causes
