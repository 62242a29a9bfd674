"""What a part's hooks return is checked as a user's settings are."""

import pytest

from dgsplits import DgsplitsError
from dgsplits.baselines import Objective, Options, one_of, register
from dgsplits.baselines.config.resolving import resolve

pytestmark = pytest.mark.usefixtures("own_methods")


class Amount(Options):
    amount: float = 0.1


def resolved(release, hook, returned):
    members = {"name": "mine", "options_type": Amount, hook: classmethod(lambda cls, case: returned)}
    register(type("Mine", (Objective,), members | {"__module__": __name__}))
    return resolve(release, None, "mine", {"target": "art", "frozen": True, "draw": int(hook != "defaults")})


@pytest.mark.parametrize(
    ("hook", "returned", "cause"),
    [
        ("defaults", {"amount": 0.3}, "mine.amount"),
        ("defaults", {"learning_rate": 0.3}, "learning_rate"),
        ("defaults", {"swad.nothing": 1}, "swad.nothing"),
        ("defaults", None, "Mine.defaults"),
        ("search_ranges", None, "Mine.search_ranges"),
        ("search_ranges", {"mine.amuont": one_of(1)}, "mine.amuont"),
        ("search_ranges", {"lr": (1e-4, 1e-2)}, "log_uniform"),
    ],
)
def test_a_slip_is_refused(hook, returned, cause, release):
    with pytest.raises(DgsplitsError, match=cause):
        resolved(release, hook, returned)


def test_a_key_may_be_spelt_as_for_set(release):
    assert resolved(release, "defaults", {"Mine.amount": 0.3}).options["mine"].amount == 0.3
