"""The rows of each step. They are drawn from the seed and the step alone, so resuming is exact."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import torch

from dgsplits._utils.seeding import draw
from dgsplits._utils.workers import chunks, map_ahead
from dgsplits.baselines import processes
from dgsplits.baselines.config.settings import Settings
from dgsplits.baselines.modeling.inputs import Inputs

_FROZEN_BATCHES_AT_ONCE = 32  # drawing them in a row keeps that code in the CPU's cache


def cell_shares(counts: np.ndarray, settings: Settings) -> np.ndarray:
    """From the training rows of each domain and class to their share of a batch, on average."""
    if settings.sampling == "cells":
        weights = np.sign(counts)
    elif settings.sampling == "rows":
        weights = counts / np.maximum(counts.sum(0), 1) if settings.class_balanced else counts
    else:
        within = np.sign(counts) if settings.class_balanced else counts
        weights = within / within.sum(1, keepdims=True)
    return weights / weights.sum()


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
        self.domains = np.unique(domains, return_inverse=True)[1]
        pool_of_row = self._pool_of_row()
        pools = [np.flatnonzero(pool_of_row == pool) for pool in np.unique(pool_of_row)]
        self.rows_by_pool = np.concatenate(pools)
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
        pools = np.arange(len(self.sizes))
        count = self.settings.domains_in_batch(len(pools))
        if self.settings.sampling == "cells":
            pools = generator.integers(len(pools), size=self.settings.batch_size)
            rows = self._draw_rows(generator, pools, 1).T
        else:
            if count < len(pools):
                pools = np.sort(generator.choice(len(pools), count, replace=False))
                item["drawn_domains"] = torch.from_numpy(pools)
            rows = self._draw_rows(generator, pools, self.settings.batch_size)
        own = np.s_[:, rank :: self.process_count]
        own_rows = rows[own].ravel()
        for view in ("inputs", "second_view") if self.has_two_views else ("inputs",):
            draws = generator.random((*rows.shape, self.inputs.draw_count))
            item[view] = self.inputs.training(self.keys[own_rows], np.concatenate(draws[own]))
        item["labels"] = torch.from_numpy(self.labels[own_rows])
        item["rows"] = torch.from_numpy(own_rows)
        if self.settings.sampling != "domains":
            item["row_domains"] = torch.from_numpy(self.domains[own_rows])
        return item

    def _pool_of_row(self) -> np.ndarray:
        """The rows of a pool are drawn from together: those of a domain, of a cell, or all of them."""
        if self.settings.sampling == "cells":
            return self.domains * (self.labels.max() + 1) + self.labels
        return self.domains if self.settings.sampling == "domains" else np.zeros_like(self.domains)

    def _draw_rows(self, generator: np.random.Generator, pools: np.ndarray, count: int) -> np.ndarray:
        """A line of `count` rows for each pool, drawn with replacement."""
        if self.settings.class_balanced:
            places = np.stack([generator.choice(self.sizes[p], count, p=self.balanced_chances[p]) for p in pools])
        else:
            places = generator.integers(self.sizes[pools, None], size=(len(pools), count))
        return self.rows_by_pool[self.starts[pools, None] + places]


class BatchLoader:
    """The items of `batches` at `places`, in order. With `workers`, that many are made ahead."""

    def __init__(self, batches: Any, places: range, workers: int, are_frozen: bool = False) -> None:
        self.batches = batches
        self.at_once = _FROZEN_BATCHES_AT_ONCE if are_frozen else 1
        self.places = places
        self.workers = workers

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if not self.workers:
            made = ([self.batches[place] for place in some] for some in chunks(self.places, self.at_once))
            return chain.from_iterable(made)
        # A thread only reads files and waits for a process. The spare one has the next task ready.
        return map_ahead(self.batches.__getitem__, self.places, self.workers + 1)
