"""The parts of an existing workbook, located through their relationships."""

import io
import posixpath
from collections.abc import Mapping
from copy import copy
from functools import cached_property
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZIP_DEFLATED, ZipFile

from .cell_formats import CellFormat, read_cell_formats
from .markup import is_true

_COMPRESSION_LEVEL = 3


class Package:
    """An xlsx or xlsm file. A missing or malformed part raises `LookupError` or `SyntaxError`."""

    def __init__(self, data: bytes) -> None:
        self._archive = ZipFile(io.BytesIO(data))
        # Part names are case-insensitive, and some writers separate them with backslashes.
        self._names = {name.replace("\\", "/").lower(): name for name in self._archive.namelist()}
        self.workbook_part = [*self.find_parts("", "officeDocument").values(), "xl/workbook.xml"][0]
        self.workbook = self.parse_part(self.workbook_part)

    def read_part(self, name: str) -> bytes:
        return self._archive.read(name)

    def parse_part(self, name: str) -> Element:
        return fromstring(self.read_part(name))

    def find_parts(self, parent: str, relationship_type: str) -> dict[str, str]:
        """Return, by relationship ID, the name of each existing part of `relationship_type` that `parent` refers to."""
        directory, name = posixpath.split(parent.replace("\\", "/"))
        relationships = self._names.get(posixpath.join(directory, "_rels", f"{name}.rels").lower())
        parts = {}
        for element in self.parse_part(relationships) if relationships else ():
            target = posixpath.normpath(posixpath.join("/", directory, element.get("Target", ""))).lstrip("/").lower()
            part = self._names.get(target) or self._names.get(f"xl/{target}") or self._names.get(target[3:])
            if part and element.get("Type", "").endswith(f"/{relationship_type}"):
                parts[element.attrib["Id"]] = part
        return parts

    def find_sheet(self, sheet_name: str) -> tuple[int, str]:
        """Return the index and the part name of the worksheet `sheet_name`."""
        sheets = self.workbook.findall("{*}sheets/*")
        index = {sheet.get("name"): index for index, sheet in enumerate(sheets)}[sheet_name]
        relationship_id = [value for key, value in sheets[index].items() if key.endswith("}id")][0]  # noqa: RUF015
        return index, self.find_parts(self.workbook_part, "worksheet")[relationship_id]

    def has_flag(self, name: str) -> bool:
        """Return whether the workbook property `name`, such as date1904, is true."""
        return any(is_true(element.get(name)) for element in self.workbook)

    def read_shared_strings(self) -> bytes:
        """Return the XML of the shared strings, or b"" if the workbook has none."""
        return b"".join(map(self.read_part, self.find_parts(self.workbook_part, "sharedStrings").values()))

    @cached_property
    def cell_formats(self) -> dict[int, CellFormat]:
        """The formats by the value of a cell's `s` attribute."""
        parts = list(self.find_parts(self.workbook_part, "styles").values())
        return read_cell_formats(self.parse_part(parts[0])) if parts else {}

    def replace_parts(self, parts: Mapping[str, bytes]) -> bytes:
        """Return the file with `parts` replaced by name. The other parts keep their content and order."""
        content = io.BytesIO()
        with ZipFile(content, "w") as output:
            output.comment = self._archive.comment
            for member in self._archive.infolist():
                part = parts[member.filename] if member.filename in parts else self._archive.read(member)
                output.writestr(copy(member), part, ZIP_DEFLATED, _COMPRESSION_LEVEL)
        return content.getvalue()
