"""The one sentence that `controls` ends with. It claims only what an interval shows."""

from collections.abc import Sequence

from dgsplits._utils.text import percent, percent_span
from dgsplits.analysis.control_parts.learners import Learner


def conclusion(learners: Sequence[Learner], where: str, levelled: Learner | None) -> str:
    """`levelled` is the control that the split was made for, if it is among the learners."""
    scorer = next((learner for learner in learners if learner.kind == "scorer"), None)
    controls = [learner for learner in learners if learner.kind == "control"]
    judges = [control for control in controls if control is not levelled]
    rival = max(judges or controls, key=lambda control: (not _shows_nothing(control), _reach(control)))
    name = rival.name
    if rival is levelled:
        name += ", which the split was made to level,"
    elif _shows_nothing(rival):
        name += ", which does not clearly beat guessing,"
    opening = f"On {where}, the IP-OOP gap of a linear probe is"
    if scorer is None:
        return f"{opening} {_points(rival)} on {name} and there is no scorer to compare it with."
    reading = _without_a_loss(scorer) or (_reading(scorer, rival) if judges else "it takes another control to judge it")
    return f"{opening} {_points(scorer)} on the scorer, while on {name} it is {_gap(rival)}, so {reading}."


def _shows_nothing(control: Learner) -> bool:
    """A learner that may be guessing has nothing to lose, so its lack of a gap is no evidence."""
    return control.is_at_chance and control.gap.interval()[0] <= 0


def _reach(control: Learner) -> float:
    """The scorer leads every control only if it leads the one that may come nearest."""
    return (control.versus_scorer or control.gap).interval()[1]


def _without_a_loss(scorer: Learner) -> str | None:
    """Why the probe on the scorer leaves nothing to explain. Its zero-shot answers may still have a gap."""
    low, high = scorer.gap.interval()
    if high < 0:
        return "the scorer's probe does better on OOP, and has no loss to put down to pretraining"
    if _shows_nothing(scorer):
        return "these rows cannot tell, since the scorer's probe does not clearly beat guessing"
    return "the scorer's probe has no clear loss on OOP to put down to pretraining" if low <= 0 else None


def _reading(scorer: Learner, rival: Learner) -> str:
    assert rival.versus_scorer
    low, high = rival.versus_scorer.interval()
    if _shows_nothing(rival):
        return "it takes a stronger control to tell whether the gap is the scorer's own"
    if high < 0:
        lead = f"{percent(-rival.versus_scorer.value)} points ({percent_span([-high, -low])})"
        return f"the scorer loses {lead} more than this control, which does not prove that pretraining is the cause"
    if rival.gap.interval()[0] > 0:
        own, other = scorer.odds_ratio, rival.odds_ratio
        size = "not clearly larger"
        if own and other and own.low > other.high:
            size = "larger in odds of an error, but not clearly in points"
        return f"a learner without the scorer's pretraining has a gap too, and the scorer's is {size}"
    return "these rows cannot tell whether the gap is the scorer's own"


def _points(learner: Learner) -> str:
    return f"{percent(learner.gap.value)} points (95% interval {percent_span(learner.gap.interval())})"


def _gap(learner: Learner) -> str:
    return f"{percent(learner.gap.value)} ({percent_span(learner.gap.interval())})"
