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

LIST_SEPARATOR = r"\s*[,;\r\n]\s*"  # between the keys of "INV-3, INV-4"
SHORT_NUMBER = r"^\d{0,3}$"  # a digit group or a quantity, and so no item of a list
SERIAL_CHARACTERS = "0123456789-_./: "  # of the number or date in which the IDs of one series differ
UNDECODABLE = "[^ ->@-~]+"  # the characters that a wrong encoding changes, and the "?" that it leaves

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


def split_key_list(key: str) -> list[str]:
    """Return the normalized items of a `key` such as "INV-3, INV-4", or an empty list."""
    if len(items := re.split(LIST_SEPARATOR, key)) == 1:
        return []
    return [item for item in dict.fromkeys(map(normalize_key, items)) if not re.match(SHORT_NUMBER, item)]


def is_key_series(items: list[str]) -> bool:
    """Return whether several `items` have one length or one stem, unlike the fields of "Kim,7"."""
    lengths, stems = set(map(len, items)), {item.strip(SERIAL_CHARACTERS) for item in items}
    return len(items) > 1 and (len(lengths) == 1 or len(stems) == 1)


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
