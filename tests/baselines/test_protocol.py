import numpy as np
import polars as pl
import pytest

import dgsplits
from dgsplits import DgsplitsError
from dgsplits.baselines.config.resolving import resolve
from dgsplits.baselines.modeling.batches import StepBatches
from dgsplits.baselines.modeling.inputs import FeatureInputs


def rows(release, method="erm", **settings):
    return resolve(release, None, method, settings).rows


def ids(*tables):
    return sorted(pl.concat(tables)["id"])


def test_leaving_one_domain_out_keeps_dropped_rows_and_the_whole_target(release, tmp_path):
    split, table = rows(release, target="ART"), release.table()
    assert ids(split.test) == ids(table.filter(domain="art"))
    assert ids(split.train, split.validation) == ids(table.filter(pl.col("domain") != "art"))
    assert split.validation["domain"].value_counts()["count"].to_list() == [6, 6]
    assert (
        ids(rows(dgsplits.resplit(release, tmp_path), target="art").train)
        == ids(split.train)
        != ids(rows(release, target="art", seed=1).train)
    )


def test_cwdg_validates_on_training_cells_only(cwdg_release):
    split, table = rows(cwdg_release), cwdg_release.table()
    assert ids(split.train, split.validation) == ids(table.filter(split="train")) and len(split.validation) == 6
    assert ids(split.test) == ids(table.filter(split="test"))


def test_the_oracle_trains_on_the_target_but_on_no_scored_image(release):
    split = rows(release, "oracle")
    assert split.sources == ["art", "photo", "toon"] and len(split.test) == 18
    assert ids(split.train, split.validation, split.test) == ids(release.table())


def test_chosen_cells_never_include_a_test_row(release, cwdg_release):
    cells = "art/red,photo/*"
    for made, settings in (
        (release, {"target": "art", "cells": cells}),
        (release, {"target": "art", "sources": "art"}),
        (cwdg_release, {"cells": "*/red"}),
    ):
        with pytest.raises(DgsplitsError, match="includes test rows"):
            rows(made, **settings)
    split = rows(release, target="art", cells=cells, test_fraction=0.5, max_train_rows=25)
    assert set(split.train.filter(domain="art")["label"]) == {"red"} and split.sources == ["art", "photo"]
    assert (
        len(split.train) == 25
        and len(split.test) == 15
        and not set(split.test["id"]) & set(ids(split.train, split.validation))
    )


def test_batches_balance_domains_and_on_request_classes(release):
    labels, domains = np.array([0] * 9 + [1, 2]), np.array(["a"] * 10 + ["b"])
    inputs = FeatureInputs(list("abcdefghijk"), np.zeros((11, 1)))
    for balanced, share in ((False, 0.1), (True, 0.5)):
        settings = resolve(
            release, None, "erm", {"target": "art", "batch_size": 1000, "class_balanced": balanced}
        ).settings
        drawn = StepBatches(inputs, list(inputs.places), labels, domains, settings)[0]["labels"]
        assert (drawn[1000:] == 2).all() and drawn[:1000].float().mean() == pytest.approx(share, abs=0.05)


def test_recipes_and_scaling(release, cwdg_release):
    flat = resolve(release, None, "irm+lp-ft+mpa", {"target": "art", "steps": 500, "mpa.burn-in": "7"}).flat_settings()
    assert [flat[key] for key in ("eval_every", "irm.switch_step", "lp-ft.probe_steps", "mpa.burn_in", "lr")] == [
        20,
        50,
        60,
        7,
        5e-5,
    ]
    settings = resolve(cwdg_release, None, "erm", {"batch_size": 2}).settings
    assert (settings.optimizer, settings.lr, settings.weight_decay, settings.steps) == ("sgd", 0.01, 5e-4, 30 * 54 // 6)
    assert resolve(release, None, "swad+ERM", {"target": "art"}).method.name == "swad"


@pytest.mark.parametrize(
    ("method", "settings", "cause"),
    [
        ("mirro", {}, "Did you mean 'miro'.*wise-ft"),
        ("miro", {"miro.wieght": 1}, "Did you mean 'miro.weight'"),
        ("erm", {"lr": "fast"}, "lr=fast"),
        ("erm", {"target": None}, "--target: art, photo, toon"),
        ("swad+mpa", {}, "both set the averaging"),
        ("zero-shot+swad", {}, "trains nothing"),
        ("coral", {"sources": "toon"}, "2 source domains"),
        ("coral", {"frozen": True, "adapter": "none"}, "without an adapter"),
        ("attn-tune", {"frozen": True}, "own layers"),
        ("erm", {"adapter": 8}, "only with --frozen"),
        ("miro", {"init": "random"}, "pretrained weights"),
        ("clipood+lp-ft", {}, "never trains it"),
        ("mpa", {"steps": 10, "mpa.burn_in": 20}, "never start"),
        ("lp-ft", {"steps": 1}, "never start"),
        ("irm", {"steps": 10, "irm.switch_step": 10}, "never start"),
        ("swad", {"steps": 10, "eval_every": 10}, "never start"),
    ],
)
def test_what_cannot_work_is_refused(release, method, settings, cause):
    with pytest.raises(DgsplitsError, match=cause):
        resolve(release, None, method, {"target": "art"} | settings)
