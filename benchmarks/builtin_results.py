"""Check by training that this code gives the built-in results, and then record that in their receipt.

python -m benchmarks.builtin_results [--remake METHOD...|all] [--jobs N]

It takes the first steps of every method, and trains one of its stored runs whole. The methods after --remake get new
results on every built-in release instead, in a folder under build/ that resumes.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import grimp
import polars as pl
import torch

import dgsplits
from dgsplits._utils.files import atomic_path, scratch_dir, write_json
from dgsplits._utils.workers import core_count
from dgsplits.analysis.ranking.contest import THREADS, protocol_sweeps
from dgsplits.analysis.ranking.entries import describe_sweep
from dgsplits.analysis.ranking.first_steps import agreeing_methods, first_steps, is_same_trace
from dgsplits.analysis.ranking.folder import runs_folder, save_sweep_file
from dgsplits.analysis.ranking.reuse import builtin_rows, by_method, unlike_methods
from dgsplits.baselines.methods.registry import parse_method
from dgsplits.baselines.sweeps.execute import begin_sweep, finish_sweeps
from dgsplits.baselines.sweeps.planning import plan_runs
from dgsplits.metrics.ipoop.confidence import PROBABILITIES
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.builtin import BUILTIN_FOLDER
from dgsplits.runs.folder import PREDICTIONS_FILE, read_record
from dgsplits.runs.packs.builtin import RESULTS_FOLDER
from dgsplits.runs.packs.file import as_predictions, in_ring, read_rows, write_rows
from dgsplits.runs.packs.reading import record_of
from dgsplits.runs.packs.receipts import (
    PACKAGE,
    RECEIPT_FILE,
    MethodReceipt,
    Receipt,
    content_digest,
    library_versions,
    read_receipt,
    stamp_of,
)
from dgsplits.runs.versions import source_digest

COMMAND = "python -m benchmarks.builtin_results"
PACKS = {name: RESULTS_FOLDER / f"{name}-results.parquet" for name in dgsplits.releases()}
MOST_FLIPS = 2  # of a run's predictions, since another CPU rounds otherwise
_STRIDE = 7  # from one method's whole run to the next one's, so that every dataset, protocol and seed has its turn


def files_behind(methods):
    """The files that every run rests on, and those of each method alone. The imports tell which they are."""
    graph = grimp.build_graph("dgsplits", cache_dir=None)
    parts = {name: {part.__module__ for part in parse_method(name).parts} for name in methods}
    every_part = {part for entry in dgsplits.baselines.list_methods() for part in parse_method(entry["name"]).parts}
    common = {parse_method.__module__, dgsplits.baselines.Objective.__module__}
    of_methods = {part.__module__ for part in every_part} - common
    shared = _imported(graph, {begin_sweep.__module__, dgsplits.cwdg.__module__}, of_methods)
    data = [*PACKS.values(), *BUILTIN_FOLDER.rglob("*.json"), *BUILTIN_FOLDER.rglob("*.parquet")]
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


def planned_sweeps(root):
    """By built-in release, and then by protocol."""
    sweeps = {}
    for name in PACKS:
        release = dgsplits.Release(name)
        held_out = describe_sweep(release, release.config_name(None), [], {})
        sweeps[name] = protocol_sweeps(held_out, release, root / name)
    return sweeps


def find_faults(sweeps, traces, methods, scratch):
    """By method, why its stored runs are not those that this code gives."""
    agreeing = agreeing_methods(read_receipt(), traces)
    faults = {name: "its first steps differ, or are not recorded" for name in methods if name not in agreeing}
    stored_runs = defaultdict(list)
    for by_protocol in sweeps.values():
        builtin = builtin_rows(by_protocol[HELD_OUT][1])
        for protocol, (asked, release) in by_protocol.items():
            rows = {row.run: row for row in builtin[protocol] if row.method in methods}
            faults |= dict(unlike_methods(by_method(rows.values()), asked, release))
            for run in (run for run in plan_runs(asked, release) if run.method in methods):
                if run.folder in rows:
                    stored_runs[run.method].append((release, run, rows[run.folder]))
                else:
                    faults[run.method] = f"{run.folder} is not stored"
    for place, (name, runs) in enumerate(stored_runs.items()):
        if name not in faults:
            release, run, row = runs[_STRIDE * place % len(runs)]
            fault = whole_run_fault(release, run, row, scratch / name)
            print(fault or f"{run.folder} is as stored", flush=True)
            faults |= {name: fault} if fault else {}
    return faults


def remake(sweeps, methods, root, jobs):
    begun = []
    for name, by_protocol in sweeps.items():
        for protocol, (asked, _) in by_protocol.items():
            if names := [method for method in asked.methods if method in methods]:
                file = save_sweep_file(root / name, protocol, asked.model_copy(update={"methods": names}))
                begun.append(begin_sweep(file, runs_folder(root / name, protocol), threads=THREADS))
    finish_sweeps(begun, jobs)
    if failed := [str(execution.result) for execution in begun if execution.result.failed]:
        sys.exit("\n".join(failed))
    for name, pack in PACKS.items():
        _store(root / name / "runs", methods, pack)
    content_digest.cache_clear()


def _store(runs, methods, pack):
    with scratch_dir() as scratch:
        packed = read_rows(dgsplits.results.pack(runs, scratch / "new.parquet"), "The new pack")
    new = {row.run: _without_probabilities(row) for row in packed if row.method in methods}
    stored = read_rows(pack, pack.stem) if pack.exists() else []
    old = {row.run: row for row in stored if row.method not in methods}
    with atomic_path(pack) as partial:
        write_rows(partial, in_ring(list((old | new).values())))


def _without_probabilities(row):
    """They hardly compress, and would take more room than the releases' embeddings."""
    return replace(row, predictions=as_predictions(row.frame().drop(PROBABILITIES, strict=False)))


