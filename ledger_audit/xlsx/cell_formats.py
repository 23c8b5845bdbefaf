"""The cell formats of an existing workbook."""

import re
from typing import NamedTuple
from xml.etree.ElementTree import Element

from .markup import is_true

# Built-in formats depend on the locale, so these codes only show whether each has a date and a clock.
_BUILTIN_FORMATS = (
    dict.fromkeys([*range(14, 18), *range(27, 32), *range(34, 37), *range(50, 59)], "yyyy-mm-dd")
    | dict.fromkeys([*range(18, 22), 32, 33, 45, 47], "h:mm:ss")
    | {22: "yyyy-mm-dd h:mm", 46: "[h]:mm:ss"}
)
_LITERALS = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]')


class CellFormat(NamedTuple):
    number_format: str = "General"
    is_struck: bool = False
    is_locked: bool = True

    @property
    def has_date(self) -> bool:
        return bool(re.search("[yd]|mmm", self._get_tokens()))

    @property
    def has_clock(self) -> bool:
        return bool(re.search("[hs]", self._get_tokens()))

    @property
    def is_duration(self) -> bool:
        return "[" in self._get_tokens()

    def _get_tokens(self) -> str:
        return _LITERALS.sub("", self.number_format.lower())


def read_cell_formats(stylesheet: Element) -> dict[int, CellFormat]:
    """Return the formats of `stylesheet` by index."""
    codes = {str(number): code for number, code in _BUILTIN_FORMATS.items()}
    codes |= {item.get("numFmtId", ""): item.get("formatCode", "") for item in stylesheet.iterfind("{*}numFmts/*")}
    struck_fonts = {str(index) for index, font in enumerate(stylesheet.iterfind("{*}fonts/*")) if is_struck(font)}
    return {
        index: CellFormat(
            codes.get(item.get("numFmtId", "0"), "General"),
            item.get("fontId", "0") in struck_fonts,
            all(is_true(protection.get("locked", "1")) for protection in item.iterfind("{*}protection")),
        )
        for index, item in enumerate(stylesheet.iterfind("{*}cellXfs/*"))
    }


def is_struck(font: Element) -> bool:
    """Return whether the `<font>` or `<rPr>` element `font` is struck through."""
    return any(is_true(strike.get("val", "1")) for strike in font.iterfind(".//{*}strike"))
