"""The styles part of a new workbook."""

from collections.abc import Collection

from .markup import MAIN_NAMESPACE, build_element
from .sheets import Style

_BUILTIN_FORMATS = {"General": 0, "@": 49}
_FIRST_CUSTOM_FORMAT = 164


class Stylesheet:
    """Assigns an index to each distinct style."""

    def __init__(self) -> None:
        self._ids: dict[tuple[object, ...], int] = {}
        self._formats: dict[str, int] = {}
        self._fonts: dict[str, int] = {}
        # Excel reserves the first two fills.
        self._fills = {f'<fill><patternFill patternType="{n}"/></fill>': i for i, n in enumerate(("none", "gray125"))}
        self._borders: dict[str, int] = {}
        self._cell_formats: dict[str, int] = {}
        self._highlights: dict[str, int] = {}
        self.register_style({})

    def register_style(self, style: Style) -> int:
        """Return the value of the `s` attribute for a cell in `style`."""
        if (key := tuple(style.items())) not in self._ids:
            self._ids[key] = _register_item(self._cell_formats, self._build_cell_format(style))
        return self._ids[key]

    def register_highlight(self, style: Style) -> int:
        """Return the `dxfId` of a conditional format with the colours of `style`."""
        font = build_element("font", _build_color("color", style.get("font_color")))
        color = _build_color("bgColor", style.get("bg_color"))
        fill = color and f"<fill><patternFill>{color}</patternFill></fill>"
        return _register_item(self._highlights, build_element("dxf", font, fill))

    def serialize(self) -> str:
        formats = [
            build_element("numFmt", numFmtId=_FIRST_CUSTOM_FORMAT + index, formatCode=code)
            for code, index in self._formats.items()
        ]
        lists: dict[str, Collection[str]] = {
            "numFmts": formats,
            "fonts": self._fonts,
            "fills": self._fills,
            "borders": self._borders,
            "cellStyleXfs": ['<xf numFmtId="0" fontId="0" fillId="0" borderId="0"/>'],
            "cellXfs": self._cell_formats,
            "cellStyles": ['<cellStyle name="Normal" xfId="0" builtinId="0"/>'],
            "dxfs": self._highlights,
        }
        children = (build_element(tag, *items, count=len(items)) for tag, items in lists.items() if items)
        return build_element("styleSheet", *children, xmlns=MAIN_NAMESPACE)

    def _build_cell_format(self, style: Style) -> str:
        font = build_element(
            "font",
            *(f"<{tag}/>" for key, tag in (("bold", "b"), ("strike", "strike"), ("underline", "u")) if style.get(key)),
            build_element("sz", val=style.get("font_size", 11)),
            _build_color("color", style.get("font_color")),
            '<name val="Calibri"/><family val="2"/>',
        )
        fill_id, bottom = 0, "<bottom/>"
        if color := _build_color("fgColor", style.get("bg_color")):
            fill_id = _register_item(
                self._fills, f'<fill><patternFill patternType="solid">{color}</patternFill></fill>'
            )
        if style.get("border_bottom"):
            bottom = build_element("bottom", _build_color("color", style.get("border_color")), style="thin")
        if (format_id := _BUILTIN_FORMATS.get(code := style.get("num_format", "General"))) is None:
            format_id = _FIRST_CUSTOM_FORMAT + _register_item(self._formats, code)
        horizontal, vertical = style.get("align_horizontal"), style.get("align_vertical")
        return build_element(
            "xf",
            build_element("alignment", horizontal=horizontal, vertical=vertical, wrapText=style.get("wrap_text")),
            numFmtId=format_id,
            fontId=_register_item(self._fonts, font),
            fillId=fill_id,
            borderId=_register_item(self._borders, f"<border><left/><right/><top/>{bottom}<diagonal/></border>"),
            xfId=0,
            **{f"apply{name}": True for name in ("NumberFormat", "Font", "Fill", "Border", "Alignment") if style},
        )


def _register_item(indices: dict[str, int], item: str) -> int:
    return indices.setdefault(item, len(indices))


def _build_color(tag: str, color: str | None) -> str:
    return build_element(tag, rgb="FF" + color.removeprefix("#")) if color else ""
