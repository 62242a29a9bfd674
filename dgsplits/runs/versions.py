"""Which code of dgsplits a run stands for."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

from dgsplits._utils.files import file_digest, json_digest
from dgsplits.runs.packs.builtin import builtin_results
from dgsplits.runs.record import RunRecord


@cache
def source_digest() -> str:
    package = Path(__file__).parents[1]
    return json_digest([file_digest(path) for path in sorted(package.rglob("*.py"))])


def are_of_one_version(records: Iterable[RunRecord]) -> bool:
    """The built-in results count as this code's own, since a test holds that it still gives them."""
    digests = {record.code.source_digest for record in records}
    return len(digests) < 2 or digests <= {source_digest(), *map(_maker_of, builtin_results().values())}


@cache
def _maker_of(pack: Path) -> str:
    with pq.ParquetFile(pack) as file:
        first = next(file.iter_batches(1, columns=["record"]))
    return json.loads(first["record"][0].as_py())["code"]["source_digest"]
