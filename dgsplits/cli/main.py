"""The entry point: the list of commands, logging, and how errors end."""

import logging
import sys
from typing import Annotated

import typer

import dgsplits
from dgsplits.cli import analyze, audit, baselines, make, publish, score
from dgsplits.cli.options import group
from dgsplits.errors import DgsplitsError

app = group("IP/OOP and class-wise splits, metrics and baselines for domain generalization.")
_SCORING = (score.evaluate, score.compare)
_ANALYSES = (analyze.similarity, analyze.index, analyze.shift, analyze.report)
for command in (*make.COMMANDS, *publish.COMMANDS, *_SCORING, *_ANALYSES):
    app.command()(command)
app.add_typer(baselines.app, name="baselines")
app.add_typer(analyze.app, name="analyze")
app.add_typer(audit.app, name="audit")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dgsplits {dgsplits.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    logger = logging.getLogger("dgsplits")
    handler = _StandardError()
    level = logger.level
    propagate = logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # some libraries give the root logger a handler, which would repeat each line
    try:
        app(arguments, prog_name="dgsplits")
    except (DgsplitsError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
