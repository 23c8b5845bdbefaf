"""`Applied`, `once`, `run_async`, `get_status`, logging and types."""

import asyncio
import logging
import re
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import get_args

import pytest
from journals import Replies, get_absolute
from pydantic import BaseModel, Field

from ledger_audit import Applied, NotAppliedError, Outcome, SendBlockedError, get_attempt
from ledger_audit.journal.results import ReasonCode, VerdictName
from ledger_audit.model.enums import Reason, get_slug

ROOT = Path(__file__).parents[2]
KEY = "payout-1"


class Payout(BaseModel):
    payout_id: str = Field(alias="id")
    amount: Decimal
    day: date


PAYOUT = Payout(id="PO-1", amount=Decimal("12.50"), day=date(2026, 9, 1))


def read_first_example(form, url="https://gateway.example"):
    """Return the manual's first example, or its async form."""
    source = re.search(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "journal.md").read_text("utf-8"))[1]
    source = source.replace("/var/lib/billing", Path.cwd().as_posix()).replace("https://gateway.example", url)
    if form == "async":
        source = re.sub(r"= (client\.\w+\(.*?\))\.raise", r"= (await \1).raise", source).replace("def ", "async def ")
        source = source.replace("httpx.Client", "httpx.AsyncClient")
    return source


@pytest.mark.parametrize("form", ["sync", "async"])
@pytest.mark.parametrize("replies", [[], [429], ["drop"]])
def test_the_first_example_applies_once(form, replies, gateway, clock, monkeypatch):
    monkeypatch.setattr("ledger_audit.Journal", clock.open_journal, raising=False)
    gateway.replies, example = list(replies), {}
    exec(read_first_example(form, gateway.url), example)
    with asyncio.Runner() as runner:
        for _ in range(2):
            payout = example["send_payout"](example["Order"](1042, 1200))
            assert (runner.run(payout) if form == "async" else payout) == example["Payout"]("PO-1", 1200)
    assert gateway.apply_count == 1


@pytest.mark.slow
def test_the_first_example_passes_mypy_and_a_dict_does_not(tmp_path):
    Path("plain.py").write_text(read_first_example("sync") + "payout: Payout = send_payout(Order(1, 2))\n")
    call = "async def main() -> Payout:\n    return await send_payout(Order(1, 2))\n"
    Path("concurrent_form.py").write_text(read_first_example("async") + call)
    Path("wrong.py").write_text("""from plain import Order, journal, send_payout
journal.run("a", lambda attempt: {"id": 1})
@journal.once(key=str)
def send(order: Order) -> dict[str, int]: return {}
number: int = send_payout(Order(1, 2))
send_payout("order")
journal.get_status("a").verdict == "finished"
""")
    paths = [str(path.absolute()) for path in Path().glob("*.py")]
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *paths]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    assert set(re.findall(r"(\w+)\.py:(\d+): error", output)) == {("wrong", line) for line in "23567"}, output


def test_the_types_list_every_verdict_and_reason_code():
    assert set(get_args(ReasonCode.__value__)) == set(map(get_slug, Reason))
    assert set(get_args(VerdictName.__value__)) == {get_slug(reason.verdict) for reason in Reason}


@pytest.mark.parametrize("source", ["send", "verify"])
def test_the_first_call_and_a_replay_return_equal_values(source, location, clock, cli):
    journal, applied = clock.open_journal(location), Applied([PAYOUT, "secret-value"], result_id=77)
    send = Replies(applied if source == "send" else TimeoutError())
    expected = [{"payout_id": "PO-1", "amount": "12.50", "day": "2026-09-01"}, "secret-value"]
    for _ in range(2):
        assert journal.run(KEY, send, verify=Replies(applied), timeout_s=30) == expected
    assert journal.get_status(KEY) == Outcome(KEY, "done", "applied", expected)
    assert cli("report", location, "-o", "a.csv").status == 0
    assert "secret-value" not in Path("a.csv").read_text("utf-8")
    assert '"77"' in Path("a.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("applied", "expected"), [(Applied(), None), (Applied(result_id=7), "7"), (Applied(0, "A"), 0)]
)
def test_without_a_value_the_result_id_is_returned(applied, expected, clock):
    assert [clock.open_journal().run(KEY, Replies(applied)) for _ in range(2)] == [expected] * 2


def test_a_value_that_cannot_be_stored_is_still_applied(clock, caplog):
    journal, value = clock.open_journal(), object()
    assert journal.run(KEY, Replies(Applied(value, "PO-1"))) is value
    assert journal.run(KEY, Replies()) == "PO-1"
    assert "no JSON form" in caplog.text


