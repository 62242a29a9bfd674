"""Every stage on a dataset that is drawn on the spot, and then real results on PACS."""

import logging
import shutil
from importlib.util import find_spec
from pathlib import Path

from dgsplits._utils.files import PathLike
from dgsplits._utils.log_levels import logging_from
from dgsplits.analysis.pages.report.page import report
from dgsplits.baselines.sweeps.execute import sweep
from dgsplits.baselines.table_of_runs import table
from dgsplits.building.build import build
from dgsplits.building.cwdg import cwdg
from dgsplits.encoders.load import SIGLIP
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release
from dgsplits.sources.drawn import WRITTEN_LABELS, WRONG_LABELS, draw_dataset

_MARK = ".dgsplits-demo"
_PACS = "pacs-siglip"
_SWEEP = f"""\
release: {_PACS}
methods: [zero-shot, erm, swad, clipood]
settings: {{frozen: true, steps: 500, eval_every: 100}}
"""


def demo(out: PathLike = "demo-output", *, model: PathLike = SIGLIP) -> Path:
    """Take a drawn dataset through every stage, then train a few frozen methods on PACS. Each step is printed.

    Args:
        out: The folder to write. It must be new, empty or an earlier demo.
        model: The image-text model that scores the drawn dataset.

    Returns:
        The path of the report on PACS. That on the drawn dataset lies beside it.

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

    shapes = _score_shapes(root, model)
    class_wise = cwdg(shapes, root / "cwdg")
    print(f"\n3. Held out a style for each class, in {root / 'cwdg'}.\n\n{class_wise.summary()}\n")

    runs = _train_on_pacs(root)
    pacs_page = report(_PACS, root / "report.html", runs=runs)
    shapes_page = report(shapes, root / "shapes.html")
    print(f"5. Open {pacs_page} (PACS) and {shapes_page} (the drawn set) in a browser.")
    print("   A release loads with or without dgsplits installed:\n")
    print(f"  from datasets import load_dataset\n  load_dataset({shapes.name!r}, 'shapes', split='oop')")
    return pacs_page


def _score_shapes(root: Path, model: PathLike) -> Release:
    can_verify = bool(find_spec("rapidocr"))
    filter = "verified" if can_verify else "score"
    release = build(root / "shapes", root / "release", model=model, filter=filter)
    print(f"2. Scored and split them into {release.name}.\n\n{release.summary()}\n")
    for row in release.table().filter(split="dropped").iter_rows(named=True):
        note = " (planted)" if row["id"] in (*WRONG_LABELS, *WRITTEN_LABELS) else ""
        print(f"  {row['subset']}: {row['id']}{note}")
    if not can_verify:
        print("  Install the ocr extra, and the demo finds the planted faults with --filter verified.")
    return release


def _train_on_pacs(root: Path) -> Path:
    runs = root / "runs"
    shutil.rmtree(runs, ignore_errors=True)
    file = root / "sweep.yaml"
    file.write_text(_SWEEP, encoding="utf-8")
    print(f"4. Training the methods of {file} on the built-in {_PACS}, with each domain held out in turn.\n")
    with logging_from(logging.WARNING, "dgsplits.baselines"):
        result = sweep(file, runs)
    if result.failed:
        raise DgsplitsError(str(result))
    print(f"{table(runs, by='dataset')}\n")
    return runs
