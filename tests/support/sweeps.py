import yaml

QUICK = {"frozen": True, "steps": 12, "eval_every": 2, "batch_size": 4, "checkpoint_seconds": 0}
BRIEF = QUICK | {"steps": 2, "eval_every": 2}


def sweep_file(folder, release, **content):
    path = folder / "sweep.yaml"
    path.write_text(
        yaml.safe_dump({"release": release.name, "methods": ["erm"], "settings": QUICK} | content, sort_keys=False)
    )
    return path
