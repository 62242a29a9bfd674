"""The approximate index beside exact search, on a million clustered 512-dimensional vectors.

python -m benchmarks.index
"""

import numpy as np

from benchmarks.common import empty_cache, hardware, timed
from dgsplits.analysis import index_corpus
from dgsplits.analysis.corpus.index_folder import IndexFolder
from dgsplits.analysis.corpus.search import exact_search
from dgsplits.analysis.corpus.shards import Shards, write_shard
from dgsplits.encoders.embed import unit

SHARDS, SHARD_ROWS, CLUSTERS, QUERIES = 10, 100_000, 2000, 2000

if __name__ == "__main__":
    generator = np.random.default_rng(0)
    centres = generator.standard_normal((CLUSTERS, 512), np.float32)

    def sample(count):
        """Noise as large as the centres, so two rows of a cluster have a cosine of about 0.5."""
        return unit(
            centres[generator.integers(CLUSTERS, size=count)] + generator.standard_normal((count, 512), np.float32)
        )

    with empty_cache() as scratch:
        for shard in range(SHARDS):
            write_shard(scratch / "corpus", shard, sample(SHARD_ROWS), [f"{shard}/{row}" for row in range(SHARD_ROWS)])
        building, notes = timed(index_corpus, scratch / "corpus", scratch / "index")
        queries, blocks = (
            sample(QUERIES),
            list(Shards(scratch / "corpus").blocks()),
        )  # in memory, to be fair to exact search
        exact, (_, truth) = timed(exact_search, queries, blocks)
        approximate, (_, found) = timed(IndexFolder(scratch / "index").index.search, queries, 1)
    print(f"{hardware()}\nbuilt in {building:.0f} s: {notes['lists']} lists, {notes['probes']} probed")
    print(
        f"exact {exact:.1f} s, index {approximate:.2f} s: {exact / approximate:.1f} times, "
        f"top-1 recall {(truth == found).mean():.3f}"
    )
