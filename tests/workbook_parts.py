"""Workbooks in memory, and changes to their XML that openpyxl cannot make."""

import io
import shutil
import subprocess
from pathlib import Path
from zipfile import ZipFile

import pytest

SHEET_PART = "xl/worksheets/sheet1.xml"


def serialize_workbook(book):
    book.save(content := io.BytesIO())
    return content.getvalue()


def read_parts(data):
    with ZipFile(io.BytesIO(data)) as package:
        return {name: package.read(name).decode() for name in package.namelist()}


def write_parts(parts):
    with ZipFile(content := io.BytesIO(), "w") as package:
        for name, xml in parts.items():
            package.writestr(name, xml)
    return content.getvalue()


def transform_part(data, transform, name=SHEET_PART):
    parts = read_parts(data)
    xml = transform(parts[name])
    assert xml != parts[name]
    return write_parts(parts | {name: xml})


def convert_in_libreoffice(path, extension):
    if not shutil.which("soffice"):
        pytest.skip("LibreOffice is not installed")
    profile = f"-env:UserInstallation={Path('profile').absolute().as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", extension, "--outdir", "converted", path]
    subprocess.run(command, check=True, capture_output=True)
    return Path("converted", Path(path).name).with_suffix(f".{extension}")
