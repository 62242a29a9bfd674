"""A release's README: the header that `datasets` reads, and a description for people."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl
import yaml

from dgsplits._utils.files import json_digest
from dgsplits._utils.text import markdown_table, markdown_text
from dgsplits.release.manifest import Manifest, ModelInfo
from dgsplits.release.schema import COLUMNS, card_features
from dgsplits.release.split_notes import split_notes
from dgsplits.release.summary import count_rows, cwdg_grid, rule_limits
from dgsplits.splits.rule import CONTROL_MARGIN, MARGIN, Rule

IPOOP_PAPER = 'Teterwak et al., "Is Large-Scale Pretraining the Secret to Good Domain Generalization?", ICLR 2025.'
CWDG_PAPER = 'Sivaprasad et al., "Reappraising Domain Generalization in Neural Networks".'
UNKNOWN_TERMS = "The images belong to their owners; dgsplits knows nothing of their terms."


def card_header(manifest: Manifest) -> dict[str, Any]:
    configs: list[dict[str, Any]] = []
    infos = []
    for name, config in manifest.configs.items():
        entry: dict[str, Any] = {"config_name": name}
        if not configs:
            entry["default"] = True
        # `datasets` keys its cache by this text, not by the files, and would serve old rows without it.
        content = {split: [manifest.files[file] for file in files] for split, files in config.splits.items()}
        entry["description"] = f"content {json_digest(content)[:32]}"
        entry["data_files"] = [{"split": split, "path": list(files)} for split, files in config.splits.items()]
        configs.append(entry)
        dataset = manifest.datasets[config.dataset]
        features = card_features(dataset.columns, dataset.classes, manifest.embedding_width)
        infos.append({"config_name": name, "features": features})
    return {
        "task_categories": ["image-classification"],
        "tags": ["domain-generalization", "dgsplits"],
        "configs": configs,
        "dataset_info": infos,
    }


def render_card(manifest: Manifest, tables: Mapping[str, pl.DataFrame]) -> str:
    default = next(iter(manifest.configs))
    split = next(iter(manifest.configs[default].splits))
    title = "IP/OOP splits" if manifest.kind == "ipoop" else "Class-wise domain generalization splits"
    sections = [
        f"---\n{yaml.safe_dump(card_header(manifest), sort_keys=False)}---",
        manifest.description.strip() or f"# {title}",
        f"Version {manifest.version}, built with dgsplits {markdown_text(manifest.dgsplits_version)}.",
        "```python\nfrom datasets import load_dataset",
        f'load_dataset(folder_or_repo, "{default}", split="{split}")\n```',
        'Splits are disjoint, so `split="all"` is the whole dataset. An empty split is left out.',
        "## Method",
        *_method(manifest, tables),
        "## Counts",
    ]
    for name, config in manifest.configs.items():
        sections += _config_section(manifest, name, tables[config.dataset])
    sections += ["## Terms", *_terms(manifest), "## Citation", _bullets(_papers(manifest))]
    return "\n\n".join(sections) + "\n"


def _method(manifest: Manifest, tables: Mapping[str, pl.DataFrame]) -> list[str]:
    paragraphs = []
    if manifest.kind == "cwdg":
        paragraphs.append("For each class, one domain is `test` and the other domains are `train`.")
    if manifest.model and manifest.thresholds:
        paragraphs += _scoring(manifest, manifest.model, manifest.thresholds, tables.values())
    elif _has_column(manifest, "subset"):
        paragraphs.append(
            "`subset` was adopted as it was given: `ip` is in-pretraining, `oop` is out-of-pretraining, and `dropped` "
            "is in neither. dgsplits did not compute it, and the release has no scores."
        )
    if _has_column(manifest, CONTROL_MARGIN):
        paragraphs.append(
            "`control_margin` is the control's out-of-fold logit for the label minus its highest other logit. It was "
            "fitted on the labels of every domain, so do not train on it."
        )
    if manifest.embeddings:
        paragraphs.append(
            f"`embedding` is the image's embedding under that model: {manifest.embeddings.width} values in half "
            "precision, not normalised. `classes/` holds the unit text embedding of each class, and `release.json` "
            "the logit scale."
        )
    for method, settings in manifest.methods.items():
        paragraphs.append(markdown_text(f"{method}: {_listed(settings)}"))
    return paragraphs


def _scoring(manifest: Manifest, model: ModelInfo, rule: Rule, tables: Iterable[pl.DataFrame]) -> list[str]:
    prompts = ", ".join(f'"{markdown_text(prompt)}"' for prompt in manifest.prompt)
    scores = (
        f"`alignment_score` is the cosine between an image and the text of its label ({prompts}) under "
        f"{markdown_text(model.name)}, in {markdown_text(manifest.precision)}, with the checkpoint's own "
        "preprocessing. `calibrated_score` is the zero-shot probability of the label."
    )
    if _has_column(manifest, MARGIN):
        scores += " `alignment_margin` is the label's cosine minus the highest cosine of any other class."
    if check := manifest.self_check:
        scores += (
            f" Of the images that were encoded again in plain fp32 as a check ({check.images:,}), none had an "
            f"embedding that differed by more than {check.largest_difference:.2g} of its length."
        )
    subsets = (
        f"`subset` is {markdown_text(rule.describe(tables))}. `ip` is in-pretraining (well aligned) and "
        "`oop` out-of-pretraining (poorly aligned). Scores and thresholds hold for this model only."
    )
    return [scores, subsets, *map(markdown_text, rule_limits(rule))]


def _config_section(manifest: Manifest, name: str, table: pl.DataFrame) -> list[str]:
    config = manifest.configs[name]
    dataset = manifest.datasets[config.dataset]
    section = [f"### {markdown_text(name)}"]
    if config.assignment:
        section.append(f"Assignment: {markdown_text(config.assignment_name)}. Cells marked (test) are held out.")
        section.append(markdown_table(*cwdg_grid(table, config.assignment)))
    else:
        notes = split_notes(manifest, config.dataset, table)
        section.append(markdown_table(*count_rows(table, manifest.thresholds, notes.caveats)))
        section.append("The check of this split, with accuracies in percent and gaps (IP minus OOP) in points:")
        section.append(_bullets(notes.lines()))
    section.append("Columns: " + ", ".join(f"`{column}`" for column in dataset.columns if column in COLUMNS) + ".")
    if dataset.kept_columns:
        section.append(markdown_text(f"Kept from the source, as text: {', '.join(dataset.kept_columns)}."))
    if dataset.source_settings:
        section.append(markdown_text(f"Source: {_listed(dataset.source_settings)}."))
    if dataset.skipped:
        section.append(f"{len(dataset.skipped):,} unusable files were skipped; `release.json` lists them.")
    if dataset.truncated:
        section.append(f"{len(dataset.truncated):,} truncated JPEG(s) were kept; `release.json` lists them.")
    return section


def _terms(manifest: Manifest) -> list[str]:
    terms = _bullets(f"{name}: {dataset.terms or UNKNOWN_TERMS}" for name, dataset in manifest.datasets.items())
    if manifest.images:
        return [terms]
    return ["This release holds no pixels. Join it to your own copy of the images by `sha256`.", terms]


def _papers(manifest: Manifest) -> list[str]:
    papers = []
    if _has_column(manifest, "subset"):
        papers.append(IPOOP_PAPER)
    if manifest.kind == "cwdg":
        papers.append(CWDG_PAPER)
    return papers + [dataset.citation for dataset in manifest.datasets.values() if dataset.citation]


def _has_column(manifest: Manifest, column: str) -> bool:
    return any(column in dataset.columns for dataset in manifest.datasets.values())


def _listed(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key} {value}" for key, value in settings.items())


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {markdown_text(line)}" for line in lines)
