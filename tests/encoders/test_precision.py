import pytest
import torch
from torch import backends

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.encoders.precision import full_fp32

OPERATIONS = (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul)


def settings():
    return [setting.fp32_precision for setting in (backends, backends.cudnn, *OPERATIONS)]


@pytest.mark.parametrize(
    ("setting", "value"), [(backends, "none"), (backends, "tf32"), (OPERATIONS[1], "tf32"), (OPERATIONS[3], "bf16")]
)
def test_fp32_is_full_inside_and_the_callers_settings_come_back(setting, value):
    untouched = settings()
    earlier = setting.fp32_precision
    setting.fp32_precision = value
    try:
        chosen = settings()
        with pytest.raises(KeyError), full_fp32():
            assert set(settings()) == {"ieee"}
            raise KeyError
        assert settings() == chosen
    finally:
        setting.fp32_precision = earlier
    assert settings() == untouched


@pytest.mark.parametrize(("precision", "need"), [("int8", "oneDNN"), ("fp16", "CUDA")])
def test_a_precision_that_cannot_run_is_refused_and_not_recommended(precision, need, tree, tmp_path, monkeypatch):
    monkeypatch.setattr(backends.mkldnn, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(DgsplitsError, match=rf"{need}.* can run: fp32, bf16\.$"):
        dgsplits.build(tree, tmp_path / "out", precision=precision)


@pytest.mark.parametrize("products", ["highest", "high", "medium"])
def test_torchs_older_switches_work_inside_and_come_back(products):
    untouched = [operation.fp32_precision for operation in OPERATIONS]
    torch.set_float32_matmul_precision(products)
    try:
        with full_fp32():
            with backends.cudnn.flags(enabled=False):
                assert not backends.cudnn.enabled
            assert set(settings()) == {"ieee"}
            assert not (backends.cudnn.allow_tf32 or backends.cuda.matmul.allow_tf32)
        assert (backends.cudnn.allow_tf32, torch.get_float32_matmul_precision()) == (True, products)
    finally:
        torch.set_float32_matmul_precision("highest")
        for operation, value in zip(OPERATIONS, untouched, strict=True):
            operation.fp32_precision = value
