"""From a command's options to its run: the settings, the inputs, a destination and resources."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import click

from kdcli.errors import KdcliError
from kdcli.settings import DECLARATIONS, Settings

if TYPE_CHECKING:
    from kdcli.output.destination import Destination
    from kdcli.prepare.resources import Resources


class Run(NamedTuple):
    scales: list[Settings]  # one for each σ that was asked for
    paths: list[Path]  # the arguments, and then those of --from-file
    destination: "Destination"
    resources: "Resources"

    @property
    def settings(self) -> Settings:
        return self.scales[0]


def running(
    if_no_paths: str = "name some shape files or a directory, or give --from-file",
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command its `Run`, and then only the options that are its own."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def start(format_name: str | None, **options: Any) -> None:
            from kdcli.files.discovery import read_path_list
            from kdcli.output.destination import Destination
            from kdcli.prepare.resources import open_resources

            given = {name: options.pop(name) for name in DECLARATIONS if name in options}
            sigmas = options.pop("sigmas", None) or [given.pop("sigma", None)]
            scales = [Settings.of(**given, sigma=sigma) for sigma in sigmas]
            takes_paths, path_list = "paths" in options, options.pop("from_file", None)
            paths = [*options.pop("paths", ()), *(read_path_list(path_list) if path_list else ())]
            if takes_paths and not paths:
                raise KdcliError(if_no_paths)
            declared = {each.name: each.type for each in click.get_current_context().command.params}
            formats = cast(click.Choice[str], declared["format_name"]).choices
            destination = Destination.choose(options.pop("output", None), format_name, formats)
            with open_resources(scales[0], owns_process=True) as resources:
                command(Run(scales, paths, destination, resources), **options)

        return start

    return decorate
