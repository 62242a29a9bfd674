"""Every stage, on a dataset that is drawn on the spot."""

import shutil
from importlib.util import find_spec
from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits.analysis.reporting import report
from dgsplits.baselines.training.run import train
from dgsplits.building.build import build
from dgsplits.building.cwdg import cwdg
from dgsplits.encoders.load import SIGLIP
from dgsplits.errors import DgsplitsError
from dgsplits.evaluation.scoring import evaluate
from dgsplits.metrics.display import format_scores
from dgsplits.sources.drawn import WRITTEN_LABELS, WRONG_LABELS, draw_dataset

_MARK = ".dgsplits-demo"
_TARGET = "mosaic"


def demo(out: PathLike = "demo-output", *, model: PathLike = SIGLIP) -> Path:
    """Take a drawn dataset through every stage, then train a few frozen methods on PACS. Each step is printed.

    Args:
        out: The folder to write. It must be new, empty or an earlier demo.
        model: The image-text model that scores the drawn dataset.

    Returns:
        The path of the report.

    Example:
        >>> dgsplits.demo("demo-output")
    """
    root = Path(out).expanduser()
    if root.is_file() or (any(root.glob("*")) and not (root / _MARK).exists()):
        raise DgsplitsError(f"--out {out} is not empty and not an earlier demo. Choose a new or empty folder.")
    root.mkdir(parents=True, exist_ok=True)
    (root / _MARK).touch()
    draw_dataset(root / "shapes")
    print(f"1. Drew {root / 'shapes'}, with {len(WRONG_LABELS)} wrong labels and {len(WRITTEN_LABELS)} written ones.\n")

    can_verify = bool(find_spec("rapidocr"))
    release = build(
        root / "shapes",
        root / "release",
        model=model,
        thresholds="quantile",
        filter="verified" if can_verify else "score",
    )
    print(f"2. Scored and split them into {release.name}.\n\n{release.summary()}\n")
    for row in release.table().filter(split="dropped").iter_rows(named=True):
        print(f"  {row['subset']}: {row['id']}" + " (planted)" * (row["id"] in (*WRONG_LABELS, *WRITTEN_LABELS)))
    if not can_verify:
        print("  Install the ocr extra, and the demo finds the planted faults with --filter verified.")

    print(f"\n3. Held out a style for each class, in {root / 'cwdg'}.\n\n{cwdg(release, root / 'cwdg').summary()}\n")

    run = root / "runs" / f"erm-{_TARGET}"
    shutil.rmtree(run, ignore_errors=True)
    train(release, "erm", run, target=_TARGET, frozen=True, steps=100, eval_every=20)
    print(f"4. Trained an adapter and a head without {_TARGET}, in {run}.\n\n{format_scores(evaluate(release, run))}\n")

    page = report(release, root / "report.html", runs=run)
    print(f"5. Open {page} in a browser. Load the release, with or without dgsplits installed:\n")
    print(f"  from datasets import load_dataset\n  load_dataset({release.name!r}, 'shapes', split='oop')")
    return page
