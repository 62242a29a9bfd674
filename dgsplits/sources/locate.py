"""Tell what a SOURCE is, and send it to its reader."""

import re
import tempfile
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dgsplits._utils.names import CONFIG_NAME, check_config_name, slug
from dgsplits._utils.tables import TABLE_SUFFIXES, MissingColumnsError, format_suffix, refuse_statistics_file
from dgsplits.errors import DgsplitsError
from dgsplits.sources import camera_traps
from dgsplits.sources.archive import is_archive, unpack
from dgsplits.sources.copies import list_known
from dgsplits.sources.known import known_by_name, known_datasets
from dgsplits.sources.listed_images import read_path_lists
from dgsplits.sources.listing import Listing, SourceOptions
from dgsplits.sources.manifest import read_manifest
from dgsplits.sources.path_lists import is_path_list
from dgsplits.sources.tree import is_dataset_parquet, list_tree
from dgsplits.sources.wilds import read_wilds


def parse_sources(sources: Any) -> list[tuple[str | None, Any]]:
    """Pairs of the user's name, if any, and a path, a string or a dataset."""
    is_dataset = type(sources).__module__.startswith("datasets")
    if isinstance(sources, Mapping) and not is_dataset:
        return [(check_config_name(name), where) for name, where in sources.items()]
    if is_dataset or isinstance(sources, str | PathLike) or not isinstance(sources, Iterable):
        sources = [sources]
    parsed = [_split_name(source) if isinstance(source, str) else (None, source) for source in sources]
    if not parsed:
        raise DgsplitsError("Give at least one source.")
    return parsed


def _split_name(source: str) -> tuple[str | None, str]:
    name, equals, where = source.partition("=")
    if not equals or Path(source).exists() or ("/" in name and not re.fullmatch(CONFIG_NAME, name)):
        return None, source
    return check_config_name(name), where


def list_source(name: str | None, where: Any, options: SourceOptions, scratch: Path) -> tuple[str, Listing]:
    """The listing, with the name to use if the user gave none and the dataset is not a known one."""
    if isinstance(where, Listing):
        return "dataset", where
    work = Path(tempfile.mkdtemp(dir=scratch))
    text = fspath(where) if isinstance(where, str | PathLike) else None
    if text is None or text.startswith("hf:"):
        from dgsplits.sources.hf_dataset import load_hub_dataset, read_dataset

        if text is None:
            return "dataset", read_dataset(where, options, work)
        repository = re.split("[:@]", text.split("/")[-1])[0]
        return slug(repository), read_dataset(load_hub_dataset(text), options, work)
    path = Path(text).expanduser()
    if not text or not path.exists():
        known = known_by_name(text)
        if not known:
            raise DgsplitsError(
                f"The source {text!r} does not exist. Give a folder, an archive, a manifest, a list, hf:org/name, "
                f"or one of {', '.join(known_datasets())}."
            )
        return known.name, list_known(known, options, work)
    stem = slug(path.resolve().name if path.is_dir() else path.name.split(".")[0])
    if path.is_dir():
        return stem, list_tree(name or stem, path, options, work)
    if is_archive(path):
        unpacked = Path(tempfile.mkdtemp(dir=scratch))
        unpack(path, unpacked)
        return stem, list_tree(name or stem, unpacked, options, work)
    return stem, _list_file(name or stem, path, options, work)


def _list_file(name: str, path: Path, options: SourceOptions, work: Path) -> Listing:
    if camera_traps.is_annotation_file(path):
        return camera_traps.read_annotation_file(path, options.image_root)
    refuse_statistics_file(path)
    suffix = format_suffix(path)
    if suffix == ".arrow" or (suffix == ".parquet" and is_dataset_parquet(path)):
        from dgsplits.sources.hf_dataset import read_saved_parts

        return read_saved_parts([path], options, work)
    if suffix not in TABLE_SUFFIXES:
        raise DgsplitsError(
            f"{path} is neither a zip or tar file nor a CSV, TSV, JSON Lines or Parquet manifest. "
            "If it is another kind of archive, unpack it and give the folder."
        )
    try:
        return read_wilds(name, path, options) or read_manifest(path, options)
    except MissingColumnsError:
        if not is_path_list(path):
            raise
    return read_path_lists([path], options)
