"""Steps that the commands which write a release have in common."""

import logging
from collections.abc import Mapping, Sequence
from typing import Literal

import polars as pl

from dgsplits._utils.files import PathLike
from dgsplits.building.remedies import warn_if_unsound
from dgsplits.encoders.wording import complete_wording
from dgsplits.errors import DgsplitsError, examples
from dgsplits.images import DECODER_VERSION
from dgsplits.release.embeddings import Embeddings
from dgsplits.release.manifest import ConfigInfo, DatasetInfo, Manifest
from dgsplits.release.pixels.lookup import FilePixels
from dgsplits.release.read import Release
from dgsplits.release.schema import RESERVED_NAMES
from dgsplits.release.summary import dominant_dropped_class
from dgsplits.release.versions import choose_version
from dgsplits.release.write import Reader, write_release
from dgsplits.sources.source import Source
from dgsplits.splits.rule import Rule
from dgsplits.splits.thresholds import heavy_drops

logger = logging.getLogger(__name__)


def describe_source(source: Source, wording: Mapping[str, str] | None = None) -> DatasetInfo:
    known = source.known
    if taken := [name for name in source.kept_columns if name in RESERVED_NAMES]:
        raise DgsplitsError(f"--keep-column {examples(taken)}: dgsplits has a column of that name. Rename yours.")
    classes = sorted(source.rows["label"].unique())
    return DatasetInfo(
        classes=classes,
        domains=sorted(source.rows["domain"].unique()),
        known=known.name if known else None,
        terms=known.terms if known else None,
        citation=known.citation if known else None,
        wording=complete_wording(classes, wording or {}, settled=known.classes if known else ()),
        source_settings=source.settings,
        skipped=source.skipped,
        truncated=source.truncated,
        kept_columns=source.kept_columns,
        duplicates=source.duplicates,
    )


def unscored_manifest(
    kind: Literal["ipoop", "cwdg"], sources: Sequence[Source], configs: dict[str, ConfigInfo]
) -> Manifest:
    return Manifest(
        kind=kind,
        version=choose_version(None),
        images=True,
        decoder_version=DECODER_VERSION,
        datasets={source.name: describe_source(source) for source in sources},
        configs=configs,
    )


def source_readers(sources: Sequence[Source]) -> dict[str, Reader]:
    """For each source, a reader of its images as a release stores them."""
    return {source.name: FilePixels.of_source(source.rows).for_release for source in sources}


def split_and_write(
    out: PathLike,
    manifest: Manifest,
    tables: Mapping[str, pl.DataFrame],
    rule: Rule,
    readers: Mapping[str, Reader] | None,
    embeddings: Mapping[str, Embeddings] | None,
    force: bool,
) -> Release:
    assert manifest.model
    tables = {name: rule.apply(table) for name, table in tables.items()}
    complaint = heavy_drops(tables, rule, manifest.model.name)
    if complaint and not force:
        raise DgsplitsError(f"{complaint} To insist, add --force.")
    release = write_release(out, manifest.model_copy(update={"thresholds": rule}), tables, readers, embeddings)
    warn_if_unsound(release, tables)
    for name, table in tables.items():
        if dominant := dominant_dropped_class(table):
            logger.warning(
                "%s: the class %r makes up %d of the %d dropped rows. Its prompt may fit badly (see --wording), or "
                "its images may be hard but valid.",
                name,
                *dominant,
            )
    return release
