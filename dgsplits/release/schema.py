"""The columns of a release. In memory a class is its name; on disk it is an index into the class table."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

COLUMNS = {
    "id": "string",
    "sha256": "string",
    "image": "image",
    "label": "class",
    "domain": "string",
    "alignment_score": "float32",
    "calibrated_score": "float32",
    "zero_shot_label": "class",
    "subset": "string",
    "probe_probability": "float32",
    "neighbor_agreement": "float32",
    "wrong_label_probability": "float32",
    "suggested_label": "class",
    "ocr_text": "string",
    "label_legible": "bool",
    "verdict": "string",
    "perceptual_similarity": "float32",
    "neighbor_id": "string",
    "source_similarity": "float32",
}
CLASS_COLUMNS = [name for name, kind in COLUMNS.items() if kind == "class"]
NULLABLE = ("verdict",)
IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def ordered_columns(present: Iterable[str], images: bool) -> list[str]:
    present = set(present)
    return [name for name in COLUMNS if (images if name == "image" else name in present)]


def features(columns: Sequence[str], classes: Sequence[str]) -> Any:
    import datasets

    # With a mode, `datasets` turns grey, palette and CMYK files into the RGB that was scored.
    special = {"image": datasets.Image(mode="RGB"), "class": datasets.ClassLabel(names=list(classes))}
    return datasets.Features({name: special.get(COLUMNS[name]) or datasets.Value(COLUMNS[name]) for name in columns})


def arrow_types(columns: Sequence[str]) -> list[tuple[str, pa.DataType]]:
    special = {"image": IMAGE_TYPE, "class": pa.int64()}
    return [
        (name, special[COLUMNS[name]] if COLUMNS[name] in special else pa.type_for_alias(COLUMNS[name]))
        for name in columns
    ]


def card_features(columns: Sequence[str], classes: Sequence[str]) -> list[dict[str, Any]]:
    def dtype(kind: str) -> Any:
        if kind == "class":
            return {"class_label": {"names": {str(index): name for index, name in enumerate(classes)}}}
        return {"image": {"mode": "RGB"}} if kind == "image" else kind

    return [{"name": name, "dtype": dtype(COLUMNS[name])} for name in columns]


def stored_classes(schema: pa.Schema) -> list[str] | None:
    try:
        return json.loads(schema.metadata[b"huggingface"])["info"]["features"]["label"]["names"]
    except (KeyError, TypeError, ValueError):
        return None
