"""Give names to a sweep's environments, which its logs only number."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dgsplits._utils.names import match_names, name_key, slug
from dgsplits.baselines.importing.logs import Log
from dgsplits.baselines.importing.records import describe_data, describe_unseen_data
from dgsplits.errors import DgsplitsError, examples
from dgsplits.metrics.caveats import Caveat
from dgsplits.metrics.rows import HELD_OUT
from dgsplits.release.read import Release
from dgsplits.runs.own_caveats import outside_leaks
from dgsplits.sources.known import KnownDataset, known_by_name

logger = logging.getLogger(__name__)
# As the loaders of DomainBed and SWAD number them. VLCS is absent: they sort its folders, and so give SUN09 before
# VOC2007 in one common copy, and PASCAL before SUN in the other.
_ORDERS = {
    "ColoredMNIST": ["+90%", "+80%", "-90%"],
    "RotatedMNIST": ["0", "15", "30", "45", "60", "75"],
    "PACS": ["art_painting", "cartoon", "photo", "sketch"],
    "OfficeHome": ["Art", "Clipart", "Product", "Real World"],
    "TerraIncognita": ["location_100", "location_38", "location_43", "location_46"],
    "DomainNet": ["clipart", "infograph", "painting", "quickdraw", "real", "sketch"],
    "SVIRO": ["aclass", "escape", "hilux", "i3", "lexus", "tesla", "tiguan", "tucson", "x5", "zoe"],
    "WILDSCamelyon": [f"hospital_{place}" for place in range(5)],
    "WILDSFMoW": [f"region_{place}" for place in range(6)],
    **{
        f"Spawrious{kind}_{level}": ["Test", "SC_group_1", "SC_group_2"]
        for kind in ("O2O", "M2M")
        for level in ("easy", "medium", "hard")
    },
}
DOMAINBED_DATASETS = {*_ORDERS, "VLCS"}
_OUR_NAMES = {"WILDSCamelyon": "camelyon17"}
_ROUNDING = 1e-6  # of a count of images that is worked out from an accuracy
_HOW_TO_NAME = "List the domains with --domains, in the order that its code numbered them."


@dataclass(frozen=True)
class SweptDataset:
    environments: list[str]  # the domains, in the order of the logs
    data: dict[str, Any]  # as a run's record describes it
    sizes: dict[str, int]  # of the domains, where a release tells them
    leaks: dict[str, list[Caveat]] = field(default_factory=dict)  # with each domain held out, likewise


@dataclass(frozen=True)
class DatasetNamer:
    release: Release | None
    config: str | None
    domains: Sequence[str] | None  # in the order that the user states
    images: Path | None
    _leaks: dict[str, dict[str, list[Caveat]]] = field(default_factory=dict, init=False)  # by config

    def dataset_of(self, logs: Sequence[Log]) -> SweptDataset:
        log = logs[0]
        name = log.arguments.dataset
        known = known_by_name(_OUR_NAMES.get(name, name))
        if self.release is None:
            return self._unseen(logs, known)
        config = self.release.config_name(self.config) if self.config else _config_named(self.release, name)
        table = self.release.table(config)
        sizes = dict(table["domain"].value_counts().rows())
        if len(sizes) != log.environments:
            raise DgsplitsError(
                f"{log.folder} has {log.environments} domains, and {self.release.name} has {len(sizes)}."
            )
        order = self._order(logs, sizes, known_by_name(self.release.dataset(config).known or "") or known)
        if order is None:
            raise DgsplitsError(f"Nothing in {log.folder} tells which domain of {name} is which. {_HOW_TO_NAME}")
        if config not in self._leaks:
            self._leaks[config] = {domain: outside_leaks(table, HELD_OUT, [domain]) for domain in order}
        return SweptDataset(order, describe_data(self.release, config, HELD_OUT), sizes, self._leaks[config])

    def _unseen(self, logs: Sequence[Log], known: KnownDataset | None) -> SweptDataset:
        log = logs[0]
        name = log.arguments.dataset
        if known and len(known.domains) == log.environments:
            if order := self._order(logs, known.domains, known):
                return SweptDataset(order, describe_unseen_data(known.name, known.name, order), {})
            stated = []
        else:
            stated = [list(names) for names in self._stated(log) if len(set(names)) == len(names) == log.environments]
        if self.domains and stated[:1] != [list(self.domains)]:
            raise DgsplitsError(f"--domains must name each of the {log.environments} domains of {log.folder} once.")
        if not stated:
            logger.warning("Nothing tells which domain of %s is which, so they keep numbers. %s", name, _HOW_TO_NAME)
        order = stated[0] if stated else [f"env{place}" for place in range(log.environments)]
        return SweptDataset(order, describe_unseen_data(slug(name), None, order), {})

    def _order(
        self, logs: Sequence[Log], sizes: Mapping[str, int | None], known: KnownDataset | None
    ) -> list[str] | None:
        counted = _order_by_sizes(logs, sizes)
        if not self.domains:
            spelt = (_spelt(names, sizes, known) for names in self._stated(logs[0]))
            return counted or next(filter(None, spelt), None)
        order = _spelt(self.domains, sizes, known)
        if order is None:
            raise DgsplitsError(f"--domains must name each of {examples(sorted(sizes), len(sizes))} once.")
        if counted and counted != order:
            raise DgsplitsError(
                f"--domains contradicts {logs[0].folder}, whose accuracies fit the domains' sizes only in the order "
                f"{', '.join(counted)}."
            )
        return order

    def _stated(self, log: Log) -> Iterator[Sequence[str]]:
        """The surest first."""
        yield self.domains or []
        yield log.printed_domains
        yield [folder.name for folder in domain_folders(self.images, log)[1]] if self.images else []
        yield _ORDERS.get(log.arguments.dataset, [])


def domain_folders(images: Path, log: Log) -> tuple[Path, list[Path]]:
    """The dataset's folder, and those in it as DomainBed sorts them. `images` may be its data_dir."""
    named = (folder for folder in images.iterdir() if name_key(folder.name) == name_key(log.arguments.dataset))
    root = next(named, images)
    return root, sorted((folder for folder in root.iterdir() if folder.is_dir()), key=lambda folder: folder.name)