def record(traces, remade):
    receipt = read_receipt()
    stored = by_method(row for pack in PACKS.values() for row in read_rows(pack, pack.stem))
    shared, own = files_behind(stored)
    methods = {}
    for name, rows in stored.items():
        (made_by,) = {record_of(row).code.source_digest for row in rows}
        # The old trace stays, so that many small drifts cannot add up unseen.
        trace = traces[name] if name in remade else receipt.methods[name].first_steps
        methods[name] = MethodReceipt(made_by=made_by, files=own[name], first_steps=trace)
    write_json(RECEIPT_FILE, Receipt(libraries=library_versions(), files=shared, methods=methods).model_dump())


def main():
    parser = argparse.ArgumentParser(COMMAND, description=__doc__.splitlines()[0])
    parser.add_argument("--remake", nargs="+", default=[], metavar="METHOD", help="train these anew, or all")
    parser.add_argument("--jobs", type=int, default=core_count(), help="how many runs --remake trains at once")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    with scratch_dir() as scratch:
        root = Path("build", "builtin-results", source_digest()[:12])  # so that it resumes only this code's runs
        sweeps = planned_sweeps(root if arguments.remake else scratch)
        methods = list(dict.fromkeys(name for own in sweeps.values() for name in own[HELD_OUT][0].methods))
        remade = methods if arguments.remake == ["all"] else arguments.remake
        if unknown := set(remade) - set(methods):
            parser.error(f"The leaderboard has no method {min(unknown)}.")
        traces = first_steps(methods)
        kept = [name for name in methods if name not in remade]
        if faults := find_faults(sweeps, traces, kept, scratch):
            lines = [f"{name}: {fault}" for name, fault in faults.items()]
            advice = f"If that is meant, run: {COMMAND} --remake {' '.join([*remade, *faults])}"
            sys.exit("\n".join([*lines, "Nothing was recorded.", advice]))
    if remade:
        remake(sweeps, remade, root, arguments.jobs)
    record(traces, remade)
    print(f"This code gives the built-in results, as {RECEIPT_FILE.name} now records.")


if __name__ == "__main__":
    main()
