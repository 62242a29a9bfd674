"""The datasets that dgsplits knows by name, and how a copy of one is recognised."""

import logging
import re
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files

import yaml
from pydantic import BaseModel

from dgsplits._utils.names import name_key

logger = logging.getLogger(__name__)


class Download(BaseModel, frozen=True):
    file: str
    url: str
    md5: str | None = None


class KnownDataset(BaseModel, frozen=True):
    name: str
    title: str
    domains: dict[str, int]
    classes: list[str]
    terms: str
    citation: str
    downloads: list[Download]
    domain_aliases: dict[str, str] = {}
    class_aliases: dict[str, str] = {}

    def spell_domains(self, names: Collection[str]) -> dict[str, str]:
        return _spell({name: name for name in names}, list(self.domains), self.domain_aliases)

    def spell_classes(self, names: Collection[str]) -> dict[str, str]:
        unnumbered = {name: re.sub(r"^\d{3}_", "", name) for name in names}  # an old OfficeHome has 000_Alarm_Clock
        return _spell(unnumbered, self.classes, self.class_aliases)

    def warn_about_counts(self, counts: Mapping[str, int]) -> None:
        differences = [
            f"{domain} has {counts.get(domain, 0):,}, not {expected:,} ({counts.get(domain, 0) - expected:+,})"
            for domain, expected in self.domains.items()
            if counts.get(domain, 0) != expected
        ]
        if differences:
            found, published = sum(counts.values()), sum(self.domains.values())
            totals = f"{found:,} images where {published:,} are published ({found - published:+,})"
            logger.warning("This copy of %s has %s: %s.", self.title, totals, "; ".join(differences))


@cache
def known_datasets() -> dict[str, KnownDataset]:
    entries = yaml.safe_load(files(__package__).joinpath("known.yaml").read_text(encoding="utf-8"))
    return {name: KnownDataset(name=name, **entry) for name, entry in entries.items()}


def known_by_name(name: str) -> KnownDataset | None:
    return next((known for known in known_datasets().values() if name_key(known.name) == name_key(name)), None)


def recognise(name: str, domains: Collection[str], classes: Collection[str]) -> KnownDataset | None:
    """A copy has the dataset's name and some of its domains, or all of its domains and mostly its classes."""
    named = known_by_name(name)
    if named and named.spell_domains(domains):
        return named
    for known in known_datasets().values():
        spelt = known.spell_domains(domains)
        has_domains = len(spelt) == len(domains) and set(spelt.values()) == set(known.domains)
        if has_domains and 2 * len(known.spell_classes(classes)) > len(classes):
            return known
    return None


def _spell(names: Mapping[str, str], official: list[str], aliases: Mapping[str, str]) -> dict[str, str]:
    by_key = {name_key(alias): name for alias, name in [*zip(official, official, strict=True), *aliases.items()]}
    return {name: by_key[name_key(bare)] for name, bare in names.items() if name_key(bare) in by_key}
