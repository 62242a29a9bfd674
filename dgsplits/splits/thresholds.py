"""From the value of `--thresholds` to a rule."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.splits.rule import SCORE, Rule

logger = logging.getLogger(__name__)
Cuts = tuple[float | None, float | None, float | None]
Thresholds = str | Sequence[float | None] | None
OOP_SHARE = 0.15
WRONG_LABEL_CUT = 0.4
PRESET_PROMPT = "a photo of a {}"


@dataclass(frozen=True)
class Preset:
    cuts: Cuts
    names: tuple[str, ...] = ()
    weights_digest: str | None = None


PRESETS = (
    # Sections 4.1 and 4.2 of "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"
    Preset(
        (0.15, 0.21, 0.4),
        names=("open_clip:ViT-B-16/laion400m_e32", "timm/vit_base_patch16_clip_224.laion400m_e32"),
    ),
    # google/siglip-base-patch16-224, in any folder: the quantile rule on all of PACS, to three figures.
    Preset((None, 0.0433, None), weights_digest="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8"),
)


def parse_thresholds(thresholds: Thresholds, column: str = SCORE) -> Cuts | Literal["quantile"] | None:
    if thresholds is None:
        return None
    if isinstance(thresholds, str) and thresholds.strip().lower() == "quantile":
        return "quantile"
    try:
        parts = thresholds.split(",") if isinstance(thresholds, str) else thresholds
        low, split, high = (None if str(part).strip().lower() == "none" else float(str(part)) for part in parts)
    except (ValueError, TypeError) as error:
        raise DgsplitsError(
            f"--thresholds {thresholds} must be 'quantile' or LOW,SPLIT,HIGH, as in 0.15,0.21,0.4 or none,0.05,none."
        ) from error
    if not all(-1 <= cut <= 1 for cut in (low, split, high) if cut is not None):
        raise DgsplitsError(f"--thresholds {thresholds}: scores are cosines, so each must lie between -1 and 1.")
    ordered = [cut for cut in (low, split if column == SCORE else None, high) if cut is not None]
    if ordered != sorted(ordered):
        raise DgsplitsError(f"--thresholds {thresholds} must be in rising order: LOW,SPLIT,HIGH.")
    return low, split, high


def choose_rule(
    tables: Mapping[str, pl.DataFrame],
    thresholds: Thresholds,
    *,
    model: Mapping[str, Any],
    prompts: Sequence[str],
    filter: str = "score",
    column: str = SCORE,
) -> Rule:
    cuts, origin = parse_thresholds(thresholds, column), "given"
    if cuts is None and column == SCORE and (preset := _preset_of(model)):
        cuts, origin = preset.cuts, "preset"
        if [prompt.lower() for prompt in prompts] != [PRESET_PROMPT]:
            logger.warning(
                "The preset thresholds were fixed with the prompt %r, and scores move with the prompt. "
                "Consider --thresholds quantile.",
                PRESET_PROMPT,
            )
    if cuts is None or cuts == "quantile":
        cuts, origin = (None, balanced_quantile([table[column] for table in tables.values()]), None), "quantile"
    low, split, high = cuts
    if filter == "score":
        return Rule(column=column, low=low, split=split, high=high, origin=origin)
    if origin == "given" and (low is not None or high is not None):
        logger.warning("--filter verified takes the place of the LOW and HIGH cuts; only SPLIT is used.")
    return Rule(filter="verified", column=column, split=split, wrong_label=WRONG_LABEL_CUT, origin=origin)


def balanced_quantile(scores: Sequence[pl.Series], share: float = OOP_SHARE) -> float:
    """The highest score with at most `share` of the weight below it, each dataset weighing the same."""
    values = np.concatenate([series.to_numpy() for series in scores])
    weights = np.concatenate([np.full(len(series), 1 / len(series) / len(scores)) for series in scores])
    order = np.argsort(values, kind="stable")
    place = int(np.searchsorted(np.cumsum(weights[order]), share + 1e-9, side="right"))
    # The shortest decimal that gives this float32 back.
    return float(str(np.float32(values[order[min(place, len(values) - 1)]])))


def heavy_drops(tables: Mapping[str, pl.DataFrame], rule: Rule, model_name: str) -> str | None:
    """What to say of a rule that drops more than half of a dataset."""
    for name, table in tables.items():
        dropped = int(table["subset"].is_in(["mislabeled", "ocr"]).sum())
        if 2 * dropped > len(table):
            scores = table[SCORE].to_numpy()
            return (
                f"The rule would drop {dropped:,} of the {len(table):,} images of {name}, more than half: "
                f"{rule.describe()}. Under {model_name} its scores run from {scores.min():.3f} to {scores.max():.3f}. "
                "Thresholds belong to a backbone. Leave --thresholds out, or use --thresholds quantile."
            )
    return None


def _preset_of(model: Mapping[str, Any]) -> Preset | None:
    for preset in PRESETS:
        if model["name"] in preset.names or (
            preset.weights_digest and model["weights_digest"] == preset.weights_digest
        ):
            return preset
    return None
