"""Remake the tables of docs/results.md and its evidence pages from baselines/measured and the built-in packs.

python -m benchmarks.results_page [RUNS]

RUNS has a folder for each sweep file in baselines/measured. With it, the tables in baselines/measured are first made
again from those that are there.
"""

import re
import sys
from collections import defaultdict
from pathlib import Path

import polars as pl

import dgsplits
from benchmarks import leaderboards
from benchmarks.reproduce import MEASURED, TABLES
from dgsplits._utils.text import markdown_table, percent
from dgsplits.runs.gather import gather_runs
from dgsplits.tables.grids import MEAN

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / page for page in ("README.md", "docs/results.md", "benchmarks/leaderboards.md", "benchmarks/fine_tuning.md")
]
# From the results.tex of DomainBed's repository: ERM, selected on source validation.
DOMAINBED = {
    ("colored_mnist", "+90%"): 0.717,
    ("colored_mnist_long", "+90%"): 0.717,
    ("colored_mnist", "+80%"): 0.729,
    ("colored_mnist", "-90%"): 0.100,
}
MARKED_TABLE = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def collect(runs):
    for sweep in (file.stem for file in MEASURED.glob("*.yaml") if (runs / file.stem).is_dir()):
        validation_curves(runs / sweep).write_csv(MEASURED / f"{sweep}_validation.csv")
        if not sweep.endswith("_search"):  # a search is judged on validation rows alone
            (MEASURED / f"{sweep}.csv").write_text(dgsplits.baselines.table(runs / sweep).render("csv"))


def validation_curves(folder):
    return pl.DataFrame(
        {
            "method": run.row,
            "target": "+".join(run.record.domains) if not run.record.is_cwdg else None,
            "step": evaluation.step,
            "validation_accuracy": evaluation.validation_accuracy,
            "selection_score": run.record.selection_score,
        }
        for run in gather_runs(folder).runs
        for evaluation in run.record.history
    )


def read(name):
    return pl.read_csv(MEASURED / f"{name}.csv", schema_overrides={"column": pl.String, "target": pl.String})


def accuracy(sweep, **where):
    """A spreadsheet's apostrophe stands before a domain such as +90%."""
    table = read(sweep).with_columns(pl.col("column").str.strip_prefix("'"))
    return table.filter(**where)["mean"].item()


def domainbed_table():
    rows = []
    for (sweep, target), published in DOMAINBED.items():
        ours = accuracy(sweep, table="all", column=target)
        steps = read(f"{sweep}_validation").filter(target=target)["step"].max()
        rows.append(["ColoredMNIST", target, steps, percent(ours), percent(published), percent(ours - published)])
    return markdown_table(["Dataset", "Held out", "Steps", "Ours", "DomainBed", "Difference"], rows)


def search_table():
    scores = read("resnet18_search_validation").select("method", "selection_score").unique(maintain_order=True)
    return markdown_table(["Method and setting", "Validation"], [[row, percent(score)] for row, score in scores.rows()])


def accuracies_of(pack):
    """By method, and then by table and column."""
    entries = defaultdict(dict)
    for cell in dgsplits.baselines.table(pack).cells:
        entries[cell.method.removesuffix(" (frozen)")][cell.table, cell.domain or MEAN] = percent(cell.mean)
    return entries


def resnet_table():
    ours = accuracies_of("pacs-resnet50-results")
    columns = ["art_painting", "cartoon", "photo", "sketch", MEAN]
    rows = [
        [method, *(ours[method]["all", column] for column in columns), f"{published:.1f}"]
        for method, published in TABLES["resnet50"].accuracies.items()
    ]
    return markdown_table(["Method", *columns, "Published"], rows)


def siglip_table():
    ours = accuracies_of("pacs-siglip-tuned-results")
    frozen = {method: percent(mean) for method, mean in leaderboards.accuracies("pacs", "all").items()}
    rows = [
        [method, *(ours[method][part, MEAN] for part in ("ip", "oop", "all")), f"{published:.1f}", frozen[method]]
        for method, published in TABLES["siglip"].accuracies.items()
    ]
    return markdown_table(["Method", "IP", "OOP", "All", "The paper's All", "Our frozen All"], rows)


def tables():
    return {
        "domainbed": domainbed_table(),
        "search": search_table(),
        "resnet50": resnet_table(),
        "siglip": siglip_table(),
        "headline": leaderboards.headline_table(),
        "ranking": leaderboards.ranking_table(),
        "spread": leaderboards.spread_table(),
        "prediction": leaderboards.prediction_table(),
        "constant": leaderboards.constant_table(),
    }


def remade(page, made):
    return MARKED_TABLE.sub(lambda match: f"{match[1]}\n{made[match[2]]}\n\n{match[3]}", page)


def main(runs=None):
    if runs:
        collect(Path(runs))
    made = tables()
    for page in PAGES:
        page.write_text(remade(page.read_text("utf-8"), made), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