def test_once_restores_the_annotated_type(clock):
    numbers = []

    @clock.open_journal().once(key=lambda order_id, currency: f"{currency}-{order_id}", payload=lambda *values: values)
    def send_payouts(order_id: NotImported, currency="usd") -> "Applied[tuple[Payout, ...]]":  # noqa: F821, UP037
        numbers.append(get_attempt().number)
        if len(numbers) == 1:
            raise NotAppliedError("429")
        return Applied((PAYOUT,))

    assert [send_payouts(1), send_payouts(order_id=1, currency="usd")] == [(PAYOUT,)] * 2
    assert numbers == [1, 2]
    with pytest.raises(LookupError):
        get_attempt()


def test_once_does_not_invent_a_value(clock):
    journal = clock.open_journal()

    @journal.once(key=str, verify=Replies("yes"))
    def send_payout(key) -> Applied[Payout]:
        raise TimeoutError

    with pytest.raises(TypeError):
        send_payout("a", "b")
    assert journal.get_status("a").verdict == "first_run"
    with pytest.raises(SendBlockedError) as raised:
        send_payout(KEY)
    assert raised.value.verdict == "done"


@pytest.mark.parametrize(
    "error", [NotAppliedError("no", permanent=True), *map(NotAppliedError, (402, 405, 410, 412, 413, 415))]
)
def test_a_permanent_error_stops_at_once(error, clock):
    with pytest.raises(SendBlockedError) as raised:
        clock.open_journal().run(KEY, Replies(error))
    assert raised.value.reason_code == "permanent_error"


def test_a_model_is_a_payload(clock):
    @dataclass
    class Order:
        payout: Payout
        tags: set[str]

    journal = clock.open_journal()
    journal.run(KEY, Replies("PO-1"), payload=Order(PAYOUT, {"a", "b"}))
    assert journal.run(KEY, Replies(), payload={"payout": PAYOUT.model_dump(), "tags": {"b", "a"}}) == "PO-1"
    with pytest.raises(SendBlockedError, match="another workflow or payload"):
        journal.run(KEY, Replies(), payload=Order(PAYOUT, {"a"}))


def test_run_async_retries_and_verifies(location, clock):
    send, verify = Replies(NotAppliedError("429"), TimeoutError(), Applied(7)), Replies("no")

    async def call(function, argument):
        await asyncio.sleep(0)
        return function(argument)

    journal = clock.open_journal(location)
    request = journal.run_async(
        KEY, lambda attempt: call(send, attempt), verify=lambda key: call(verify, key), timeout_s=30
    )
    assert (asyncio.run(request), verify.calls) == (7, [KEY])


def test_async_with_awaits_its_verification(clock):
    journal = clock.open_journal(policy={"settle_s": 0, "backoff": {"base_s": 0}})

    async def verify(key):
        return "no"

    async def send_twice():
        with pytest.raises(TimeoutError):
            async with journal.attempt(KEY):
                raise TimeoutError
        clock.sleep(1)
        async with journal.attempt(KEY, verify=verify):
            return get_attempt().number

    assert asyncio.run(send_twice()) == 2


def test_a_cancelled_send_is_an_unknown_outcome(clock):
    journal = clock.open_journal()

    async def send(attempt):
        asyncio.current_task().cancel()
        await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(journal.run_async(KEY, send))
    assert journal.get_status(KEY).reason_code == "unconfirmed"


def test_each_start_result_wait_and_stop_is_logged(clock, caplog):
    with caplog.at_level(logging.INFO, "ledger_audit.journal"), pytest.raises(SendBlockedError):
        clock.open_journal().run(KEY, Replies(NotAppliedError("429"), TimeoutError()))
    assert [record.event for record in caplog.records] == ["start", "result", "wait", "start", "result", "stop"]
    assert {record.request_key for record in caplog.records} == {KEY}
    assert (caplog.records[1].applied, caplog.records[-1].verdict) == ("no", "reconcile")


@pytest.mark.slow
def test_no_ordinary_call_imports_pandas():
    script = f"""
import asyncio, sys
from ledger_audit import Applied, Journal, NotAppliedError
journal = Journal({get_absolute("a.db")!r}, {{"settle_s": 0, "backoff": {{"base_s": 0}}}})
def send(attempt, item=None):
    if attempt.number < 3:
        raise NotAppliedError("429 slow down") if attempt.number == 1 else OSError("connection reset")
    return Applied(1)
async def send_async(attempt):
    return send(attempt)
options = dict(verify=lambda key: "no", workflow="charge", deadline="2999-01-01")
assert journal.run("a", send, payload=1, **options) == asyncio.run(journal.run_async("b", send_async, **options)) == 1
assert [outcome.verdict for outcome in journal.map(send, "cd", key=str, workflow="charge")] == ["reconcile"] * 2
assert len(journal.reconcile(lambda key: "no")) == 2 and journal.get_status("c").verdict == "retry"
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"pandas", "pandera"}.isdisjoint(modules)
