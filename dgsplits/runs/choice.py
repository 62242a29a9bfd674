"""Pick one method's runs by the name that a user gives."""

from dgsplits.errors import DgsplitsError
from dgsplits.runs.gather import Run
from dgsplits.runs.row_names import setting_note


def choose_method(runs: list[Run], place: str, method: str | None, option: str) -> list[Run]:
    chosen = runs if method is None else runs_named(runs, method)
    if len({run.row for run in chosen}) == 1:
        return chosen
    if method is None:
        fault = f"{place} holds several methods"
    else:
        fault = f"{method!r} fits {'several' if chosen else 'none'} of the methods in {place}"
    rows = "".join(f"\n  {row}" for row in sorted({run.row for run in chosen or runs}))
    raise DgsplitsError(f"{fault}. Name one with {option}:{rows}")


def runs_named(runs: list[Run], name: str) -> list[Run]:
    """By a row's whole name, or else by a method or variant."""
    return [run for run in runs if run.row == name] or [run for run in runs if name in _short_names(run)]


def _short_names(run: Run) -> tuple[str | None, ...]:
    return run.record.method, run.record.labels.variant, str(run.name.without(setting_note("search", run.search)))
