"""Which column of a table of predictions has which role."""

from collections.abc import Mapping, Sequence

Columns = Mapping[str, str | Sequence[str]] | None  # from a role to its column's name, or to one for each table
