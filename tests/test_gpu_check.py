"""CI runs the whole of `make gpu-check`. These are what that run cannot show."""

import pytest

from benchmarks import gpu
from dgsplits.encoders.engine import Engine
from tests.support.processes import run_python


def test_the_encoding_part_needs_no_table_library():
    code = "import sys; sys.modules.update(datasets=None, polars=None, pydantic=None)\n"
    run_python("-c", code + "import benchmarks.gpu, benchmarks.gpu_encoding")


def test_a_fault_that_the_self_check_does_not_sample_fails_the_command(monkeypatch, capsys):
    forward = Engine._forward
    monkeypatch.setattr(Engine, "_forward", lambda *arguments: forward(*arguments).roll(1, 0))
    monkeypatch.setattr("dgsplits.encoders.self_check.compare_with_plain", lambda *arguments: {})
    monkeypatch.setattr("benchmarks.gpu_encoding.usable_precisions", lambda: ["fp32"])
    monkeypatch.setattr("sys.argv", ["gpu", "encoding"])
    with pytest.raises(SystemExit, match=r"Failed: fp32 on \w+ against the CPU"):
        gpu.main()
    assert "an embedding differs by" in capsys.readouterr().err
