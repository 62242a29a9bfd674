"""Check packs, and say what their numbers rest on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.caveats import Caveat
from dgsplits.release.read import Releases, as_releases
from dgsplits.results.true_rows import compare_with_releases
from dgsplits.runs.fewer_sources import single_source
from dgsplits.runs.gather import Run, across_sources, table_runs
from dgsplits.runs.places import Places, missing_names, open_places, require_runs
from dgsplits.runs.predictions import caveats_of, result_of

_LIMIT = (
    "A check cannot show how the predictions were made. The settings, the selection rule, the search budget and the "
    "accuracies during training are their maker's word."
)


@dataclass(frozen=True)
class CheckResult:
    scored: int  # runs, with every draw and inner run of a search
    predictions: int
    releases: list[str]  # those that the rows were compared with
    uncompared: int  # runs whose release was not at hand
    unchecked: list[str]  # methods of which there are only imported totals
    missing: list[str]  # the targets and seeds that a method lacks
    saw_target: list[str]
    caveats: list[Caveat]

    def __str__(self) -> str:
        lines = ["No run has predictions, so no number could be checked."]
        if self.scored:
            lines = [f"Scored {self.scored:,} run(s) again: their {self.predictions:,} predictions give their numbers."]
        if self.releases:
            lines.append(f"{self.scored - self.uncompared:,} run(s) have the rows of {', '.join(self.releases)}.")
        if self.uncompared:
            each = " for each release, the built-in ones too" if self.releases else ""
            lines.append(f"The labels and subsets of {self.uncompared:,} run(s) are unchecked. Add --release{each}.")
        sections = {
            "Unchecked, since they are totals with no predictions": self.unchecked,
            "Missing": self.missing,
            "Saw the target": self.saw_target,
            "Caveats": [caveat.text for caveat in self.caveats],
        }
        for title, entries in sections.items():
            if entries:
                lines += ["", f"{title}:", *(f"- {' '.join(entry.split())}" for entry in entries)]
        return "\n".join([*lines, "", _LIMIT])


def check(results: Places, *, release: Releases = None) -> CheckResult:
    """Score packs again from their predictions, and compare their rows with the release's.

    Args:
        results: A pack or a Hub id, or several.
        release: The release that the runs were made on, or a list of all of them. Without it, built-in ones are found.

    Returns:
        What was checked, what is `unchecked` or `missing`, the methods that `saw_target`, and the `caveats`.

    Raises:
        DgsplitsError: A number, a row or a run is not as it was packed, or is not the release's. It names each run.

    Example:
        >>> print(dgsplits.results.check("theirs.parquet", release="releases/mine"))
    """
    places = open_places(results)
    if folders := [place.root for place in places if not place.is_pack]:
        raise DgsplitsError(f"{folders[0]} is a folder. Write its runs as a pack with `dgsplits results pack`.")
    require_runs(places)
    compared = compare_with_releases(places, as_releases(release))
    runs = table_runs(places, any_split=True)
    scored = [record for place in places for record in place.records.values() if record.has_predictions]
    return CheckResult(
        scored=len(scored),
        predictions=sum(record.all_rows for record in scored),
        releases=sorted(set(compared.values())),
        uncompared=len(scored) - len(compared),
        unchecked=list(dict.fromkeys(run.row for run in runs if not run.record.has_predictions)),
        missing=list(_gaps(runs)),
        saw_target=list(dict.fromkeys(f"{run.row} {how}." for run in runs for how in _sights(run))),
        caveats=caveats_of([result_of(run) for run in runs], missing=missing_names(places)),
    )


def _gaps(runs: Sequence[Run]) -> Iterator[str]:
    """A method is due every domain, and on each of them every seed that it has elsewhere or that a rival has."""
    rows = defaultdict(list)
    seeds = defaultdict(set)
    for run in across_sources(runs):
        rows[run.row, run.config, run.record.settings.protocol].append(run)
        seeds[run.config].add(run.seed)
    for (row, config, _), own in rows.items():
        first = own[0]
        role = "source" if single_source(first.record) else "target"
        tested = defaultdict(set)
        for run in own:
            for target in _places(run):
                tested[target].add(run.seed)
        if not first.record.is_pooled and (
            absent := [name for name in first.record.data.domains if name not in tested]
        ):
            yield f"{row} has no run on {config} with the {role} {examples(absent)}."
        lacking = defaultdict(list)
        for target, present in tested.items():
            lacking[tuple(sorted(seeds[config] - present))].append(target)
        for absent_seeds, targets in lacking.items():
            if absent_seeds and result_of(first).is_trained:
                where = f" with the {role} {examples(targets)}" if all(targets) else ""
                yield f"{row} lacks the seed {examples(absent_seeds)} on {config}{where}."


def _places(run: Run) -> list[str]:
    if source := single_source(run.record):
        return [source]
    return ["+".join(run.record.pooled_targets)] if run.record.is_pooled else list(run.record.domains)


def _sights(run: Run) -> Iterator[str]:
    record = run.record
    if record.trained_on_target:
        yield "trained on it"
    if record.adaptation:
        yield "adapted to its images"
    if record.selected_on_test:
        yield "was selected on it"
    if record.settings.track_test:
        yield "was scored on it during training"
    if record.data.test_rows_also_in_training and result_of(run).is_trained:
        yield "has test images among its training images"
