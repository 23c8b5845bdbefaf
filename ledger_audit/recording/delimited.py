"""Edit cells of a CSV file. Every other byte stays: encoding, delimiter, quoting and line ends."""

import codecs
import re

from ..tables.cell_writes import GridEdit, NotEditableError
from ..tables.raw_table import FORMULA_PREFIX

_BYTE_ORDER_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
# A byte order mark, and Excel's delimiter declaration, which has no row number.
_PREAMBLE = re.compile(r'\ufeff?(?:"?sep=."?[,;\t]*(?:\r\n?|\n))?', re.IGNORECASE)


def edit_delimited(data: bytes, encoding: str, delimiter: str, edit: GridEdit) -> bytes:
    """Return `data` with `edit` applied. Clearing a final row, or a final column with its header, removes it."""
    encoding = next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), encoding)
    try:
        text = data.decode(encoding)
        if text.encode(encoding) != data:
            raise NotEditableError("encoding")
        start = match.end() if (match := _PREAMBLE.match(text)) else 0
        return (text[:start] + _Document(text[start:], delimiter).apply_edit(edit)).encode(encoding)
    except UnicodeError:
        raise NotEditableError("encoding") from None


class _Document:
    """Records and fields as they stand in the file, quotes included."""

    def __init__(self, text: str, delimiter: str) -> None:
        self.delimiter = delimiter
        separator = re.escape(delimiter)
        field = rf'(?:"(?:[^"]++|"")*+")?[^{separator}\r\n]*+'
        self.field_pattern = re.compile(rf"({field}){separator}")
        matches = re.findall(rf"(?!\Z)({field}(?:{separator}{field})*+)(\r\n?|\n|\Z)", text)
        self.records: list[str] = [record for record, _ in matches]
        self.line_ends: list[str] = [line_end for _, line_end in matches]

    def get_fields(self, row_number: int) -> list[str]:
        return self.field_pattern.findall(self.records[row_number - 1] + self.delimiter)

    def apply_edit(self, edit: GridEdit) -> str:
        width = max(edit.column_count, *(write.column_index + 1 for write in edit.writes))
        quotes_all = all(field.startswith('"') for field in self.get_fields(edit.last_row))
        null_field = '""' * quotes_all
        line_end = self.line_ends[edit.header_row - 1] or "\r\n"
        for _ in range(max(write.row_number for write in edit.writes) - len(self.records)):
            self.line_ends[-1:] = [self.line_ends[-1] or line_end, line_end]
            self.records.append("")

        if width > edit.column_count:
            padding = (self.delimiter + null_field) * (width - edit.column_count)
            for index in range(edit.header_row - 1, len(self.records)):
                self.records[index] += padding * bool(self.records[index])
        for write in edit.writes:
            fields = self.get_fields(write.row_number)
            fields += [null_field] * (width - len(fields))
            row_number, column_index = write.template or (write.row_number, write.column_index)
            template = [*self.get_fields(row_number), *[""] * width][column_index]
            fields[write.column_index] = self._encode_field(write.text, template, quotes_all)
            self.records[write.row_number - 1] = self.delimiter.join(fields)

        self._remove_cleared_edges(edit, width)
        return "".join(map(str.__add__, self.records, self.line_ends, strict=True))

    def _encode_field(self, text: str, template: str, quotes_all: bool) -> str:
        if re.match(FORMULA_PREFIX, text):
            text = "'" + text  # the reader removes the apostrophe; a spreadsheet does not evaluate the cell
        elif template.startswith('="') and re.fullmatch(r"[\w:. -]+", text):
            return f'="{text}"'
        if quotes_all or (text and template.startswith('"')) or any(mark in text for mark in f'"\r\n{self.delimiter}'):
            return '"' + text.replace('"', '""') + '"'
        return text

    def _remove_cleared_edges(self, edit: GridEdit, width: int) -> None:
        cleared = {(write.row_number, write.column_index) for write in edit.writes if not write.text}
        cleared_rows = {row_number for row_number, _ in cleared}
        while len(self.records) in cleared_rows and not self.records[-1].strip(f'"{self.delimiter}'):
            del self.records[-1], self.line_ends[-1]
        while (edit.header_row, width - 1) in cleared:
            width -= 1
            for index in range(edit.header_row - 1, len(self.records)):
                if len(fields := self.get_fields(index + 1)) == width + 1:
                    self.records[index] = self.delimiter.join(fields[:width])
