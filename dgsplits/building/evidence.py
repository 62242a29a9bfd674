"""The columns that `--filter verified` decides by. How they were gathered is recorded in the manifest."""

import polars as pl

from dgsplits._utils.vectors import unit
from dgsplits.release.embeddings import Embeddings
from dgsplits.release.manifest import Manifest
from dgsplits.release.write import Reader
from dgsplits.splits.scores import class_indices
from dgsplits.splits.written_labels import is_legible

WRONG_LABELS = "wrong_labels"
WRITTEN_LABELS = "written_labels"


def add_wrong_label_evidence(manifest: Manifest, name: str, table: pl.DataFrame, embedded: Embeddings) -> pl.DataFrame:
    from dgsplits.splits import wrong_labels  # scikit-learn is slow to import

    classes = manifest.datasets[name].classes
    labels = class_indices(table["label"], classes)
    scaled_texts = embedded.logit_scale * embedded.classes
    manifest.methods[WRONG_LABELS] = wrong_labels.SETTINGS
    return table.with_columns(wrong_labels.weigh_evidence(table, unit(embedded.images), labels, scaled_texts, classes))


def add_written_label_evidence(manifest: Manifest, name: str, table: pl.DataFrame, read: Reader) -> pl.DataFrame:
    """The text in the images is read only if the table does not hold it yet."""
    if "ocr_text" not in table:
        from dgsplits.encoders.ocr import TextReader

        reader = TextReader()
        texts = reader.read_all(table["sha256"].to_list(), read, f"Reading text in {name}")
        table = table.with_columns(ocr_text=pl.Series(texts, dtype=pl.String))
        manifest.methods[WRITTEN_LABELS] = reader.settings
    wording = manifest.datasets[name].wording
    legible = [
        is_legible(label, text) or is_legible(wording.get(label, ""), text)
        for label, text in table.select("label", "ocr_text").iter_rows()
    ]
    return table.with_columns(label_legible=pl.Series(legible))
