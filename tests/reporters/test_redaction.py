"""No output or error message contains a secret."""

import csv
import zipfile
from pathlib import Path

import pyarrow as pa
import pytest
from ledgers import AS_OF, audit_rows, make_request, make_row, save_file, to_csv

from ledger_audit.redaction import redact_text
from ledger_audit.tables.redaction import redact_column
from ledger_audit.tables.strings import StringColumn

SECRETS = {
    "Authorization: Bearer abcdef1234567890": "abcdef1234567890",
    "postgres://app:hunter2pass@db/x": "hunter2pass",
    "sk_live_" + "4eC39HqLyjWDarjt": "4eC39HqLyjWDarjt",
    "api_key=9f8e7d6c5b4a": "9f8e7d6c5b4a",
    "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEowIBAAKC": "MIIEowIBAAKC",
    "https://x/?serviceKey=Zx%2BkkTTqq91%2F&a=1": "kkTTqq91",
    '{\\"password\\": \\"correct horse\\"}': "horse",
    "API 키: a1b2c3d4e5f6": "a1b2c3d4e5f6",
    "mysql://root:LongPassw0rd/cd9efg12345678@db": "LongPassw0rd",
    "login failed, password: marlin": "marlin",
    "비밀번호: 열려라참깨": "열려라참깨",
    "mysql --password opensesame -h db": "opensesame",
    'deploy --api-key "blue whale"': "whale",
    "Command '['false', '--password', 'hunter2SECRET']' returned non-zero exit status 1.": "hunter2SECRET",
    """['tool', '--api-key', "o'clock tower"]""": "clock tower",
    "['curl', '-u', 'bob:quiet river', 'x']": "quiet river",
    "url: /bot123456789:AAHdqTcvCH1vGWJxfSeo/sendMessage": "AAHdqTcvCH1vGWJxfSeo",
    "url: /services/T0000000/B0000000/Xy7QwErTy": "Xy7QwErTy",
    "url: /api/webhooks/123/JqPzLmNbVcXsDfGhKwRt": "JqPzLmNbVcXsDfGhKwRt",
    "url: /maps?key=Qm9vay123&x=1": "Qm9vay123",
    "Cookie: sid=abcxyz; theme=dark": "abcxyz",
    '{"session_token": "lettersonly", "run': "lettersonly",
    "주민번호 8503152876543": "2876543",
    "scan_900102-2234568.pdf": "2234568",
    "고객 900101-1234567": "1234567",
    "고객 900101 – 1357913": "1357913",
    "고객 ９００１０１－１２３４５６７": "１２３４５６７",
}
# Each template is tested with a password or a token in place of @@.
PASSWORD_TEMPLATES = [
    '<wsse:Password Type="http://docs.oasis-open.org/wss#PasswordText">@@</wsse:Password>',
    "<clientSecret><![CDATA[@@]]></clientSecret>",
    "<user>bob</user><AuthToken>@@</AuthToken>",
    "truncated: <password>@@",
    '<add key="DbPassword" value="@@"/>',
    '{"name": "Authorization", "value": "@@"}',
    "DB_PASS=@@ ./job",
    "user=bob&pass=@@&x=1",
    "{'smtp_pass': '@@'}",
    "{b'password': b'@@'}",
    "[('X-Api-Key', '@@'), ('Accept', 'json')]",
    "(b'authorization', b'@@')",
    "auth=('bob', '@@')",
    '{"auth": ["bob", "@@"]}',
    "HTTPBasicAuth('bob', '@@')",
    "Incorrect API key provided: @@ See the dashboard",
    "mysql -h db -P 3306 -uroot -p@@ shop",
    "mysqldump -p'@@' shop",
    "sshpass -p @@ ssh -p 22 host",
    "['sshpass', '-p', '@@', 'ssh']",
    "redis-cli -h cache -p 6379 -a @@ ping",
    "docker login -u bob -p @@",
    'sqlcmd -S db -U sa -P "@@"',
    "sqlplus -s scott/@@@orcl",
    "CREATE USER bob IDENTIFIED BY '@@'",
]
TOKEN_TEMPLATES = [
    "STRIPE_KEY=@@",
    "export MAILGUN_KEY='@@'",
    "appkey=@@&x=1",
    "Ocp-Apim-Subscription-Key: @@",
    "{'X-Functions-Key': '@@'}",
    "Authorization: @@",
    "Authorization: SSWS @@",
    "url: /api/refund?code=@@&id=7",
    "API key '@@' is not valid",
    '"api_key" => "@@"',
    "서비스키: @@",
]
ORDINARY_TEXTS = [
    "IDEMPOTENCY_KEY=9f8e7d6c5b4a39281706",
    "Idempotency-Key: 8ac545e4-e918-4fb9-ac55-71edb1dec791",
    "request_key=a41f9c77d2 REQUEST_KEY=a41f9c77d2 PARTITION_KEY=user42abcdef",
    "SHIPMENT_KEY=SH-20260901-0042",
    "url: /pay?code=403&next=1 /pay?code=card_declined /pay?code=E10042",
    "status code=ERR4012X77",
    "authorization: CHG-20260901",
    "Authorization: AccessDeniedException",
    "Authorization failed for order 4471a9b2c3",
    "API key expired; access token missing",
    "first_pass=true bypass=enabled pass: 120/300",
    "columns ['user', 'password', 'email']",
    "<Password/><Code>E1001</Code><Key>reports/2026.csv</Key>",
    "mysql -P 3306 -p shop",
    "redis-cli -p 6379 ping",
    "ssh -p 2222 host; mkdir -p out",
    "Duplicate entry 'a1b2c3d4e5' for key 'PRIMARY'",
]


