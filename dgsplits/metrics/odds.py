"""A gap as a ratio: the odds of an error on OOP, over those on IP. Unlike points, it has room near 100%."""

from math import inf, isinf, sqrt
from typing import NamedTuple

from dgsplits.metrics.ipoop.estimates import Estimate


class Bounded(NamedTuple):
    value: float
    low: float
    high: float


def error_odds_ratio(ip: Estimate, oop: Estimate) -> Bounded | None:
    """From two accuracies over the same domains. It is infinite with no error on IP, and None with none at all.

    The interval is recovered from theirs, as in Donner and Zou, "Closed-form confidence intervals for functions of the
    normal mean and standard deviation". What moves both parts alike, such as a hard patient, only makes it too wide.
    """
    on_oop, on_ip = _error_odds(oop), _error_odds(ip)
    if on_oop.value == on_ip.value and on_ip.value in (0, inf):
        return None
    return Bounded(_over(on_oop.value, on_ip.value), _lowest(on_oop, on_ip), _over(1, _lowest(on_ip, on_oop)))


def _error_odds(accuracy: Estimate) -> Bounded:
    low, high = accuracy.interval()
    return Bounded(*(_over(1 - rate, rate) for rate in (accuracy.value, high, low)))


def _lowest(top: Bounded, bottom: Bounded) -> float:
    """The least ratio r for which the interval of top - r * bottom still holds 0."""
    if isinf(top.value) or isinf(bottom.high) or not top.low:
        return top.low / bottom.high
    product = top.value * bottom.value
    of_top = top.low * (2 * top.value - top.low)
    of_bottom = bottom.high * (2 * bottom.value - bottom.high)
    return of_top / (product + sqrt(max(product**2 - of_top * of_bottom, 0)))


def _over(top: float, bottom: float) -> float:
    return top / bottom if bottom else inf
