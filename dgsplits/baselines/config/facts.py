"""What the defaults of a run may depend on, besides its method and the user's settings."""

from dataclasses import dataclass

from dgsplits.release.read import Release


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
    )
