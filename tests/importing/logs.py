"""Small logs in the formats of DomainBed and its forks."""

import json

from dgsplits.baselines.importing.datasets import DOMAINBED_DATASETS

STEPS = (0, 10, 20)


def lines_of(
    held_out,
    accuracy=lambda step, environment, part: 0.5,
    steps=STEPS,
    resolved=None,
    suffix="_acc",
    environments=3,
    **args,
):
    args = {"algorithm": "ERM", "dataset": "Toys", "test_envs": held_out, "trial_seed": 0, "hparams_seed": 0} | args
    args.setdefault("seed", hash((*held_out, args["trial_seed"], args["hparams_seed"])) % 1000)
    if args["dataset"] in DOMAINBED_DATASETS:  # which would run for longer by default
        args.setdefault("steps", steps[-1] + 1)
    hparams = {"lr": 0.1 / (1 + args["hparams_seed"]), "batch_size": 4} | json.loads(args.get("hparams") or "{}")
    return [
        {"step": step, "args": args, "hparams": hparams | (resolved or {})}
        | {
            f"env{place}_{part}{suffix}": accuracy(step, place, part)
            for place in range(environments)
            for part in ("in", "out")
        }
        for step in steps
    ]


def write_log(folder, lines, done=True):
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "results.jsonl", "a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)
    if done:
        (folder / "done").write_text("done")
    return folder


def flat(value):
    return lambda step, environment, part: value


def cells(tables, table="all"):
    return {(cell.method, cell.column): cell.mean for cell in tables.cells if cell.table == table}


def codes(tables):
    return {caveat.code for caveat in tables.caveats}
