"""WILDS 1.2.2 augments nothing. Version 2.0 gives RandAugment to CORAL, and to DANN, which it adds."""

import pytest

from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.training.caveats import foreseen_caveats
from dgsplits.metrics.caveats import Kind


@pytest.mark.parametrize(
    ("method", "augment", "expected"),
    [
        ("erm", True, ["augment"]),
        ("coral", False, []),
        ("coral", True, ["RandAugment"]),
        ("dann", False, ["RandAugment"]),
    ],
)
def test_a_run_is_flagged_for_what_no_version_of_wilds_does(birds, method, augment, expected):
    spec = resolve(birds, None, method, {"recipe": "wilds", "augment": augment})
    names = [name for caveat in foreseen_caveats(spec) if caveat.kind is Kind.UNLIKE_WILDS for name in caveat.names]
    assert [name.split()[-1] for name in names if "augment" in name.lower()] == expected
