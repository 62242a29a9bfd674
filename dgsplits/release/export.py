"""Hand a release to other code bases, as image folders or as lists."""

import csv
import logging
import os
import shutil
from pathlib import Path

import polars as pl

from dgsplits._utils.files import PathLike, scratch_dir, writing
from dgsplits._utils.text import spreadsheet_text
from dgsplits._utils.workers import progress
from dgsplits.errors import DgsplitsError, check_choice, examples
from dgsplits.release.folder_names import exported_ids, file_name, folder_names
from dgsplits.release.pixels.lookup import some_images, storable
from dgsplits.release.read import Release, ReleaseLike, as_release
from dgsplits.release.staging import resolve_out
from dgsplits.splits.cwdg import warn_if_official_test_rows_train

logger = logging.getLogger(__name__)
LAYOUTS = ("folders", "lists")
WHOLE = "all"
CLASSES_FILE = "classes.txt"
ROWS_FILE = "rows.csv"
# torchvision's ImageFolder passes over any other file without a word.
_READABLE_SUFFIXES = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


def export(
    release: ReleaseLike,
    out: PathLike,
    *,
    layout: str = "folders",
    config: str | None = None,
    images: PathLike | None = None,
) -> Path:
    """Write each split of a release, and the whole as `all`, in a form that DomainBed and torchvision read.

    Args:
        release: A `Release`, a folder, a built-in name or `org/name[@version]`.
        out: The folder to write, which must be new or empty. `classes.txt` in it gives the order of the classes.
        layout: "folders" writes `<split>/<domain>/<class>/<image>`. "lists" writes `<domain>_<split>.txt` with lines
            of `path index`, and the images in `all` if there are pixels.
        config: The config, if the release has several.
        images: Your own copy of the images, for a release without pixels. Lists can do without it.

    Returns:
        The folder.

    Example:
        >>> dgsplits.export("pacs-siglip", "exports/pacs")
    """
    check_choice("--layout", layout, LAYOUTS)
    opened = as_release(release)
    config = opened.config_name(config)
    classes = opened.classes(config)
    table = opened.table(config).select("id", "sha256", "domain", "label", "split", "^(subset|source_split|group)$")
    warn_if_official_test_rows_train(config, table)
    _check_file_names(table)
    target = resolve_out(out)
    if target.exists() and any(target.iterdir()):
        raise DgsplitsError(f"--out {out} is not empty. Choose a new or empty folder.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with writing(target), scratch_dir(target.parent, f".{target.name}.exporting-") as folder:
        if layout == "folders" or opened.manifest.images or images is not None:
            table = _write_images(opened, config, table, images, folder / WHOLE)
        else:
            logger.info("%s holds no pixels, so the paths are its ids: domain/class/file name.", opened.name)
            table = table.with_columns(path="id")
        if layout == "folders":
            _write_folders(table, classes, folder)
        else:
            _write_lists(table, classes, folder)
        _write_lines(folder / CLASSES_FILE, classes)
        _write_rows(folder / ROWS_FILE, table)
        if target.exists():
            target.rmdir()
        folder.rename(target)
    return target


def _check_file_names(table: pl.DataFrame) -> None:
    """A release may come from anyone, so no name may lead out of its folder."""
    names = set(table.select(file_name()).to_series())
    odd = [name for name in names if name in ("", ".", "..") or os.path.basename(name) != name or "\0" in name]
    if odd:
        raise DgsplitsError(f"{examples(sorted(odd))} cannot name a file. Rename it, and build again.")


def _write_images(
    release: Release, config: str, table: pl.DataFrame, images: PathLike | None, folder: Path
) -> pl.DataFrame:
    """The table, with the `path` of each row's file in `folder`."""
    unwritten = dict(table.group_by("sha256").agg("id").rows())
    places = dict(zip(table["id"], exported_ids(table, release.classes(config)), strict=True))
    paths = {}
    with progress("Writing images", len(table)) as bar:
        for digest, original in some_images(release, config, table, images):
            data = original if release.manifest.images else storable(original)
            for row_id in unwritten.pop(digest, []):
                paths[row_id] = _readable_name(places[row_id], data)
                file = folder / paths[row_id]
                file.parent.mkdir(parents=True, exist_ok=True)
                with open(file, "xb") as written:  # on some disks, two names that differ in case are one file
                    written.write(data)
                bar.update()
    return table.with_columns(path=pl.col("id").replace_strict(paths))


def _readable_name(row_id: str, data: bytes) -> str:
    if row_id.lower().endswith(_READABLE_SUFFIXES):
        return row_id
    return f"{row_id}.jpg" if data.startswith(b"\xff\xd8") else f"{row_id}.png"  # Pillow goes by the content


def _write_folders(table: pl.DataFrame, classes: list[str], folder: Path) -> None:
    """ImageFolder numbers the class folders that it finds, so a class with no image must have one too."""
    class_folders = folder_names(classes)
    empty = []
    for split, domain, rows in _parts(table):
        for name in class_folders.values():
            (folder / split / domain / name).mkdir(parents=True, exist_ok=True)
        empty += [f"{split}/{domain}/{class_folders[label]}" for label in sorted(set(classes) - set(rows["label"]))]
        for path in rows["path"] if split != WHOLE else []:
            shutil.copyfile(folder / WHOLE / path, folder / split / path)
    if empty:
        logger.warning(
            "%s class folder(s) are empty: %s. Keep them, since they hold the class indices in place, and give "
            "torchvision's ImageFolder allow_empty=True.",
            f"{len(empty):,}",
            examples(empty, 3),
        )


def _write_lists(table: pl.DataFrame, classes: list[str], folder: Path) -> None:
    indices = {label: index for index, label in enumerate(classes)}
    for split, domain, rows in _parts(table):
        lines = [f"{path} {indices[label]}" for path, label in rows.select("path", "label").iter_rows()]
        _write_lines(folder / f"{domain}_{split}.txt", lines)


def _parts(table: pl.DataFrame) -> list[tuple[str, str, pl.DataFrame]]:
    """The rows of each split and domain folder. The whole, and each of the dataset's own splits, count as splits."""
    domain_folders = folder_names(table["domain"].unique())
    parts = [table.with_columns(split=pl.lit(WHOLE)), table]
    if "source_split" in table:
        parts.append(table.drop_nulls("source_split").with_columns(split=pl.format("official_{}", "source_split")))
    groups = pl.concat(parts).group_by("split", "domain", maintain_order=True)
    return [(str(split), domain_folders[str(domain)], rows) for (split, domain), rows in groups]


def _write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")


def _write_rows(path: Path, table: pl.DataFrame) -> None:
    paths = pl.Series("path", [_text_path(name) for name in table["path"]])
    rows = table.select(paths, pl.exclude("path", "id", "sha256"))
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(spreadsheet_text, row) for row in [rows.columns, *rows.rows()])


def _text_path(path: str) -> str:
    """`./` keeps a path from reading as a formula and, unlike an apostrophe, still leads to the file."""
    return path if spreadsheet_text(path) == path else f"./{path}"
