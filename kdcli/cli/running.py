"""From a command's options to its run: safe files, the settings, a destination and resources."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import click

from kdcli.cli import base
from kdcli.errors import KdcliError
from kdcli.files.discovery import read_path_list
from kdcli.files.run_files import identity, recording, run_files
from kdcli.output.destination import Destination, check_plot
from kdcli.output.folders import OutputFolder
from kdcli.prepare.resources import Resources, open_resources
from kdcli.settings import DECLARATIONS, Settings

Body = Callable[..., int | None]  # It may give an exit status.


class Run(NamedTuple):
    scales: list[Settings]  # one for each σ that was asked for
    paths: list[Path]  # the arguments, and then those of --from-file
    destination: Destination
    resources: Resources
    folder: OutputFolder | None
    plot: Path | None = None
    sides: Sequence[str] = ()
    exaggerate: float = 1.0

    @property
    def settings(self) -> Settings:
        return self.scales[0]


def subcommand(
    name: str,
    *entries: base.Entry,
    if_no_paths: str = "name some shape files or a directory, or give --from-file",
    short_help: str | None = None,
) -> Callable[[Body], base.Subcommand]:
    """Make a command of a function. It gets its `Run`, and then only its own options."""

    def declare(body: Body) -> base.Subcommand:
        start = partial(_start, body, if_no_paths)
        return base.Subcommand(
            name, entries, body.__doc__ or "", callback=start, short_help=short_help
        )

    return declare


def _start(body: Body, if_no_paths: str, format_name: str | None, **options: Any) -> int | None:
    types = {str(each.name): each.type for each in click.get_current_context().command.params}
    with recording(), ExitStack() as stack:
        _declare_files(types, options)
        # A folder comes first, since other outputs may lie in it.
        if types.get("folder") is base.FOLDER_IF_LABELLED and not options["labels"]:
            options["file"] = options.pop("folder")
        if folder := options.pop("folder", None):
            folder = stack.enter_context(OutputFolder(folder, options.get("kind")))
        picture = {name: options.pop(name) for name in Run._field_defaults if name in options}
        if picture.get("plot"):
            check_plot(picture["plot"])
        elif picture.get("exaggerate", 1) != 1:
            raise KdcliError("--exaggerate changes only the picture; add --plot FILE")
        given = {name: options.pop(name) for name in DECLARATIONS if name in options}
        sigmas = options.pop("sigmas", None) or [given.pop("sigma", None)]
        scales = [Settings.of(**given, sigma=sigma) for sigma in sigmas]
        path_list = options.pop("from_file", None)
        paths = [*options.pop("paths", ()), *(read_path_list(path_list) if path_list else ())]
        if "paths" in types and not paths:
            raise KdcliError(if_no_paths)
        formats = cast(click.Choice[str], types["format_name"]).choices
        destination = Destination.choose(options.pop("output", None), format_name, formats)
        resources = stack.enter_context(open_resources(scales[0], owns_process=True))
        return body(Run(scales, paths, destination, resources, folder, **picture), **options)


def _declare_files(types: dict[str, Any], options: dict[str, Any]) -> None:
    """Say what is read and written, so that no output replaces an input or another output."""

    def paths(*wanted: click.Path) -> list[Path]:
        values = [value for name, value in options.items() if types[name] in wanted]
        return [path for path in values if path and str(path) != "-"]

    files, outputs = run_files(), paths(base.OUTPUT, base.PLOT, base.FOLDER_IF_LABELLED)
    files.will_write(outputs)
    files.will_read(paths(base.INPUT, base.SHEET))
    files.tables.update(map(identity, paths(base.SHEET)))
    if len({os.path.normcase(os.path.realpath(path)) for path in outputs}) < len(outputs):
        raise KdcliError("two outputs name the same file")
