"""Runs from tables of predictions, with a row for each method, seed and image."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from dgsplits._utils.local_paths import text_without_paths
from dgsplits._utils.tables import TABLE_SUFFIXES
from dgsplits._utils.walking import find_files
from dgsplits.baselines.importing.records import ImportedRun, describe_data
from dgsplits.errors import DgsplitsError, examples
from dgsplits.evaluation.class_order import ClassOrder
from dgsplits.evaluation.columns import Columns
from dgsplits.evaluation.predictions import join
from dgsplits.evaluation.reading import has_predictions, read_predictions
from dgsplits.evaluation.targets import read_targets
from dgsplits.metrics.caveats import Caveat, Kind
from dgsplits.metrics.join import key_column
from dgsplits.metrics.rows import HELD_OUT, SINGLE_SOURCE
from dgsplits.release.read import Release
from dgsplits.runs.folder import has_result
from dgsplits.runs.own_caveats import outside_leaks
from dgsplits.runs.record import Origin
from dgsplits.splits.roles import Design, partition

logger = logging.getLogger(__name__)
_SEED = pl.col("seed").str.replace(",0$", "").cast(pl.Float64, strict=False)  # 3 may be written 3.0, 3,0 or 3E+00
_IS_WHOLE = (_SEED.is_between(0, 2**53 - 1) & (_SEED.floor() == _SEED)).fill_null(False)
_OF_A_MODEL = ("method", "seed", "target", "protocol")
_GROUPED_DIGITS = r"^[1-9]\d{0,2}\.000$"


def find_tables(folder: Path, release: Release | None, config: str | None, columns: Columns) -> list[Path]:
    """Files with no predictions, such as notes and settings, are passed over. It takes a release to tell."""
    paths = [
        path
        for path in find_files(folder, "*")
        if path.suffix.lower() in TABLE_SUFFIXES and path.is_file() and not has_result(path.parent)
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    tables = [path for path in paths if release is None or has_predictions(path, release, config, columns)]
    if tables and (others := [path.name for path in paths if path not in tables]):
        logger.warning("Passed over the files that have no prediction column: %s.", examples(others))
    return tables


def _check_one_model(given: pl.DataFrame, table: pl.DataFrame) -> None:
    """Files that share out the domains may be parts of one model's answers, or come from a model each."""
    key = key_column(given)
    files = (
        given.join(table.select(key, "domain"), on=key).group_by("domain").agg(pl.col("file").unique().sort())["file"]
    )
    if files.n_unique() > 1:
        logger.warning(
            "%s are taken as one model's, and their official test rows are pooled. If each comes from a model with "
            "targets of its own, add a target column.",
            examples(given["file"].unique().sort()),
        )


def _refuse_blank_targets(table: pl.DataFrame, column: str, path: Path) -> None:
    """Beside rows that name their target, a blank could be any of their models'."""
    is_blank = pl.col(column).is_null()
    if len(odd := table.filter(is_blank & ~is_blank.all().over("method", "seed"))):
        raise DgsplitsError(
            f"{path}: {column} is blank on line {odd['line'][0]}, though other rows of that method and seed have one. "
            "Fill it in, or give the rows without one a file of their own."
        )


def _refuse_repeated_ids(given: pl.DataFrame) -> None:
    if "id" in given and len(repeats := given.filter(pl.col("id").is_duplicated() & pl.col("id").is_not_null())):
        first = repeats["id"][0]
        lines = " and ".join(map(str, repeats.filter(id=first)["line"][:2]))
        raise DgsplitsError(f"Lines {lines} have a repeated id, {first!r}. Keep one, or correct its seed or target.")


def _refuse_overlapping_targets(runs: Sequence[ImportedRun]) -> None:
    """No table could show them, since a domain's accuracy depends on which others were held out with it."""
    first: dict[tuple[str, str], ImportedRun] = {}
    for run in (run for run in runs if run.protocol == HELD_OUT):
        for domain in run.targets:
            other = first.setdefault((run.method, domain), run)
            are_single_source = len(other.targets) == len(run.targets) == len(run.data["domains"]) - 1
            if other.targets != run.targets and not are_single_source:
                raise DgsplitsError(
                    f"{run.origin.source} gives {run.method} the targets {'+'.join(other.targets)} and "
                    f"{'+'.join(run.targets)}, which both test {domain}, so they cannot share a row of a table. "
                    "Correct the target column or, if both are meant, give each its own name in the method column."
                )


