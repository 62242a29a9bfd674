"""Every reason why a number may mislead, each with one code, one mark and one sentence."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from dgsplits.errors import examples
from dgsplits.metrics.ipoop.estimates import FEW_GROUPS, Estimate
from dgsplits.metrics.ipoop.means import SMALL_CELL, Mean

logger = logging.getLogger(__name__)
_MOST_METHODS = 8


class Kind(Enum):
    """The gravest first. A mark of one letter follows a number, and a longer one is part of a name or an entry.

    Runs store these by their `code`, so a name here never changes.
    """

    SELECTED_ON_TEST = "SELECTED ON TEST", "SELECTED ON THE TEST DOMAIN: not comparable with selection on source rows."
    TRAINED_ON_TARGET = "oracle", "The oracle trains on the target domain, so it is a ceiling and not a rival."
    TEST_IMAGES_IN_TRAINING = (
        "ᵈ",
        "Up to {count} test image(s) of a run are byte-identical to one of its training or validation rows.",
    )
    GROUPS_SHARED = "ᵖ", "Up to {count} test rows of a run share a group with its training or validation rows."
    OTHER_DATA = "ᵒ", "The run was trained on other images or labels than those of this release."
    OFFICIAL_TEST_ROWS_USED = (
        "ᵗ",
        "Up to {count} of the dataset's official test rows are used to train or validate, which protocol=given avoids.",
    )
    FITTED_ON_VALIDATION = "ᵛ", "The method learnt from the official validation rows, which its rivals never train on."
    NOT_HELD_OUT = (
        "ᴴ",
        "The sources leave out {names}, but every domain's official validation and test rows are used; "
        "--target holds a domain out.",
    )
    UNLIKE_WILDS = "ᵂ", "The run cannot be set beside WILDS's, as it departs from that benchmark's recipe: {names}."
    UNEQUAL_SEARCH = (
        "search",
        "The methods had unequal random searches, which favours the one with more draws: {names}.",
    )
    PARTIAL = "ᵃ", "Only part of the test rows have a prediction, so the number is of those alone."
    OTHER_ROWS = (
        "ᴼ",
        "The number is on other test rows than the rest of its column, so it is neither ranked nor tested against "
        "them; compare --partial uses the rows that two sets of predictions share.",
    )
    TOTALS_ONLY = (
        "ˡ",
        "Imported totals are on at most {count}% of the target. They have no predictions, and so no IP or OOP figure.",
    )
    TOTALS_LEFT_OUT = "ⁿ", "This needs predictions, so it leaves out the imported totals: {names}."
    UNLIKE_LOG = "ⁱ", "On the same rows, the saved weights of a run do not give the accuracy that its log shows."
    LAST_STEP = "ᵇ", "The predictions are from model.pkl, which holds the last step, not the best on validation rows."
    INCOMPLETE_SEARCH = "ʰ", "Up to {count} draw(s) of a search were missing or unfinished, so it chose among the rest."
    LOST_JOBS = (
        "ᴶ",
        "Up to {count} job(s) of an imported sweep died before any evaluation, so draws or seeds are missing.",
    )
    MISSING_RUNS = "ᵐ", "{count} planned run(s) are missing or unfinished: {names}."
    SEEDS_LEFT_OUT = "n=", "A mean leaves out each seed that lacks a run, or such rows, on one of its domains."
    ONE_SEED = (
        "ˢ",
        "With one seed for {names}, the interval leaves out how training varies from seed to seed, so it cannot show "
        "that a method is better.",
    )
    FEW_GROUPS = "ᵍ", f"Under {FEW_GROUPS} groups are too few to tell how groups vary, so the interval is only rough."
    ONE_CLASS = "ᴷ", "A run gives one answer to nearly every test image of a domain: {names}."
    VALIDATION_COLLAPSED = "ᴱ", "Validation accuracy collapsed after the step that was scored, so training broke down."
    SELECTED_BEFORE_START = "§", "Selection chose a step before the method took full effect: {names}."
    NO_VALLEY = "ʷ", "SWAD found no valley in the validation loss, so it averaged only its last few steps."
    NO_SHARED_CLASS = "ᵉ", "No class has training rows in two domains, so condcad has nothing to match and is just erm."
    PREDICTS_FROM_BATCH = "ᴮ", "A prediction depends on the other test images in its batch, IP and OOP alike."
    RANDOM_PREDICTIONS = "ᴿ", "The algorithm draws random numbers as it predicts, so its predictions are one draw."
    BACKBONE_UNTRAINED = "ᵁ", "The algorithm had changed no weight of its featurizer by the selected step."
    GRADIENTS_MASKED = "ᴹ", "Almost every gradient is masked, unless threshold or domains_per_step is lower: {names}."
    UNFITTED_CLASSES = "ᴸ", "dfr cannot predict a class that no validation row has: {names}."
    FINE_TUNING_RATE = (
        "ᴾ",
        "A hosted algorithm kept its fine-tuning rate, at which a short frozen run may trail our methods and score "
        "just as ERM does; they take lr=1e-3.",
    )
    IDLE_ADAPTER = (
        "ᶠ",
        "Under SGD the adapter hardly moves, so {names} may score just as erm does; optimizer=adam moves it.",
    )
    UNTRAINED_CLASSES = "ᵘ", "The test rows hold the class {names}, which no training row has."
    UNVALIDATED_DOMAINS = "ʳ", "No validation row comes from {names}, which has too few rows or groups to spare one."
    GROUPS_UNCHECKED = (
        "ʸ",
        "An earlier dgsplits made the run, and did not record whether its test rows share a group with its training.",
    )
    GAPS_DISAGREE = (
        "ˣ",
        "The gap and the matched gap disagree, because IP and OOP have different mixes of classes or domains, and "
        "only the matched gap compares like with like.",
    )
    NOTHING_MATCHED = "ᶻ", "No class has both IP and OOP rows in a domain, so the gap only compares different classes."
    DOMAINS_LEFT_OUT = (
        "‡",
        "An IP mean minus an OOP mean is not a gap, since a mean leaves out the domains with no such rows: {names}.",
    )
    CLASSES_LEFT_OUT = "ᶜ", "A metric over classes leaves out a class wherever it has no such rows: {names}."
    FEW_ROWS = "†", f"Under {SMALL_CELL} rows stand behind the number, or behind a domain or seed that it averages."
    OTHER_SELECTION_METRIC = "ᵏ", "Selection went by another metric than the one shown: {names}."
    MIXED_VERSIONS = "ʲ", "The runs come from different versions of dgsplits, between which a method may have changed."
    IMPORTED = "imported", "An imported run comes from other code, so we did not see how it was trained or selected."
    FROZEN = "frozen", "A frozen run trains on cached embeddings, which is not the papers' setting."

    def __init__(self, mark: str, sentence: str) -> None:
        self.mark = mark
        self.sentence = sentence

    @property
    def code(self) -> str:
        return self.name.lower()

    @property
    def is_footnote(self) -> bool:
        return len(self.mark) == 1


_GRAVEST_FIRST = {kind: place for place, kind in enumerate(Kind)}


@dataclass(frozen=True)
class Caveat:
    kind: Kind
    count: int = 0
    names: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()  # those that it concerns, where that is not every run at hand
    is_marked: bool = False  # whether the numbers that it concerns carry its mark

    @property
    def code(self) -> str:
        return self.kind.code

    @property
    def text(self) -> str:
        template = self.kind.sentence if self.names else self.kind.sentence.replace(": {names}", "")
        sentence = template.format(count=f"{self.count:,}", names=examples(self.names))
        if not self.methods:
            return sentence
        more = len(self.methods) - _MOST_METHODS
        listed = "; ".join([*self.methods[:_MOST_METHODS], *([f"and {more} more"] if more > 0 else [])])
        return f"{sentence[:-1]} [{listed}]."

    @property
    def line(self) -> str:
        """As it is printed under a table."""
        return f"{self.kind.mark} {self.text}" if self.is_marked else self.text

    def as_dict(self) -> dict[str, Any]:
        facts = {"count": self.count, "names": list(self.names), "methods": list(self.methods)}
        facts["mark"] = self.kind.mark if self.is_marked else None
        return {"code": self.code, "text": self.text} | {key: value for key, value in facts.items() if value}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Caveat":
        names, methods = (tuple(stored.get(key) or ()) for key in ("names", "methods"))
        return cls(Kind[stored["code"].upper()], stored.get("count", 0), names, methods, bool(stored.get("mark")))


def merged(caveats: Iterable[Caveat]) -> list[Caveat]:
    """One of each kind, the gravest first, with the highest count and all the names."""
    by_kind: dict[Kind, list[Caveat]] = defaultdict(list)
    for caveat in caveats:
        by_kind[caveat.kind].append(caveat)
    return [
        Caveat(
            kind,
            count=max(caveat.count for caveat in own),
            names=tuple(dict.fromkeys(name for caveat in own for name in caveat.names)),
            methods=tuple(dict.fromkeys(method for caveat in own for method in caveat.methods)),
            is_marked=any(caveat.is_marked for caveat in own),
        )
        for kind, own in sorted(by_kind.items(), key=lambda item: _GRAVEST_FIRST[item[0]])
    ]


def across_runs(runs: Sequence[tuple[str, Sequence[Caveat]]]) -> list[Caveat]:
    """From each run's method and caveats. One that some runs lack says whom it concerns."""
    totals = Counter(method for method, _ in runs)
    found = []
    for caveat in merged(caveat for _, own in runs for caveat in own):
        counts = Counter(method for method, own in runs if any(other.kind is caveat.kind for other in own))
        if counts != totals and caveat.kind.is_footnote:
            methods = tuple(_share(method, count, totals[method]) for method, count in counts.items())
            caveat = replace(caveat, methods=methods)
        found.append(caveat)
    return found


