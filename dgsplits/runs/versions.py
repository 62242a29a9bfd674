"""Which code of dgsplits a run stands for."""

from collections.abc import Collection, Iterable
from functools import cache

from dgsplits._utils.files import file_digest, json_digest
from dgsplits.runs.packs import receipts
from dgsplits.runs.record import RunRecord


@cache
def source_digest() -> str:
    return json_digest([file_digest(path) for path in sorted(receipts.PACKAGE.rglob("*.py"))])


def are_of_one_version(records: Iterable[RunRecord]) -> bool:
    """Built-in results that were remade at different times are, since one code was shown to give them all."""
    makers = {(record.code.source_digest, record.method, record.settings.frozen): record for record in records}
    if len({digest for digest, _, _ in makers}) < 2:
        return True
    return all(map(_has_receipt, makers.values())) or all(are_of_this_code(makers.values()))


def are_of_this_code(records: Collection[RunRecord]) -> list[bool]:
    """For each, whether a run here, with the same settings, is known to give the same result."""
    confirmed = receipts.read_receipt().confirmed_methods() if any(map(_has_receipt, records)) else None
    return [
        record.method in (confirmed or ()) if _has_receipt(record) else record.code.source_digest == source_digest()
        for record in records
    ]


def _has_receipt(record: RunRecord) -> bool:
    own = receipts.read_receipt().methods.get(record.method)
    return own is not None and own.made_by == record.code.source_digest and record.settings.frozen
