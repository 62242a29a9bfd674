"""Fill the embedding cache with Ray Data. The build then goes on as a local one does."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dgsplits._utils.cluster import ray_cluster
from dgsplits._utils.files import bytes_digest
from dgsplits._utils.workers import chunks, progress
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine
from dgsplits.encoders.load import load_scorer
from dgsplits.errors import DgsplitsError

# A block is the most work that a lost worker can cost.
_MAX_BLOCK_ROWS = 1024


class _Encoder:
    def __init__(self, name: str, revision: str | None, identity: dict[str, Any], compile: bool, threads: int) -> None:
        torch.set_num_threads(threads)
        self.fault = ""
        # Faults travel as data: Ray would restart an actor whose constructor raises.
        try:
            self.engine = Engine(load_scorer(name, revision), identity["precision"], compile)
            if self.engine.identity() != identity:
                self.fault = "its weights, libraries or kind of device differ from this machine's"
        except DgsplitsError as error:
            self.fault = str(error)

    def __call__(self, block: dict[str, np.ndarray]) -> dict[str, Any]:
        paths = dict(zip(block["sha256"], block["path"], strict=True))

        def read(digest: str) -> bytes:
            with open(paths[digest], "rb") as file:
                data = file.read()
            if bytes_digest(data) != digest:
                raise DgsplitsError(f"{paths[digest]} has other content there")
            return data

        vectors = np.zeros((len(paths), 1), np.float32)
        fault = self.fault
        try:
            if not fault:
                vectors = np.concatenate(list(self.engine.encode(chunks(list(paths), self.engine.batch_size), read)))
        except (OSError, DgsplitsError) as error:
            fault = f"{error}. The images, and DGSPLITS_CACHE for an archive, must be on a disk that all nodes share"
        return {"sha256": list(paths), "vector": vectors, "fault": [fault] * len(paths)}


def encode_on_ray(address: str, embedder: Embedder, paths: Mapping[str, str]) -> None:
    engine = embedder.engine
    missing = embedder.missing(list(paths))
    with ray_cluster(address) as cluster:
        if not missing:
            return
        import pyarrow as pa
        from ray import data

        context = data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        # Whole batches, so that each image shares its batch with the same others as in a local build.
        rows = min(_MAX_BLOCK_ROWS, len(missing) // (8 * cluster.worker_count))
        rows = max(1, rows // engine.batch_size) * engine.batch_size
        blocks = [
            pa.table({"sha256": some, "path": [os.path.abspath(paths[d]) for d in some]})
            for some in chunks(missing, rows)
        ]
        threads = max(1, int(cluster.worker_resources["num_cpus"]))
        encoded = data.from_arrow(blocks).map_batches(
            _Encoder,
            fn_constructor_args=(engine.model.name, engine.model.revision, engine.identity(), engine.compiled, threads),
            batch_size=None,
            compute=data.ActorPoolStrategy(size=min(cluster.worker_count, len(blocks))),
            **cluster.worker_resources,
        )
        with progress("Encoding on Ray", len(missing)) as bar:
            for block in encoded.iter_batches(batch_size=None):
                fault = block["fault"][0]
                if fault:
                    raise DgsplitsError(f"A Ray worker cannot encode: {fault}.")
                embedder.store(block["sha256"], np.stack(list(block["vector"])))
                bar.update(len(block["sha256"]))
