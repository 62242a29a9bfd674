"""What `controls` ends with: a short answer, and the figures behind it. It claims only what an interval shows."""

from collections.abc import Sequence
from enum import Enum

from dgsplits._utils.text import percent, percent_span
from dgsplits.analysis.control_study.display import in_points
from dgsplits.analysis.control_study.learners import Learner


class Verdict(Enum):
    """Whether the gap is about pretraining. From CONTROL_LOSES_MORE on, each counts less against that."""

    NO_SCORER = "There is no telling: this release has no scorer to compare with the controls."
    BETTER_ON_OOP = "There is no loss to explain: the scorer does better on OOP than on IP."
    SCORER_GUESSES = "These images cannot tell: the scorer does not clearly beat guessing."
    NO_CLEAR_LOSS = "There is no clear loss to explain: the scorer may do as well on OOP as on IP."
    ONLY_LEVELLED = "It takes another control to tell: the split was made to level this one."
    CONTROL_LOSES_MORE = "It need not be: a learner without that pretraining has an even larger gap."
    CONTROL_LOSES_TOO = "It need not be: a learner without that pretraining has a gap too."
    UNDECIDED = "These images cannot tell: the control may have no gap, or one as large as the scorer's."
    SCORER_LOSES_MORE = "It may be: the scorer's gap is larger than the control's, though that does not prove why."
    CONTROL_GUESSES = "It takes a stronger control to tell: this one does not clearly beat guessing."


def conclusion(
    learners: Sequence[Learner], where: str, levelled: Learner | None, is_split_blind: bool = False
) -> tuple[Verdict, str]:
    """`levelled` is the control that the split was made for, if it is among the learners.

    `is_split_blind` says that the zero-shot answers, whose scores made the split, do not beat a constant one.
    """
    scorer = next((learner for learner in learners if learner.kind == "scorer"), None)
    controls = [learner for learner in learners if learner.kind == "control"]
    rival = min([control for control in controls if control is not levelled] or controls, key=_most_telling_first)
    opening = f"On {where}, the gap in points is"
    of_rival = f"{in_points(rival.gap)} for the control, {rival.name}, with 95% intervals in brackets."
    if scorer is None:
        return Verdict.NO_SCORER, f"{opening} {of_rival}"
    verdict = _without_a_loss(scorer) or (Verdict.ONLY_LEVELLED if rival is levelled else _beside_scorer(rival))
    if verdict is Verdict.SCORER_LOSES_MORE and (is_split_blind or scorer.is_at_chance):
        verdict = Verdict.SCORER_GUESSES  # it knows nothing of these classes that pretraining could have taught it
    gaps = f"{opening} {in_points(scorer.gap)} for the scorer and {of_rival}"
    return verdict, f"{gaps} {_difference(rival)}{_odds(scorer, rival)}"


def _most_telling_first(control: Learner) -> tuple[int, float]:
    """The scorer leads only if it leads every control, so the one that counts most against it speaks for them."""
    if control.versus_scorer is None:
        return _shows_nothing(control), -control.gap.interval()[1]
    return list(Verdict).index(_beside_scorer(control)), -control.versus_scorer.interval()[1]


def _shows_nothing(learner: Learner) -> bool:
    """A learner that may be guessing has nothing to lose, so its lack of a gap is no evidence."""
    return learner.is_at_chance and learner.gap.interval()[0] <= 0


def _without_a_loss(scorer: Learner) -> Verdict | None:
    """Why the probe on the scorer leaves nothing to explain. Its zero-shot answers may still have a gap."""
    low, high = scorer.gap.interval()
    if high < 0:
        return Verdict.BETTER_ON_OOP
    if _shows_nothing(scorer):
        return Verdict.SCORER_GUESSES
    return Verdict.NO_CLEAR_LOSS if low <= 0 else None


def _beside_scorer(control: Learner) -> Verdict:
    assert control.versus_scorer
    low, high = control.versus_scorer.interval()
    if _shows_nothing(control):
        return Verdict.CONTROL_GUESSES
    if low > 0:
        return Verdict.CONTROL_LOSES_MORE
    if high < 0:
        return Verdict.SCORER_LOSES_MORE
    return Verdict.CONTROL_LOSES_TOO if control.gap.interval()[0] > 0 else Verdict.UNDECIDED


def _difference(control: Learner) -> str:
    assert control.versus_scorer
    low, high = control.versus_scorer.interval()
    if high < 0:
        return f"The scorer's is larger by {percent(-control.versus_scorer.value)} ({percent_span([-high, -low])})."
    size = in_points(control.versus_scorer)
    return f"The control's is larger by {size}." if low > 0 else f"Their difference, {size}, may be chance."


def _odds(scorer: Learner, control: Learner) -> str:
    own, other = scorer.odds_ratio, control.odds_ratio
    if not (own and other and (own.low > other.high or other.low > own.high)):
        return ""
    return f" The odds of an error rise more for the {'scorer' if own.low > other.high else 'control'}."
