"""Seeded random parts of a table. A group of rows, such as a patient's, always stays on one side."""

from collections import Counter, defaultdict

import polars as pl

from dgsplits._utils.seeding import shuffled
from dgsplits.errors import DgsplitsError


def holdout(rows: pl.DataFrame, share: float, purpose: str, seed: int) -> pl.Expr:
    """A `share` of each domain: rounded down or, with groups, as near as whole groups come."""
    held = []
    if share and "group" in rows:
        held = _whole_groups(rows, share, purpose, seed)
    elif share:
        for ids in rows.group_by("domain").agg("id")["id"].to_list():
            held += shuffled(ids, purpose, seed)[: _wanted(share, len(ids))]
    return pl.col("id").is_in(pl.Series(held, dtype=pl.String).implode())


def capped(rows: pl.DataFrame, most: int, seed: int) -> pl.DataFrame:
    kept = rows.filter(pl.col("id").is_in(shuffled(rows["id"], "cap", seed)[:most]))
    if lost := sorted(set(rows["domain"]) - set(kept["domain"])):
        raise DgsplitsError(f"max_train_rows={most} leaves no row of {', '.join(lost)}. Raise it.")
    return kept


def _wanted(share: float, count: int) -> int:
    return int(share * count + 1e-9)


def _whole_groups(rows: pl.DataFrame, share: float, purpose: str, seed: int) -> list[str]:
    """A group may span domains. It is held if that brings them nearer their shares and empties none."""
    members: dict[tuple[str, str], list[str]] = defaultdict(list)
    sizes: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for row, domain, group in rows.select("id", "domain", "group").iter_rows():
        key = ("row", row) if group is None else ("group", group)
        members[key].append(row)
        sizes[key][domain] += 1
    left = Counter(rows["domain"])
    lacking = {domain: _wanted(share, count) for domain, count in left.items()}
    held: list[str] = []
    spare = []
    for key in shuffled(members, purpose, seed):
        own = sizes[key]
        if any(size == left[domain] for domain, size in own.items()):
            continue
        gain = sum(abs(lacking[domain]) - abs(lacking[domain] - size) for domain, size in own.items())
        if gain <= 0:
            spare.append(members[key])
            continue
        held += members[key]
        for domain, size in own.items():
            left[domain] -= size
            lacking[domain] -= size
    if not held and any(lacking.values()):  # every group is large, and one is better than none
        return min(spare, key=len, default=[])
    return held
