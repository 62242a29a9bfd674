"""Seeded random parts of a table. A group of rows, such as a patient's, always stays on one side."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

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
            held += _held_of_domain("\0".join(ids), share, purpose, seed)
    return pl.col("id").is_in(pl.Series(held, dtype=pl.String).implode())


@lru_cache(maxsize=64)
def _held_of_domain(joined_ids: str, share: float, purpose: str, seed: int) -> tuple[str, ...]:
    """The runs of a sweep ask for the same rows again and again. As one string, the ids are a small key."""
    ids = joined_ids.split("\0")
    return tuple(shuffled(ids, purpose, seed)[: _wanted(share, len(ids))])


def capped(rows: pl.DataFrame, most: int, seed: int) -> pl.DataFrame:
    kept = rows.filter(pl.col("id").is_in(shuffled(rows["id"], "cap", seed)[:most]))
    if lost := sorted(set(rows["domain"]) - set(kept["domain"])):
        raise DgsplitsError(f"max_train_rows={most} leaves no row of {', '.join(lost)}. Raise it.")
    return kept


def _wanted(share: float, count: int) -> int:
    return int(share * count + 1e-9)


@dataclass
class _Group:
    ids: list[str] = field(default_factory=list)
    sizes: Counter[str] = field(default_factory=Counter)  # by domain, of which a group may span several


def _whole_groups(rows: pl.DataFrame, share: float, purpose: str, seed: int) -> list[str]:
    """A group is held if that brings its domains nearer their shares and empties none."""
    groups: dict[str, _Group] = defaultdict(_Group)
    for row, domain, name in rows.select("id", "domain", "group").iter_rows():
        groups[name].ids.append(row)
        groups[name].sizes[domain] += 1
    totals = Counter(rows["domain"])
    wanted = {domain: _wanted(share, count) for domain, count in totals.items()}
    taken: Counter[str] = Counter()
    held: list[str] = []

    def hold_if(group: _Group, is_wanted: bool) -> bool:
        empties_a_domain = any(taken[domain] + size == totals[domain] for domain, size in group.sizes.items())
        if empties_a_domain or not is_wanted:
            return False
        held.extend(group.ids)
        taken.update(group.sizes)
        return True

    spare = []
    for name in shuffled(groups, purpose, seed):
        group = groups[name]
        lacking = {domain: wanted[domain] - taken[domain] for domain in group.sizes}
        gain = sum(abs(lacking[domain]) - abs(lacking[domain] - size) for domain, size in group.sizes.items())
        if not hold_if(group, gain > 0):
            spare.append(group)
    # Where all of a domain's groups are too large, its smallest is better than none.
    for group in sorted(spare, key=lambda group: len(group.ids)):
        hold_if(group, any(wanted[domain] and not taken[domain] for domain in group.sizes))
    return held