def _spelt(names: Sequence[str], domains: Iterable[str], known: KnownDataset | None) -> list[str] | None:
    """None unless they are those domains, each once."""
    spellings = (known.spell_domains(names) if known else {}) | match_names(names, domains)
    order = [spellings.get(name, name) for name in names]
    return order if sorted(order) == sorted(domains) else None


def _order_by_sizes(logs: Sequence[Log], sizes: Mapping[str, int | None]) -> list[str] | None:
    """An accuracy is a whole number of images over the size of a split, which tells domains of unlike sizes apart."""
    fitting = [
        {domain for domain, size in sizes.items() if size is None or all(_fits(log, place, size) for log in logs)}
        for place in range(len(sizes))
    ]
    found: dict[int, str] = {}
    while len(found) < len(sizes):
        left = {place: own - set(found.values()) for place, own in enumerate(fitting) if place not in found}
        place = min(left, key=lambda place: len(left[place]))
        if len(left[place]) != 1:
            return None
        found[place] = left[place].pop()
    return [found[place] for place in sorted(found)]


def _fits(log: Log, environment: int, size: int) -> bool:
    rows = log.split_sizes(environment, size)
    hits = (own.get((environment, part), 0) * count for own in log.by_step.values() for part, count in rows.items())
    return all(abs(count - round(count)) < _ROUNDING for count in hits)


def _config_named(release: Release, name: str) -> str:
    for config, dataset in release.manifest.datasets.items():
        if {name_key(name), name_key(_OUR_NAMES.get(name, name))} & {name_key(config), name_key(dataset.known or "")}:
            return config
    raise DgsplitsError(
        f"The sweep is on {name}, and {release.name} holds {examples(release.manifest.datasets)}. If one of those is "
        "the same data, name it with --config. Otherwise leave out --release, which totals do not need."
    )


def usual_order(dataset: str) -> list[str]:
    """Its domains as DomainBed numbers them, or none where that is not known."""
    return _ORDERS.get(dataset, [])
