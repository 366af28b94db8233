import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support import needs_posix

from kdcli.errors import KdcliError
from kdcli.output.atomic import check_writable, open_outputs
from kdcli.output.destination import Destination

FORMATS = ("csv", "npy", "json", "table")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's files and devices")


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "d.csv"
    path.write_text("earlier")
    return path


def write_in_process(path, body, **options):
    script = (
        "import os, pathlib, resource, sys; from kdcli.output.atomic import open_outputs\n"
        f"with open_outputs(pathlib.Path(sys.argv[1])) as [stream]: {body}"
    )
    return subprocess.run([sys.executable, "-c", script, path], stderr=subprocess.PIPE, **options)


def test_an_interrupted_write_leaves_only_the_earlier_file(earlier):
    with pytest.raises(KeyboardInterrupt), open_outputs(earlier) as [stream]:
        stream.write(b"part")
        raise KeyboardInterrupt
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


@needs_posix
def test_a_link_is_written_through_and_the_mode_is_kept(earlier):
    earlier.chmod(0o660)
    link = earlier.with_name("link.csv")
    link.symlink_to(earlier.name)
    with open_outputs(link) as [stream]:
        stream.write(b"new")
    assert link.is_symlink() and earlier.read_text() == "new"
    assert stat.S_IMODE(earlier.stat().st_mode) == 0o660
    assert len(list(earlier.parent.iterdir())) == 2


@linux_only
def test_one_failure_keeps_every_file_of_a_set(earlier):
    paths = (earlier, Path("/dev/full"))
    with pytest.raises(KdcliError, match="/dev/full: No space"), open_outputs(*paths) as streams:
        for stream in streams:
            stream.write(b"new")
    assert earlier.read_text() == "earlier"


@linux_only
def test_sigkill_leaves_the_earlier_file_and_only_a_hidden_draft(tmp_path):
    (tmp_path / "d.csv").write_text("earlier")
    body = "stream.write(bytes(100_000)); os.kill(os.getpid(), 9)"
    assert write_in_process(tmp_path / "d.csv", body).returncode == -signal.SIGKILL
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == ["earlier"]


@needs_posix
def test_running_out_of_room_keeps_the_earlier_file(earlier):
    body = "resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); stream.write(bytes(100_000))"
    assert b"KdcliError: cannot write" in write_in_process(earlier, body).stderr
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


@needs_posix
def test_dev_stdout_appends_where_the_shell_would(earlier):
    with earlier.open("a") as log:
        write_in_process("/dev/stdout", "stream.write(b' and new')", stdout=log)
    assert earlier.read_text() == "earlier and new"


@needs_posix
def test_a_pipe_is_written_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    check_writable(pipe, 10**18)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        with open_outputs(pipe) as [stream]:
            stream.write(b"new")
        assert reader.read() == "new" and pipe.is_fifo()


@pytest.mark.parametrize(
    ("name", "size", "cause"),
    [(".", 0, "is a directory"), ("no/d.csv", 0, "does not exist"), ("d.csv", 10**18, "GB free")],
)
def test_a_bad_destination_is_refused_up_front(tmp_path, name, size, cause):
    with pytest.raises(KdcliError, match=cause):
        check_writable(tmp_path / name, size)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [("d.JSON", None, "json"), ("d.json", "csv", "csv"), ("d", None, "csv"), ("d.x", "npy", "npy")],
)
def test_the_format_follows_the_extension_unless_given(tmp_path, name, given, expected):
    assert Destination.choose(tmp_path / name, given, FORMATS).format == expected


def test_an_extension_that_we_do_not_write_is_refused(tmp_path):
    with pytest.raises(KdcliError, match=r"does not write \.xlsx"):
        Destination.choose(tmp_path / "d.xlsx", None, FORMATS)


def test_a_terminal_gets_a_table_and_never_binary(monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert Destination.choose(Path("-"), None, FORMATS) == Destination(None, "table")
    with pytest.raises(KdcliError, match="binary"):
        Destination.choose(None, "npy", FORMATS)
