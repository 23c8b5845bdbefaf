"""What counts as a secret. The patterns are valid in both `re` and Arrow's RE2."""

import re
import unicodedata
from functools import lru_cache

_CHAR = r"[\w.~+/=%-]"
# Long, or with a digit in it, so that "bearer token expired" is left alone.
_TOKEN = rf"(?:{_CHAR}*\d{_CHAR}{{5,}}|{_CHAR}{{5,}}\d{_CHAR}*|{_CHAR}{{20,}})"
_QUOTE = r"""\\*["']"""  # JSON inside JSON escapes its quotes
_QUOTED = r"""[^"'\\]+"""
_ASSIGN = rf"(?:{_QUOTE})?\s*[=:]\s*(?:b?{_QUOTE})?"
_KEY = r"(?i:(?:api|secret|access|account|service)[ _-]?(?:key|키)|secret|token|signature|\bsig|인증 ?키|토큰)"
_PASSWORD = r"(?i:password|passwd|passphrase|pwd|\bpw|_pw|비밀번호|패스워드|비번)"
# A bare "token" is excluded: it is often a retry token.
_CREDENTIAL = (
    r"(?i:(?:api|secret|access|private|service)[ _-]?key|(?:access|refresh|auth|api|bearer|session|id)[ _-]?token"
    r"|secret|cookies?|credentials?)"
)
_OPTION_NAME = rf"--(?:[\w-]*-)?(?:{_PASSWORD}|{_CREDENTIAL}|token|pass)"
_OPTION = rf"{_OPTION_NAME}(?:=|[ \t]+)"
# An argument list as Python and JSON print it: ['tool', '--password', 'secret'].
_NEXT_ARGUMENT = rf"{_QUOTE}, ?b?{_QUOTE}"
_ARGUMENT = r"""(?:[^"']|["']\w)*[^"'\\]"""
_HYPHEN = " ?[-‐‑–—−－] ?"

# (what stays before, the secret, what stays after)
_CREDENTIALS = (
    ("", r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|$)", ""),
    ("(?i:bearer)[\\s\xa0]+", _TOKEN, ""),
    (rf"(?i:authorization{_ASSIGN}(?:basic|token|kakaoak))\s+", rf"{_CHAR}{{8,}}", ""),
    (r"://[^\s/:@]*:", r"[^\s/]+|[^\s\d/]\S*", "@"),
    (r"jdbc:oracle:\w+:\w+/", r"\S+", "@"),
    (r"curl .*?(?:-u|--user) \W?[^\s:]+:", r"\S+", ""),
    (rf"""["'](?:-u|--user|--proxy-user){_NEXT_ARGUMENT}[^\s:"']*:""", rf"""[^/"'\\](?:{_ARGUMENT})?""", ""),
    (_OPTION_NAME + _NEXT_ARGUMENT, _ARGUMENT, ""),
    (rf"{_KEY}{_ASSIGN}|[?&]key=", _TOKEN, ""),
    (rf"(?:{_PASSWORD}|{_CREDENTIAL})(?:{_QUOTE})?\s*[=:]\s*{_QUOTE}|{_OPTION}{_QUOTE}", _QUOTED, ""),
    (rf"{_PASSWORD}\s*=\s*", r"""[^\s"'&;\\][^\s&;]*""", ""),
    (rf"{_PASSWORD}(?:{_QUOTE})?\s*(?::|：)\s*", r"""[^\s"'\\]\S*""", ""),
    (_OPTION, r"""[^\s"'\\-]\S*""", ""),
    (r"(?i:cookie)\s*:\s*", r"[\w.-]+=[^\s;]*(?:; ?[\w.-]+=[^\s;]*)*", ""),
    (
        r"\b",
        r"(?:[sr]k_(?:live|test)_|(?:live|test)_g?sk_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-)[\w-]{8,}",
        "",
    ),
    (r"\b", r"sk-[\w-]{20,}|AIza[\w-]{30,}|A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*", ""),
    (r"hooks\.slack\.com/services/", r"[\w/]+", ""),
    (r"telegram\.org/bot", r"[\w:-]+", ""),
    # HTTP clients print the path of a URL without its host.
    ("/services/", r"T[0-9A-Z]{6,}/B[0-9A-Z]{6,}/\w+", ""),
    ("/bot", r"\d{5,}(?::|%3A)[\w-]+", ""),
    (r"/api/webhooks/\d+/", r"[\w-]{20,}", ""),
)
_BIRTH_DATE = r"\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_RESIDENT_NUMBER = rf"{_BIRTH_DATE}{_HYPHEN}[1-8]\d{{6}}"
_RESIDENT_NUMBERS = (
    ("", rf"[０-９]{{6}}{_HYPHEN}[１-８][０-９]{{6}}", ""),
    (r"(?i:주민|고객|resident|customer|\brrn|\bssn)\D{0,20}", _RESIDENT_NUMBER, r"\b|_"),
    (r"주민\D{0,20}", rf"{_BIRTH_DATE}[1-8]\d{{6}}", r"\b|_"),
    ("_", _RESIDENT_NUMBER, r"\b|_"),
    (r"\b", _RESIDENT_NUMBER, r"_|\.\w"),
    (r"\b", _RESIDENT_NUMBER, r"\b"),
)
PATTERNS = [f"({before})(?:{secret})({after})" for before, secret, after in (*_CREDENTIALS, *_RESIDENT_NUMBERS)]
# In a column of references, 260830-1000001 is a ticket number unless its cell attributes it to a person or a file.
REFERENCE_PATTERNS = PATTERNS[:-1]
REFERENCE_COLUMNS = ("approval", "result_id", "payload_hash")
MASK = "***"
REPLACEMENT = rf"\1{MASK}\2"
_SECRET_HEADER = (
    rf"(?:{_PASSWORD}|{_CREDENTIAL}|\b(?:rrn|ssn)|^(?:(?:http|proxy|request|headers?) )*authorization"
    r"|암호|쿠키|(?:api|인증|비밀|시크릿) ?키|(?:인증|접근|세션|액세스) ?토큰|(?:주민 ?(?:등록)?|외국인 ?등록) ?번호)"
    r"(?: ?(?:prod|production|live|dev|test|staging|old|new|value|hash|header|\d+|운영|개발|값|뒷자리))*$"
)


def get_patterns(column: str) -> list[str]:
    """Return the patterns for a cell of the ledger column `column`."""
    return REFERENCE_PATTERNS if column in REFERENCE_COLUMNS else PATTERNS


def redact_text(text: str, column: str = "") -> str:
    """Return `text` with each secret replaced by `MASK`. `column` is the ledger column that it belongs to, if any."""
    for pattern in get_patterns(column):
        text = re.sub(pattern, REPLACEMENT, text, flags=re.ASCII)
    return text


@lru_cache(maxsize=4096)
def is_secret_header(header: str) -> bool:
    """Return whether every cell under `header` is a secret, as under `pwd` or `api_key (prod)`."""
    header = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", header[:200])).casefold()
    variants = (header, re.sub(r"\(.*?\)|\[.*?\]", "", header))
    return any(re.search(_SECRET_HEADER, re.sub(r"[\W_]+", " ", text).strip(), re.ASCII) for text in variants)
