"""A release's README: the header that `datasets` reads, and a description for people."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import yaml

from dgsplits._utils.files import json_digest
from dgsplits._utils.text import markdown_table, markdown_text
from dgsplits.release.manifest import Manifest
from dgsplits.release.schema import card_features
from dgsplits.release.summary import count_rows, cwdg_grid

IPOOP_PAPER = 'Teterwak et al., "Is Large-Scale Pretraining the Secret to Good Domain Generalization?", ICLR 2025.'
CWDG_PAPER = 'Sivaprasad et al., "Reappraising Domain Generalization in Neural Networks".'
UNKNOWN_TERMS = "The images belong to their owners; dgsplits knows nothing of their terms."


def card_header(manifest: Manifest) -> dict[str, Any]:
    configs: list[dict[str, Any]] = []
    infos = []
    for name, config in manifest.configs.items():
        dataset = manifest.datasets[config.dataset]
        content = {split: [manifest.files[file] for file in files] for split, files in config.splits.items()}
        configs.append(
            {
                "config_name": name,
                **({} if configs else {"default": True}),
                # `datasets` keys its cache by this text, not by the files, and would serve old rows without it.
                "description": f"content {json_digest(content)[:32]}",
                "data_files": [{"split": split, "path": list(files)} for split, files in config.splits.items()],
            }
        )
        infos.append(
            {"config_name": name, "features": card_features(dataset.columns, dataset.classes, manifest.embedding_width)}
        )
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
        *_method(manifest),
        "## Counts",
    ]
    for name, config in manifest.configs.items():
        dataset = manifest.datasets[config.dataset]
        sections.append(f"### {markdown_text(name)}")
        if config.assignment:
            sections.append(f"Assignment: {markdown_text(config.assignment_name)}. Cells marked (test) are held out.")
            sections.append(markdown_table(*cwdg_grid(tables[config.dataset], config.assignment)))
        else:
            sections.append(markdown_table(*count_rows(tables[config.dataset])))
        sections.append("Columns: " + ", ".join(f"`{column}`" for column in dataset.columns) + ".")
        if dataset.skipped:
            sections.append(f"{len(dataset.skipped):,} unusable files were skipped; `release.json` lists them.")
    sections.append("## Terms")
    if not manifest.images:
        sections.append("This release holds no pixels. Join it to your own copy of the images by `sha256`.")
    terms = [f"- {markdown_text(n)}: {markdown_text(d.terms or UNKNOWN_TERMS)}" for n, d in manifest.datasets.items()]
    papers = [IPOOP_PAPER] * bool(manifest.model) + [CWDG_PAPER] * (manifest.kind == "cwdg")
    papers += [dataset.citation for dataset in manifest.datasets.values() if dataset.citation]
    sections += ["\n".join(terms), "## Citation", "\n".join(f"- {markdown_text(paper)}" for paper in papers)]
    return "\n\n".join(sections) + "\n"


def _method(manifest: Manifest) -> list[str]:
    paragraphs = []
    if manifest.kind == "cwdg":
        paragraphs.append("For each class, one domain is `test` and the other domains are `train`.")
    if manifest.model and manifest.thresholds:
        prompts = ", ".join(f'"{markdown_text(prompt)}"' for prompt in manifest.prompt)
        paragraphs += [
            f"`alignment_score` is the cosine between an image and the text of its label ({prompts}) under "
            f"{markdown_text(manifest.model.name)}, in {markdown_text(manifest.precision)}, with the checkpoint's own "
            "preprocessing. `calibrated_score` is the zero-shot probability of the label.",
            f"`subset` is {markdown_text(manifest.thresholds.describe())}. `ip` is in-pretraining (well aligned) and "
            "`oop` out-of-pretraining (poorly aligned). Scores and thresholds hold for this model only.",
        ]
    for method, settings in manifest.methods.items():
        paragraphs.append(markdown_text(f"{method}: " + ", ".join(f"{key} {value}" for key, value in settings.items())))
    return paragraphs
