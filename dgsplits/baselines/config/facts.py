"""What the defaults of a run may depend on, besides its method and the user's settings."""

from dataclasses import dataclass

from dgsplits.release.benchmark import known_benchmark, release_benchmark
from dgsplits.release.read import Release
from dgsplits.sources.known import KnownDataset


@dataclass(frozen=True)
class DatasetFacts:
    """Of a dataset and its release. For a release that is not built yet, only the dataset is known."""

    name: str
    known: str | None
    domains: list[str]
    kind: str = "ipoop"
    scorer: str | None = None
    has_embeddings: bool = False
    prompt: list[str] | None = None
    headline_metric: str = "accuracy"
    lacks_benchmark_split: bool = False

    @property
    def benchmark(self) -> KnownDataset | None:
        """The known dataset whose official split is the default protocol."""
        return None if self.lacks_benchmark_split else known_benchmark(self.known)

    @property
    def benchmark_targets(self) -> list[list[str]]:
        """The sets of domains that it holds out, of which a copy may lack some."""
        target_sets = self.benchmark.target_sets if self.benchmark else []
        return [targets for targets in target_sets if set(targets) <= set(self.domains)]


def facts_of(release: Release, config: str) -> DatasetFacts:
    manifest = release.manifest
    dataset = release.dataset(config)
    return DatasetFacts(
        name=manifest.configs[config].dataset,
        known=dataset.known,
        domains=dataset.domains,
        kind=release.kind,
        scorer=manifest.model.name if manifest.model else None,
        has_embeddings=release.has_embeddings,
        prompt=manifest.prompt,
        headline_metric=str(dataset.source_settings.get("headline_metric", "accuracy")),
        lacks_benchmark_split=release_benchmark(release, config) is None,
    )
