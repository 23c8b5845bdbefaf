"""What counts as a secret. The patterns are valid in both `re` and Arrow's RE2."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache


def _exclude_suffixes(words: Collection[str]) -> str:
    """Return a pattern for the end of a text that ends with none of `words`. RE2 has no lookbehind."""
    last_characters = sorted({word[-1] for word in words})
    alternatives = [f"^|[^{''.join(last_characters)}]"]
    for character in last_characters:
        if all(stems := [word[:-1] for word in words if word[-1] == character]):
            alternatives.append(_exclude_suffixes(stems) + character)
    return f"(?:{'|'.join(alternatives)})"


_CHAR = r"[\w.~+/=%-]"
# Long, or with a digit in it, so that "bearer token expired" is left alone.
_TOKEN = rf"(?:{_CHAR}*\d{_CHAR}{{5,}}|{_CHAR}{{5,}}\d{_CHAR}*|{_CHAR}{{20,}})"
# For ambiguous names. It excludes references and error codes such as CHG-20260901, A1234567 and card_declined.
_MIXED = r"(?:[a-z]\d|\d[A-Za-z])"
_RANDOM_TOKEN = rf"(?:{_CHAR}*{_MIXED}{_CHAR}{{5,}}|{_CHAR}{{5,}}{_MIXED}{_CHAR}*|[A-Za-z]{{32}}{_CHAR}*)"
_QUOTE = r"""\\*["']"""  # JSON inside JSON escapes its quotes
_QUOTED = r"""[^"'\\]+"""
_ASSIGN = rf"(?:{_QUOTE})?\s*(?:=>?|:)\s*(?:b?{_QUOTE})?"
_KEY_NAME = (
    r"(?:(?:api|app|secret|access|private|service|auth|consumer|license|signing|encryption)[ _-]?key|subscription-key)"
)
_TOKEN_NAME = r"(?:access|refresh|auth|api|bearer|session|id)[ _-]?token"
_KEY = (
    rf"(?i:{_KEY_NAME}|account[ _-]?key|(?:api|secret|access|account|service)[ _-]?키|(?:인증|비밀|시크릿|서비스) ?키"
    r"|secret|token|signature|\bsig|토큰)"
)
_PASSWORD = r"(?i:password|passwd|passphrase|pwd|\bpw|_pw|비밀번호|패스워드|비번)"
_PASS = r"(?i:(?:[_.]|db|pg|user)pass)"
# A bare "token" is excluded: it is often a retry token.
_CREDENTIAL = rf"(?i:{_KEY_NAME}|{_TOKEN_NAME}|secret|cookies?|credentials?)"
_FIELD = rf"(?:{_PASSWORD}|{_PASS}|{_CREDENTIAL})"
# STRIPE_KEY and X-Acme-Key hold a credential. These kinds of key identify a record.
_IDENTIFIER_KINDS = (
    "idempotency request dedup dedupe primary foreign unique partition sort row cache object s3 routing message public"
    " order payment invoice transaction job task"
)
_VENDOR_KEY = rf"(?i:{_exclude_suffixes(_IDENTIFIER_KINDS.split())})(?:_KEY|-Key)"
# Programs that take a password after a short option.
_OTHER_ARGUMENTS = r"""\b[^\n;|]*?[\s"']"""
_SHORT_OPTION = (
    rf"\b(?:(?:sshpass|mongo(?:sh|dump|restore)?|(?:docker|podman|az|oc)\W+login){_OTHER_ARGUMENTS}-p"
    rf"|(?:redis|valkey)-cli{_OTHER_ARGUMENTS}-a|(?:sqlcmd|bcp|zip|unzip){_OTHER_ARGUMENTS}-P"
    rf"|ldap(?:search|add|modify){_OTHER_ARGUMENTS}-w)"
)
_ATTACHED_OPTION = rf"\b(?:mysql(?:dump|admin|import)?|mariadb|sshpass|7z){_OTHER_ARGUMENTS}-p"
_OPTION_NAME = rf"(?:--(?:[\w-]*-)?(?:{_PASSWORD}|{_CREDENTIAL}|token|pass)|{_SHORT_OPTION})"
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
    (rf"(?:(?i:authorization){_ASSIGN}(?:[A-Z][\w-]* )?|{_VENDOR_KEY}{_ASSIGN}|[?&](?:code|auth)=)", _RANDOM_TOKEN, ""),
    (rf"(?i:{_KEY_NAME}|{_TOKEN_NAME})(?: is)? (?:{_QUOTE})?", _RANDOM_TOKEN, ""),
    (r"(?i:key|token|secret|password) (?:provided|supplied|given): ?", r"\S{6,}", ""),
    (r"://[^\s/:@]*:", r"[^\s/]+|[^\s\d/]\S*", "@"),
    (r"(?:jdbc:oracle:\w+:|sqlplus (?:-\w+ )*)\w+/", r"\S+", "@"),
    (r"curl .*?(?:-u|--user) \W?[^\s:]+:", r"\S+", ""),
    (rf"""["'](?:-u|--user|--proxy-user){_NEXT_ARGUMENT}[^\s:"']*:""", rf"""[^/"'\\](?:{_ARGUMENT})?""", ""),
    (_OPTION_NAME + _NEXT_ARGUMENT, _ARGUMENT, ""),
    (rf"{_KEY}{_ASSIGN}|[?&]key=", _TOKEN, ""),
    (rf"(?:{_FIELD}(?:{_QUOTE})?\s*(?:=>?|:)\s*b?|{_OPTION}){_QUOTE}", _QUOTED, ""),
    (_ATTACHED_OPTION + _QUOTE, rf"""[^,\]"'\\](?:{_QUOTED})?""", ""),
    (r"(?:(?i:identified by)|PASSWORD) '", "[^']+", ""),
    (rf"(?:{_PASS}\s*[=:]\s*|\b(?i:pass)=)", r"""[^\s"'&;\\][^\s&;]{5,}""", ""),
    # An XML element, a name and a value as attributes, a header tuple, and an auth tuple.
    (rf"<[\w:.-]*(?:{_FIELD}|(?i:token))(?:\s[^<>]*[^<>/])?>\s*(?:<!\[CDATA\[)?", r"[^\s<][^<]*?", r"(?:\]\]>)?</|$"),
    (rf"(?:{_FIELD}|(?i:authorization)){_QUOTE},? ?(?:{_QUOTE})?(?i:value){_ASSIGN}", r"""[^\s"'\\][^"'\\]*""", ""),
    (rf"[(\[]b?{_QUOTE}[\w-]*(?:{_FIELD}|(?i:authorization|-token)){_NEXT_ARGUMENT}", _QUOTED, rf"{_QUOTE}[)\]]"),
    (rf"""(?i:auth)(?:{_ASSIGN})?[(\[]b?{_QUOTE}[^"']*{_NEXT_ARGUMENT}""", _ARGUMENT, ""),
    (rf"{_PASSWORD}\s*=\s*", r"""[^\s"'&;\\][^\s&;]*""", ""),
    (rf"{_PASSWORD}(?:{_QUOTE})?\s*(?::|：)\s*", r"""(?:[^\s"'\\b]|b[^\s"'\\])\S*""", ""),
    (f"{_OPTION}|{_ATTACHED_OPTION}", r"""[^\s"'\\-]\S*""", ""),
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
    rf"(?:{_PASSWORD}|{_CREDENTIAL}|\b(?:rrn|ssn|(?:db|smtp|ftp|user) ?pass)"
    r"|^(?:(?:http|proxy|request|headers?) )*authorization"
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
