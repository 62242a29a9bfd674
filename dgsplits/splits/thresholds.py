"""From the value of `--thresholds` to a rule."""

import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from dgsplits.errors import DgsplitsError
from dgsplits.splits.rule import MARGIN, SCORE, Control, Rule

logger = logging.getLogger(__name__)
Cuts = tuple[float | None, float | None, float | None]
Thresholds = str | Sequence[float | None] | None
OOP_SHARE = 0.15
WRONG_LABEL_CUT = 0.33
PRESET_PROMPT = "a photo of a {}"


@dataclass(frozen=True)
class Preset:
    cuts: Cuts
    fitted_on: tuple[str, ...]  # known datasets
    names: tuple[str, ...] = ()
    weights_digest: str | None = None


# Sections 4.1 and 4.2 of "Is Large-Scale Pretraining the Secret to Good Domain Generalization?"
PAPER_PRESET = Preset(
    (0.15, 0.21, 0.4),
    fitted_on=("pacs", "vlcs", "office_home", "terra_incognita", "domain_net"),
    names=("open_clip:ViT-B-16/laion400m_e32", "timm/vit_base_patch16_clip_224.laion400m_e32"),
)
PRESETS = (
    PAPER_PRESET,
    # google/siglip-base-patch16-224, in any folder: the quantile rule on all of PACS, to three figures.
    Preset(
        (None, 0.0433, None),
        fitted_on=("pacs",),
        weights_digest="2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    ),
)


@dataclass(frozen=True)
class Matched:
    share: float


def parse_thresholds(thresholds: Thresholds, column: str = SCORE) -> Cuts | Matched | Literal["quantile", "preset"]:
    if thresholds is None:
        return Matched(OOP_SHARE)
    if not isinstance(thresholds, str):
        return _parse_cuts(thresholds, column)
    word, colon, share = thresholds.strip().lower().partition(":")
    if word == "matched":
        return Matched(_parse_share(share) if colon else OOP_SHARE)
    if word == "quantile" and not colon:
        return "quantile"
    if word == "preset" and not colon:
        return "preset"
    return _parse_cuts(thresholds, column)


def check_control(thresholds: Thresholds, control: object, column: str = SCORE) -> None:
    if control is not None and not isinstance(parse_thresholds(thresholds, column), Matched):
        raise DgsplitsError("--control needs --thresholds matched or matched:SHARE.")


def _parse_share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise DgsplitsError(f"--thresholds matched:{text} needs a share above 0 and below 1, as in matched:0.15.")


def _parse_cuts(thresholds: str | Sequence[float | None], column: str) -> Cuts:
    parts = thresholds.split(",") if isinstance(thresholds, str) else thresholds
    try:
        low, split, high = map(_parse_cut, parts)
    except (ValueError, TypeError) as error:
        raise DgsplitsError(
            f"--thresholds {thresholds} must be 'matched', 'matched:SHARE', 'quantile', 'preset' or LOW,SPLIT,HIGH, "
            "as in 0.15,0.21,0.4 or none,0.05,none."
        ) from error
    if not all(-1 <= cut <= 1 for cut in (low, split, high) if cut is not None):
        raise DgsplitsError(f"--thresholds {thresholds}: scores are cosines, so each must lie between -1 and 1.")
    on_score = (low, split, high) if column == SCORE else (low, high)
    given = [cut for cut in on_score if cut is not None]
    if given != sorted(given):
        raise DgsplitsError(f"--thresholds {thresholds} must be in rising order: LOW,SPLIT,HIGH.")
    return low, split, high


def _parse_cut(part: object) -> float | None:
    text = str(part).strip().lower()
    return None if text == "none" else float(text)


def default_thresholds(model: Mapping[str, Any], known: Collection[str | None], prompts: Sequence[str]) -> str:
    """The paper's thresholds only for the paper's benchmark. `known` says which known dataset each source is."""
    if not (set(known) <= set(PAPER_PRESET.fitted_on) and _is_preset_prompt(prompts)):
        return "matched"
    if preset_of(model) is PAPER_PRESET:
        return "preset"
    if model.get("is_clip_vit_b16"):
        logger.warning(
            "%s gets the matched split, since the paper's checkpoint is known by its name alone. If this ViT-B-16 is a "
            "copy of it (laion400m_e32), --thresholds 0.15,0.21,0.4 gives the paper's split.",
            model["name"],
        )
    return "matched"


def _is_preset_prompt(prompts: Sequence[str]) -> bool:
    return [prompt.lower() for prompt in prompts] == [PRESET_PROMPT]


def split_column(thresholds: Thresholds, column: str) -> str:
    """A matched rule takes the margin in place of the score."""
    is_matched = isinstance(parse_thresholds(thresholds, column), Matched)
    return MARGIN if is_matched and column == SCORE else column


def choose_rule(
    tables: Mapping[str, pl.DataFrame],
    thresholds: Thresholds,
    *,
    model: Mapping[str, Any],
    prompts: Sequence[str],
    filter: str = "score",
    column: str = SCORE,
    control: str | None = None,
) -> Rule:
    """`tables` are all the whole datasets that the rule is for.

    `control` names the learner whose margins the tables hold, for a matched rule to hold level.
    """
    asked = parse_thresholds(thresholds, column)
    if isinstance(asked, Matched):
        rule = _matched_rule(tables, split_column(thresholds, column), asked.share, control)
    elif asked == "preset":
        rule = _preset_rule(model, prompts, column)
    elif asked == "quantile":
        rule = _quantile_rule(tables, column)
    else:
        low, split, high = asked
        rule = Rule(column=column, low=low, split=split, high=high)
    return _with_verified_filter(rule, tables) if filter == "verified" else rule


def _preset_rule(model: Mapping[str, Any], prompts: Sequence[str], column: str) -> Rule:
    preset = preset_of(model) if column == SCORE else None
    if preset is None:
        raise DgsplitsError(
            f"{model['name']} has no preset thresholds for {column}. Give --thresholds matched, or LOW,SPLIT,HIGH."
        )
    if not _is_preset_prompt(prompts):
        logger.warning(
            "The preset thresholds were fixed with the prompt %r, and scores move with the prompt. "
            "Consider --thresholds matched.",
            PRESET_PROMPT,
        )
    low, split, high = preset.cuts
    return Rule(low=low, split=split, high=high, origin="preset")


def _quantile_rule(tables: Mapping[str, pl.DataFrame], column: str) -> Rule:
    split = balanced_quantile([table[column] for table in tables.values()])
    return Rule(column=column, split=split, origin="quantile")


def _matched_rule(tables: Mapping[str, pl.DataFrame], column: str, share: float, control: str | None) -> Rule:
    if any(column not in table for table in tables.values()):
        raise DgsplitsError(
            f"--thresholds matched needs the column {column}, which this older release lacks. Add it with "
            "`dgsplits resplit RELEASE --out DIR --thresholds matched`, which needs the model and the pixels."
        )
    return Rule(column=column, share=share, control=Control(name=control) if control else None, origin="matched")


def _with_verified_filter(rule: Rule, tables: Mapping[str, pl.DataFrame]) -> Rule:
    if rule.origin == "given" and (rule.low is not None or rule.high is not None):
        logger.warning("--filter verified takes the place of the LOW and HIGH cuts; only SPLIT is used.")
    changes = {
        "filter": "verified",
        "low": None,
        "high": None,
        "wrong_label": WRONG_LABEL_CUT,
        "text_unread": any("label_legible" not in table for table in tables.values()),
    }
    return rule.model_copy(update=changes)


def balanced_quantile(scores: Sequence[pl.Series], share: float = OOP_SHARE) -> float:
    """The highest score with at most `share` of the weight below it, each dataset weighing the same."""
    values = np.concatenate([series.to_numpy() for series in scores])
    weights = np.concatenate([np.full(len(series), 1 / len(series) / len(scores)) for series in scores])
    order = np.argsort(values, kind="stable")
    place = int(np.searchsorted(np.cumsum(weights[order]), share + 1e-9, side="right"))
    quantile = np.float32(values[order[min(place, len(values) - 1)]])
    return float(str(quantile))  # the shortest decimal that gives this float32 back


def heavy_drops(tables: Mapping[str, pl.DataFrame], rule: Rule, model_name: str) -> str | None:
    """What to say of a rule that drops more than half of a dataset."""
    for name, table in tables.items():
        dropped = int(table["subset"].is_in(["mislabeled", "ocr"]).sum())
        if 2 * dropped > len(table):
            return (
                f"The rule would drop {dropped:,} of the {len(table):,} images of {name}, more than half: "
                f"{rule.describe([table])}. {_advice_on_drops(table, rule, model_name)}"
            )
    return None


def _advice_on_drops(table: pl.DataFrame, rule: Rule, model_name: str) -> str:
    if rule.low is None and rule.high is None:
        return "No threshold drops them, but the evidence of wrong or written labels does. Check the labels."
    scores = table[SCORE].to_numpy()
    return (
        f"Under {model_name} its scores run from {scores.min():.3f} to {scores.max():.3f}. "
        "Thresholds belong to a backbone and its data. --thresholds matched drops nothing."
    )


def preset_of(model: Mapping[str, Any]) -> Preset | None:
    for preset in PRESETS:
        has_weights = preset.weights_digest is not None and model["weights_digest"] == preset.weights_digest
        if has_weights or model["name"] in preset.names:
            return preset
    return None
