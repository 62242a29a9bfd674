"""Which of some predictions count: their protocol, its test rows, and what leaks into those."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import polars as pl

from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.targets import check_targets, named_targets
from dgsplits.metrics.caveats import Caveat, merged
from dgsplits.metrics.join import join_predictions, key_column
from dgsplits.metrics.rows import HELD_OUT, SINGLE_SOURCE
from dgsplits.release.benchmark import default_protocol, release_benchmark
from dgsplits.release.read import Release
from dgsplits.runs.gather import Run
from dgsplits.runs.own_caveats import outside_leaks
from dgsplits.runs.record import Protocol, Targets
from dgsplits.splits.roles import Design, has_official_split, partition

_HELD_OUT_ADVICE = f"If whole domains were held out, add a protocol column that says {HELD_OUT}."


@dataclass(frozen=True)
class TestedRows:
    protocol: Protocol
    rows: pl.DataFrame  # the test rows that have a prediction
    due: int  # how many were due one
    targets: Targets = ()  # where they are the official test rows of only those domains
    leaks: Sequence[Caveat] = ()  # a run has recorded its own


def rows_of_run(release: Release, table: pl.DataFrame, given: pl.DataFrame, run: Run, partial: bool) -> TestedRows:
    protocol = run.record.settings.protocol
    has_cells = protocol == "cwdg" and release.kind == "cwdg"
    if protocol == "given":
        if not _are_official_test_rows(given, table):
            raise DgsplitsError(f"{run.folder} was tested on other rows than the official test rows of {release.name}.")
        table = partition(table, Design(protocol)).test
    elif protocol == "cwdg" and not has_cells:
        table = table.join(given, on="id", how="semi")  # this release has no cells of its own to hold out
    rows, due = join_predictions(table, given, cwdg=has_cells, partial=partial)
    return TestedRows(protocol, rows, due, run.record.pooled_targets)


def rows_of_table(
    release: Release,
    config: str,
    table: pl.DataFrame,
    given: pl.DataFrame,
    partial: bool,
    targets: Sequence[str] = (),
    protocol: Protocol | None = None,
) -> TestedRows:
    """Without `targets` and `protocol`, the table's own columns give them, or else its rows and its dataset do."""
    if key_column(given) == "sha256":
        given = given.with_columns(pl.col("sha256").str.to_lowercase())
    target_sets: list[Sequence[str]] = [targets] if targets else list(named_targets(given, table).values())
    default = default_protocol(release.kind == "cwdg" and not target_sets, release_benchmark(release, config))
    stated = protocol or _stated_protocol(given)
    protocol = stated or _likely_protocol(table, given, default, bool(target_sets))
    if not targets:
        check_targets(given, table, protocol)
    if protocol == "cwdg" and (release.kind != "cwdg" or target_sets):
        raise DgsplitsError("The protocol cwdg needs a CWDG release, and takes no target.")
    if protocol == "given":
        return _official_rows(table, given, partial, target_sets)
    rows, due = join_predictions(table, given, cwdg=protocol == "cwdg", partial=partial)
    if protocol == "cwdg":
        return TestedRows(protocol, rows, due, leaks=outside_leaks(table, protocol, (), rows))
    if protocol == SINGLE_SOURCE:
        target_sets = target_sets or [sorted(rows["domain"].unique())]
    if not (stated or target_sets) and _covers_official_training(table, rows):
        raise DgsplitsError(
            "The table has the dataset's official training rows, so its protocol is unclear. If the model trained on "
            f"those, keep the official test rows alone. {_HELD_OUT_ADVICE}"
        )
    named = {domain for own in target_sets for domain in own}
    target_sets += [[domain] for domain in sorted(set(rows["domain"].unique()) - named)]
    return TestedRows(protocol, rows, due, leaks=_leaks(table, protocol, target_sets, rows))


def _covers_official_training(table: pl.DataFrame, rows: pl.DataFrame) -> bool:
    """Whether `rows` have official training rows of every domain, as one model's answers on all splits would."""
    if not has_official_split(table):
        return False
    trainable = table.filter(source_split="train")
    return set(trainable.join(rows, on="id", how="semi")["domain"]) == set(trainable["domain"])


def _official_rows(
    table: pl.DataFrame, given: pl.DataFrame, partial: bool, target_sets: list[Sequence[str]]
) -> TestedRows:
    test = partition(table, Design("given")).test
    key = key_column(given)
    if not _are_official_test_rows(given, table):  # a loader often predicts every split alike
        given = given.join(table.join(test, on=key, how="anti"), on=key, how="anti")
        given = given.unique([key, "prediction"]) if key == "sha256" else given  # a training row may be a copy
    if given.is_empty():
        raise DgsplitsError(f"No prediction is for one of the dataset's official test rows. {_HELD_OUT_ADVICE}")
    rows, due = join_predictions(test, given, cwdg=False, partial=partial)
    domains = tuple(sorted(rows["domain"].unique()))
    targets = domains if len(domains) < test["domain"].n_unique() else ()
    return TestedRows("given", rows, due, targets, _leaks(table, "given", target_sets or [targets], rows))


def _leaks(
    table: pl.DataFrame, protocol: Protocol, target_sets: Sequence[Sequence[str]], rows: pl.DataFrame
) -> list[Caveat]:
    """Each set of targets had a model of its own."""
    return merged(caveat for targets in target_sets for caveat in outside_leaks(table, protocol, targets, rows))


def _stated_protocol(given: pl.DataFrame) -> Protocol | None:
    if "protocol" not in given or given["protocol"].is_null().all():
        return None
    stated = given["protocol"].fill_null("").str.strip_chars().str.to_lowercase().unique().sort()
    if len(stated) > 1 or stated[0] not in get_args(Protocol):
        raise DgsplitsError(
            f"The protocol column holds {examples(stated)}. It must give all of a model's rows one of "
            f"{', '.join(get_args(Protocol))}; rename it if it means something else."
        )
    return stated[0]


def _likely_protocol(table: pl.DataFrame, given: pl.DataFrame, default: Protocol, has_targets: bool) -> Protocol:
    """The dataset's default, unless the predictions are plainly for its official test rows."""
    if not _are_official_test_rows(given, table):
        return default
    key = key_column(given)
    predicted = set(given[key])
    official = table.filter(source_split="test")
    if default == "cwdg" and predicted <= (of_cwdg := set(table.filter(split="test")[key])):
        return "given" if predicted == set(official[key]) != of_cwdg else default
    domains = set(official.join(given, on=key, how="semi")["domain"])
    if not has_targets and domains == set(official["domain"]):
        return "given"
    # A domain that has only test rows may as well have been held out whole.
    has_other_rows = domains & set(table.filter(pl.col("source_split").ne_missing("test"))["domain"])
    return "given" if has_other_rows else default


def _are_official_test_rows(given: pl.DataFrame, table: pl.DataFrame) -> bool:
    if "source_split" not in table:
        return False
    return given.join(table.filter(source_split="test"), on=key_column(given), how="anti").is_empty()
