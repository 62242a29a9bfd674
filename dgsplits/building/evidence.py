"""The columns that `--filter verified` decides by."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import polars as pl

from dgsplits.errors import check_choice
from dgsplits.release.manifest import Manifest
from dgsplits.release.write import Reader
from dgsplits.splits.rule import FILTERS
from dgsplits.splits.scores import class_indices
from dgsplits.splits.written_labels import is_legible

if TYPE_CHECKING:
    from dgsplits.encoders.embed import Embedder


def check_filter(filter: str, needs_evidence: bool = True) -> None:
    check_choice("--filter", filter, FILTERS)
    if filter == "verified" and needs_evidence:
        from dgsplits.encoders.ocr import require_ocr

        require_ocr()


def has_evidence(manifest: Manifest) -> bool:
    return "wrong_labels" in manifest.methods


def add_evidence(
    manifest: Manifest, tables: Mapping[str, pl.DataFrame], embedder: "Embedder", readers: Mapping[str, Reader]
) -> dict[str, pl.DataFrame]:
    """The tables with their evidence. How it was gathered is recorded in `manifest`."""
    from dgsplits.encoders.embed import unit
    from dgsplits.encoders.ocr import TextReader
    from dgsplits.encoders.prompts import class_embeddings
    from dgsplits.splits import wrong_labels

    model, text_reader = embedder.engine.model, TextReader()
    assert model.text
    extended = {}
    for name, table in tables.items():
        dataset, digests = manifest.datasets[name], table["sha256"].to_list()
        images = unit(embedder.all(digests, readers[name], f"Embedding {name}"))
        texts = class_embeddings(model, dataset.classes, manifest.prompt, dataset.wording)
        labels = class_indices(table["label"], dataset.classes)
        evidence = wrong_labels.weigh_evidence(table, images, labels, model.text.logit_scale * texts, dataset.classes)
        found = text_reader.read_all(digests, readers[name], f"Reading text in {name}")
        legible = [
            is_legible(label, text) or is_legible(dataset.wording.get(label, ""), text)
            for label, text in zip(table["label"], found, strict=True)
        ]
        extended[name] = table.with_columns(evidence).with_columns(
            ocr_text=pl.Series(found, dtype=pl.String), label_legible=pl.Series(legible)
        )
    manifest.methods = manifest.methods | {
        "wrong_labels": wrong_labels.SETTINGS,
        "written_labels": text_reader.settings,
    }
    return extended
