"""The report's pictures: a sample from each band of the score, and the dropped images with their reasons."""

from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.analysis.web import thumbnails
from dgsplits.release.pixels import some_images
from dgsplits.release.read import Release
from dgsplits.splits.rule import SCORE, Rule

# These bound the page's size whatever the size of the release.
_BANDS = 5
_PER_BAND = 9
_DROPPED_SHOWN = 54
_THUMBNAIL_SIDE = 112


def galleries(
    release: Release, config: str, table: pl.DataFrame, rule: Rule, images: PathLike | None
) -> dict[str, Any]:
    table = table.sort("sha256", "id")  # a fixed random order
    edges = np.histogram_bin_edges(table[SCORE].to_numpy().astype(float), _BANDS)
    places = np.digitize(table[SCORE].to_numpy(), edges[1:-1])
    bands = [table.filter(places == band) for band in range(_BANDS)]
    dropped = table.filter(pl.col("subset").is_in(["mislabeled", "ocr"]))
    per_reason = _DROPPED_SHOWN // max(1, dropped["subset"].n_unique())
    shown = dropped.filter(pl.int_range(pl.len()).over("subset") < per_reason).sort("subset", "id")
    has_pixels = release.manifest.images or images is not None
    wanted = pl.concat([shown, *(band.head(_PER_BAND) for band in bands)])
    pictures = thumbnails(some_images(release, config, wanted, images), _THUMBNAIL_SIDE) if has_pixels else {}

    def tiles(rows: pl.DataFrame) -> list[dict[str, Any]]:
        return [row | {"picture": pictures.get(row["sha256"]), "reason": _reason(row, rule)} for row in rows.to_dicts()]

    return {
        "has_pixels": has_pixels,
        "bands": [
            {"low": low, "high": high, "rows": len(band), "tiles": tiles(band.head(_PER_BAND))}
            for low, high, band in zip(edges[:-1], edges[1:], bands, strict=True)
        ],
        "dropped": {"rows": len(dropped), "tiles": tiles(shown)},
    }


def _reason(row: dict[str, Any], rule: Rule) -> str:
    if row["subset"] == "mislabeled":
        if row.get("verdict") == "wrong":
            return "judged wrong in an audit"
        return f"looks like {row['suggested_label']}" if rule.filter == "verified" else f"score below {rule.low}"
    if row["subset"] == "ocr":
        return f"reads “{row['ocr_text'][:60]}”" if rule.filter == "verified" else f"score above {rule.high}"
    return ""
