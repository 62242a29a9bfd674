"""The flags that say how sources are read, for every command that reads them."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

import dgsplits
from dgsplits.cli.options import pairs


def _source_options(
    rename: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="Read one class name as another. Repeatable.")
    ] = None,
    path_column: Annotated[str | None, Option(metavar="NAME", help="The column of images or their paths.")] = None,
    label_column: Annotated[str | None, Option(metavar="NAME", help="The column of classes.")] = None,
    domain_column: Annotated[str | None, Option(metavar="NAME", help="The column of domains.")] = None,
    split_column: Annotated[
        str | None, Option(metavar="NAME", help="The column of official splits. Default: split.")
    ] = None,
    group_column: Annotated[
        str | None, Option(metavar="NAME", help="The column that ties rows together, such as a patient's id.")
    ] = None,
    keep_column: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another column to carry into the release. Repeatable.")
    ] = None,
    keep_truncated: Annotated[
        bool, Option("--keep-truncated", help="Keep truncated JPEGs as DomainBed does, and list them.")
    ] = False,
    pixel_range: Annotated[
        str | None, Option(metavar="LOW,HIGH", help="Black and white in images of more than 8 bits.")
    ] = None,
    images: Annotated[
        str | None, Option(metavar="FOLDER", help="The images of a manifest, a list or a release without pixels.")
    ] = None,
    mnist_seed: Annotated[int, Option(help="The seed that generates the MNIST datasets.")] = 0,
) -> "dgsplits.SourceOptions":
    columns = {"path": path_column, "label": label_column, "domain": domain_column}
    return dgsplits.SourceOptions(
        columns={role: name for role, name in columns.items() if name},
        rename=pairs("--rename", rename),
        image_root=images,
        mnist_seed=mnist_seed,
        keep_truncated=keep_truncated,
        pixel_range=pixel_range,
        split_column=split_column,
        group_column=group_column,
        keep_columns=keep_column or (),
    )


def with_source_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees the flags in place of the command's `source_options`, which then receives their values."""
    flags = inspect.signature(_source_options).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        options = _source_options(**{name: given.pop(name) for name in flags})
        command(**given, source_options=options)

    own = inspect.signature(command).parameters
    parameters = list(own.values())
    place = list(own).index("source_options")
    parameters[place : place + 1] = flags.values()
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
