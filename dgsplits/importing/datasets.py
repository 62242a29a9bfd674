"""Give names to a sweep's environments, which its logs only number."""

from dataclasses import dataclass
from typing import Any

from dgsplits._utils.names import name_key, slug
from dgsplits.errors import DgsplitsError, examples
from dgsplits.importing.logs import Log
from dgsplits.importing.records import describe_data, describe_unseen_data
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.read import Release
from dgsplits.sources.known import known_by_name


@dataclass(frozen=True)
class SweptDataset:
    environments: list[str]  # the domains, in DomainBed's order
    data: dict[str, Any]  # as a run's record describes it
    sizes: dict[str, int]  # of the domains, where a release tells them


def dataset_of(log: Log, release: Release | None, config: str | None) -> SweptDataset:
    """DomainBed numbers its folders in sorted order, and its generated domains as the known datasets list them."""
    name = log.arguments.dataset
    known = known_by_name(name)
    listed = list(known.domains) if known else []
    if release is None:
        if known and len(listed) == log.environments:
            return SweptDataset(listed, describe_unseen_data(known.name, known.name, listed), {})
        numbered = [f"env{place}" for place in range(log.environments)]
        return SweptDataset(numbered, describe_unseen_data(slug(name), None, numbered), {})
    config = release.config_name(config) if config else _config_named(release, name)
    domains = release.dataset(config).domains
    if len(domains) != log.environments:
        raise DgsplitsError(f"{log.folder} has {log.environments} domains, and {release.name} has {len(domains)}.")
    sizes = dict(release.table(config)["domain"].value_counts().rows())
    ordered = listed if set(listed) == set(domains) else sorted(domains)
    return SweptDataset(ordered, describe_data(release, config, HELD_OUT), sizes)


def _config_named(release: Release, name: str) -> str:
    for config, dataset in release.manifest.datasets.items():
        if name_key(name) in (name_key(config), name_key(dataset.known or "")):
            return config
    raise DgsplitsError(
        f"The sweep is on {name}, and {release.name} holds {examples(release.manifest.datasets)}. If one of those is "
        "the same data, name it with --config. Otherwise leave out --release, which totals do not need."
    )
