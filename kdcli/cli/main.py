"""The `kdcli` command: finds the subcommand, and turns what stops it into an exit status."""

import gc
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches
from glob import glob
from importlib import import_module
from itertools import pairwise
from types import ModuleType
from typing import NoReturn, cast

import click

from kdcli import __version__
from kdcli.cli.base import Command
from kdcli.errors import KdcliError
from kdcli.output.status import on_stderr, say
from kdcli.runtime import platforms, workers
from kdcli.runtime.progress import listening

COMMANDS = (
    *("info", "align", "compare", "matrix", "groups", "embed"),
    *("nearest", "cluster", "mean", "fit", "check-kernel"),
)
FAILED, BUG, _BY_SIGNAL, INTERRUPTED, PIPE_CLOSED = 2, 70, 128, 130, 141

_TAKE_STARS = ("--glob", "-k", "--kernel", "check-kernel")
_REPEATED_FOR_EACH_PATH = ("--against", "--in")
_COMPLETION_VARIABLE = "_KDCLI_COMPLETE"
_BLAS_THREAD_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _LazyGroup(Command, click.Group):
    """Imports a subcommand's module only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            module = import_module(f"kdcli.cli.{cmd_name.replace('-', '_')}")
            return cast(click.Command, module.command)
        if not ctx.resilient_parsing:  # click suggests only among the commands that it has loaded.
            guesses = get_close_matches(cmd_name, COMMANDS, n=1)
            hint = f"; did you mean '{guesses[0]}'?" if guesses else ""
            ctx.fail(f"there is no command '{cmd_name}'{hint}")
        return None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)


def _precompile(context: click.Context, parameter: click.Parameter, asked: bool) -> None:
    if asked and not context.resilient_parsing:
        from kdcli.runtime.compile_cache import own_folder
        from kdcli.runtime.jit import precompile

        if own_folder() is None:
            raise KdcliError("no cache folder can be written; name one in KDCLI_CACHE_DIR")
        with listening(on_stderr()):
            say(f"{precompile()} compiled loops are in {own_folder()}")
        context.exit()


@click.group(
    "kdcli",
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, "--version", message="kdcli %(version)s")
@click.option(
    "--precompile",
    is_flag=True,
    expose_value=False,
    callback=_precompile,
    help="Compile everything now, so that no later run waits for it, and exit.",
)
@click.pass_context
def cli(context: click.Context) -> None:
    """Compare point clouds, curves and meshes by the kernel (currents) distance.

    Examples:
      kdcli matrix sample_data/solids
      kdcli compare --help
    """
    context.with_resource(listening(on_stderr()))


def run(arguments: Sequence[str]) -> int:
    """Run a command line in this process, and give its exit status."""
    try:
        status = _invoke(arguments)
        if sys.stdout:
            sys.stdout.flush()
        return status
    except BaseException as error:
        if platforms.is_closed_pipe(error):
            return PIPE_CLOSED
        if interrupt := _interrupted(error):
            return _BY_SIGNAL + int((*interrupt.args, signal.SIGINT)[0])
        message = _explain(error)
        if message is None:
            traceback.print_exc()
            say("this is a bug in kdcli, not in your files; please report the lines above")
            return BUG
        say(message)
        return FAILED


def main() -> NoReturn:
    # Our own threads drive BLAS, which reads these once, as numpy is imported.
    os.environ.update(dict.fromkeys(_BLAS_THREAD_VARIABLES, "1"))
    # trimesh and numba import these if they can, at a cost of 0.4 s. `imported` lets SciPy in.
    sys.modules.update(dict.fromkeys(("scipy", "networkx"), cast(ModuleType, None)))
    sys.unraisablehook = _catch_swallowed_interrupt
    # numba's imports make a great many objects and no garbage; scanning them takes a tenth of
    # a short run, and as long again at the exit.
    gc.set_threshold(100_000)
    platforms.prepare_streams()
    workers.may_spawn = True
    arguments = sys.argv[1:]
    status = run(arguments if platforms.SHELL_EXPANDS_WILDCARDS else expand_wildcards(arguments))
    gc.freeze()
    if status > _BY_SIGNAL and status != PIPE_CLOSED:
        # An ordinary exit would wait for every thread to finish its work.
        os._exit(status)
    if status in (FAILED, PIPE_CLOSED):
        # Python would try the failed write again as it exits, and complain.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    sys.exit(status)


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Do what a POSIX shell would have done. A pattern that matches nothing stays as it is."""
    expanded: list[str] = []
    for before, argument in pairwise(["", *arguments]):
        is_path = before not in _TAKE_STARS and not argument.startswith("-")
        pattern = argument.replace("[", "[[]")  # Brackets are common in names, and no wildcard.
        first, *rest = (is_path and sorted(glob(pattern))) or [argument]
        expanded.append(first)
        for path in rest:
            expanded += [before, path] if before in _REPEATED_FOR_EACH_PATH else [path]
    return expanded


def _invoke(arguments: Sequence[str]) -> int:
    """click's own `main` would report Ctrl-C and a closed pipe as status 1."""
    if instruction := os.environ.get(_COMPLETION_VARIABLE):
        from click.shell_completion import shell_complete

        return shell_complete(cli, {}, "kdcli", _COMPLETION_VARIABLE, instruction)
    try:
        with cli.make_context("kdcli", list(arguments)) as context:
            return int(cli.invoke(context) or 0)
    except click.exceptions.Exit as request:
        return request.exit_code
    except click.exceptions.NoArgsIsHelpError as request:
        request.show()
        return FAILED


def _explain(error: BaseException) -> str | None:
    """What to tell the user; None for a bug, which keeps its traceback."""
    match error:
        case KdcliError():
            return error.marked
        case click.ClickException():
            message = " ".join(error.format_message().split()).removesuffix(".")
            context = getattr(error, "ctx", None)
            return f"{message} (see {context.command_path} --help)" if context else message
        case OSError():
            cause = error.strerror or str(error)
            return f"{error.filename}: {cause}" if error.filename else cause
        case MemoryError():
            cause = f"out of memory: {error}" if str(error) else "out of memory"
            return f"{cause}; try a smaller --max-memory, or fewer --threads"
    return None


def _interrupted(error: BaseException | None) -> KeyboardInterrupt | None:
    """Compiled code and imports wrap a KeyboardInterrupt in errors of their own."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__ or error.__context__
    return error


def _catch_swallowed_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Ctrl-C that lands in one of the compiler's callbacks would be printed and then ignored."""
    if _interrupted(unraisable.exc_value):
        os._exit(INTERRUPTED)
    sys.__unraisablehook__(unraisable)
