"""The tables that the manual shows of the built-in suite, from the leaderboards in baselines/measured.

python -m benchmarks.leaderboards

That command makes those files again from the built-in results. `benchmarks.results_page` then puts them on the pages.
"""

import shutil
from functools import cache
from statistics import fmean

import polars as pl
from scipy.stats import spearmanr

import dgsplits
from benchmarks.reproduce import MEASURED
from dgsplits._utils.files import scratch_dir
from dgsplits._utils.text import markdown_table, percent, percent_span
from dgsplits.analysis.ranking.other_splits import class_wise_split
from dgsplits.analysis.ranking.suite import TITLES

FOLDER = MEASURED / "leaderboards"
DATASETS = ("pacs", "office31", "digits", "traps", "blood")
SUITE = "suite"
HEADLINE_METHODS = ("irm", "erm", "groupdro", "coral", "mixup", "condcad", "zero-shot")


def measure():
    with scratch_dir() as out:
        for name in (SUITE, *DATASETS):
            board = dgsplits.analysis.leaderboard(out=out, config=None if name == SUITE else name)
            shutil.copy(board.folder / "leaderboard.csv", FOLDER / f"{name}.csv")


@cache
def read(name):
    """The means alone, with the matched split's OOP as `oop`."""
    table = pl.read_csv(FOLDER / f"{name}.csv", infer_schema_length=None)
    if name == SUITE:
        return table.filter(pl.col("dataset").is_null())
    if "matched_oop" in table["split"]:
        table = table.filter(pl.col("split") != "oop").with_columns(pl.col("split").replace("matched_oop", "oop"))
    return table


def accuracies(name, split):
    """Of the rivals, in the order of their names."""
    return dict(read(name).filter(split=split, saw_target=False).sort("method").select("method", "accuracy").rows())


def suite_table(methods, with_rank):
    rows = []
    for method in methods:
        own = {row["split"]: row for row in read(SUITE).filter(method=method).iter_rows(named=True)}
        cwdg = own["cwdg"]
        lead = ["", ""]
        if method != "erm":
            interval = percent_span((cwdg["low"], cwdg["high"]))
            lead = [f"{100 * cwdg['difference']:+.1f} ({interval})", f"{cwdg['datasets_ahead']} of {len(DATASETS)}"]
        rank = [own["mean"]["rank"]] if with_rank else []
        rows.append([method, *rank, *(percent(own[split]["accuracy"]) for split in TITLES), *lead])
    rank = ["Rank"] if with_rank else []
    return markdown_table(["Method", *rank, *TITLES.values(), "CWDG minus erm's", "Datasets above erm"], rows)


def headline_table():
    return suite_table(HEADLINE_METHODS, with_rank=False)


def ranking_table():
    ranked = read(SUITE).filter(split="mean").sort("rank")["method"].to_list()
    return suite_table([name for name in ranked if name in {*ranked[:10], *HEADLINE_METHODS}], with_rank=True)


def spread_table():
    rows = []
    for split, title in TITLES.items():
        for name in (*DATASETS, SUITE):
            found = accuracies(name, split)
            best = max(found, key=found.get)
            figures = [percent(min(found.values())), percent(found["erm"]), f"{percent(found[best])} ({best})"]
            tested = read(name).filter(split=split)
            sides = [tested.filter(pl.col("low") > 0), tested.filter(pl.col("high") < 0)]
            alone = " / ".join(str(len(side)) for side in sides)
            marked = " / ".join(str(side["differs"].sum()) for side in sides)
            rows.append([title, name, *figures, alone, marked])
    return markdown_table(["Column", "Dataset", "Lowest", "erm", "Highest", "Above / below", "▲ / ▼"], rows)


def _correlation(a, b):
    return spearmanr(a, b).statistic


def prediction_table():
    """Each dataset's ranking against that of the mean over the other four."""
    rows = []
    for split, title in TITLES.items():
        by_dataset = {name: list(accuracies(name, split).values()) for name in DATASETS}
        each = []
        for name, own in by_dataset.items():
            others = [values for other, values in by_dataset.items() if other != name]
            each.append(_correlation(own, list(map(fmean, zip(*others, strict=True)))))
        from_pacs = [_correlation(by_dataset["pacs"], own) for name, own in by_dataset.items() if name != "pacs"]
        rows.append([title, *(f"{value:.2f}" for value in (*each, fmean(each), fmean(from_pacs)))])
    return markdown_table(["Column", *DATASETS, "Mean", "From PACS alone"], rows)


def constant_table():
    rows = []
    for name in DATASETS:
        release = dgsplits.Release(f"{name}-siglip")
        answer = release.table()["label"].mode().min()
        is_right = (pl.col("label") == answer).mean()
        held_out = release.table().group_by("domain").agg(is_right)["label"].mean()
        with scratch_dir() as folder:
            class_wise = class_wise_split(release, name, folder)
            tested = (class_wise.table(config).filter(split="test") for config in class_wise.configs)
            cwdg = fmean(own.select(is_right).item() for own in tested)
        rows.append([name, answer, percent(held_out), percent(cwdg)])
    return markdown_table(["Dataset", "The answer", "Held-out", "CWDG"], rows)


if __name__ == "__main__":
    measure()
