"""Score images and write an IP/OOP release."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from os import fspath
from typing import Any

import numpy as np
import polars as pl

from dgsplits._utils.files import PathLike, scratch_dir
from dgsplits._utils.vectors import unit
from dgsplits.building.controls import ControlFeatures, add_control_margins
from dgsplits.building.evidence import add_written_label_evidence, add_wrong_label_evidence
from dgsplits.building.features import describe_model, embed_classes, record_encoding
from dgsplits.building.finalize import describe_source, source_readers, split_and_write
from dgsplits.building.given_wording import match_wording
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import DEFAULT_MODEL, load_scorer
from dgsplits.encoders.ocr import require_ocr
from dgsplits.encoders.precision import PRECISIONS, check_precision
from dgsplits.encoders.prompts import DEFAULT_PROMPT, check_prompts
from dgsplits.errors import check_choice, examples
from dgsplits.images import DECODER_VERSION
from dgsplits.release.embeddings import Embeddings, half_precision
from dgsplits.release.manifest import ConfigInfo, Manifest
from dgsplits.release.pixels.lookup import FilePixels
from dgsplits.release.read import Release
from dgsplits.release.staging import check_out
from dgsplits.release.versions import choose_version
from dgsplits.sources.listing import SourceOptions
from dgsplits.sources.source import ListedSource, Source, check_sources, list_sources
from dgsplits.splits.rule import FILTERS
from dgsplits.splits.scores import class_indices, score_columns
from dgsplits.splits.thresholds import Thresholds, check_control, choose_rule, default_thresholds, parse_thresholds

logger = logging.getLogger(__name__)


def build(
    sources: Any,
    out: PathLike,
    *,
    model: PathLike = DEFAULT_MODEL,
    prompt: str | Sequence[str] = DEFAULT_PROMPT,
    wording: Mapping[str, str] | None = None,
    thresholds: Thresholds = None,
    filter: str = "score",
    force: bool = False,
    store_images: bool = True,
    embeddings: bool = False,
    skip_bad: bool = False,
    version: str | None = None,
    description: str = "",
    source_options: SourceOptions | None = None,
    precision: str = "fp32",
    compile: bool = False,
    ray: str | None = None,
    control: PathLike | None = None,
) -> Release:
    """Score every image against the text of its label, split by the score, and write an IP/OOP release.

    Args:
        sources: One source, a list, or a mapping from config names. Each is `[NAME=]WHERE` or a `datasets` dataset.
        out: The folder to write: new, empty, or an older release to replace.
        model: An image-text model: `open_clip:ARCH/TAG`, a Hub id or a folder.
        prompt: A template with `{}` for the class name, or several for an ensemble.
        wording: Other words for some classes in the prompt, by class name.
        thresholds: "matched[:SHARE]", "quantile", "preset", or "LOW,SPLIT,HIGH" or the three numbers. By default
            "matched", except that the paper's checkpoint, prompt and datasets get the paper's thresholds.
        filter: "score" drops rows by the LOW and HIGH cuts; "verified" by evidence of a wrong or written label.
        force: Accept a rule that drops more than half of a dataset.
        store_images: False leaves the pixels out.
        embeddings: Store the embeddings of the images and the classes, so that much can be done without pixels.
        skip_bad: Go on without unusable files, and list them in `release.json`.
        version: `X.Y.Z`; by default, 1.0.0.
        description: Markdown that opens the card.
        source_options: How to read the sources.
        precision: "fp32", "bf16", "fp16" (CUDA) or "int8" (CPU).
        compile: Compile the model first, which pays on a large build on a GPU.
        ray: The address of a Ray cluster to encode on.
        control: In a matched split, make OOP as hard as IP for this learner: "edges", or a frozen backbone.

    Returns:
        The release.

    Example:
        >>> dgsplits.build("data/PACS", "releases/pacs", model="google/siglip-base-patch16-224", embeddings=True)
    """
    prompts = [prompt] if isinstance(prompt, str) else list(prompt or [DEFAULT_PROMPT])
    check_prompts(prompts)
    parse_thresholds(thresholds)
    check_control(thresholds, control)
    check_choice("--filter", filter, FILTERS)
    if filter == "verified":
        require_ocr()
    check_choice("--precision", precision, PRECISIONS)
    if not ray:  # a cluster's workers may have what this machine lacks
        check_precision(precision)
    version = choose_version(version)
    check_out(out)
    with scratch_dir() as scratch:
        listed = list_sources(sources, source_options or SourceOptions(), scratch)
        classes = {source.name: set(source.listing.rows["label"].unique()) for source in listed}
        wordings = match_wording(classes, wording or {})
        _warn_about_numerals(listed, wordings)
        embedder = Embedder(Engine(load_scorer(fspath(model)), precision, compile))
        scorer = describe_model(embedder.engine.model)
        control_features = None if control is None else ControlFeatures(control, scorer)
        checked = check_sources(listed, skip_bad)
        manifest = Manifest.model_construct(
            kind="ipoop",
            version=version,
            description=description,
            images=store_images,
            decoder_version=DECODER_VERSION,
            model=scorer,
            prompt=prompts,
            datasets={source.name: describe_source(source, wordings[source.name]) for source in checked},
            configs={source.name: ConfigInfo(dataset=source.name) for source in checked},
        )
        pixels = {source.name: FilePixels.of_source(source.rows) for source in checked}
        if ray:
            _encode_on_ray(ray, embedder, pixels.values())
        tables = {}
        stored = {}
        for source in checked:
            name = source.name
            texts, logit_scale = embed_classes(embedder.engine.model, manifest, name)
            table = _score(source, manifest.datasets[name].classes, embedder, texts, logit_scale)
            if embeddings or filter == "verified":
                images = embedder.all(table["sha256"].to_list(), pixels[name], f"Gathering {name}")
            if embeddings:
                stored[name] = Embeddings(half_precision(images), texts, logit_scale)
            if filter == "verified":
                table = add_wrong_label_evidence(manifest, name, table, Embeddings(images, texts, logit_scale))
                table = add_written_label_evidence(manifest, name, table, pixels[name])
            tables[name] = table
        record_encoding(manifest, embedder, tables, pixels)
        control_name = add_control_margins(manifest, tables, pixels, control_features) if control_features else None
        if thresholds is None and control is None:
            known = [dataset.known for dataset in manifest.datasets.values()]
            thresholds = default_thresholds(scorer.model_dump(), known, prompts)
        rule = choose_rule(
            tables, thresholds, model=scorer.model_dump(), prompts=prompts, filter=filter, control=control_name
        )
        readers = source_readers(checked) if store_images else None
        return split_and_write(out, manifest, tables, rule, readers, stored, force)


def _encode_on_ray(address: str, embedder: Embedder, pixels: Iterable[FilePixels]) -> None:
    from dgsplits.encoders.on_ray import encode_on_ray

    paths = {digest: path for files in pixels for digest, path in files.paths.items()}
    encode_on_ray(address, embedder, paths)


def _warn_about_numerals(listed: list[ListedSource], wordings: Mapping[str, Mapping[str, str]]) -> None:
    for source in listed:
        labels = set(source.listing.rows["label"].unique()) - set(wordings[source.name])
        numerals = sorted(label for label in labels if label.isdecimal())
        # Longer codes are named when the prompts are embedded.
        if numerals and not source.known and all(len(label) == 1 for label in labels):
            logger.warning(
                "%s: the classes %s are numbers, which tell the model nothing unless the images are of digits. "
                "Give them words with --wording or --rename.",
                source.name,
                examples(numerals),
            )


def _score(
    source: Source, classes: list[str], embedder: Embedder, texts: np.ndarray, logit_scale: float
) -> pl.DataFrame:
    """The source's rows with their scores. Embeddings pass through a few thousand at a time."""
    rows = source.rows
    labels = class_indices(rows["label"], classes)
    scores = []
    start = 0
    for images in embedder.stream(rows["sha256"].to_list(), FilePixels.of_source(rows), f"Encoding {source.name}"):
        end = start + len(images)
        scores.append(score_columns(unit(images), labels[start:end], texts, logit_scale, classes))
        start = end
    return rows.drop("path", "needs_copy").hstack(pl.concat(scores, rechunk=True))