def _share(method: str, count: int, total: int) -> str:
    return method if count == total else f"{count} of {total} runs of {method}"


def of_support(support: Mapping[str, Any]) -> list[Caveat]:
    """Those of one number, from what it rests on. Only an interval needs many `groups`."""
    caveats = []
    if support.get("groups") and support["groups"] < FEW_GROUPS:
        caveats.append(Caveat(Kind.FEW_GROUPS, is_marked=True))
    if support.get("domains_left_out"):
        caveats.append(Caveat(Kind.DOMAINS_LEFT_OUT, names=tuple(support["domains_left_out"]), is_marked=True))
    if support.get("classes_left_out"):
        caveats.append(Caveat(Kind.CLASSES_LEFT_OUT, names=tuple(support["classes_left_out"]), is_marked=True))
    if support.get("small"):
        caveats.append(Caveat(Kind.FEW_ROWS, is_marked=True))
    return caveats


def of_mean(mean: Mean, domains_left_out: Sequence[str] = ()) -> list[Caveat]:
    """`domains_left_out` are the names of its empty places."""
    if mean.value is None:
        return []
    seeds = [Caveat(Kind.SEEDS_LEFT_OUT)] if mean.leaves_out_seeds else []
    return seeds + of_support({"small": mean.is_small, "domains_left_out": domains_left_out})


def of_estimate(found: Estimate) -> list[Caveat]:
    return merged([*of_mean(found.mean), *of_support(found.support())])


def marks(kinds: Iterable[Kind]) -> str:
    lightest_first = sorted(set(kinds), key=_GRAVEST_FIRST.__getitem__, reverse=True)
    return "".join(kind.mark for kind in lightest_first if kind.is_footnote)


def warn(caveats: Iterable[Caveat]) -> None:
    """For callers in Python, who may never look at the list. What stands in a method's name was asked for."""
    for caveat in caveats:
        if caveat.kind.is_footnote:
            logger.warning("%s", caveat.text, extra={"caveat": caveat.code})
