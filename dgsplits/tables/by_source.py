"""The tables of single-source runs: each source against each target, with the means over either or both."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from dgsplits.runs.predictions import Result
from dgsplits.runs.source_pairs import ARROW, on_pairs, source_of
from dgsplits.tables.grids import MEAN, Statistic
from dgsplits.tables.rendering import Tables
from dgsplits.tables.sections import Section

Tabulate = Callable[..., Tables]  # `tabulate`, with the metric already chosen


def source_sections(results: Sequence[Result], by: str | None, tabulate: Tabulate) -> Iterator[Section]:
    has_several = len({result.config for result in results}) > 1
    by = by or ("dataset" if has_several else "source")
    if by == "class" and _lacks_a_source(results):  # so that there is no mean over all the pairs
        yield from _of_each_source(results, has_several, tabulate, by)
        return
    if by == "source":
        yield from _of_each_source(results, has_several, tabulate, "domain")
    if by == "domain":
        yield from _of_each_target(results, has_several, tabulate)
    paired = [on_pairs(result) for result in results]
    whole = tabulate(paired, by="domain" if by == "source" else by, checks_split=True)
    means = [cell for cell in whole.cells if cell.protocol and (cell.scope != "domain" or cell.label)]
    yield Section(paired, replace(whole, cells=means))


def _lacks_a_source(results: Sequence[Result]) -> bool:
    sources = {(result.config, source_of(result)) for result in results}
    return any((result.config, domain) not in sources for result in results for domain in result.domains)


def _of_each_source(results: Sequence[Result], has_several: bool, tabulate: Tabulate, by: str) -> Iterator[Section]:
    by_source = defaultdict(list)
    for result in results:
        source = source_of(result)
        targets = [domain for domain in result.domains if domain != source]
        by_source[result.config, source].append(replace(result, domains=targets))
    for (config, source), own in sorted(by_source.items()):
        start = f"{config}/{source}" if has_several else source
        tables = tabulate(own, by=by)
        cells = [replace(cell, column=f"{start}{ARROW}{cell.column}") for cell in tables.cells if cell.protocol]
        yield _section(own, tables, cells) if by == "domain" else Section(own, replace(tables, cells=cells))


def _of_each_target(results: Sequence[Result], has_several: bool, tabulate: Tabulate) -> Iterator[Section]:
    for config, target in sorted({(result.config, domain) for result in results for domain in result.domains}):
        own = [on_pairs(one, [target]) for one in results if one.config == config and source_of(one) != target]
        if own:
            tables = tabulate(own, by="dataset")
            column = f"{config}/" * has_several + f"{MEAN}{ARROW}{target}"
            yield _section(own, tables, [replace(cell, column=column) for cell in tables.cells if cell.protocol])


def _section(results: Sequence[Result], tables: Tables, cells: list[Statistic]) -> Section:
    """The section of all the pairs has every run's draws and notes."""
    return Section(results, replace(tables, cells=cells, winning_draws=[], results=[]))
