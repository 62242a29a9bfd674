"""Tell what kind of dataset a folder holds, and send it to its reader."""

import logging
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from dgsplits._utils.tables import MissingColumnsError
from dgsplits._utils.walking import divide_files, report_unread_files, walk
from dgsplits.errors import DgsplitsError, examples
from dgsplits.sources import camera_traps, mnist
from dgsplits.sources.archive import is_archive
from dgsplits.sources.blood_cells import read_blood_cells
from dgsplits.sources.digits import read_digits
from dgsplits.sources.folder import read_folder
from dgsplits.sources.image_folder import METADATA_FILES, read_image_folder
from dgsplits.sources.known import known_by_name
from dgsplits.sources.listed_images import apply_lists, read_path_lists
from dgsplits.sources.listing import Listing, SourceOptions, flags_given
from dgsplits.sources.official_splits import divide_file_name
from dgsplits.sources.path_lists import is_path_list
from dgsplits.sources.wilds import read_wilds

logger = logging.getLogger(__name__)
_OWN_READERS = {"digits": read_digits, "traps": camera_traps.read_sample, "blood": read_blood_cells}


def list_tree(name: str, root: Path, options: SourceOptions, scratch: Path) -> Listing:
    if (root / "release.json").is_file():
        raise DgsplitsError(f"{root} is a release, not a source. Use `dgsplits resplit`, or give it alone to `cwdg`.")
    files = walk(root)
    known = known_by_name(name)
    if known and known.name in mnist.GENERATORS:
        digits = mnist.find_mnist(root, files)
        if digits:
            return mnist.generate(known.name, digits, options.mnist_seed, scratch)
    if known and known.name in _OWN_READERS and (assembled := _OWN_READERS[known.name](root, files, scratch)):
        return replace(assembled, known=known.name)
    images, others = divide_files(root, files)
    listing = None if images else _list_saved_dataset(root, others, options, scratch)
    if listing:
        return listing
    unread = report_unread_files(root, images, (file for file in others if not _has_a_reader(root / file)))
    listing = _list_files(name, root, images, others, options)
    if unread:
        listing.settings["files_not_read"] = unread
    return listing


def _has_a_reader(path: Path) -> bool:
    """Such a file is read, or gets a warning of its own."""
    if path.suffix == ".txt" and divide_file_name(Path(path.name))[1]:
        return is_path_list(path)
    return path.name in METADATA_FILES or is_archive(path) or camera_traps.is_annotation_file(path)


def _list_saved_dataset(root: Path, others: list[str], options: SourceOptions, scratch: Path) -> Listing | None:
    """What `datasets` writes: the folders of `save_to_disk`, or shards."""
    paths = [root / file for file in others]
    if any(path.name in METADATA_FILES for path in paths):
        return None
    arrows = [path for path in paths if path.suffix == ".arrow" and not path.name.startswith("cache-")]
    saved = sorted({path.parent for path in arrows if path.with_name("state.json").is_file()})
    parts = saved or arrows or [path for path in paths if path.suffix == ".parquet" and is_dataset_parquet(path)]
    if not parts:
        return None
    from dgsplits.sources.hf_dataset import read_saved_parts

    return read_saved_parts(parts, options, scratch)


def _list_files(name: str, root: Path, images: list[str], others: list[str], options: SourceOptions) -> Listing:
    tables = [root / file for file in others if Path(file).name in METADATA_FILES]
    if tables:
        return _list_with_metadata(name, root, tables, images, others, options)
    if not images:
        lists = [root / file for file in others if file.lower().endswith(".txt") and is_path_list(root / file)]
        if lists:
            return read_path_lists(lists, options)
    return _list_images(root, images, others)


def is_dataset_parquet(path: Path) -> bool:
    """Whether a file holds images, or was written by `datasets`, which keeps class names apart from the rows."""
    try:
        schema = pq.read_schema(path)
    except (OSError, pa.ArrowException):
        return path.suffix == ".parquet" and "-of-" in path.name  # a damaged shard must be reported, not passed over
    types = [field.type for field in schema]
    types += [inner.type for outer in types if pa.types.is_struct(outer) for inner in outer]
    has_bytes = any(kind in (pa.binary(), pa.large_binary(), pa.binary_view()) for kind in types)
    return has_bytes or b"ClassLabel" in (schema.metadata or {}).get(b"huggingface", b"")


def _list_with_metadata(
    name: str, root: Path, tables: list[Path], images: list[str], others: list[str], options: SourceOptions
) -> Listing:
    listing = read_wilds(name, tables[0], options) if len(tables) == 1 else None
    if listing:
        return listing
    try:
        return read_image_folder(root, tables, images, options)
    except MissingColumnsError as lacking:
        if flags_given(options):
            raise
        try:
            listing = _list_images(root, images, others)
        except DgsplitsError as error:
            raise DgsplitsError(f"{lacking} Without that table, {error}") from error
        logger.warning("Classes and domains are taken from the folders, since %s", lacking)
        return listing


def _list_images(root: Path, images: list[str], others: list[str]) -> Listing:
    annotations = [root / file for file in others if camera_traps.is_annotation_file(root / file)]
    listing = camera_traps.read_annotated_folder(root, annotations, images) if annotations else None
    if listing:
        return listing
    listing = read_folder(root, images, others)
    apply_lists(listing, root, others)
    folders = {part for image in images for part in image.split("/")[:-1]}
    packed = [file for file in others if is_archive(Path(file)) and Path(file).name.split(".")[0] not in folders]
    if packed:
        logger.warning("Archives inside a folder are not read: %s. Unpack any that holds a domain.", examples(packed))
    return listing
