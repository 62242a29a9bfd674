"""Self-contained pages: templates with escaping on, their scripts and styles inlined, and pictures as data URIs."""

import base64
import io
import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from jinja2.utils import htmlsafe_json_dumps
from markupsafe import Markup
from matplotlib.figure import Figure

from dgsplits._utils.files import PathLike, atomic_path
from dgsplits._utils.local_paths import without_path
from dgsplits._utils.workers import map_ahead
from dgsplits.errors import DgsplitsError
from dgsplits.images import decode

_RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+"


def _left_to_right(sentence: str) -> str:
    """Without a mark after it, a right-to-left name would swap places with the number that follows it."""
    return re.sub(f"{_RIGHT_TO_LEFT}([ _-]{_RIGHT_TO_LEFT})*", "\\g<0>\N{LEFT-TO-RIGHT MARK}", sentence)


def script_json(value: Any) -> Markup:
    """JSON that cannot end the script element which holds it."""
    return htmlsafe_json_dumps(value, ensure_ascii=False, separators=(",", ":"))


def _data_uri(kind: str, file: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _picture(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=200)
    return _data_uri("png", buffer)


def _inline(*names: str) -> Markup:
    folder = files(__package__) / "templates"
    return Markup("\n".join(folder.joinpath(name).read_text(encoding="utf-8") for name in names))


_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.globals["inline"] = _inline
_PAGES.filters["script_json"] = script_json
_PAGES.filters["left_to_right"] = _left_to_right
_PAGES.filters["picture"] = _picture
_PAGES.filters["without_path"] = without_path
_PAGES.filters["thousands"] = "{:,}".format


def check_page_name(out: PathLike) -> Path:
    path = Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise DgsplitsError(f"--out {out} must be a file whose name ends in .html.")
    return path


def render_page(template: str, **values: Any) -> bytes:
    return _PAGES.get_template(template).render(**values).encode()


def write_page(template: str, path: Path, **values: Any) -> Path:
    with atomic_path(path) as partial:
        partial.write_bytes(render_page(template, **values))
    return path


def thumbnails(images: Iterable[tuple[str, bytes]], side: int, quality: int) -> dict[str, str]:
    """Data URIs by digest. They are always encoded afresh, so that no byte of a dataset's file reaches the page."""

    def thumbnail(stored: tuple[str, bytes]) -> tuple[str, str]:
        digest, data = stored
        image = decode(data)
        image.thumbnail((side, side))
        buffer = io.BytesIO()
        image.save(buffer, "WEBP", quality=quality, method=2)
        return digest, _data_uri("webp", buffer)

    return dict(map_ahead(thumbnail, images))
