"""Which tests `make test-quick` leaves out."""

from functools import cache
from pathlib import Path

TESTS = Path(__file__).parents[1]


@cache
def slow_entries():
    lines = (line.partition("#")[0].strip() for line in (TESTS / "slow.txt").read_text().splitlines())
    return frozenset(filter(None, lines))


def is_slow(file, function):
    file = file.relative_to(TESTS)
    places = {place.as_posix() for place in (file, *file.parents)}
    return not slow_entries().isdisjoint({*places, f"{file.as_posix()}::{function}"})
