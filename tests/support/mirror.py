"""A known dataset on a loopback server."""

import io
import zipfile
from contextlib import contextmanager

import pytest

from dgsplits.sources.known import known_datasets
from tests.support.data import make_tree
from tests.support.server import serve


def pacs_tree(root, count=2):
    """Toy images that are recognised as PACS."""
    pacs = known_datasets()["pacs"]
    return make_tree(root, pacs.domains, pacs.classes, count)


def zip_of(tree):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file in sorted(tree.rglob("*")):
            archive.write(file, file.relative_to(tree.parent))
    return content.getvalue()


@contextmanager
def mirror_of(tree):
    """Serve `tree` as any known dataset, to child processes too. Gives the paths asked for. Use with `empty_cache`."""
    asked, content = [], zip_of(tree)
    with (
        serve(lambda request: asked.append(request.path) or (200, content, {})) as url,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("DGSPLITS_MIRROR", url)
        yield asked
