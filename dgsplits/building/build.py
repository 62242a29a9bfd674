"""Score images and write an IP/OOP release."""

import logging
from collections.abc import Mapping, Sequence
from os import fspath
from typing import Any

import polars as pl

from dgsplits._utils.files import PathLike, scratch_dir
from dgsplits._utils.names import match_names
from dgsplits.building.evidence import add_evidence, check_filter
from dgsplits.building.finalize import describe_source, split_and_write
from dgsplits.encoders.embed import Embedder, unit
from dgsplits.encoders.engine import Engine, check_precision
from dgsplits.encoders.load import DEFAULT_MODEL, load_scorer
from dgsplits.encoders.prompts import DEFAULT_PROMPT, check_prompts, class_embeddings
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import DECODER_VERSION
from dgsplits.release.manifest import ConfigInfo, DatasetInfo, Manifest, ModelInfo
from dgsplits.release.pixels import FilePixels
from dgsplits.release.read import Release
from dgsplits.release.staging import check_out
from dgsplits.release.versions import choose_version
from dgsplits.sources.listing import SourceOptions
from dgsplits.sources.source import ListedSource, check_sources, list_sources
from dgsplits.splits.scores import class_indices, score_columns
from dgsplits.splits.thresholds import Thresholds, choose_rule, parse_thresholds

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
    skip_bad: bool = False,
    version: str | None = None,
    description: str = "",
    source_options: SourceOptions | None = None,
    precision: str = "fp32",
    compile: bool = False,
    ray: str | None = None,
) -> Release:
    """Score every image against its label's text, split by the score, and write a release to `out`.

    `sources` is one source, a list, or a mapping from config names. Each is `[NAME=]WHERE` or a `datasets`
    dataset. `wording` gives a class other words in the prompt. `description` is Markdown that opens the card.
    """
    prompts = [prompt] if isinstance(prompt, str) else list(prompt) or [DEFAULT_PROMPT]
    check_prompts(prompts)
    parse_thresholds(thresholds)
    check_filter(filter)
    check_precision(precision)
    version = choose_version(version)
    check_out(out)
    with scratch_dir() as scratch:
        listed = list_sources(sources, source_options or SourceOptions(), scratch)
        wordings = _match_wording(listed, wording or {})
        _warn_about_numerals(listed, wordings)
        embedder = Embedder(Engine(load_scorer(fspath(model)), precision, compile))
        scorer = embedder.engine.model
        checked = check_sources(listed, skip_bad)
        manifest = Manifest.model_construct(
            kind="ipoop",
            version=version,
            description=description,
            images=store_images,
            decoder_version=DECODER_VERSION,
            model=ModelInfo(**scorer.describe()),
            preprocessing=embedder.engine.identity()["preprocessing"],
            precision=precision,
            prompt=prompts,
            datasets={source.name: describe_source(source, wordings[source.name]) for source in checked},
            configs={source.name: ConfigInfo(dataset=source.name) for source in checked},
        )
        pixels = {source.name: FilePixels.of_source(source.rows) for source in checked}
        if ray:
            from dgsplits.encoders.on_ray import encode_on_ray

            encode_on_ray(
                ray, embedder, {digest: path for some in pixels.values() for digest, path in some.paths.items()}
            )
        tables = {
            source.name: _score(
                source.name, source.rows, manifest.datasets[source.name], prompts, embedder, pixels[source.name]
            )
            for source in checked
        }
        if filter == "verified":
            tables = add_evidence(manifest, tables, embedder, pixels)
        rule = choose_rule(tables, thresholds, model=scorer.describe(), prompts=prompts, filter=filter)
        readers = {name: files.for_release for name, files in pixels.items()} if store_images else None
        return split_and_write(out, manifest, tables, rule, readers, force)


def _match_wording(listed: list[ListedSource], wording: Mapping[str, str]) -> dict[str, dict[str, str]]:
    matches = {source.name: match_names(wording, source.listing.rows["label"].unique()) for source in listed}
    if unused := [name for name in wording if not any(name in matched for matched in matches.values())]:
        raise DgsplitsError(f"--wording names a class that no source has: {examples(unused)}.")
    return {
        name: {label: wording[given] for given, label in sorted(matched.items())} for name, matched in matches.items()
    }


def _warn_about_numerals(listed: list[ListedSource], wordings: Mapping[str, Mapping[str, str]]) -> None:
    for source in listed:
        labels = set(source.listing.rows["label"].unique()) - set(wordings[source.name])
        if not source.known and (numerals := sorted(label for label in labels if label.isdecimal())):
            logger.warning(
                "%s: the classes %s are numbers, which tell the model nothing unless the images are of digits. "
                "Give them words with --wording or --rename.",
                source.name,
                examples(numerals),
            )


def _score(
    name: str, rows: pl.DataFrame, dataset: DatasetInfo, prompts: list[str], embedder: Embedder, pixels: FilePixels
) -> pl.DataFrame:
    model = embedder.engine.model
    assert model.text
    texts = class_embeddings(model, dataset.classes, prompts, dataset.wording)
    labels = class_indices(rows["label"], dataset.classes)
    scores, start = [], 0
    for images in embedder.stream(rows["sha256"].to_list(), pixels, f"Encoding {name}"):
        some = labels[start : start + len(images)]
        scores.append(score_columns(unit(images), some, texts, model.text.logit_scale, dataset.classes))
        start += len(images)
    return rows.drop("path", "needs_copy").hstack(pl.concat(scores, rechunk=True))
