"""The columns of a release. In memory a class is its name; on disk it is an index into the class table."""

import json
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

COLUMNS = {
    "id": "string",
    "sha256": "string",
    "image": "image",
    "label": "class",
    "domain": "string",
    "source_split": "string",
    "group": "string",
    "alignment_score": "float32",
    "alignment_margin": "float32",
    "calibrated_score": "float32",
    "zero_shot_label": "class",
    "control_margin": "float32",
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
    "embedding": "embedding",
}
CLASS_COLUMNS = [name for name, kind in COLUMNS.items() if kind == "class"]
LARGE_COLUMNS = ("image", "embedding")  # stored beside the table, and no part of it in memory
NULLABLE = ("verdict", "source_split")
# A column that is kept from the source cannot take one of these names.
RESERVED_NAMES = (*COLUMNS, "split", "prediction")
IMAGE_TYPE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def ordered_columns(present: Collection[str], kept: Sequence[str]) -> list[str]:
    return [name for name in COLUMNS if name in present] + list(kept)


def features(columns: Sequence[str], classes: Sequence[str], width: int) -> Any:
    """`width` is that of the `embedding` column, here and below."""
    import datasets

    special = {
        # With a mode, `datasets` turns grey, palette and CMYK files into the RGB that was scored.
        "image": datasets.Image(mode="RGB"),
        "class": datasets.ClassLabel(names=list(classes)),
        "embedding": datasets.List(datasets.Value("float16"), length=width),
    }
    return datasets.Features({name: special.get(_kind(name)) or datasets.Value(_kind(name)) for name in columns})


def arrow_types(columns: Sequence[str], width: int) -> list[tuple[str, pa.DataType]]:
    special = {"image": IMAGE_TYPE, "class": pa.int64(), "embedding": pa.list_(pa.float16(), width)}

    def arrow_type(kind: str) -> pa.DataType:
        return special[kind] if kind in special else pa.type_for_alias(kind)

    return [(name, arrow_type(_kind(name))) for name in columns]


def card_features(columns: Sequence[str], classes: Sequence[str], width: int) -> list[dict[str, Any]]:
    def described(kind: str) -> dict[str, Any]:
        if kind == "class":
            return {"dtype": {"class_label": {"names": {str(index): name for index, name in enumerate(classes)}}}}
        if kind == "image":
            return {"dtype": {"image": {"mode": "RGB"}}}
        if kind == "embedding":
            return {"list": "float16", "length": width}
        return {"dtype": kind}

    return [{"name": name, **described(_kind(name))} for name in columns]


def _kind(column: str) -> str:
    return COLUMNS.get(column, "string")  # a column kept from the source is text


def stored_classes(schema: pa.Schema) -> list[str] | None:
    try:
        return json.loads(schema.metadata[b"huggingface"])["info"]["features"]["label"]["names"]
    except (KeyError, TypeError, ValueError):
        return None
