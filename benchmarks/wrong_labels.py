"""Find wrong labels, planted and real, with the score cut, cleanlab and the verified filter.

python -m benchmarks.wrong_labels PACS_RELEASE [OTHER_RELEASE...] [--crowd TABLE]

The releases must store their embeddings. filters.md describes the table of crowd labels.
"""

import argparse
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import dgsplits
from dgsplits._utils.text import markdown_table
from dgsplits._utils.vectors import unit
from dgsplits.sources.listing import ROLES
from dgsplits.splits.scores import class_indices
from dgsplits.splits.thresholds import WRONG_LABEL_CUT
from dgsplits.splits.wrong_labels import weigh_evidence

PAPER_DROP_RATE = 0.0305
FLIP_RATE = 0.05
FLIP_SEEDS = (0, 1, 2)
RATES = ("precision", "recall", "F1", "right labels dropped")


class Filters:
    """The filters on one release's embeddings. Each takes labels, and says which rows it drops."""

    def __init__(self, release, score_cut):
        self.table = release.table()
        self.classes = release.classes()
        self.reference = class_indices(self.table["label"], self.classes)
        self.images = unit(release.embeddings())
        self.texts, self.logit_scale = release.class_embeddings()
        self.score_cut = score_cut

    def by_name(self):
        return {"score cut": self.by_score, "cleanlab": self.by_cleanlab, "verified": self.by_evidence}

    def by_score(self, labels):
        return (self.images * self.texts[labels]).sum(1) < self.score_cut

    def by_cleanlab(self, labels):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        probe = LogisticRegression(C=30, max_iter=200)
        probabilities = cross_val_predict(probe, self.images, labels, cv=folds, method="predict_proba")
        return find_label_issues(labels, probabilities, n_jobs=1)

    def by_evidence(self, labels):
        evidence = weigh_evidence(self.table, self.images, labels, self.logit_scale * self.texts, self.classes)
        return evidence["wrong_label_probability"].to_numpy() > WRONG_LABEL_CUT


def flip(labels, images, mode, seed):
    generator = np.random.default_rng(seed)
    class_count = labels.max() + 1
    chosen = generator.choice(len(labels), round(FLIP_RATE * len(labels)), replace=False)
    flipped = labels.copy()
    if mode == "random":
        flipped[chosen] = (labels[chosen] + generator.integers(1, class_count, len(chosen))) % class_count
    else:
        centres = unit(np.stack([images[labels == label].mean(0) for label in range(class_count)]))
        most_similar = (centres @ centres.T - 2 * np.eye(class_count)).argmax(1)
        flipped[chosen] = most_similar[labels[chosen]]
    return flipped


def rates(dropped, wrong):
    hits = (dropped & wrong).sum()
    precision = hits / max(dropped.sum(), 1)
    recall = hits / max(wrong.sum(), 1)
    f1 = 2 * hits / max(dropped.sum() + wrong.sum(), 1)
    return precision, recall, f1, dropped[~wrong].mean()


def cells(measured, has_errors=True):
    *found, lost = measured
    return [f"{value:.3f}" if has_errors else "-" for value in found] + [f"{lost:.2%}"]


def planted_errors(filters):
    flipped = partial(flip, filters.reference, filters.images)
    label_sets = {mode: [flipped(mode, seed) for seed in FLIP_SEEDS] for mode in ("random", "most similar class")}
    label_sets["none"] = [filters.reference]
    rows = []
    for mode, repeats in label_sets.items():
        for name, drop in filters.by_name().items():
            measured = np.mean([rates(drop(labels), labels != filters.reference) for labels in repeats], axis=0)
            rows.append([mode, name, *cells(measured, has_errors=mode != "none")])
    return markdown_table(["flips", "filter", *RATES], rows)


def real_errors(filters, columns):
    rows = []
    intervals = []
    for column in columns:
        labels = class_indices(filters.table[column], filters.classes)
        wrong = labels != filters.reference
        dropped = {name: drop(labels) for name, drop in filters.by_name().items()}
        rows += [[column, f"{wrong.mean():.1%}", name, *cells(rates(dropped[name], wrong))] for name in dropped]
        intervals.append([column, *bootstrap(dropped["verified"], dropped["cleanlab"], wrong)])
    tables = [
        markdown_table(["labels", "wrong", "filter", *RATES], rows),
        markdown_table(["labels", "precision of verified", "its F1 minus cleanlab's"], intervals),
    ]
    return "\n\n".join(tables)


def bootstrap(ours, theirs, wrong):
    """95% intervals over images, with the decisions held fixed, of our precision and our lead in F1."""
    draws = []
    for rows in np.random.default_rng(0).integers(len(wrong), size=(2000, len(wrong))):
        precision, _, our_f1, _ = rates(ours[rows], wrong[rows])
        _, _, their_f1, _ = rates(theirs[rows], wrong[rows])
        draws.append((precision, our_f1 - their_f1))
    return [f"{low:.3f} to {high:.3f}" for low, high in np.quantile(draws, [0.025, 0.975], axis=0).T]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="+", type=dgsplits.Release)
    parser.add_argument("--crowd", type=Path, help="a CSV manifest whose other columns are crowd labels")
    arguments = parser.parse_args()
    first = arguments.releases[0]
    score_cut = np.quantile(first.table()["alignment_score"], PAPER_DROP_RATE)  # a cut belongs to a backbone
    for release in arguments.releases:
        print(f"\n{release.name}\n\n{planted_errors(Filters(release, score_cut))}", flush=True)
    if arguments.crowd:
        columns = [name for name in pl.read_csv(arguments.crowd).columns if name not in ROLES]
        with TemporaryDirectory() as folder:
            release = dgsplits.build(
                arguments.crowd,
                Path(folder, "crowd"),
                model=first.manifest.model.name,
                thresholds="quantile",
                store_images=False,
                embeddings=True,
                source_options=dgsplits.SourceOptions(keep_columns=columns),
            )
            print(f"\n{arguments.crowd.name}\n\n{real_errors(Filters(release, score_cut), columns)}")


if __name__ == "__main__":
    main()
