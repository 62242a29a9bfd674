"""Open a release, in a folder or on the Hub."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from os import PathLike as OsPathLike
from os import fspath
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from dgsplits._utils.files import PathLike, file_digest
from dgsplits.errors import DgsplitsError, first_line, unknown_choice
from dgsplits.release.builtin import release_path, releases
from dgsplits.release.embeddings import Embeddings, class_file, embeddings_digest, read_classes, read_images
from dgsplits.release.local_models import with_local_paths
from dgsplits.release.manifest import MANIFEST_FILE, DatasetInfo, EmbeddingInfo, config_digest, read_manifest
from dgsplits.release.schema import CLASS_COLUMNS, LARGE_COLUMNS
from dgsplits.release.staging import recover
from dgsplits.release.summary import render_summary

HUB_ID = r"[A-Za-z0-9][\w.-]*/\w[\w.-]*"


class Release:
    """A release, opened for reading. The data files of one on the Hub are fetched when they are needed.

    Args:
        where: A folder, the name of a built-in release, or `org/name[@version]` on the Hub, tried in that order.

    Example:
        >>> release = dgsplits.Release("pacs-siglip")
        >>> release.table().filter(subset="oop")
    """

    def __init__(self, where: PathLike) -> None:
        self.name = fspath(where)
        self.folder = Path(self.name).expanduser().resolve()
        self.repository: str | None = None
        recover(self.folder)
        if self.name in releases() and not self.folder.is_dir():
            self.folder = Path(release_path(self.name))
        elif is_hub_id(self.name) and not self.folder.exists():
            self.repository = self.name.partition("@")[0]
            self.folder = _open_on_hub(self.name)
        elif not (self.folder / MANIFEST_FILE).is_file():
            reason = f"it has no {MANIFEST_FILE}" if self.folder.exists() else "there is no such folder"
            raise DgsplitsError(
                f"{self.name} is not a release: {reason}. Give a folder, org/name[@version], "
                f"or a built-in release: {', '.join(releases())}."
            )
        self.manifest = with_local_paths(read_manifest(self.folder / MANIFEST_FILE))
        self._tables: dict[str, pl.DataFrame] = {}

    def __repr__(self) -> str:
        return f"Release({self.name!r}, kind={self.kind!r}, version={self.version!r}, configs={self.configs})"

    @property
    def kind(self) -> str:
        return self.manifest.kind

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def configs(self) -> list[str]:
        return list(self.manifest.configs)

    @property
    def has_embeddings(self) -> bool:
        return self.manifest.embeddings is not None

    def classes(self, config: str | None = None) -> list[str]:
        return list(self.dataset(config).classes)

    def table(self, config: str | None = None) -> pl.DataFrame:
        """Every column but `image` and `embedding`, plus `split`, sorted by id. Classes are given by name."""
        config = self.config_name(config)
        if config not in self._tables:
            table = self.unchecked_table(config)
            if config_digest(table) != self.manifest.configs[config].digest:
                raise DgsplitsError(
                    f"The rows of {self.name} ({config}) are not those that {MANIFEST_FILE} records. "
                    "Run `dgsplits verify` to find the file."
                )
            self._tables[config] = table
        return self._tables[config].clone()

    def embeddings(self, config: str | None = None) -> np.ndarray:
        """The images' stored embeddings as float32, not normalised: a row for each of `table(config)`."""
        return self._half_embeddings(config).astype(np.float32)

    def class_embeddings(self, config: str | None = None) -> tuple[np.ndarray, float]:
        """The unit text embedding of each of `classes(config)` under the release's prompts, and the logit scale."""
        info = self._embedding_info()
        file = class_file(self.manifest.configs[self.config_name(config)].dataset)
        (path,) = self.local_paths([file])
        if not path.is_file() or file_digest(path) != self.manifest.files[file]:
            raise DgsplitsError(f"{path} is missing or does not match its digest in {MANIFEST_FILE}.")
        with _reading(path):
            return read_classes(path).reshape(len(self.classes(config)), info.width), info.logit_scale

    def summary(self) -> str:
        """Counts for each config, the rule that gave its split, and the caveats that apply to it."""
        return render_summary(self.manifest, {config: self.table(config) for config in self.configs})

    def config_name(self, config: str | None) -> str:
        """The config that `config` means: itself, its bare name, or the only one."""
        configs = self.manifest.configs
        if config is None:
            if len(configs) > 1:
                raise DgsplitsError(f"{self.name} has several configs. Choose with --config: {', '.join(configs)}.")
            return next(iter(configs))
        # The first assignment takes the dataset's bare name, but answers to its full one too.
        full_names = {
            f"{info.dataset}-{info.assignment_name}": name for name, info in configs.items() if info.assignment
        }
        if config not in configs and config not in full_names:
            raise unknown_choice("config", config, configs)
        return config if config in configs else full_names[config]

    def dataset(self, config: str | None) -> DatasetInfo:
        """What the manifest records of the images that a config splits."""
        return self.manifest.datasets[self.manifest.configs[self.config_name(config)].dataset]

    def dataset_tables(self) -> dict[str, pl.DataFrame]:
        """Each dataset's rows, without the split that a config gives them."""
        return {name: self.table(name).drop("split") for name in self.manifest.datasets}

    def dataset_embeddings(self) -> dict[str, Embeddings]:
        """Each dataset's embeddings as they are stored, or nothing for a release without them."""
        names = self.manifest.datasets if self.has_embeddings else {}
        return {name: Embeddings(self._half_embeddings(name), *self.class_embeddings(name)) for name in names}

    def data_files(self, config: str | None) -> list[str]:
        """A config's Parquet files, relative to the release."""
        return sorted(
            file for files in self.manifest.configs[self.config_name(config)].splits.values() for file in files
        )

    def local_paths(self, files: Iterable[str]) -> list[Path]:
        """Where the release's files are on this machine. Those of a Hub release are fetched first."""
        files = list(files)
        absent = [file for file in files if not (self.folder / file).exists()]
        if self.repository and absent:
            from dgsplits.release.hub import fetch_files

            fetch_files(self.repository, self.folder.name, absent)
        return [self.folder / file for file in files]

    def unchecked_table(self, config: str) -> pl.DataFrame:
        """As `table`, without the check against the manifest, so that `verify` can name the rows at fault."""
        dataset = self.dataset(config)
        parts = [
            read_rows(path, dataset).with_columns(split=pl.lit(split))
            for split, files in self.manifest.configs[config].splits.items()
            for path in self.local_paths(files)
        ]
        return pl.concat(parts).sort("id")

    def _embedding_info(self) -> EmbeddingInfo:
        if self.manifest.embeddings is None:
            raise DgsplitsError(f"{self.name} stores no embeddings. `build` and `resplit` add them with --embeddings.")
        return self.manifest.embeddings

    def _half_embeddings(self, config: str | None) -> np.ndarray:
        width = self._embedding_info().width
        ids = self.table(config)["id"]
        paths = self.local_paths(self.data_files(config))
        with _reading(f"the embeddings of {self.name}"):
            images = read_images(paths, ids, width)
        if embeddings_digest(images) != self.dataset(config).embeddings_digest:
            raise DgsplitsError(
                f"The embeddings of {self.name} are not those that {MANIFEST_FILE} records. "
                "Run `dgsplits verify` to find the file."
            )
        return images


