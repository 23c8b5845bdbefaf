"""The changes that spreadsheets, encodings and typing make to an idempotency key."""

import re
import unicodedata

KEY_SEPARATOR = "|"  # between the parts of a composite key
# These patterns are valid in both `re` and RE2.
SCIENTIFIC_NOTATION = r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9][0-9]"
# Replacement characters, then UTF-8 and CP949 bytes that were decoded as CP1252.
DECODING_DAMAGE = r"�|占쏙옙|(?:^|\|)\?|\?\?|[Â-ß][¡-¿]|[ê-í][¡-¿Œ-ƒˆ˜–-™]{2}|[¡-ÿ]{4}"
DAMAGED_KEY = rf"(?:^|\|){SCIENTIFIC_NOTATION}(?:$|\|)|{DECODING_DAMAGE}"
# What people and programs write instead of a key that they do not have.
PLACEHOLDER_KEYS = ("-", "--", "n/a", "N/A", "<NA>", "nan", "NaN", "None", "null", "NULL", "\\N", "undefined", "없음")

_NUMBER = re.compile(r"(\d+|\d{1,3}(?:,\d{3})+|\d{1,3}(?:\.\d{3}){2,})(?:\.0+)?", re.ASCII)
_QUOTES = "'‘’\"“”"
_RETRY_REMARK = re.compile(
    r"(?<=.)\((?:재(?:시도|실행|전송|발송|처리|요청|결제)|수기|수동|retr(?:y|ied)|re-?(?:sen[dt]|run)|manual)[^()]{0,20}\)$"
)


def normalize_key(key: str) -> str:
    """Return the form that all spellings of `key` share. Each part of a composite key is normalized by itself.

    It ignores Unicode form, case, format characters, spaces, quotes, a remark such as "(retry)", the kind of dash, and
    a number's digit grouping, leading zeros and trailing ".0". Dashes stay, since "1-23" and "12-3" are different keys.
    """
    text = "".join(map(_normalize_character, unicodedata.normalize("NFKC", key).casefold()))
    return KEY_SEPARATOR.join(map(_normalize_part, text.split(KEY_SEPARATOR)))


def is_damaged_key(key: str) -> bool:
    """Return whether `key` is a placeholder, or lost digits in a spreadsheet or characters in decoding."""
    return key in PLACEHOLDER_KEYS or re.search(DAMAGED_KEY, key) is not None


def _normalize_part(part: str) -> str:
    part = part.removeprefix("b") if part.startswith("b'") else part  # Python's `repr` of bytes
    part = _RETRY_REMARK.sub("", part).strip(_QUOTES)
    if number := _NUMBER.fullmatch(part):
        return re.sub("[.,]", "", number[1]).lstrip("0") or "0"
    return part


def _normalize_character(character: str) -> str:
    category = unicodedata.category(character)
    if category in ("Cf", "Cc") or character.isspace():
        return ""
    return "-" if category == "Pd" or character in "−ㅡᅳ" else character
