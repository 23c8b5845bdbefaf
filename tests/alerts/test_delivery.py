"""The secrecy of the URL, users' text in a message, and the payloads of Slack and Teams."""

import logging
import re
import sys
from pathlib import Path

import pytest
from ledgers import AS_OF, make_request, save_file, to_csv

NEUTRALIZED_TEXTS = {
    "<!channel>": "‹!channel›",
    "<@U024BE7LH>": "‹(@)U024BE7LH›",
    "<at>ops</at>": "‹at›ops‹/at›",
    "@everyone": "(@)everyone",
    "[pay](https://pay.example)": "[pay] (https(:)//pay(.)example)",
    "www.pay.example": "www(.)pay(.)example",
    "192.0.2.1/pay": "192(.)0.2.1/pay",
    "{{DATE(2017-02-14T06:00:00Z)}}": "{ {DATE(2017-02-14T06:00:00Z)}}",
    "A\n# B\u202eC": "A # B�C",
    "INV-2026.08_01": "INV-2026.08_01",
}
SLACK_PATH = "T00000000/B00000000/Zq7hookSecret"
# The `webhook` fixture receives these too.
URLS = {
    "slack": f"slack://{SLACK_PATH}",
    "slack blocks": f"slack://{SLACK_PATH}?blocks=yes",
    "teams": "workflows://{address}/workflow/Zq7hookSecret",
    "json": "json://{address}/Zq7hookSecret",
}


def save_unknown_outcomes(keys, owner=""):
    cells = {"error": "timeout", "applied": "unknown", "amount": 1_000}
    return save_file(
        to_csv(*(make_request(i, request_key=key, owner=owner or key, **cells) for i, key in enumerate(keys)))
    )


@pytest.mark.parametrize("status", [200, 403, None])
@pytest.mark.parametrize(
    "url",
    [
        *URLS.values(),
        "json://ops:Zq7hookSecret@{address}/?verify=no&rto=Zq7hookSecret",
        "jsn://{address}/Zq7hookSecret",
        "json:/{address}/Zq7hookSecret",
        "json://[Zq7hookSecret",
        "json://{address}/Zq7hookSecret\udcff",
        "json://{address}/Zq7hookSecret,json://{address}/b",
        "slack://Zq7hookSecret",
        "Zq7hookSecret",
    ],
)
def test_the_url_is_in_no_output_log_or_file(cli, webhook, caplog, url, status):
    webhook.status = status
    caplog.set_level(1)
    caplog.set_level(1, "apprise")
    ledger = save_unknown_outcomes(["K-1"])
    run = cli("check", ledger, "--notify", url.format(address=webhook.address), "--format", "json", *AS_OF)
    assert run.status == (0 if webhook.bodies else 2)
    assert webhook.secret not in run.out + run.err + caplog.text + str(webhook.bodies)
    assert not [path for path in Path().iterdir() if webhook.secret.encode() in path.read_bytes()]
    assert logging.root.manager.disable == logging.NOTSET


def test_without_the_extra_the_message_says_how_to_install_it(cli, webhook, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    run = cli("check", save_unknown_outcomes(["K-1"]), "--notify", webhook.url)
    assert run.status == 2
    assert "pip install 'ledger-audit[notify]'" in run.err


def send_alert(cli, webhook, service, ledger, *options):
    """Return the payload, and the text that the service shows as the body."""
    cli("check", ledger, "--notify", URLS[service].format(address=webhook.address), *AS_OF, *options)
    assert max(map(len, webhook.bodies)) < 21_000  # Teams documents 28 KB, and counts some overhead
    (payload,) = webhook.take_payloads()
    if service == "json":
        return payload, payload["message"]
    (attachment,) = payload["attachments"]
    if service == "teams":
        return payload, attachment["content"]["body"][-1]["text"]
    return payload, attachment["text"] if service == "slack" else attachment["blocks"][1]["text"]["text"]


@pytest.mark.parametrize("service", URLS)
def test_cell_text_is_no_mention_and_no_link(cli, webhook, service):
    payload, body = send_alert(cli, webhook, service, save_unknown_outcomes(NEUTRALIZED_TEXTS, "@here"))
    expected_lines = [f"• {text} · 1,000 · (@)here" for text in NEUTRALIZED_TEXTS.values()]
    assert re.split(r"\n+", body.replace("\\", ""))[1:] == expected_lines
    assert "entities" not in str(payload)


@pytest.mark.parametrize("lang", ["en", "ko"])
@pytest.mark.parametrize("filler", ["", "&" * 200, "주문" * 100, "😀" * 200, "_*" * 100])
@pytest.mark.parametrize(("service", "max_length"), [("slack", 3_000), ("slack blocks", 3_000), ("teams", 1_000)])
def test_a_long_list_is_cut_to_the_size_limit(cli, webhook, service, max_length, filler, lang):
    ledger = save_unknown_outcomes([f"K{index}{filler}" for index in range(300)])
    _, body = send_alert(cli, webhook, service, ledger, "--lang", lang)
    listed_count = body.count("• K")
    assert len(body) <= max_length
    assert listed_count > 0
    assert re.search(r"\d+", body.splitlines()[-1])[0] == str(300 - listed_count)


def test_the_slack_payload(cli, webhook):
    payload, _ = send_alert(cli, webhook, "slack", save_unknown_outcomes(["A&B"], "Billing"))
    assert payload["mrkdwn"] is False
    assert not {"link_names", "parse", "icon_url"} & payload.keys()
    assert payload["attachments"][0]["title"] == "ledger.csv: 1 new alert"
    assert payload["attachments"][0]["text"].endswith("\n• A&amp;B · 1,000 · Billing")


def test_the_teams_payload_is_an_adaptive_card(cli, webhook):
    payload, body = send_alert(cli, webhook, "teams", save_unknown_outcomes(["_A_"], "Billing"))
    (attachment,) = payload["attachments"]
    assert (payload["type"], attachment["contentType"]) == ("message", "application/vnd.microsoft.card.adaptive")
    assert attachment["content"]["type"] == "AdaptiveCard"
    assert [element["type"] for element in attachment["content"]["body"]] == ["TextBlock", "TextBlock"]
    assert body.endswith("\n\n• \\_A\\_ · 1,000 · Billing")
