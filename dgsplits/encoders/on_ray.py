"""Fill the embedding cache with Ray Data. The build then goes on as a local one does."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dgsplits._utils.cluster import Cluster, ray_cluster
from dgsplits._utils.files import bytes_digest
from dgsplits._utils.workers import chunks, progress
from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine, batch_size_on
from dgsplits.encoders.load import load_scorer
from dgsplits.encoders.precision import check_precision
from dgsplits.encoders.self_check import STRETCH_ROWS, SelfCheckError, Stretch, encode_checked
from dgsplits.errors import DgsplitsError

_LEAST_BLOCKS_A_WORKER = 4


class BlockEncoder:
    """One worker. Faults travel as data, since Ray would restart an actor whose constructor raises."""

    def __init__(self, name: str, revision: str | None, identity: dict[str, Any], compile: bool, cores: int) -> None:
        torch.set_num_threads(cores)
        self.fault = ""
        self.is_new = True
        try:
            check_precision(identity["precision"])
            processes = cores if torch.cuda.is_available() else 0  # the node's other cores feed its other GPUs
            self.engine = Engine(load_scorer(name, revision), identity["precision"], compile, processes)
            if self.engine.identity() != identity:
                self.fault = "Its weights or libraries differ from this machine's."
        except DgsplitsError as error:
            self.fault = str(error)

    def __call__(self, block: Mapping[str, Any]) -> dict[str, Any]:
        if self.fault:
            return _failed(self.fault)
        try:
            return self._encode(dict(zip(block["sha256"], block["path"], strict=True)))
        except SelfCheckError as error:
            return _failed(str(error), is_doubtful=True)
        except (OSError, DgsplitsError) as error:
            return _failed(
                f"{error}. The images, and DGSPLITS_CACHE for an archive, must be on a disk that all nodes share."
            )

    def _encode(self, paths: dict[str, str]) -> dict[str, Any]:
        def read(digest: str) -> bytes:
            with open(paths[digest], "rb") as file:
                data = file.read()
            if bytes_digest(data) != digest:
                raise DgsplitsError(f"{paths[digest]} has other content there")
            return data

        stretches = list(encode_checked(self.engine, list(paths), read, check_start=self.is_new))
        self.is_new = False
        differences = {key: value for stretch in stretches for key, value in stretch.differences.items()}
        return {
            "sha256": list(paths),
            "vector": np.concatenate([stretch.vectors for stretch in stretches]),
            "difference": np.array([differences.get(digest, np.nan) for digest in paths]),
        }


def _failed(fault: str, is_doubtful: bool = False) -> dict[str, Any]:
    return {"fault": [fault], "is_doubtful": [is_doubtful]}


def encode_on_ray(address: str, embedder: Embedder, paths: Mapping[str, str]) -> None:
    missing = embedder.missing(list(paths))
    with ray_cluster(address) as cluster:
        if not missing:
            return
        if embedder.engine.precision == "fp16" and not cluster.has_gpus:
            raise DgsplitsError(f"--precision fp16 needs a CUDA device, and the Ray cluster at {address} has none.")
        encoded = _dataset(cluster, embedder.engine, {digest: os.path.abspath(paths[digest]) for digest in missing})
        with progress("Encoding on Ray", len(missing)) as bar, embedder.withdrawing_on_failure():
            for block in encoded.iter_batches(batch_size=None):
                embedder.store(read_block(block))
                bar.update(len(block["sha256"]))


def read_block(block: Mapping[str, Any]) -> Stretch:
    if "fault" in block:
        kind = SelfCheckError if block["is_doubtful"][0] else DgsplitsError
        raise kind(f"A Ray worker cannot encode. {block['fault'][0]}")
    digests = list(block["sha256"])
    sampled = np.flatnonzero(~np.isnan(block["difference"]))
    differences = {digests[place]: float(block["difference"][place]) for place in sampled}
    return Stretch(digests, np.stack(list(block["vector"])), differences)


def _dataset(cluster: Cluster, engine: Engine, paths: Mapping[str, str]) -> Any:
    import pyarrow as pa
    from ray import data

    context = data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    device_type = "cuda" if cluster.has_gpus and engine.precision != "int8" else "cpu"
    rows = min(STRETCH_ROWS[device_type], len(paths) // (_LEAST_BLOCKS_A_WORKER * cluster.worker_count))
    # Whole batches, so that each image shares its batch with the same others as in a local build.
    batch_size = batch_size_on(device_type, engine.model, engine.precision)
    rows = max(1, rows // batch_size) * batch_size
    blocks = [pa.table({"sha256": some, "path": [paths[d] for d in some]}) for some in chunks(list(paths), rows)]
    cores = max(1, int(cluster.worker_resources["num_cpus"]))
    return data.from_arrow(blocks).map_batches(
        BlockEncoder,
        fn_constructor_args=(engine.model.name, engine.model.revision, engine.identity(), engine.compiled, cores),
        batch_size=None,
        compute=data.ActorPoolStrategy(size=min(cluster.worker_count, len(blocks))),
        **cluster.worker_resources,
    )
