"""The entry point: the list of commands, logging, and how errors end."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import dgsplits
from dgsplits.cli import analyze, audit, baselines, cache, importing, make, publish, ranking, results, score, table
from dgsplits.cli.help import GroupedCommands, GroupedFlags
from dgsplits.cli.options import group
from dgsplits.errors import reason_of

# A full collection walks all that torch and transformers import, so it comes seldom. Young cycles still go soon.
_GC_THRESHOLDS = (2000, 10, 1000)

_ABOUT = """IP/OOP and class-wise splits, metrics and baselines for domain generalization.

A release is a versioned dataset with its splits; five are built in, such as `pacs-siglip`.
Each command's --help shows an example.
"""
_TASKS: dict[str, list[Callable[..., None]]] = {
    "Get started": [make.demo, publish.releases],
    "Make a split": [make.build, make.resplit, make.cwdg, make.adopt],
    "Train and score": [ranking.leaderboard, score.evaluate, score.compare],
    "Look closer": [analyze.report, analyze.similarity, analyze.index, analyze.shift],
    "Check and share": [publish.verify, publish.diff, publish.export, publish.push, publish.push_metric],
    "Housekeeping": [cache.cache],
}

app = group(_ABOUT, cls=GroupedCommands)
for task, commands in _TASKS.items():
    for command in commands:
        app.command(cls=GroupedFlags, rich_help_panel=task)(command)
baselines.app.command()(table.table)
baselines.app.command("import")(importing.import_runs)
app.add_typer(baselines.app, name="baselines", rich_help_panel="Train and score")
app.add_typer(analyze.app, name="analyze", rich_help_panel="Look closer")
app.add_typer(audit.app, name="audit", rich_help_panel="Look closer")
app.add_typer(results.app, name="results", rich_help_panel="Check and share")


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
    """A caveat is said once. Every command but a sweep prints its caveats with its numbers."""

    def __init__(self, words: list[str]) -> None:
        super().__init__()
        self.shows_caveats = words[:2] == ["baselines", "sweep"]
        self.shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        code = getattr(record, "caveat", None)
        if code:
            if code in self.shown or not self.shows_caveats:
                return
            self.shown.add(code)
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets a legacy code page on Windows, which lacks many names and the marks of our tables.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    logger = logging.getLogger("dgsplits")
    handler = _StandardError(sys.argv[1:] if arguments is None else arguments)
    level = logger.level
    propagate = logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # some libraries give the root logger a handler, which would repeat each line
    thresholds = gc.get_threshold()
    gc.set_threshold(*_GC_THRESHOLDS)
    atexit.register(gc.freeze)  # which spares the interpreter the same walks as it ends
    try:
        app(arguments, prog_name="dgsplits")
    except Exception as error:
        reason = reason_of(error)
        if reason is None and not isinstance(error, OSError):
            raise
        print(f"error: {reason or error}", file=sys.stderr)
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
        gc.set_threshold(*thresholds)
