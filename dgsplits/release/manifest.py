"""The content of `release.json`."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import polars as pl
from pydantic import BaseModel, Field, StringConstraints, ValidationError, model_validator

from dgsplits._utils.files import read_json
from dgsplits._utils.names import CONFIG_NAME
from dgsplits.errors import DgsplitsError
from dgsplits.release.embeddings import class_file
from dgsplits.splits.rule import Rule

FORMAT_VERSION = 3
MANIFEST_FILE = "release.json"
CARD_FILE = "README.md"
MAX_EMBEDDING_WIDTH = 65_536
VERSION_PATTERN = r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)"

# A release may come from anyone, so its paths cannot be allowed to leave its folder.
DataPath = Annotated[str, StringConstraints(pattern=rf"^(data/{CONFIG_NAME}|classes)/{CONFIG_NAME}\.parquet$")]
ConfigName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$")]


class ModelInfo(BaseModel):
    name: str
    revision: str | None = None
    weights_digest: str | None = None
    # Format 1 does not record the rest.
    image_size: int | None = None
    mean: list[float] | None = None
    std: list[float] | None = None
    is_clip_vit_b16: bool | None = None  # the design of the paper's checkpoint


class EmbeddingInfo(BaseModel):
    width: Annotated[int, Field(gt=0, le=MAX_EMBEDDING_WIDTH)]
    logit_scale: float


class SelfCheckInfo(BaseModel):
    """How the embeddings compared with the plain fp32 route. A difference is a share of the embedding's length."""

    images: int
    largest_difference: float
    tolerance: float


class DatasetInfo(BaseModel):
    """One table of images."""

    classes: list[str]
    domains: list[str]
    columns: list[str] = []
    kept_columns: list[str] = []  # those of `columns` that are the source's own
    rows_digest: str = ""  # of the images, labels and domains: the same after any re-split
    embeddings_digest: str | None = None  # of the images' stored embeddings, in the order of their ids
    known: str | None = None
    terms: str | None = None
    citation: str | None = None
    wording: dict[str, str] = {}
    source_settings: dict[str, int | str] = {}
    skipped: list[dict[str, str]] = []
    truncated: list[str] = []  # the ids of the truncated JPEGs that were kept
    duplicates: list[list[str]] = []


class ConfigInfo(BaseModel):
    """One way to split a dataset."""

    dataset: str
    assignment_name: str | None = None
    assignment: dict[str, str] | None = None
    splits: dict[ConfigName, list[DataPath]] = {}
    counts: dict[str, int] = {}
    digest: str = ""  # of the rows, and of the split and subset of each


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: Literal["ipoop", "cwdg"]
    version: Annotated[str, StringConstraints(pattern=f"^{VERSION_PATTERN}$")]
    dgsplits_version: str = ""
    description: str = ""
    images: bool
    decoder_version: int
    model: ModelInfo | None = None
    preprocessing: dict[str, Any] | None = None
    precision: str | None = None
    self_check: SelfCheckInfo | None = None
    embeddings: EmbeddingInfo | None = None
    prompt: list[str] = []
    thresholds: Rule | None = None
    methods: dict[str, dict[str, Any]] = {}  # how each group of optional columns was computed
    datasets: dict[ConfigName, DatasetInfo]
    configs: dict[ConfigName, ConfigInfo]  # the first is the default
    files: dict[DataPath, str] = {}

    @property
    def embedding_width(self) -> int:
        return self.embeddings.width if self.embeddings else 0

    @model_validator(mode="after")
    def _check_references(self) -> Self:
        if not self.configs:
            raise ValueError("a release needs a config")
        if (self.model is None) != (self.thresholds is None):
            raise ValueError("a release needs both a model and thresholds, or neither")
        if self.embeddings and not (self.model and all(class_file(name) in self.files for name in self.datasets)):
            raise ValueError("a release with embeddings needs a model, and class embeddings for each dataset")
        for name, config in self.configs.items():
            needs_assignment = self.kind == "cwdg"
            if config.dataset not in self.datasets or needs_assignment != bool(config.assignment):
                raise ValueError(f"config {name} lacks its dataset or its assignment")
            if any(file not in self.files for files in config.splits.values() for file in files):
                raise ValueError(f"config {name} lists a file that has no digest")
        return self


def read_manifest(path: Path) -> Manifest:
    content = read_json(path)
    check_format_version(content, path, FORMAT_VERSION)
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "its top level"
        raise DgsplitsError(f"{path} is damaged at {place}: {fault['msg']}.") from error


def check_format_version(content: Any, path: Path, newest: int) -> None:
    found = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise DgsplitsError(f"{path} was not written by dgsplits: it has no format_version.")
    if found > newest:
        raise DgsplitsError(f"{path} has format_version {found}; this dgsplits reads up to {newest}. Upgrade dgsplits.")


def rows_digest(table: pl.DataFrame) -> str:
    return _digest(table, ["id", "sha256", "domain", "label"])


def config_digest(table: pl.DataFrame) -> str:
    return _digest(table, [name for name in ("id", "sha256", "domain", "label", "split", "subset") if name in table])


def _digest(table: pl.DataFrame, columns: list[str]) -> str:
    line = pl.concat_str(pl.col(columns).fill_null(""), separator="\t")
    lines = table.select(line).to_series().sort()
    digest = hashlib.sha256()
    for some in lines.to_frame().iter_slices(50_000):
        digest.update(some.to_series().str.join("\n").item().encode() + b"\n")
    return digest.hexdigest()
