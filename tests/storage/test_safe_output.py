"""No output overwrites an input or an edit, is half written, or is more open than its source."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from ledgers import make_row, save_file, to_csv

from ledger_audit.errors import LedgerError
from ledger_audit.storage.atomic_write import is_sealed, write_file_atomically


@pytest.fixture
def ledger():
    return save_file(to_csv(make_row()))


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_an_input_is_never_overwritten(cli, ledger, link):
    if link:
        link(ledger, "other.csv")
    run = cli("report", ledger, "-o", "other.csv" if link else f"./{ledger}", "--force")
    assert (run.status, Path(ledger).read_bytes()) == (2, to_csv(make_row()).encode())
    assert "never overwritten" in run.err


def test_the_earlier_ledger_is_an_input_too(cli, ledger):
    assert (
        cli("report", ledger, "--since", save_file(to_csv(make_row()), "old.csv"), "-o", "old.csv", "--force").status
        == 2
    )


@pytest.mark.parametrize("extension", ["xlsx", "html", "md", "csv", "json"])
def test_only_an_unmodified_output_is_replaced(cli, ledger, extension):
    report, target = ("report", ledger, "-o", f"out.{extension}"), Path(f"out.{extension}")
    assert [cli(*report).status, cli(*report).status] == [0, 0]
    target.write_bytes(b"edited content")
    assert (cli(*report).status, target.read_bytes()) == (2, b"edited content")
    assert cli(*report, "--force").status == 0


def test_one_rejected_output_stops_them_all(cli, ledger):
    save_file("mine", "ledger.audit.html")
    assert cli("report", ledger).status == 2
    assert not Path("ledger.audit.xlsx").exists()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("os.fsync", OSError(errno.ENOSPC, "No space left"), "The disk is full"),
        ("os.fsync", KeyboardInterrupt(), "Interrupted"),
        (
            "ledger_audit.storage.atomic_write._replace_file",
            PermissionError(errno.EACCES, "In use"),
            "Close it and try again",
        ),
    ],
)
def test_a_failed_write_leaves_the_earlier_file(cli, ledger, monkeypatch, call, error, message):
    def raise_error(*_):
        raise error

    save_file("earlier", "out.xlsx")
    monkeypatch.setattr(call, raise_error)
    run = cli("report", ledger, "-o", "out.xlsx", "--force")
    assert (run.status, message in run.err) == (2, True)
    assert (sorted(os.listdir()), Path("out.xlsx").read_text()) == ([ledger, "out.xlsx"], "earlier")  # noqa: PTH208


@pytest.mark.parametrize("has_earlier_output", [False, True])
def test_a_save_during_the_report_is_kept(cli, ledger, monkeypatch, has_earlier_output):
    if has_earlier_output:
        cli("report", ledger, "-o", "out.csv")
    monkeypatch.setattr(os, "fsync", lambda _: save_file("saved meanwhile", "out.csv"))
    assert (cli("report", ledger, "-o", "out.csv").status, Path("out.csv").read_text()) == (2, "saved meanwhile")


WRITER = """
import pathlib, sys
from ledger_audit.storage.atomic_write import write_file_atomically
write_file_atomically(pathlib.Path("other.csv"), [b"data"], before_replace=lambda: input("written\\n"))
"""


def test_a_killed_writers_temporary_file_is_removed_and_a_live_ones_is_not():
    with subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_file_atomically(Path("out.csv"), [b"1"])
        assert len(list(Path().glob(".*.tmp"))) == 1
        writer.kill()
    write_file_atomically(Path("out.csv"), [b"2"])
    assert list(Path().iterdir()) == [Path("out.csv")]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400])
def test_an_output_is_no_more_open_than_any_source(cli, ledger, mode):
    arguments = "report", save_file(to_csv(make_row()), "open.csv"), ledger, "-o", "old.xlsx"
    cli(*arguments)
    Path("old.xlsx").chmod(0o666)
    Path(ledger).chmod(mode)
    assert cli(*arguments, "-o", "new.html").status == 0
    assert [stat.S_IMODE(Path(name).stat().st_mode) & ~mode for name in ("old.xlsx", "new.html")] == [0o600 & ~mode] * 2


@pytest.mark.skipif(sys.platform != "win32", reason="ReplaceFileW")
class TestWindowsReplacement:
    @pytest.fixture
    def target(self):
        return Path(save_file("earlier", "ledger.csv"))

    def test_no_backup_remains_and_the_seal_survives(self, target):
        write_file_atomically(target, [b"later"])
        assert (list(Path().iterdir()), target.read_bytes(), is_sealed(target)) == ([target], b"later", True)

    def test_an_open_file_is_kept(self, target):
        with target.open("rb"), pytest.raises(LedgerError) as error:
            write_file_atomically(target, [b"later"])
        assert (error.value.code, list(Path().iterdir()), target.read_bytes()) == ("file_open", [target], b"earlier")

    def test_a_failure_after_the_first_rename_restores_the_file(self, target, monkeypatch):
        def rename_and_fail(replaced, _replacement, backup, *_):
            Path(replaced).rename(backup)
            return 0

        monkeypatch.setattr("ledger_audit.storage.windows_replace._replace_file", rename_and_fail)
        with pytest.raises(LedgerError):
            write_file_atomically(target, [b"later"])
        assert (list(Path().iterdir()), target.read_bytes()) == ([target], b"earlier")

    def test_the_acl_is_kept(self, target):
        from ledger_audit.storage.windows_replace import _read_acl

        inherited = _read_acl(target)
        subprocess.run(["icacls", target, "/grant", "*S-1-5-32-546:R"], capture_output=True, check=False)
        expected = _read_acl(target)
        assert expected is not None
        if expected == inherited:
            pytest.skip("the file system has no NTFS permissions, as under Wine")
        write_file_atomically(target, [b"later"])
        assert _read_acl(target) == expected
