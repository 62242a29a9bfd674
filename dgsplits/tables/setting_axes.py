"""The axis on which a setting's values are drawn."""

from collections.abc import Sequence
from math import ceil, floor, log, log10
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, LogLocator, NullFormatter

_LEAST_RATIO = 2  # within it, the two scales look alike
_CLEAR_LOG_ODDS = 2


def are_numbers(values: Sequence[Any]) -> bool:
    return all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)


def seem_log_uniform(values: Sequence[Any]) -> bool:
    """A run records its draw but not the range. Most are log-uniform, so a uniform one must be clearly likelier."""
    drawn = set(values)
    low, high = min(drawn), max(drawn)
    if low <= 0 or high / low <= _LEAST_RATIO:
        return False
    log_odds = sum(log((high - low) / (value * log(high / low))) for value in drawn)
    return log_odds > -_CLEAR_LOG_ODDS


def use_log_axis(panel: Axes, values: Sequence[Any]) -> None:
    """With few enough labels for a small panel. Zero, which is often the default, stands a decade below the rest."""
    low, high = min(value for value in values if value > 0), max(values)
    if 0 in values:
        first, last = floor(log10(low)), floor(log10(high))
        powers = range(last, first, -max(1, ceil((last - first) / 2))) or [first]
        panel.set_xscale("symlog", linthresh=10.0**first, linscale=0.9)
        panel.xaxis.set_major_locator(FixedLocator([0, *(10.0**power for power in reversed(powers))]))
    else:
        multiples = (1,) if high >= 100 * low else (1, 3) if high >= 10 * low else (1, 2, 5)
        panel.set_xscale("log")
        panel.xaxis.set_major_locator(LogLocator(subs=multiples, numticks=4))
    panel.xaxis.set_major_formatter("{x:g}")
    panel.xaxis.set_minor_formatter(NullFormatter())
