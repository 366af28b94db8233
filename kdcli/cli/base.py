"""What every command is built from: options under headings, and examples."""

import inspect
import re
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import click

from kdcli.errors import for_shell
from kdcli.settings import DECLARATIONS, Declaration

Entry = click.Parameter | str  # A string is a heading in the help, for the options after it.

_GENERAL = "Options"
_USUAL = ("sigma", "representation", "normalize", "align", "mirror", "region", "split")

# Every path that a command takes has one of these types, so that no output can replace an input.
SHAPES = click.Path(path_type=Path, readable=False)  # files or directories, for `find_files`
INPUT = click.Path(path_type=Path, readable=False)  # one shape, or a stored result
SHEET = click.Path(path_type=Path, readable=False, allow_dash=True)  # labels, pairs or a list
OUTPUT = click.Path(path_type=Path, readable=False, allow_dash=True)
PLOT = click.Path(path_type=Path, readable=False)
FOLDER = click.Path(path_type=Path, readable=False)  # It becomes the `folder` of the `Run`.
FOLDER_IF_LABELLED = click.Path(path_type=Path, readable=False)  # and otherwise a file
COUNT = click.IntRange(1)


def option(usage: str, help: str, type: Any = None, name: str = "", **details: Any) -> click.Option:
    """`usage` is that of a `Declaration`. The command gets the value as `name`, or by its flag."""
    declared = Declaration(usage, help)
    if declared.choices:
        type = click.Choice(declared.choices, case_sensitive=False)
    details |= {"is_flag": True} if declared.is_switch else {"metavar": declared.metavar}
    name = "folder" if type in (FOLDER, FOLDER_IF_LABELLED) else name
    names = [*declared.flags, name] if name else declared.flags
    return click.Option(names, help=for_shell(help), type=type, **details)


def list_option(usage: str, help: str, read: Callable[[str], Any], name: str = "") -> click.Option:
    """Given twice, it means both lists, where click would keep only the last."""

    def joined(context: click.Context, parameter: click.Parameter, texts: Sequence[str]) -> Any:
        return read(",".join(texts))

    return option(usage, help, None, name, multiple=True, callback=joined)


class Command(click.Command):
    """A command whose help has its options under headings.

    Its docstring ends with "Examples:" and command lines, each perhaps after a comment.
    """

    def __init__(self, name: str, params: Sequence[Entry], help: str, **details: Any) -> None:
        self.headings: dict[click.Parameter, str] = {}
        heading = _GENERAL
        for entry in params:
            if isinstance(entry, str):
                heading = entry
            else:
                self.headings[entry] = heading
        help, _, examples = inspect.cleandoc(help).partition("\n\nExamples:")
        pairs = re.findall(r"(?:# (.*)\n *)?(kdcli .*)", examples)
        self.examples = [(purpose, " ".join(line.split())) for purpose, line in pairs]
        super().__init__(name, params=[*self.headings], help=help, **details)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["brief"] = "-h" in args and "--help" not in args
        return super().parse_args(ctx, args)

    def option_groups(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        """Heading -> (flags, help), in the order of declaration."""
        groups: dict[str, list[tuple[str, str]]] = {}
        heading = _GENERAL
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                heading = self.headings.get(parameter, heading)  # click's --help joins the last.
                groups.setdefault(heading, []).append(record)
        return groups

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, records in self.option_groups(ctx).items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=min(24, formatter.width // 3))

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for purpose, line in self.examples[: 1 if ctx.meta.get("brief") else None]:
                if purpose:
                    formatter.write_text(f"# {purpose}")
                # Not wrapped, so that it can be pasted.
                formatter.write(f"  {line}\n")


class Subcommand(Command):
    """It has so many options that -h shows only the usual ones."""

    def get_help_option(self, ctx: click.Context) -> click.Option | None:
        if found := super().get_help_option(ctx):
            found.help = "Show the usual options, or with --help all."
        return found

    def option_groups(self, ctx: click.Context) -> dict[str, list[tuple[str, str]]]:
        groups = super().option_groups(ctx)
        if not ctx.meta.get("brief"):
            return groups
        # The first clause for the command's own options, and for the settings that all need.
        rare = {each.flags[-1] for name, each in DECLARATIONS.items() if name not in _USUAL}
        usual = [
            (flags, re.split(r"[.:;] |, in |, as ", text)[0].removesuffix(".") + ".")
            for flags, text in chain(*groups.values())
            if not {*rare, "--seed", "--quiet"} & set(flags.split())
        ]
        return {_GENERAL: usual}
