"""The rows of each step. They are drawn from the seed and the step alone, so resuming is exact."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from dgsplits._utils.seeding import draw
from dgsplits._utils.workers import map_ahead
from dgsplits.baselines import processes
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.modeling.inputs import Inputs


class StepBatches:
    """Item i is one process's share of a step's batch."""

    def __init__(
        self,
        inputs: Inputs,
        digests: list[str],
        labels: np.ndarray,
        domains: np.ndarray,
        settings: Settings,
        has_two_views: bool = False,
    ):
        self.has_two_views = has_two_views
        self.inputs = inputs
        self.keys = inputs.keys(digests)
        self.labels = labels
        self.settings = settings
        self.process_count = processes.world_size()
        pools = [np.flatnonzero(domains == domain) for domain in np.unique(domains)]
        self.rows_by_domain = np.concatenate(pools)
        self.sizes = np.array([len(pool) for pool in pools])
        self.starts = self.sizes.cumsum() - self.sizes
        weights = [1 / np.bincount(labels[pool])[labels[pool]] for pool in pools]
        self.balanced_chances = [weight / weight.sum() for weight in weights]

    def __len__(self) -> int:
        return self.settings.steps * self.process_count

    def __getitem__(self, index: int) -> dict[str, Any]:
        step, rank = divmod(index, self.process_count)
        generator = np.random.default_rng(draw("batch", self.settings.step_seed, step))
        item: dict[str, Any] = {}
        domains = np.arange(len(self.sizes))
        count = self.settings.domains_in_batch(len(domains))
        if count < len(domains):
            domains = np.sort(generator.choice(len(domains), count, replace=False))
            item["drawn_domains"] = torch.from_numpy(domains)
        rows = self._draw_rows(generator, domains)
        own = np.s_[:, rank :: self.process_count]
        own_rows = rows[own].ravel()
        for view in ("inputs", "second_view") if self.has_two_views else ("inputs",):
            draws = generator.random((*rows.shape, self.inputs.draw_count))
            item[view] = self.inputs.training(self.keys[own_rows], np.concatenate(draws[own]))
        item["labels"] = torch.from_numpy(self.labels[own_rows])
        item["rows"] = torch.from_numpy(own_rows)
        return item

    def _draw_rows(self, generator: np.random.Generator, domains: np.ndarray) -> np.ndarray:
        """A line of `batch_size` rows for each domain, drawn with replacement."""
        count = self.settings.batch_size
        if self.settings.class_balanced:
            places = np.stack([generator.choice(self.sizes[d], count, p=self.balanced_chances[d]) for d in domains])
        else:
            places = generator.integers(self.sizes[domains, None], size=(len(domains), count))
        return self.rows_by_domain[self.starts[domains, None] + places]


class BatchLoader:
    """The items of `batches` at `places`, in order. With `workers`, that many are made ahead."""

    def __init__(self, batches: Any, places: range, workers: int) -> None:
        self.batches = batches
        self.places = places
        self.workers = workers

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if not self.workers:
            return map(self.batches.__getitem__, self.places)
        # A thread only reads files and waits for a process. The spare one has the next task ready.
        return map_ahead(self.batches.__getitem__, self.places, self.workers + 1)