def redact_with_both_engines(text):
    """Return the distinct results of `re` and of RE2."""
    column, _ = redact_column(StringColumn.from_array(pa.array([text])))
    return {redact_text(text), *column.take_rows().to_pylist()}


@pytest.mark.parametrize(
    ("template", "secret"),
    [(template, "open!sesame") for template in PASSWORD_TEMPLATES]
    + [(template, "q7Zp0aLk93mXw2") for template in TOKEN_TEMPLATES],
)
def test_only_the_secret_is_masked(template, secret):
    expected = template.replace("@@", "***", 1)
    assert redact_with_both_engines(template.replace("@@", secret, 1)) == {expected}
    assert redact_text(expected) == expected


@pytest.mark.parametrize("text", ORDINARY_TEXTS)
def test_references_and_error_codes_are_not_masked(text):
    assert redact_with_both_engines(text) == {text}


def read_all_outputs(cli, ledger):
    outputs = [f"out.{extension}" for extension in ("html", "md", "csv", "json")]
    printed = cli("report", ledger, "--all", *AS_OF, *(f"-o{name}" for name in (*outputs, "out.xlsx"))).out
    with zipfile.ZipFile("out.xlsx") as book:
        written = [*map(book.read, book.namelist()), *(Path(name).read_bytes() for name in outputs)]
    return printed + b"".join(written).decode()


def test_secrets_are_masked_in_every_output(cli):
    columns = ("error", "note", "owner", "workflow", "deadline", "applied", "approval", "extra")
    rows = [make_request(f"{name}{number}", **{name: text}) for name in columns for number, text in enumerate(SECRETS)]
    ledger = save_file(f"{next(iter(SECRETS))}\n" + to_csv(*rows, make_request(0, password="plainword")))
    everything = read_all_outputs(cli, ledger)
    assert "Bearer ***" in everything
    assert [secret for secret in (*SECRETS.values(), "plainword") if secret in everything] == []


@pytest.mark.parametrize(("text", "secret"), SECRETS.items())
def test_secrets_are_masked_in_an_error_message(cli, text, secret):
    run = cli("check", save_file(to_csv({text: 1, "b": 2})))
    assert (run.status, secret[:5] in run.err) == (2, False)


def test_columns_are_masked_by_their_header():
    secret = ["aws_secret_access_key", "pwd", "PW", "session_token", "cookie", "api_key (prod)", "주민등록번호"]
    secret += ["Authorization", "dbPassword", "API Key 2", "고객 비밀번호(운영)", "headers.authorization", "DB_PASS"]
    ordinary = ["manager_authorization", "token", "password_changed_at", "secretary", "upward", "cookie_consent"]
    audit_rows(make_row(**dict.fromkeys([*secret, *ordinary], "value"))).write("out.csv")
    with Path("out.csv").open(encoding="utf-8-sig") as file:
        (row,) = csv.DictReader(file)
    assert [header for header, cell in row.items() if cell == "***"] == secret


@pytest.mark.parametrize("trailing", [{}, {"owner": "kim", "workflow": "refund"}])
def test_a_secret_that_a_surplus_comma_shifts_is_masked(cli, trailing):
    rows = [
        make_request(number, note=f"note{number}", password=f"swordfish{number}", **trailing) for number in range(4)
    ]
    everything = read_all_outputs(cli, save_file(to_csv(*rows).replace("note2", "late, again")))
    assert ("audit_surplus" in everything, "swordfish" in everything) == (True, False)
