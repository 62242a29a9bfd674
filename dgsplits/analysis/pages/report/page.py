"""One self-contained HTML page about a release and its runs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dgsplits._utils.files import PathLike
from dgsplits.analysis.control_study.probes import read_probes
from dgsplits.analysis.correctness import name_files, places_and_files, read_results, zero_shot_result
from dgsplits.analysis.pages.report.methods import OWN_CLASSIFIER_RUN, ranked_column, tables_across_configs
from dgsplits.analysis.pages.report.sample import by_priority, listing, pictures_within
from dgsplits.analysis.pages.report.section import Section, make_section, paper_findings
from dgsplits.analysis.pages.web import check_page_name, render_page, script_json, write_page
from dgsplits.analysis.split_view import SplitView
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.release_runs import runs_on
from dgsplits.metrics.caveats import ONLY_FEW_ROWS
from dgsplits.metrics.ipoop.means import SMALL_CELL
from dgsplits.release.pixels.lookup import dataset_to_fetch, find_images
from dgsplits.release.read import Release, ReleaseLike
from dgsplits.release.summary import rule_limits
from dgsplits.runs.gather import Run
from dgsplits.runs.places import as_list, missing_names
from dgsplits.runs.predictions import Result
from dgsplits.runs.record import ZERO_SHOT
from dgsplits.splits.thresholds import Thresholds

logger = logging.getLogger(__name__)
PAGE_BYTES = 19_000_000  # give or take a few kilobytes
_PICTURES_SHARE = 0.8  # of the room that the tables leave


def report(
    release: ReleaseLike,
    out: PathLike,
    *,
    runs: PathLike | Sequence[PathLike] = (),
    controls: PathLike | Sequence[PathLike] = (),
    config: str | None = None,
    images: PathLike | None = None,
    figures: PathLike | None = None,
    thresholds: Thresholds = None,
) -> Path:
    """Write one HTML page, which opens offline, about a release and any results on it.

    Args:
        release: A release, its folder, or its name.
        out: The page to write, whose name ends in `.html`.
        runs: Runs, folders of runs, packs, Hub ids, or tables of predictions.
        controls: The file that `controls` wrote to its `out`, or one for each config.
        config: One config. By default, the page lets you switch between them all.
        images: Your copy of the images, for a release without pixels. A known dataset's are otherwise fetched.
        figures: A folder in which to save each figure and its table too.
        thresholds: Split the release again first, as `resplit` would.

    Returns:
        The page's path.

    Example:
        >>> dgsplits.analysis.report("releases/pacs", "report.html", runs="runs")
    """
    path = check_page_name(out)
    view = SplitView.of(release, thresholds)
    opened = view.release
    probes = dict(read_probes(opened, file) for file in as_list(controls))
    if len(probes) < len(as_list(controls)):
        raise DgsplitsError("Give one --controls file for each config. `analyze controls` puts several in one file.")
    places, files = places_and_files(runs)
    found = runs_on(opened, places)
    if places and not found:
        raise DgsplitsError(f"None of the runs was made on {opened.name} under a protocol that its report shows.")
    named_files = name_files(files, [run.row for run in found])
    configs = [opened.config_name(config)] if config or files else opened.configs
    found = [run for run in found if run.config in configs]
    shown = _without_own_classifier(found) if view.rule else found
    predictions = {name: _predictions(view, name, named_files, shown) for name in configs}
    sections = [make_section(view, name, predictions[name], probes.get(name, []), len(configs)) for name in configs]
    if figures:
        for section in sections:
            for finding in paper_findings(view, section, predictions[section.name]):
                replace(finding, name=f"{section.name}-{finding.name}").save(figures)
    values: dict[str, Any] = {
        "name": opened.name if opened.repository else opened.folder.name,
        "manifest": opened.manifest,
        "rule": view.rule,
        "has_other_rule": view.other_rule is not None,
        "has_pixels": _has_pixels(opened, configs, images),
        "sections": sections,
        "across": tables_across_configs(_across(view, found)) if len({run.config for run in found}) > 1 else None,
        "missing": missing_names(places),
        "few_rows": {"under": SMALL_CELL, "note": ONLY_FEW_ROWS.lines()[0]},
        "ranked_column": ranked_column,
        "rule_limits": rule_limits(view.rule) if view.rule else [],
    }
    room = max(0, PAGE_BYTES - len(render_page("report.html", pictures=[], **values)))
    pictures = _add_samples(view, sections, predictions, room, images, values["has_pixels"])
    return write_page("report.html", path, pictures=pictures, **values)


def _has_pixels(release: Release, configs: list[str], images: PathLike | None) -> bool:
    """A known dataset's are fetched. The page is worth having even if that fails."""
    if not all(dataset_to_fetch(release, config, images) for config in configs):
        return release.manifest.images or images is not None
    try:
        for config in {release.manifest.configs[config].dataset: config for config in configs}.values():
            find_images(release, config, None)
    except DgsplitsError as error:
        logger.warning("The report will have no pictures. %s", error)
        return False
    return True


def _predictions(view: SplitView, config: str, files: dict[str, Path], runs: list[Run]) -> list[Result]:
    predictions = [zero_shot_result(view, config)] if view.rule else []
    named_runs = [(run.row, run) for run in runs if run.config == config]
    return predictions + read_results(view, files, named_runs, config)


def _across(view: SplitView, runs: list[Run]) -> list[Result]:
    return read_results(view, {}, [(run.row, run) for run in runs], None)


def _without_own_classifier(runs: list[Run]) -> list[Run]:
    """A run named zero-shot repeats the release's own row, unless it is on the official test rows."""
    others = [run for run in runs if run.row != ZERO_SHOT]
    official = [run for run in runs if run.row == ZERO_SHOT and run.record.settings.protocol == "given"]
    return others + [replace(run, name=OWN_CLASSIFIER_RUN) for run in official]


def _add_samples(
    view: SplitView,
    sections: list[Section],
    predictions: dict[str, list[Result]],
    room: int,
    images: PathLike | None,
    has_pixels: bool,
) -> list[str]:
    """Give each section the rows that fit in its part of `room` bytes, and return the pictures that they share."""
    release = view.release
    ordered = {section.name: by_priority(view.table(section.name), view.rule) for section in sections}
    pictures: dict[str, str] = {}
    if has_pixels:
        config_of_dataset = {release.manifest.configs[config].dataset: config for config in ordered}
        budget = int(room * _PICTURES_SHARE / len(config_of_dataset))
        for config in config_of_dataset.values():
            pictures |= pictures_within(budget, release, config, ordered[config], images)
    numbers = {digest: number for number, digest in enumerate(pictures)}
    room -= min(room, len(script_json(list(pictures.values()))))
    smallest_first = sorted(sections, key=lambda section: section.sizes["all"])  # what one leaves goes to the next
    for done, section in enumerate(smallest_first):
        config = section.name
        budget = room // (len(sections) - done)
        listed = listing(budget, ordered[config], view.rule, release.classes(config), predictions[config], numbers)
        section.data["listing"] = listed
        room = max(0, room - len(script_json(listed).encode()))
    return list(pictures.values())
