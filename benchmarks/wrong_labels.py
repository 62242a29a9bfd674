"""Find 5% of flipped labels: the score cut, cleanlab and the verified filter.

python -m benchmarks.wrong_labels PACS_RELEASE [OTHER_RELEASE...]
"""

import sys

import numpy as np
from cleanlab.filter import find_label_issues
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from benchmarks.common import embeddings_of
from dgsplits._utils.text import markdown_table
from dgsplits.encoders.prompts import DEFAULT_PROMPT, class_embeddings
from dgsplits.splits.scores import class_indices
from dgsplits.splits.thresholds import WRONG_LABEL_CUT
from dgsplits.splits.wrong_labels import weigh_evidence

PAPER_DROP_RATE = 0.0305


def flip(labels, images, mode, seed):
    generator, count = np.random.default_rng(seed), labels.max() + 1
    chosen = generator.choice(len(labels), 0 if mode == "none" else round(0.05 * len(labels)), replace=False)
    centres = np.stack([images[labels == label].mean(0) for label in range(count)])
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    noisy = labels.copy()
    if mode == "most similar class":
        noisy[chosen] = (centres @ centres.T - 2 * np.eye(count)).argmax(1)[labels[chosen]]
    else:
        noisy[chosen] = (labels[chosen] + generator.integers(1, count, len(chosen))) % count
    return noisy


def rates(dropped, wrong):
    hits = (dropped & wrong).sum()
    precision, recall = hits / max(dropped.sum(), 1), hits / max(wrong.sum(), 1)
    return precision, recall, 2 * hits / max(dropped.sum() + wrong.sum(), 1), dropped[~wrong].mean()


def measure(name, score_cut):
    table, images, model = embeddings_of(name)
    classes = sorted(table["label"].unique())
    labels, texts = class_indices(table["label"], classes), class_embeddings(model, classes, [DEFAULT_PROMPT], {})
    score_cut = score_cut or np.quantile(table["alignment_score"], PAPER_DROP_RATE)

    def by_cleanlab(noisy):
        folds = StratifiedKFold(5, shuffle=True, random_state=0)
        probe = cross_val_predict(
            LogisticRegression(C=30, max_iter=200), images, noisy, cv=folds, method="predict_proba"
        )
        return find_label_issues(noisy, probe, n_jobs=1)

    def by_evidence(noisy):
        evidence = weigh_evidence(table, images, noisy, model.text.logit_scale * texts, classes)
        return evidence["wrong_label_probability"].to_numpy() > WRONG_LABEL_CUT

    filters = {
        "score cut": lambda noisy: (images * texts[noisy]).sum(1) < score_cut,
        "cleanlab": by_cleanlab,
        "verified": by_evidence,
    }
    rows = []
    for mode, seeds in (("random", 3), ("most similar class", 3), ("none", 1)):
        flipped = [flip(labels, images, mode, seed) for seed in range(seeds)]
        for title, drop in filters.items():
            *found, lost = np.mean([rates(drop(noisy), noisy != labels) for noisy in flipped], axis=0)
            rows.append(
                [mode, title, *("-" if mode == "none" else f"{value:.3f}" for value in found), f"{100 * lost:.2f}%"]
            )
    print(
        f"\n{name}\n\n"
        + markdown_table(["flips", "filter", "precision", "recall", "F1", "unflipped rows dropped"], rows)
    )
    return score_cut


if __name__ == "__main__":
    cut = None  # fixed on the first release, as a threshold belongs to a backbone
    for release in sys.argv[1:]:
        cut = measure(release, cut)
