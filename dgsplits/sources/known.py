"""The datasets that dgsplits knows by name, and how a copy of one is recognised."""

import logging
import posixpath
import re
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from typing import Literal

import yaml
from pydantic import BaseModel

from dgsplits._utils.names import name_key

logger = logging.getLogger(__name__)


class Download(BaseModel, frozen=True):
    file: str
    url: str  # on the web, or hf:org/name/path for a file of a Hub dataset
    md5: str | None = None


class Copy(BaseModel, frozen=True):
    """One place that has a whole dataset: files to unpack together, or a dataset on the Hub."""

    files: list[Download] = []
    hub_dataset: str | None = None

    @property
    def address(self) -> str:
        if self.hub_dataset:
            return f"hf:{self.hub_dataset}"
        urls = [download.url for download in self.files]
        return urls[0] if len(urls) == 1 else min(map(posixpath.dirname, urls), key=len)


class Protocol(BaseModel, frozen=True):
    official_split: str
    headline_metric: Literal["accuracy", "macro_f1", "worst_group_accuracy"]


class KnownDataset(BaseModel, frozen=True):
    name: str
    title: str
    domains: dict[str, int | None]  # to the published number of images, where one was found
    classes: list[str]  # empty where they are not listed
    terms: str
    citation: str
    copies: list[Copy]
    protocol: Protocol | None = None
    target_sets: list[list[str]] = []  # the domains that its protocol holds out together, if it holds any out
    known_by_layout: bool = False  # its names are ours, or too common to tell it by
    domain_aliases: dict[str, str] = {}
    class_aliases: dict[str, str] = {}

    def spell_domains(self, names: Collection[str]) -> dict[str, str]:
        return _spell({name: name for name in names}, list(self.domains), self.domain_aliases)

    def spell_classes(self, names: Collection[str]) -> dict[str, str]:
        unnumbered = {name: re.sub(r"^\d{3}_", "", name) for name in names}  # an old OfficeHome has 000_Alarm_Clock
        return _spell(unnumbered, self.classes, self.class_aliases)

    def count_differences(self, counts: Mapping[str, int]) -> dict[str, int]:
        return {
            domain: counts.get(domain, 0) - published
            for domain, published in self.domains.items()
            if published is not None and published != counts.get(domain, 0)
        }

    def warn_about_counts(self, counts: Mapping[str, int]) -> None:
        differences = [
            f"{domain} has {counts.get(domain, 0):,}, not {self.domains[domain]:,} ({difference:+,})"
            for domain, difference in self.count_differences(counts).items()
        ]
        if differences:
            found = sum(counts.values())
            published = sum(filter(None, self.domains.values()))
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
    if named and not named.known_by_layout and named.spell_domains(domains):
        return named
    for known in known_datasets().values():
        if known.known_by_layout:
            continue
        spelt = known.spell_domains(domains)
        has_domains = len(spelt) == len(domains) and set(spelt.values()) == set(known.domains)
        has_classes = not known.classes or 2 * len(known.spell_classes(classes)) > len(classes)
        if has_domains and has_classes:
            return known
    return None


def _spell(names: Mapping[str, str], official: list[str], aliases: Mapping[str, str]) -> dict[str, str]:
    by_key = {name_key(name): name for name in official}
    by_key |= {name_key(alias): name for alias, name in aliases.items()}
    return {name: by_key[name_key(bare)] for name, bare in names.items() if name_key(bare) in by_key}
