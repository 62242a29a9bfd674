"""What a table's notes say of how its runs were trained and selected."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import mode

from dgsplits.errors import examples
from dgsplits.metrics.rows import HELD_OUT, SINGLE_SOURCE
from dgsplits.runs.fewer_sources import lacks_sources
from dgsplits.runs.migrate import settings_in_effect
from dgsplits.runs.packs.portable import portable_backbone
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import RunRecord

_SELECTIONS = {
    "validation": "validation on source rows",
    "last": "taking the last step",
    "leave-one-domain-out": "leaving out each source domain in turn",
    "oracle": "the target's own validation rows",
    "test": "the test rows",
}


def training_notes(results: Sequence[Result]) -> Iterator[str]:
    trained = [(result.method, result.run) for result in results if result.run and result.is_trained]
    runs = [run for _, run in trained]
    if ours := [(row, run.record) for row, run in trained if not (run.record.imported or run.record.combination)]:
        yield f"dgsplits trained its runs {', and '.join(_lengths_by_backbone(ours))}."
    yield from _on_sources([run.record for run in runs])
    if runs:
        rules = sorted(dict.fromkeys(run.record.selection for run in runs), key=lambda rule: rule != "validation")
        rule, *others = (_SELECTIONS.get(rule, "a rule that we did not see") for rule in rules)
        searches = list(dict.fromkeys(run.search for run in runs if run.record.selection != "unknown"))
        yield f"Models are selected by {rule}{_search_clause(searches)}."
        if others:
            yield f"Where a row's name says so, they are selected by {', or by '.join(others)}."


def _on_sources(records: Sequence[RunRecord]) -> Iterator[str]:
    if any(record.settings.protocol == SINGLE_SOURCE for record in records):
        yield "A single-source run trains on one domain alone, and is tested on each of the others."
    most_targets = max((_held_out_count(own) for own in records if own.settings.protocol == HELD_OUT), default=1)
    if most_targets > 1:
        yield f"A run held out up to {most_targets} domains at once, which left fewer to train on."
    if fewer := sorted({"+".join(record.data.sources) for record in records if lacks_sources(record)}):
        yield f"Runs that trained on fewer sources ({examples(fewer)}) are not leave-one-domain-out."


def _lengths_by_backbone(runs: Sequence[tuple[str, RunRecord]]) -> Iterator[str]:
    """A backbone that only some datasets have is given with them, since a mean over datasets would hide it."""
    steps: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    datasets = defaultdict(set)
    for row, record in runs:
        backbone = portable_backbone(record.model)
        steps[backbone][row].add(settings_in_effect(record)["steps"])
        datasets[backbone].add(record.data.dataset)
    every = set().union(*datasets.values())
    for backbone, by_row in sorted(steps.items()):
        usual = mode(map(_span, by_row.values()))
        others = {row: own for row, own in by_row.items() if _span(own) != usual}
        exceptions = f" (but {_span(set().union(*others.values()))} for {examples(others, 3)})" if others else ""
        where = "" if datasets[backbone] == every else f" ({', '.join(sorted(datasets[backbone]))})"
        yield f"for {usual} steps{exceptions} on {backbone}{where}"


def _span(steps: set[int]) -> str:
    return " to ".join(f"{length:,}" for length in sorted({min(steps), max(steps)}))


def _held_out_count(record: RunRecord) -> int:
    """The oracle tests every domain, but trains on them too."""
    return len(record.domains.keys() - set(record.data.sources))


def _search_clause(searches: list[str | None]) -> str:
    """None stands for no search."""
    budgets = " or ".join(filter(None, searches))
    if not budgets:
        return ", with no random search" if searches else ""
    return f", after a random search of {budgets}{', or of none for some rows' if None in searches else ''}"
