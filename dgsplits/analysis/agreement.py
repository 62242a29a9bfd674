"""How far two releases agree on what is IP and what is OOP."""

from typing import Any

import polars as pl
from sklearn.metrics import cohen_kappa_score, confusion_matrix

from dgsplits._utils.figure_style import panels, styled
from dgsplits._utils.fonts import drawable
from dgsplits._utils.local_paths import without_path
from dgsplits.analysis.figures import axis_label, heatmap
from dgsplits.analysis.finding import Finding
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.splits.rule import SCORE, split_of_subset

_CONTENT = ["sha256", "domain", "label"]
_SPLITS = ["ip", "oop", "dropped"]
_FRACTIONS = dict.fromkeys(("same_subset", "kappa", "oop_jaccard", "alignment_spearman"), pl.Float64)


@styled
def split_agreement(first: ReleaseLike, second: ReleaseLike, *, config: str | None = None) -> Finding:
    """How far two splits of the same images agree, such as two backbones', or an adopted split and a scored one.

    Args:
        first: A release with IP and OOP rows.
        second: Another. Images are matched by content, or by id if no content is shared.
        config: One config. By default, every dataset that both have.

    Returns:
        A row for each dataset: the share of rows in the same subset, Cohen's kappa, the Jaccard index of the OOP
        rows and, if both have scores, their rank correlation.

    Example:
        >>> print(dgsplits.analysis.split_agreement("releases/pacs", "releases/pacs-authors"))
    """
    a = as_release(first)
    b = as_release(second)
    have_scores = bool(a.manifest.model and b.manifest.model)
    pairs = _config_pairs(a, b, config)
    figure, axes = panels(len(pairs), size=(4.2, 3.8))
    rows = []
    notes = []
    for (name, other_name), panel in zip(pairs, axes, strict=True):
        own, other = _rows(a, name, have_scores), _rows(b, other_name, have_scores)
        both = _unique_images(own).join(_unique_images(other), on=_CONTENT, suffix="_b")
        if both.is_empty():
            both = own.join(other, on="id", suffix="_b")
            notes.append(f"No file of {name} has the same bytes in both releases, so images were matched by id.")
        if both.is_empty():
            raise DgsplitsError(f"The releases share no image of {name}.")
        if len(both) < 0.9 * min(len(own), len(other)):
            notes.append(f"Only {len(both):,} images of {name} are shared, of {len(own):,} and {len(other):,}.")
        rows.append({"config": name, **_measure(both.sort("id"), have_scores)})
        draw = _draw_scores if have_scores else _draw_subsets
        draw(panel, both, a, b)
        panel.set_title(name)
    if not have_scores:
        notes.append("A release has no scores, so there is no rank correlation, and all dropped rows count as alike.")
    return Finding("split_agreement", pl.DataFrame(rows, schema_overrides=_FRACTIONS), figure, notes)


def _config_pairs(a: Release, b: Release, config: str | None) -> list[tuple[str, str]]:
    if config:
        return [(config, config)]
    if len(a.manifest.datasets) == len(b.manifest.datasets) == 1:
        return [(a.configs[0], b.configs[0])]
    shared = [(name, name) for name in a.manifest.datasets if name in b.manifest.datasets]
    if not shared:
        raise DgsplitsError(
            f"The releases share no config: {a.configs} and {b.configs}. Build both with one NAME=SOURCE."
        )
    return shared


def _rows(release: Release, config: str, have_scores: bool) -> pl.DataFrame:
    table = release.table(config)
    if "subset" not in table:
        raise DgsplitsError(f"{release.name} has no IP and OOP rows. Make them with `dgsplits build` or `adopt`.")
    if have_scores:
        return table.select("id", *_CONTENT, "subset", SCORE)
    return table.select("id", *_CONTENT, split_of_subset())  # an adopted split does not say why a row was dropped


def _unique_images(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.unique(_CONTENT, keep="first", maintain_order=True)


def _measure(both: pl.DataFrame, have_scores: bool) -> dict[str, Any]:
    oop_in_a = both["subset"] == "oop"
    oop_in_b = both["subset_b"] == "oop"
    varies = pl.concat([both["subset"], both["subset_b"]]).n_unique() > 1
    correlation = pl.corr(SCORE, f"{SCORE}_b", method="spearman")
    return {
        "shared_rows": len(both),
        "same_subset": (both["subset"] == both["subset_b"]).mean(),
        "kappa": cohen_kappa_score(both["subset"], both["subset_b"]) if varies else None,
        "oop_jaccard": (oop_in_a & oop_in_b).filter(oop_in_a | oop_in_b).mean(),
        "alignment_spearman": both.select(correlation).item() if have_scores else None,
    }


def _draw_scores(panel: Any, both: pl.DataFrame, a: Release, b: Release) -> None:
    panel.hexbin(both[SCORE], both[f"{SCORE}_b"], gridsize=40, cmap="Blues", mincnt=1, bins="log")
    for release, draw_line, set_label in ((a, panel.axvline, panel.set_xlabel), (b, panel.axhline, panel.set_ylabel)):
        rule = release.manifest.thresholds
        assert rule and release.manifest.model
        if rule.split is not None and rule.column == SCORE:
            draw_line(rule.split, color="C3", linewidth=1)
        set_label(f"{axis_label(SCORE)} under\n{without_path(release.manifest.model.name)[-45:]}")


def _draw_subsets(panel: Any, both: pl.DataFrame, a: Release, b: Release) -> None:
    names = [axis_label(split) for split in _SPLITS]
    heatmap(panel, confusion_matrix(both["subset_b"], both["subset"], labels=_SPLITS), names, names, ",d")
    panel.set(xlabel=f"images in {drawable(a.name[-40:])}", ylabel=f"images in {drawable(b.name[-40:])}")
