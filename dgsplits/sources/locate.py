"""Tell what a SOURCE is, and send it to its reader."""

import logging
import re
import tempfile
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from dgsplits._utils.names import CONFIG_NAME, check_config_name, slug
from dgsplits._utils.tables import TABLE_SUFFIXES
from dgsplits._utils.walking import is_image, walk
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources import camera_traps, mnist
from dgsplits.sources.archive import is_archive, unpack
from dgsplits.sources.domain_net import keep_listed
from dgsplits.sources.download import download_dataset
from dgsplits.sources.folder import read_folder
from dgsplits.sources.known import known_by_name, known_datasets
from dgsplits.sources.listing import Listing, SourceOptions
from dgsplits.sources.manifest import read_manifest

logger = logging.getLogger(__name__)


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

        dataset = load_hub_dataset(text) if text else where
        return slug(re.split("[:@]", text.split("/")[-1])[0] if text else ""), read_dataset(dataset, options, work)
    path = Path(text).expanduser()
    if not text or not path.exists():
        if not (known := known_by_name(text)):
            raise DgsplitsError(
                f"The source {text!r} does not exist. Give a folder, an archive, a manifest, hf:org/name, "
                f"or one of {', '.join(known_datasets())}."
            )
        return known.name, _list_tree(known.name, download_dataset(known), options, work)
    stem = slug(path.resolve().name if path.is_dir() else path.name.split(".")[0])
    if path.is_dir():
        return stem, _list_tree(name or stem, path, options, work)
    if is_archive(path):
        unpacked = Path(tempfile.mkdtemp(dir=scratch))
        unpack(path, unpacked)
        return stem, _list_tree(name or stem, unpacked, options, work)
    if camera_traps.is_annotation_file(path):
        image_root = Path(options.image_root) if options.image_root else None
        return stem, camera_traps.read_annotation_file(path, image_root)
    if not path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES):
        raise DgsplitsError(f"{path} is neither a zip or tar file nor a CSV, TSV, JSON Lines or Parquet manifest.")
    return stem, read_manifest(path, options)


def _list_tree(name: str, root: Path, options: SourceOptions, work: Path) -> Listing:
    if (root / "release.json").is_file():
        raise DgsplitsError(f"{root} is a release, not a source. Use `dgsplits resplit`, or give it alone to `cwdg`.")
    files = walk(root)
    known = known_by_name(name)
    if known and known.name in mnist.GENERATORS and (digits := mnist.find_mnist(root, files)):
        return mnist.generate(known.name, digits, options.mnist_seed, work)
    images: list[str] = []
    others: list[str] = []
    for file in files:
        (images if is_image(root, file) else others).append(file)
    annotations = [root / file for file in others if camera_traps.is_annotation_file(root / file)]
    if annotations and (listing := camera_traps.read_annotated_folder(root, annotations, images)):
        return listing
    listing = read_folder(root, images)
    keep_listed(listing, root, others)
    read = {part for image in images for part in image.split("/")[:-1]}
    if packed := [file for file in others if is_archive(Path(file)) and Path(file).name.split(".")[0] not in read]:
        logger.warning("Archives inside a folder are not read: %s. Unpack any that holds a domain.", examples(packed))
    return listing
