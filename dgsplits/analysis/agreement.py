"""How far two backbones agree on what is IP and what is OOP."""

import polars as pl
from sklearn.metrics import cohen_kappa_score

from dgsplits.analysis.finding import Finding, panels, styled
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import ReleaseLike, as_release


@styled
def split_agreement(first: ReleaseLike, second: ReleaseLike, *, config: str | None = None) -> Finding:
    """For each shared dataset: subset agreement, Cohen's kappa, OOP overlap and the scores' rank correlation."""
    a, b = as_release(first), as_release(second)
    if not (a.manifest.model and b.manifest.model):
        raise DgsplitsError("Both releases need scores. Make them with `dgsplits build`.")
    configs = [config] if config else [name for name in a.manifest.datasets if name in b.manifest.datasets]
    if not configs:
        raise DgsplitsError(
            f"The releases share no config: {a.configs} and {b.configs}. Build both with one NAME=SOURCE."
        )
    figure, axes = panels(len(configs), size=(4.2, 3.8))
    rows = []
    for name, panel in zip(configs, axes, strict=True):
        keys = ["sha256", "domain", "label"]  # by content, since two copies may name their files differently
        both = a.table(name).unique(keys).join(b.table(name).unique(keys), on=keys, suffix="_b").sort("id")
        if both.is_empty():
            raise DgsplitsError(f"The releases share no image of {name}.")
        in_a, in_b = both["subset"] == "oop", both["subset_b"] == "oop"
        varies = pl.concat([both["subset"], both["subset_b"]]).n_unique() > 1
        rows.append(
            {
                "config": name,
                "shared_rows": len(both),
                "same_subset": (both["subset"] == both["subset_b"]).mean(),
                "kappa": cohen_kappa_score(both["subset"], both["subset_b"]) if varies else None,
                "oop_jaccard": (in_a & in_b).filter(in_a | in_b).mean(),
                "alignment_spearman": both.select(
                    pl.corr("alignment_score", "alignment_score_b", method="spearman")
                ).item(),
            }
        )
        panel.hexbin(
            both["alignment_score"], both["alignment_score_b"], gridsize=40, cmap="Blues", mincnt=1, bins="log"
        )
        for draw_line, rule in ((panel.axvline, a.manifest.thresholds), (panel.axhline, b.manifest.thresholds)):
            if rule and rule.split is not None and rule.column == "alignment_score":
                draw_line(rule.split, color="C3", linewidth=1)
        panel.set(title=name, xlabel=a.manifest.model.name[-45:], ylabel=b.manifest.model.name[-45:])
    return Finding("split_agreement", pl.DataFrame(rows), figure)
