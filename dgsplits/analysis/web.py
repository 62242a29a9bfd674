"""Self-contained pages: templates with escaping on, and pictures as data URIs."""

import base64
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2

from dgsplits._utils.files import PathLike, atomic_path
from dgsplits.errors import DgsplitsError
from dgsplits.images import decode

_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)


def check_page_name(out: PathLike) -> Path:
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise DgsplitsError(f"--out {out} must be a file whose name ends in .html.")
    return path


def write_page(template: str, path: Path, **values: Any) -> Path:
    with atomic_path(path) as partial:
        partial.write_text(_PAGES.get_template(template).render(**values), encoding="utf-8")
    return path


def data_uri(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def thumbnails(images: Iterable[tuple[str, bytes]], side: int) -> dict[str, str]:
    """Always encoded afresh, so that no byte of a dataset's file reaches the page."""
    uris = {}
    for digest, data in images:
        image = decode(data)
        image.thumbnail((side, side))
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=80, comment=b"")
        uris[digest] = data_uri(buffer.getvalue(), "jpeg")
    return uris
