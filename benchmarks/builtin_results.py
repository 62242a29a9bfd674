"""Check by training that this code gives the built-in results, and then record that in their receipt.

python -m benchmarks.builtin_results [--remake METHOD...|all] [--jobs N]

It takes the first steps of every method, and trains one of its stored runs whole. The methods after --remake get new
results instead, in a folder under build/ that resumes.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

import grimp
import polars as pl

import dgsplits
from dgsplits._utils.files import atomic_path, scratch_dir, write_json
from dgsplits.analysis.ranking.entries import describe_sweep
from dgsplits.analysis.ranking.first_steps import agreeing_methods, first_steps, is_same_trace
from dgsplits.analysis.ranking.folder import runs_folder, save_sweep_file
from dgsplits.analysis.ranking.reuse import builtin_rows, by_method, unlike_methods
from dgsplits.analysis.ranking.training import protocol_sweeps
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.sweeps.execute import sweep
from dgsplits.baselines.sweeps.planning import plan_runs
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.runs.folder import PREDICTIONS_FILE, read_record
from dgsplits.runs.packs.builtin import RESULTS_FOLDER
from dgsplits.runs.packs.file import in_ring, read_rows, write_rows
from dgsplits.runs.packs.reading import record_of
from dgsplits.runs.packs.receipts import (
    PACKAGE,
    MethodReceipt,
    Receipt,
    content_digest,
    library_versions,
    read_receipt,
    receipt_file,
    stamp_of,
)
from dgsplits.runs.versions import source_digest

COMMAND = "python -m benchmarks.builtin_results"
RELEASE = "pacs-siglip"
PACK = RESULTS_FOLDER / f"{RELEASE}-results.parquet"
MOST_FLIPS = 2  # of a run's predictions, since another CPU rounds otherwise


def files_behind(methods):
    """The files that every run rests on, and those of each method alone. The imports tell which they are."""
    graph = grimp.build_graph("dgsplits", cache_dir=None)
    parts = {name: {part.__module__ for part in parse_method(name).parts} for name in methods}
    every_part = {part for entry in dgsplits.baselines.list_methods() for part in parse_method(entry["name"]).parts}
    common = {parse_method.__module__, dgsplits.baselines.Objective.__module__}
    of_methods = {part.__module__ for part in every_part} - common
    shared = _imported(graph, {sweep.__module__, dgsplits.cwdg.__module__}, of_methods)
    release = dgsplits.Release(RELEASE).folder
    data = [PACK, *release.glob("*.json"), *release.rglob("*.parquet")]
    own = {name: _digests(map(_file_of, _imported(graph, modules, shared))) for name, modules in parts.items()}
    return _digests([*map(_file_of, shared), *data]), own


def _imported(graph, modules, barred):
    """These modules and all that they lead to, their packages included, without passing through a `barred` one."""
    found = set()
    while modules := modules - barred - found - {""}:
        found |= modules
        packages = {module.rpartition(".")[0] for module in modules}
        modules = packages.union(*map(graph.find_modules_directly_imported_by, modules))
    return found


def _file_of(module):
    stem = PACKAGE.parent.joinpath(*module.split("."))
    return stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")


def _digests(paths):
    return {path.relative_to(PACKAGE).as_posix(): stamp_of(path) for path in sorted(paths)}


def whole_run_fault(release, run, row, folder):
    """How the planned `run`, trained now, differs from the stored `row`."""
    dgsplits.baselines.train(release, run.method, folder, config=run.config, settings=run.settings)
    found, stored = read_record(folder), record_of(row)
    both = pl.read_parquet(folder / PREDICTIONS_FILE, glob=False).join(row.frame(), on="id")
    flips = max(found.all_rows, stored.all_rows) - (both["prediction"] == both["prediction_right"]).sum()
    if flips > MOST_FLIPS:
        return f"{flips} predictions of {run.folder} differ"
    losses = ([evaluation.validation_loss or 0 for evaluation in record.history] for record in (found, stored))
    return None if is_same_trace(*losses) else f"the validation losses of {run.folder} differ"


def find_faults(sweeps, receipt, traces, methods, scratch):
    """By method, why its stored runs are not those that this code gives."""
    agreeing = agreeing_methods(receipt, traces)
    faults = {name: "its first steps differ, or are not recorded" for name in methods if name not in agreeing}
    builtin = builtin_rows(sweeps[HELD_OUT][1])
    stored_runs = defaultdict(list)
    for protocol, (asked, release) in sweeps.items():
        rows = {row.run: row for row in builtin[protocol] if row.method in methods}
        faults |= dict(unlike_methods(by_method(rows.values()), asked, release))
        for run in plan_runs(asked, release):
            if run.folder in rows:
                stored_runs[run.method].append((release, run, rows[run.folder]))
    for place, (name, runs) in enumerate(stored_runs.items()):
        if name not in faults:
            release, run, row = runs[place % len(runs)]  # so that every target, seed and protocol has its turn
            fault = whole_run_fault(release, run, row, scratch / run.folder)
            print(fault or f"{run.folder} is as stored", flush=True)
            faults |= {name: fault} if fault else {}
    return faults


def remake(sweeps, methods, jobs):
    root = Path("build", "builtin-results", source_digest()[:12])  # so that it resumes only this code's runs
    root.mkdir(parents=True, exist_ok=True)
    for protocol, (asked, release) in sweeps.items():
        if names := [name for name in asked.methods if name in methods]:
            file = save_sweep_file(root, protocol, asked.model_copy(update={"methods": names}))
            result = sweep(file, runs_folder(root, protocol), release=release.name, jobs=jobs)
            if result.failed:
                sys.exit(str(result))
    with scratch_dir() as scratch:
        packed = dgsplits.results.pack(root / "runs", scratch / "new.parquet")
        new = {row.run: row for row in read_rows(packed, "The new pack") if row.method in methods}
    old = {row.run: row for row in read_rows(PACK, PACK.stem) if row.run in new or row.method not in methods}
    with atomic_path(PACK) as partial:
        write_rows(partial, in_ring(list((old | new).values())))
    content_digest.cache_clear()


def record(receipt, traces, remade):
    stored = by_method(read_rows(PACK, PACK.stem))
    shared, own = files_behind(stored)
    methods = {
        name: MethodReceipt(
            made_by=record_of(rows[0]).code.source_digest,
            files=own[name],
            # The old trace stays, so that many small drifts cannot add up unseen.
            first_steps=traces[name] if name in remade else receipt.methods[name].first_steps,
        )
        for name, rows in stored.items()
    }
    write_json(receipt_file(PACK), Receipt(libraries=library_versions(), files=shared, methods=methods).model_dump())


def main():
    parser = argparse.ArgumentParser(COMMAND, description=__doc__.splitlines()[0])
    parser.add_argument("--remake", nargs="+", default=[], metavar="METHOD", help="train these anew, or all")
    parser.add_argument("--jobs", type=int, default=1, help="how many runs --remake trains at once")
    arguments = parser.parse_args()
    release = dgsplits.Release(RELEASE)
    held_out = describe_sweep(release, release.configs[0], [], {})
    remade = held_out.methods if arguments.remake == ["all"] else arguments.remake
    if unknown := set(remade) - set(held_out.methods):
        parser.error(f"The leaderboard has no method {min(unknown)}.")
    receipt = read_receipt(PACK)
    traces = first_steps(release, held_out.methods)
    with scratch_dir() as scratch:
        sweeps = protocol_sweeps(held_out, release, scratch)
        kept = [name for name in held_out.methods if name not in remade]
        if faults := find_faults(sweeps, receipt, traces, kept, scratch):
            lines = [f"{name}: {fault}" for name, fault in faults.items()]
            advice = f"If that is meant, run: {COMMAND} --remake {' '.join([*remade, *faults])}"
            sys.exit("\n".join([*lines, "Nothing was recorded.", advice]))
        if remade:
            remake(sweeps, remade, arguments.jobs)
    record(receipt, traces, remade)
    print(f"This code gives the built-in results, as {receipt_file(PACK).name} now records.")


if __name__ == "__main__":
    main()
