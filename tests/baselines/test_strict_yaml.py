from dgsplits.baselines.sweeps.strict_yaml import read_yaml
from tests.support.data import put


def test_a_leading_zero_is_not_octal_and_a_pasted_space_is_a_space(tmp_path):
    file = put(tmp_path / "sweep.yaml", "seeds:\N{NO-BREAK SPACE}[010, 0]\ntargets: [010]".encode())
    assert read_yaml(file, ["targets"]) == {"seeds": [10, 0], "targets": ["010"]}
