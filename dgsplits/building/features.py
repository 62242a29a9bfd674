"""The model that scored a release, loaded again."""

from dgsplits.encoders.embed import Embedder
from dgsplits.encoders.engine import Engine, usable_precisions
from dgsplits.encoders.load import load_model
from dgsplits.errors import DgsplitsError
from dgsplits.release.read import Release


def release_embedder(release: Release, location: str | None = None) -> Embedder:
    """`location` is another place to find the same weights."""
    recorded = release.manifest.model
    if recorded is None:
        raise DgsplitsError(
            f"{release.name} was not scored by a model. Make it with `dgsplits build`, or name a model."
        )
    model = load_model(location or recorded.name, revision=None if location else recorded.revision)
    if model.weights_digest != recorded.weights_digest:
        raise DgsplitsError(
            f"{model.name} does not have the weights that scored {release.name}. Give them with --model."
        )
    precision = release.manifest.precision
    return Embedder(Engine(model, precision if precision in usable_precisions() else "fp32"))
