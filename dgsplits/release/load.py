"""A release as `datasets` objects."""

from typing import Any

import datasets

from dgsplits._utils.files import PathLike, json_digest, literal_pattern
from dgsplits.errors import check_choice
from dgsplits.release.pixels.lookup import FilePixels, find_images, storable
from dgsplits.release.read import ReleaseLike, as_release


def load(
    release: ReleaseLike, config: str | None = None, *, split: str | None = None, images: PathLike | None = None
) -> Any:
    """Load a release with `datasets`. Unlike `load_dataset`, `org/name@version` gives that version offline too.

    Args:
        release: A `Release`, a folder, a built-in name or `org/name[@version]`.
        config: The config; by default, the first.
        split: One split, or "all" for every row.
        images: Your own copy of the images, which gives a release without pixels its `image` column.

    Returns:
        A `DatasetDict`, or with `split` a `Dataset`.

    Example:
        >>> oop = dgsplits.load("pacs-siglip", split="oop", images="data/PACS")
    """
    opened = as_release(release)
    config = opened.config_name(config or opened.configs[0])
    files = opened.manifest.configs[config].splits
    if split is not None:
        check_choice("split", split, [*files, "all"])
    opened.table(config)  # refuses altered rows
    pixels = find_images(opened, config, images) if images and not opened.manifest.images else None

    def read(names: list[str]) -> datasets.Dataset:
        dataset = datasets.Dataset.from_parquet([literal_pattern(path) for path in opened.local_paths(names)])
        return _with_images(dataset, pixels) if pixels else dataset

    if split is None:
        return datasets.DatasetDict({name: read(names) for name, names in files.items()})
    if split == "all":
        return read([name for names in files.values() for name in names])
    return read(files[split])


def _with_images(dataset: datasets.Dataset, pixels: FilePixels) -> datasets.Dataset:
    def attach(digest: str) -> dict[str, Any]:
        return {"image": {"bytes": storable(pixels(digest)), "path": None}}

    features = datasets.Features({**dataset.features, "image": datasets.Image(mode="RGB")})
    fingerprint = json_digest([dataset._fingerprint, "images"])[:32]
    return dataset.map(
        attach, input_columns="sha256", features=features, new_fingerprint=fingerprint, writer_batch_size=100
    )