@dataclass(frozen=True)
class TableImporter:
    release: Release
    config: str
    class_order: ClassOrder
    partial: bool
    columns: Columns = None

    def runs(self, paths: Sequence[Path]) -> list[ImportedRun]:
        given = pl.concat((self._read(path) for path in paths), how="diagonal")
        # However they are spelt, the same targets make one run.
        given = given.with_columns(pl.col("target").replace(self._spellings(given)))
        runs: list[ImportedRun] = []
        of_sources = 0
        for (method, seed, target, _), own in given.group_by(_OF_A_MODEL, maintain_order=True):
            source = ", ".join(own["file"].unique(maintain_order=True))
            own = own.select(column for column in own if not column.is_null().all())
            targets = self._targets(target) if target else []
            try:
                _refuse_repeated_ids(own)
                kept = self._without_sources(own, targets) if targets else own
                runs += self._runs_of(kept, text_without_paths(method), seed, targets, source)
            except DgsplitsError as error:
                hint = self._stray_row(own, given.filter(method=method, seed=seed), targets)
                raise DgsplitsError(f"{source} ({method}, seed {seed}): {hint}{error}") from error
            of_sources += len(own) - len(kept)
        _refuse_overlapping_targets(runs)
        if of_sources:
            logger.info("Left out %s prediction(s) for other domains than their target.", f"{of_sources:,}")
        if given["target"].has_nulls() and any(run.protocol == HELD_OUT for run in runs):
            logger.info("Where no target is given, each row's domain is taken as the one that was held out.")
        return runs

    def _spellings(self, given: pl.DataFrame) -> dict[str, str]:
        firsts = given.drop_nulls("target").unique("target", keep="first", maintain_order=True)
        spelt = {}
        for target, file, line in firsts.select("target", "file", "line").rows():
            try:
                spelt[target] = "+".join(self._targets(target))
            except DgsplitsError as error:
                raise DgsplitsError(f"{file}, line {line}: {error}") from error
        return spelt

    def _read(self, path: Path) -> pl.DataFrame:
        table = read_predictions(path, self.release, self.config, self.class_order, self.columns, ["method", "seed"])
        if len(odd := table.filter(~_IS_WHOLE)):
            raise DgsplitsError(f"{path}: the seed {odd['seed'][0]!r} on line {odd['line'][0]} is no whole number.")
        if len(odd := table.filter(pl.col("seed").str.contains(_GROUPED_DIGITS))):
            raise DgsplitsError(
                f"{path}: the seed {odd['seed'][0]!r} on line {odd['line'][0]} is ambiguous. Write it without a point."
            )
        if "target" in table:
            _refuse_blank_targets(table, "target", path)
        absent = {name: pl.lit(None, pl.String) for name in _OF_A_MODEL if name not in table}
        return table.with_columns(**absent, seed=_SEED.cast(pl.Int64), file=pl.lit(str(path)))

    def _runs_of(
        self, given: pl.DataFrame, method: str, seed: int, targets: list[str], source: str
    ) -> Iterator[ImportedRun]:
        result = join(self.release, given, self.config, "names", self.partial, targets=targets)
        rows = result.read_rows()
        table = self.release.table(self.config)
        if result.protocol == "cwdg" and "protocol" not in given and len(given) > len(rows):
            raise DgsplitsError(
                "The table has more than the test rows of this CWDG release, so its protocol is unclear. For a CWDG "
                "run keep the test rows alone, and for domains that were held out whole add a target column."
            )
        if absent := sorted(set(targets) - set(rows["domain"])):
            what = "an official test row" if result.protocol == "given" else "a row"
            raise DgsplitsError(f"No prediction is for {what} of the target {examples(absent)}.")
        data = describe_data(self.release, self.config, result.protocol)
        origin = Origin(format="predictions", source=source)
        if result.protocol == "given" and not targets:
            _check_one_model(given, table)
            targets = list(result.targets)
        if result.protocol == SINGLE_SOURCE and not targets:
            targets = sorted(rows["domain"].unique())
        if result.is_pooled or targets:
            yield ImportedRun(method, seed, result.protocol, targets, data, origin, rows, caveats=result.caveats)
            return
        for own in rows.partition_by("domain"):
            domain = own["domain"][0]
            caveats = outside_leaks(table, HELD_OUT, [domain], own)
            if len(own) < len(table.filter(domain=domain)):
                caveats.append(Caveat(Kind.PARTIAL))
            yield ImportedRun(method, seed, HELD_OUT, [domain], data, origin, own, caveats=caveats)

    def _targets(self, target: str) -> list[str]:
        return read_targets(target, self.release.dataset(self.config).domains)

    def _without_sources(self, given: pl.DataFrame, targets: list[str]) -> pl.DataFrame:
        """A model's predictions on the domains that it trained on are no part of its score."""
        key = key_column(given)
        table = self.release.table(self.config)
        roles = partition(table, Design(HELD_OUT, targets))
        of_sources = roles.train.join(roles.test, on=key, how="anti")
        kept = given.join(of_sources, on=key, how="anti")
        if kept.is_empty():
            raise DgsplitsError(f"No prediction is for a row of the target {examples(targets)}.")
        return kept

    def _stray_row(self, own: pl.DataFrame, of_seed: pl.DataFrame, targets: list[str]) -> str:
        """A slip in one `target` cell makes that row look missing from its run."""
        key = key_column(own)
        of_targets = self.release.table(self.config).filter(pl.col("domain").is_in(targets))
        strays = (
            of_seed.drop_nulls("target")
            .join(own, on=key, how="anti")
            .join(of_targets, on=key, how="semi", maintain_order="left")
        )
        if strays.is_empty():
            return ""
        stray = strays.row(0, named=True)
        return (
            f"Check the target column first: line {stray['line']} gives {stray[key]!r} the target {stray['target']}. "
            "If that is meant: "
        )
