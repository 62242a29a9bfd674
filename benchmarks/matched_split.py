"""Compare rules for choosing OOP rows: class mix, the gaps of a constant answer and of trained methods, and prompts.

python -m benchmarks.matched_split RELEASE RUNS [RELEASE RUNS]...

Each RELEASE stores its embeddings, and RUNS is a leave-one-domain-out sweep on it.
"""

import sys
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from statistics import mean

import polars as pl

import dgsplits
from dgsplits._utils.text import markdown_table, percent
from dgsplits._utils.vectors import unit
from dgsplits.encoders.load import load_scorer
from dgsplits.encoders.prompts import class_embeddings
from dgsplits.metrics.rows import score_rows
from dgsplits.release.other_rule import table_under
from dgsplits.runs.gather import gather_runs
from dgsplits.splits.scores import class_indices, score_columns
from dgsplits.splits.soundness import check_split

SHARE = 0.15
TEMPLATES = [
    "a photo of a {}",
    "a picture of a {}",
    "an image of a {}",
    "a {}",
    "{}",
    "this is a {}",
    "a photo of the {}",
    "a close-up of a {}",
]
# The column that is ranked, and the columns within which its lowest share is OOP.
RULES = {
    "Cosine, the dataset (quantile)": ("alignment_score", []),
    "Cosine, each class": ("alignment_score", ["label"]),
    "Cosine, each domain and class": ("alignment_score", ["domain", "label"]),
    "Margin, the dataset": ("alignment_margin", []),
    "Margin, each class": ("alignment_margin", ["label"]),
    "Margin, each domain and class (matched)": ("alignment_margin", ["domain", "label"]),
}


def subsets(table, rule, threshold):
    """`rule` None is the paper's: one fixed threshold on the cosine."""
    if rule is None:
        is_oop = pl.col("alignment_score") < threshold
    else:
        column, within = rule
        is_oop = pl.col(column).rank("ordinal") <= (SHARE * pl.len() + 0.5 + 1e-9).floor()
        is_oop = is_oop.over(within) if within else is_oop
    return table.with_columns(subset=pl.when(is_oop).then(pl.lit("oop")).otherwise(pl.lit("ip")))


def tables_by_prompt(release):
    model = load_scorer(release.manifest.model.name, release.manifest.model.revision)
    rows = release.table().select("id", "domain", "label")
    images = unit(release.embeddings())
    labels = class_indices(rows["label"], release.classes())
    tables = []
    for template in TEMPLATES:
        texts = class_embeddings(model, release.classes(), [template], {})
        tables.append(rows.hstack(score_columns(images, labels, texts, model.text.logit_scale, release.classes())))
    return tables


def predictions_by_method(folder):
    """For each method, a table for each seed that covers every target."""
    parts = defaultdict(lambda: defaultdict(list))
    for run in gather_runs(Path(folder)).runs:
        parts[run.record.method][run.seed].append(run.predictions().select("id", "prediction"))
    return {method: [pl.concat(own) for own in seeds.values()] for method, seeds in parts.items()}


def gap(split, seeds):
    gaps = [score_rows(split.join(predictions, on="id"))["gap"] for predictions in seeds]
    return None if None in gaps else mean(gaps)


def agreement(splits):
    """The mean Jaccard index of the OOP rows of two prompts."""
    oop = [set(split.filter(subset="oop")["id"]) for split in splits]
    overlaps = [len(first & second) / len(first | second) for first, second in combinations(oop, 2) if first | second]
    return f"{mean(overlaps):.2f}" if overlaps else "-"


def study(name, folder):
    release = dgsplits.Release(name)
    by_prompt = tables_by_prompt(release)
    methods = predictions_by_method(folder)
    threshold = release.manifest.thresholds.split
    matched = table_under(release, None, "matched")["subset"]
    assert subsets(release.table(), [*RULES.values()][-1], None)["subset"].equals(matched)
    rows = []
    for title, rule in {"The paper's rule, at the preset": None, **RULES}.items():
        split = subsets(release.table(), rule, threshold)
        prompt_splits = [subsets(table, rule, threshold) for table in by_prompt]
        check = check_split(split)
        mix = check.class_mix
        spread = [value for own in prompt_splits if (value := gap(own, methods["erm"])) is not None]
        rows.append(
            [
                title,
                check.oop_rows,
                f"{mix.distance:.2f}" if mix else "-",
                percent(mix.constant_gaps[mix.worst_answer]) if mix and mix.constant_gaps else "-",
                *(percent(gap(split, seeds)) for seeds in methods.values()),
                f"{100 * min(spread):.0f} to {100 * max(spread):.0f}" if spread else "-",
                agreement(prompt_splits),
            ]
        )
    header = ["Rule", "OOP rows", "Class distance", "Constant", *methods, "erm by prompt", "Jaccard"]
    return markdown_table(header, rows)


if __name__ == "__main__":
    for name, folder in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        print(f"{name}\n\n{study(name, folder)}\n", flush=True)
