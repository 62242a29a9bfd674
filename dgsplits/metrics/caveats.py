"""Every reason why a number may mislead, each with one code and one sentence, and their numbers in a table."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from dgsplits.errors import examples
from dgsplits.metrics.ipoop.estimates import FEW_GROUPS, Estimate
from dgsplits.metrics.ipoop.means import SMALL_CELL, Mean

logger = logging.getLogger(__name__)
_MOST_METHODS = 8


class Kind(Enum):
    """The gravest first. Runs store these by their `code`, so a name here never changes."""

    SELECTED_ON_TEST = "SELECTED ON THE TEST DOMAIN: not comparable with selection on source rows."
    TRAINED_ON_TARGET = "The oracle trains on the target domain, so it is a ceiling and not a rival."
    ADAPTED_TO_TARGET = "A run adapted to the test images, without their labels, so it is no rival to one that did not."
    TEST_IMAGES_IN_TRAINING = (
        "Up to {count} test image(s) of a run are byte-identical to one of its training or validation rows."
    )
    GROUPS_SHARED = "Up to {count} test rows of a run share a group with its training or validation rows."
    OTHER_DATA = "The run was trained on other images or labels than those of this release."
    OFFICIAL_TEST_ROWS_USED = (
        "Up to {count} of the dataset's official test rows are used to train or validate, which protocol=given avoids."
    )
    FITTED_ON_VALIDATION = "The method learnt from the official validation rows, which its rivals never train on."
    NOT_HELD_OUT = (
        "The sources leave out {names}, but every domain's official validation and test rows are used; "
        "--target holds a domain out."
    )
    UNLIKE_WILDS = "The run cannot be set beside WILDS's, as it departs from that benchmark's recipe: {names}."
    HOSTED_IN_PART = "The fork's own trainer can do more than we did, so this may not be the whole method: {names}."
    OTHER_PIXELS = "The algorithm's own network got ImageNet's statistics, though its fork can use others: {names}."
    UNEQUAL_SEARCH = "The methods had unequal random searches, which favours the one with more draws: {names}."
    PARTIAL = "Only part of the test rows have a prediction, so the number is of those alone."
    OTHER_ROWS = (
        "The number is on other test rows than the rest of its column, so it is neither ranked nor tested against "
        "them; compare --partial uses the rows that two sets of predictions share."
    )
    UNLIKE_ROWS = (
        "The methods were tested on different rows, as their names say, so their numbers cannot be set against each "
        "other; compare --partial uses the rows that two of them share."
    )
    BASELINE_SAW_TARGET = "The baseline saw the target, so it is no rival and no row is tested against it: {names}."
    TOTALS_ONLY = (
        "Imported totals are on at most {count}% of the target. They have no predictions, and so no IP or OOP figure."
    )
    TOTALS_LEFT_OUT = "This needs predictions, so it leaves out the imported totals: {names}."
    NO_PROBABILITIES = "This needs probabilities, so it leaves out the runs that did not keep them: {names}."
    INFINITE_NLL = "A true class's probability is too small to store, at over 708 nats, so these have no NLL: {names}."
    UNLIKE_LOG = "On the same rows, the saved weights of a run do not give the accuracy that its log shows."
    LAST_STEP = "The predictions are from model.pkl, which holds the last step, not the best on validation rows."
    INCOMPLETE_SEARCH = "Up to {count} draw(s) of a search were missing or unfinished, so it chose among the rest."
    LOST_JOBS = "Up to {count} job(s) of an imported sweep died before any evaluation, so draws or seeds are missing."
    MISSING_RUNS = "{count} planned run(s) are missing or unfinished: {names}."
    SEEDS_LEFT_OUT = "A mean leaves out each seed that lacks a run, or such rows, on one of its domains."
    ONE_SEED = (
        "With one seed for {names}, the comparison leaves out how training varies from seed to seed, so it cannot "
        "show that a method is better."
    )
    FEW_GROUPS = f"Under {FEW_GROUPS} groups are too few to tell how groups vary, so the interval is only rough."
    ONE_CLASS = "A run gives one answer to nearly every test image of a domain: {names}."
    VALIDATION_COLLAPSED = "Validation accuracy collapsed after the step that was scored, so training broke down."
    SELECTED_BEFORE_START = "Selection chose a step before the method took full effect: {names}."
    NO_VALLEY = "SWAD found no valley in the validation loss, so it averaged only its last few steps."
    NO_SHARED_CLASS = "No class has training rows in two domains, so condcad has nothing to match and is just erm."
    PREDICTS_FROM_BATCH = "A prediction depends on the other test images in its batch, IP and OOP alike."
    RANDOM_PREDICTIONS = "The algorithm draws random numbers as it predicts, so its predictions are one draw."
    BACKBONE_UNTRAINED = "The algorithm had changed no weight of its featurizer by the selected step."
    GRADIENTS_MASKED = "Almost every gradient is masked, unless threshold or domains_per_step is lower: {names}."
    UNFITTED_CLASSES = "dfr cannot predict a class that no validation row has: {names}."
    FINE_TUNING_RATE = (
        "A hosted algorithm kept its fine-tuning rate, at which a short frozen run may trail our methods and score "
        "just as ERM does; they take lr=1e-3."
    )
    IDLE_ADAPTER = "Under SGD the adapter hardly moves, so {names} may score just as erm does; optimizer=adam moves it."
    UNTRAINED_CLASSES = "The test rows hold the class {names}, which no training row has."
    UNVALIDATED_DOMAINS = "No validation row comes from {names}, which has too few rows or groups to spare one."
    GROUPS_UNCHECKED = (
        "An earlier dgsplits made the run, and did not record whether its test rows share a group with its training."
    )
    GAPS_DISAGREE = (
        "The gap and the matched gap disagree, because IP and OOP have different mixes of classes or domains, and "
        "only the matched gap compares like with like."
    )
    NOTHING_MATCHED = "No class has both IP and OOP rows in a domain, so the gap only compares different classes."
    DOMAINS_LEFT_OUT = (
        "An IP mean minus an OOP mean is not a gap, since a mean leaves out the domains with no such rows: {names}."
    )
    CLASSES_LEFT_OUT = "A metric over classes leaves out a class wherever it has no such rows: {names}."
    FEW_ROWS = (
        f"Under {SMALL_CELL} rows stand behind the number, or behind a domain or seed that it averages: {{names}}."
    )
    OTHER_SELECTION_METRIC = "Selection went by another metric than the one shown: {names}."
    MIXED_VERSIONS = "The runs come from different versions of dgsplits, between which a method may have changed."
    IMPORTED = "An imported run comes from other code, so we did not see how it was trained or selected."
    FROZEN = "A frozen run trains on cached embeddings, which is not the papers' setting."

    @property
    def code(self) -> str:
        return self.name.lower()

    @property
    def mark(self) -> str:
        """Empty for a footnote, which each table numbers for itself."""
        return _IN_WORDS.get(self, "")


# These show in a row's name or in an entry.
_IN_WORDS = {
    Kind.SELECTED_ON_TEST: "SELECTED ON TEST",
    Kind.TRAINED_ON_TARGET: "oracle",
    Kind.ADAPTED_TO_TARGET: "saw test images",
    Kind.UNEQUAL_SEARCH: "search",
    Kind.SEEDS_LEFT_OUT: "n=",
    Kind.IMPORTED: "imported",
    Kind.FROZEN: "frozen",
}
_GRAVEST_FIRST = {kind: place for place, kind in enumerate(Kind)}


@dataclass(frozen=True)
class Caveat:
    kind: Kind
    count: int = 0
    names: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()  # those that it concerns, where that is not every run at hand
    is_marked: bool = False  # whether the numbers that it concerns carry its footnote

    @property
    def code(self) -> str:
        return self.kind.code

    @property
    def text(self) -> str:
        template = self.kind.value if self.names else self.kind.value.replace(": {names}", "")
        sentence = template.format(count=f"{self.count:,}", names=examples(self.names))
        if not self.methods:
            return sentence
        more = len(self.methods) - _MOST_METHODS
        listed = "; ".join([*self.methods[:_MOST_METHODS], *([f"and {more} more"] if more > 0 else [])])
        return f"{sentence[:-1]} (in {listed})."

    def as_dict(self) -> dict[str, Any]:
        facts = {
            "count": self.count,
            "names": list(self.names),
            "methods": list(self.methods),
            "marked": self.is_marked,
        }
        return {"code": self.code, "text": self.text} | {key: value for key, value in facts.items() if value}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Caveat":
        names, methods = (tuple(stored.get(key) or ()) for key in ("names", "methods"))
        is_marked = bool(stored.get("marked") or stored.get("mark"))  # up to format 3, a run stored the sign itself
        return cls(Kind[stored["code"].upper()], stored.get("count", 0), names, methods, is_marked)


class Footnotes:
    """The caveats of one table, with the marked ones numbered in the order given.

    A dagger and a space keep a number from passing for a digit, an exponent or a citation.
    """

    def __init__(self, caveats: Iterable[Caveat]) -> None:
        self.caveats = list(caveats)
        marked = (caveat.code for caveat in self.caveats if caveat.is_marked)
        self._numbers = {code: str(number) for number, code in enumerate(marked, 1)}

    def marks(self, codes: Collection[str]) -> str:
        """What follows a number that has these caveats, such as " †1,3"."""
        numbers = ",".join(number for code, number in self._numbers.items() if code in codes)
        return numbers and f" †{numbers}"

    def lines(self) -> list[str]:
        return [f"{self.marks([caveat.code])} {caveat.text}".lstrip() for caveat in self.caveats]


# For a table that has no other footnote.
ONLY_FEW_ROWS = Footnotes([Caveat(Kind.FEW_ROWS, is_marked=True)])
FEW_ROWS_MARK = ONLY_FEW_ROWS.marks([Kind.FEW_ROWS.code])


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
        if counts != totals and not caveat.kind.mark:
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


def codes_of(caveats: Iterable[Caveat]) -> tuple[str, ...]:
    return tuple(caveat.code for caveat in caveats)


def warn(caveats: Iterable[Caveat]) -> None:
    """For callers in Python, who may never look at the list. What stands in a method's name was asked for."""
    for caveat in caveats:
        if not caveat.kind.mark:
            logger.warning("%s", caveat.text, extra={"caveat": caveat.code})
