"""Exit statuses, notes and help, around a command whose body each test supplies."""

import itertools
import os
import signal
import subprocess
import sys

import pytest
from support import SAMPLES, needs_posix, run_process

from kdcli import __version__
from kdcli.cli.main import COMMANDS, expand_wildcards, run
from kdcli.output import status
from kdcli.runtime.progress import listening, track

SCRIPT = """
import sys, threading, time, types
import click
from kdcli.cli import options
from kdcli.cli.base import option
from kdcli.cli.running import subcommand
from kdcli.cli.main import main
from kdcli.errors import KdcliError
from kdcli.output.atomic import open_outputs
from kdcli.runtime.progress import note, warn

@subcommand("info", "Kernel", option("-s S", ""), *options.output(["csv"]))
def command(run, s):
    '''Try.

    Examples:
      # Try it.
      kdcli info -s 1
    '''
    {body}

sys.modules["kdcli.cli.info"] = types.SimpleNamespace(command=command)
main()
"""
FLOOD = (
    "with open_outputs(run.destination.path) as [stream]: stream.writelines([b'line\\n'] * 100_000)"
)


def start(body, *arguments, stdout=subprocess.PIPE):
    command = [sys.executable, "-c", SCRIPT.format(body=body), "info", *arguments]
    return subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8")


def finish(process):
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (r"raise KdcliError('a: bad\n\udcff\x1b: bad')", 2, "a: bad\nkdcli: \\xff\\x1b: bad"),
        ("open('absent.obj')", 2, "absent.obj: No such file or directory"),
        ("raise MemoryError", 2, "out of memory; try a smaller --max-memory, or fewer --threads"),
        ("click.get_current_context().exit(1)", 1, ""),
        ("raise SystemError from KeyboardInterrupt()", 130, ""),
    ],
)
def test_what_stops_a_command_becomes_a_status(body, status, message):
    assert finish(start(body)) == (status, "", message and f"kdcli: {message}\n")


def test_a_bug_has_a_status_of_its_own_and_keeps_its_traceback():
    status, _, err = finish(start("1 / 0"))
    assert status == 70 and "Traceback" in err and "ZeroDivisionError" in err


def test_wildcards_are_expanded_as_a_shell_would(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a[1].obj", "b.obj", "r2"):
        (tmp_path / name).touch()
    line = "matrix *.obj a[1].* *.ply -k r*2 --glob *.obj --against *.obj"
    assert " ".join(expand_wildcards(line.split())) == (
        "matrix a[1].obj b.obj a[1].obj *.ply -k r*2 --glob *.obj "
        "--against a[1].obj --against b.obj"
    )


def test_help_is_utf_8_under_any_code_page_and_no_summary_is_cut():
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "COLUMNS": "80"}
    assert "σ" in run_process("matrix", "--help", env=environment).stdout
    assert "...\n" not in run_process("--help", env=environment).stdout.partition("Commands")[2]


@pytest.mark.parametrize("arguments", [["--formt"], ["--format", "xml"], ["-o"], ["extra"]])
def test_bad_usage_is_one_line(arguments):
    status, _, err = finish(start("pass", *arguments))
    assert status == 2 and err.startswith("kdcli: ") and err.count("\n") == 1


def test_a_misspelt_command_gets_a_suggestion(capsys):
    assert run(["matirx"]) == 2
    assert "did you mean 'matrix'" in capsys.readouterr().err


def test_quiet_hides_notes_but_not_warnings():
    body = "note('note'); warn('warning')"
    assert finish(start(body))[2] == "kdcli: note\nkdcli: warning\n"
    assert finish(start(body, "-q"))[2] == "kdcli: warning\n"


@needs_posix
def test_ctrl_c_does_not_wait_for_threads():
    body = "threading.Thread(target=time.sleep, args=[99]).start(); click.echo(); time.sleep(99)"
    process = start(f"import signal; signal.signal(2, signal.default_int_handler); {body}")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert finish(process) == (130, "", "")


def test_ctrl_c_breaks_into_the_wait_for_a_worker():
    """The signal is raised from inside, since on Windows no process can send it to just one."""
    body = (
        "import signal; signal.signal(2, signal.default_int_handler)\n"
        "    from kdcli.runtime.workers import threads\n"
        "    task = lambda: (time.sleep(0.2), signal.raise_signal(2), time.sleep(99))\n"
        "    with threads(2) as workers: list(workers.stream([task]))"
    )
    assert finish(start(body)) == (130, "", "")


@pytest.mark.parametrize(
    "arguments", [[], pytest.param(["-o", "/dev/stdout"], marks=needs_posix), ["--help"]]
)
def test_a_closed_pipe_is_silent(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert finish(start(FLOOD, *arguments, stdout=pipe)) == (141, None, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("body", [FLOOD, "print(1)"])
def test_a_full_stdout_is_an_error(body):
    with open("/dev/full", "w") as full:
        status, _, err = finish(start(body, stdout=full))
    assert status == 2 and "No space left" in err and err.count("\n") == 1


def test_help_groups_options_and_ends_with_examples():
    out = finish(start("pass", "--help"))[1]
    assert out.index("Kernel:") < out.index("Output:") < out.index("-h, --help")
    assert out.endswith("Examples:\n  # Try it.\n  kdcli info -s 1\n")


def test_version():
    assert run_process("--version").stdout == f"kdcli {__version__}\n"


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_loads_nothing_heavy(command):
    result = run_process(*command, "--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and "click" in loaded
    assert not loaded & {"numba", "trimesh", "rich", "matplotlib"}


def test_scipy_is_loaded_only_for_a_plot(tmp_path):
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    for options in ([], [f"--plot={tmp_path / 'heat.png'}"]):
        result = run_process("matrix", SAMPLES / "solids", *options, env=environment)
        assert result.returncode == 0
        assert ("scipy._lib" in result.stderr) == bool(options)


def test_the_shell_completes_commands():
    request = {"_KDCLI_COMPLETE": "bash_complete", "COMP_WORDS": "kdcli ma", "COMP_CWORD": "1"}
    assert run_process(env={**os.environ, **request}).stdout == "plain,matrix\n"


@pytest.mark.parametrize(
    ("terminal", "quiet", "tick", "drawn"),
    [(True, False, 1, True), (True, False, 0, False), (True, True, 1, False), (False, 0, 1, False)],
)
def test_only_a_long_stage_on_a_terminal_gets_a_bar(
    capsys, monkeypatch, terminal, quiet, tick, drawn
):
    clock = itertools.count(step=tick)
    monkeypatch.setattr(status, "monotonic", lambda: next(clock))
    monkeypatch.setattr(status, "_status_line", status._StatusLine())
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with listening(status.on_stderr(quiet)), track("Reading [x]", 4) as advance:
        advance(1)
    err = capsys.readouterr().err
    assert ("Reading [x]" in err and "25%" in err and err.endswith("\x1b[K")) if drawn else not err


@pytest.mark.parametrize("name", COMMANDS)
def test_the_short_help_fits_a_screen(kd, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "80")
    short, whole = (kd(name, flag).out for flag in ("-h", "--help"))
    assert short.count("\n") <= 45 and "--output" in short and "--quiet" in whole