ReleaseLike = Release | PathLike
Releases = ReleaseLike | Sequence[ReleaseLike] | None


def as_release(release: ReleaseLike) -> Release:
    return release if isinstance(release, Release) else Release(release)


def as_releases(given: Releases) -> list[Release]:
    listed = [given] if isinstance(given, Release | str | OsPathLike) else given or ()
    return [as_release(release) for release in listed]


def one_dataset(release: Release, config: str) -> Release:
    """As if the release had only that config's dataset, so that what is made from it costs no more than that."""
    name = release.manifest.configs[config].dataset
    datasets = {name: release.dataset(config)}
    configs = {own: info for own, info in release.manifest.configs.items() if info.dataset == name}
    view = copy(release)
    view.manifest = release.manifest.model_copy(update={"datasets": datasets, "configs": configs})
    return view


def is_hub_id(text: str) -> bool:
    return bool(re.fullmatch(rf"{HUB_ID}(@[\w.-]+)?", text))


def names_release(where: PathLike) -> bool:
    """Whether `where` means a release, as opposed to a source of images."""
    path = Path(where).expanduser()
    if path.is_dir():
        return (path / MANIFEST_FILE).is_file()
    is_remote = is_hub_id(fspath(where)) and not path.exists()
    return is_remote or fspath(where) in releases()


def _open_on_hub(name: str) -> Path:
    from dgsplits.release.hub import open_snapshot

    repository, _, version = name.partition("@")
    with perhaps_a_folder(name):
        return open_snapshot(repository, version or None)


@contextmanager
def perhaps_a_folder(name: str) -> Iterator[None]:
    """Around asking the Hub for `name`. A mistyped folder such as releases/pacs looks just like a repository."""
    try:
        yield
    except DgsplitsError as error:
        if "@" in name:
            raise
        message = f"There is no folder {name}. Check the path.\nIt was also tried as a Hub id: {error}"
        raise DgsplitsError(message) from None


def read_rows(path: Path, dataset: DatasetInfo) -> pl.DataFrame:
    with _reading(path):
        with pq.ParquetFile(path) as file:
            table = pl.DataFrame(file.read(columns=[name for name in dataset.columns if name not in LARGE_COLUMNS]))
        names = dict(enumerate(dataset.classes))
        return table.with_columns(
            pl.col(name).replace_strict(names, return_dtype=pl.String)
            for name in CLASS_COLUMNS
            if name in dataset.columns
        )


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, ValueError, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise DgsplitsError(f"Cannot read {what}: {first_line(error)} Run `dgsplits verify`.") from error
