"""Publish the `evaluate` module as a Hub metric."""

from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi

from dgsplits.metrics.location import metric_path
from dgsplits.release.hub import hub_errors, require_token
from dgsplits.release.push import check_repository


def push_metric(repository: str, *, public: bool = False) -> str:
    """Publish the metric, so that `evaluate.load(repository)` works. A Hub metric is a Space.

    Args:
        repository: `org/name`.
        public: Make the Space public.

    Returns:
        The hash of the commit.

    Example:
        >>> dgsplits.push_metric("my-lab/ipoop", public=True)
    """
    check_repository(repository)
    require_token()
    module = Path(metric_path())
    files = {
        f"{repository.split('/')[1]}.py": module / "ipoop.py",  # `evaluate` looks for the Space's name
        **{path.name: path for path in module.glob("[a-z]*.py") if path.name != "ipoop.py"},
        "README.md": Path(__file__).with_name("metric_card.md"),
    }
    api = HfApi()
    with hub_errors(repository):
        api.create_repo(repository, repo_type="space", space_sdk="static", private=not public, exist_ok=True)
        operations = [CommitOperationAdd(name, path.read_bytes()) for name, path in files.items()]
        commit = api.create_commit(repository, operations, commit_message="Publish the metric", repo_type="space")
        if public:
            api.update_repo_settings(repository, private=False, repo_type="space")
    return commit.oid
