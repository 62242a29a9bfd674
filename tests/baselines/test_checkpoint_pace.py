"""Checkpoints take a small share of a run, by a clock that the test moves."""

from types import SimpleNamespace

import pytest
import torch

from dgsplits.baselines.training import checkpoints

RESNET = {"weights": torch.empty(25_000_000, device="meta")}


def simulate(monkeypatch, least_seconds, evaluations, seconds_to_save):
    """The number of checkpoints, and their share of a run with an evaluation every 9 seconds."""
    now = saves = 0
    monkeypatch.setattr(checkpoints, "time", SimpleNamespace(monotonic=lambda: now))
    pace = checkpoints.Pace(least_seconds, RESNET)
    for _ in range(evaluations):
        now += 9
        if pace.is_due():
            now += seconds_to_save
            saves += 1
            pace.note_saved()
    return saves, saves * seconds_to_save / now


@pytest.mark.parametrize(("evaluations", "seconds_to_save"), [(16, 1), (16, 2.5), (100, 0.5), (100, 2.5), (9000, 30)])
def test_they_take_under_three_percent(evaluations, seconds_to_save, monkeypatch):
    saves, share = simulate(monkeypatch, 10, evaluations, seconds_to_save)
    assert saves and share < 0.03


def test_the_setting_is_still_the_least_time_and_zero_saves_at_every_evaluation(monkeypatch):
    assert simulate(monkeypatch, 450, 100, 0.01)[0] == 2
    assert simulate(monkeypatch, 0, 100, 30)[0] == 100
