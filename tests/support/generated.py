"""A scored release of any size, from a generated table, with no model and no images."""

import hashlib

import numpy as np
import polars as pl

from dgsplits.images.decoding import DECODER_VERSION
from dgsplits.release.manifest import ConfigInfo, DatasetInfo, Manifest, ModelInfo
from dgsplits.release.write import write_release
from dgsplits.splits.rule import Rule


def generated_table(size, classes, domains, seed=0):
    """Each cell has a mean score of its own, and the zero-shot answer is right more often at a high score."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(len(classes), size=size)
    places = generator.integers(len(domains), size=size)
    scores = generator.normal(0.08, 0.015, (len(classes), len(domains)))[labels, places]
    scores += generator.normal(0, 0.025, size)
    margins = scores - 0.02 + generator.normal(0, 0.02, size)
    return pl.DataFrame(
        {
            "sha256": [hashlib.sha256(str(number).encode()).hexdigest() for number in range(size)],
            "label": pl.Series(classes).gather(labels),
            "domain": pl.Series(domains).gather(places),
            "alignment_score": scores.astype(np.float32),
            "alignment_margin": margins.astype(np.float32),
            "calibrated_score": (1 / (1 + np.exp(-40 * margins))).astype(np.float32),
            "zero_shot_label": pl.Series(classes).gather((labels + (margins < 0)) % len(classes)),
        }
    ).with_columns(id=pl.format("{}/{}/{}_{}.jpg", "domain", "label", "domain", pl.row_index() + 1_000_000))


def generated_release(out, tables, embeddings=None):
    """`tables` are by dataset."""
    rule = Rule(low=0.0, split=0.05, high=0.17)
    datasets = {
        name: DatasetInfo(classes=sorted(set(table["label"])), domains=sorted(set(table["domain"])))
        for name, table in tables.items()
    }
    manifest = Manifest(
        kind="ipoop",
        version="1.0.0",
        images=False,
        decoder_version=DECODER_VERSION,
        model=ModelInfo(name="generated", image_size=224, mean=[0.5] * 3, std=[0.5] * 3, is_clip_vit_b16=False),
        precision="fp32",
        prompt=["a photo of a {}"],
        thresholds=rule,
        datasets=datasets,
        configs={name: ConfigInfo(dataset=name) for name in tables},
    )
    return write_release(out, manifest, {name: rule.apply(table) for name, table in tables.items()}, None, embeddings)


def generated_predictions(table, seed):
    """Right more often at a high score."""
    noise = np.random.default_rng(seed).normal(0.04, 0.04, len(table))
    is_right = pl.col("alignment_score") > pl.Series(noise)
    return table.select("id", prediction=pl.when(is_right).then("label").otherwise(pl.col("label").shuffle(seed)))
