"""What every subcommand is built from: grouped help, examples, and the output options."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import click

from kdcli.errors import KdcliError
from kdcli.output.status import on_stderr
from kdcli.runtime.progress import listener
from kdcli.settings import DECLARATIONS

Callback = TypeVar("Callback", bound=Callable[..., Any])

_GENERAL = "Options"
_OUTPUT = "Output"
_USUAL = ("sigma", "representation", "normalize", "align", "mirror", "region", "split")

# Every path that a command takes has one of these types, so that no output can replace an input.
SHAPES = click.Path(path_type=Path, readable=False)  # files or directories, for `find_files`
INPUT = click.Path(path_type=Path, readable=False)  # one shape, or a stored result
SHEET = click.Path(path_type=Path, readable=False, allow_dash=True)  # labels, pairs or a list
OUTPUT = click.Path(path_type=Path, readable=False, allow_dash=True)
PLOT = click.Path(path_type=Path, readable=False)
FOLDER = click.Path(path_type=Path, readable=False)  # The command gets an `OutputFolder`.
FOLDER_IF_LABELLED = click.Path(path_type=Path, readable=False)  # and otherwise a file


class Option(click.Option):
    """An option that is listed under a heading."""

    def __init__(self, *args: Any, group: str = _GENERAL, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.group = group


class Command(click.Command):
    """A command whose help groups its options and ends with examples.

    An example is a command line, or a pair (what it does, command line).
    """

    def __init__(
        self, *args: Any, examples: Sequence[str | tuple[str, str]] = (), **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.examples = [("", each) if isinstance(each, str) else each for each in examples]

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, once its files are known to be safe."""
        if isinstance(self, click.Group):
            return super().invoke(ctx)
        from kdcli.files.run_files import identity, recording

        with recording() as files, ExitStack() as stack:
            files.will_write(self._paths(ctx, OUTPUT, PLOT, FOLDER_IF_LABELLED))
            files.will_read(self._paths(ctx, INPUT, SHEET))
            files.tables.update(map(identity, self._paths(ctx, SHEET)))
            outputs = [
                os.path.realpath(path)
                for path in self._paths(ctx, OUTPUT, PLOT, FOLDER_IF_LABELLED)
            ]
            if len(set(map(os.path.normcase, outputs))) < len(outputs):
                raise KdcliError("two outputs name the same file")
            # A folder comes first, since other outputs may lie in it.
            for each in self.params:
                is_folder = each.type is FOLDER or (
                    each.type is FOLDER_IF_LABELLED and ctx.params["labels"]
                )
                if is_folder and (path := ctx.params[str(each.name)]):
                    from kdcli.output.folders import OutputFolder

                    folder = OutputFolder(path, ctx.params.get("kind"))
                    ctx.params[str(each.name)] = stack.enter_context(folder)
            for plot in self._paths(ctx, PLOT):
                from kdcli.output.plots.figure import check_plot

                check_plot(plot)
            return super().invoke(ctx)

    def _paths(self, ctx: click.Context, *types: click.Path) -> list[Path]:
        values = [ctx.params.get(str(each.name)) for each in self.params if each.type in types]
        paths = [p for value in values for p in (value if isinstance(value, tuple) else [value])]
        return [path for path in paths if path is not None and str(path) != "-"]

    def option_groups(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        """Heading -> (flags, help), in the order of declaration, with the output options last."""
        groups: dict[str, list[tuple[str, str]]] = {}
        help_option = self.get_help_option(ctx)
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                heading = getattr(parameter, "group", _GENERAL)
                if parameter is help_option and _OUTPUT in groups:
                    heading = _OUTPUT
                groups.setdefault(heading, []).append(record)
        return dict(sorted(groups.items(), key=lambda group: group[0] == _OUTPUT))

    def get_help_option(self, ctx: click.Context) -> click.Option | None:
        found = super().get_help_option(ctx)
        if found and not isinstance(self, click.Group):
            found.help = "Show the usual options, or with --help all."
        return found

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["brief"] = "-h" in args and "--help" not in args
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups = self.option_groups(ctx)
        if ctx.meta.get("brief") and not isinstance(self, click.Group):
            # The first clause for the command's own options, and for the settings that all need.
            rare = {each.flags[-1] for name, each in DECLARATIONS.items() if name not in _USUAL}
            usual = [
                (flags, re.split(r"[.:;] |, in |, as ", text)[0].removesuffix(".") + ".")
                for flags, text in chain(*groups.values())
                if not {*rare, "--seed", "--quiet"} & set(flags.split())
            ]
            groups = {_GENERAL: usual}
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=min(24, formatter.width // 3))

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_epilog(ctx, formatter)
        if self.examples:
            with formatter.section("Examples"):
                for purpose, line in self.examples[: 1 if ctx.meta.get("brief") else None]:
                    if purpose:
                        formatter.write_text(f"# {purpose}")
                    # Not wrapped, so that it can be pasted.
                    formatter.write(f"  {line}\n")


def option(
    *declarations: str, group: str = _OUTPUT, **settings: Any
) -> Callable[[Callback], Callback]:
    """`click.option`, listed in the help under the heading `group`."""
    return click.option(*declarations, cls=Option, group=group, **settings)


_quiet_option = option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=lambda context, parameter, quiet: quiet and listener.set(on_stderr(quiet)),
    help="Hide notes and progress; warnings still show.",
)


def format_option(formats: Sequence[str], remark: str) -> Callable[[Callback], Callback]:
    """--format, passed as `format_name`, and -q, which acts by itself."""
    declare = option(
        "--format",
        "format_name",
        type=click.Choice(formats),
        metavar="FORMAT",
        help=f"One of {', '.join(formats)}. {remark}",
    )
    return lambda callback: declare(_quiet_option(callback))


def output_options(*formats: str) -> Callable[[Callback], Callback]:
    """-o, passed as `output`, and then `format_option`."""
    help = "Write the result here, whole or not at all."
    declare = option("-o", "--output", type=OUTPUT, metavar="FILE", help=help)
    rest = format_option(formats, "Follows the extension of -o unless given.")
    return lambda callback: declare(rest(callback))
