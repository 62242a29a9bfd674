"""Which code, data and libraries were shown, by training, to give each method's built-in results."""

import ast
from collections.abc import Iterator, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dgsplits._utils.files import cache_dir, file_digest, json_digest, read_json

PACKAGE = Path(__file__).resolve().parents[2]
RECEIPT_FILE = Path(__file__).resolve().with_name("builtin_results") / "receipt.json"
_LIBRARIES = ("accelerate", "numpy", "polars", "scikit-learn", "scipy", "torch", "transformers")


class MethodReceipt(BaseModel):
    made_by: str  # the `source_digest` in its runs' records
    files: dict[str, str]  # those that only some methods rest on
    first_steps: list[float]


class Receipt(BaseModel):
    """Files are named from the package's folder, each with its `stamp_of`."""

    libraries: dict[str, str] = {}
    files: dict[str, str] = {}
    methods: dict[str, MethodReceipt] = {}

    def unedited_methods(self) -> list[str]:
        if changed_files(self.files):
            return []
        return [name for name, own in self.methods.items() if not changed_files(own.files)]

    def confirmed_methods(self) -> list[str] | None:
        """Those that a run here would give. With other libraries, it is None until they have been tried."""
        unedited = self.unedited_methods()
        if not unedited or self.libraries == library_versions():
            return unedited
        return read_json(self.trial_file()) if self.trial_file().is_file() else None

    def trial_file(self) -> Path:
        """It lists the methods whose first steps are the same with the libraries that are installed here."""
        key = json_digest([self.model_dump(), self.unedited_methods(), library_versions()])
        return cache_dir("trials") / f"{key}.json"


@cache
def read_receipt() -> Receipt:
    return Receipt.model_validate(read_json(RECEIPT_FILE))


@cache
def library_versions() -> dict[str, str]:
    return {name: version(name).partition("+")[0] for name in _LIBRARIES}  # without a build's tag, such as +cpu


def changed_files(files: Mapping[str, str]) -> list[str]:
    return [name for name, stamp in files.items() if not _fits(PACKAGE / name, stamp)]


def stamp_of(path: Path) -> str:
    return f"{content_digest(path)}:{_bytes_digest(path)}"


def _fits(path: Path, stamp: str) -> bool:
    """Parsing every file would take a second, so only one whose bytes have changed is parsed."""
    of_content, _, of_bytes = stamp.partition(":")
    return _bytes_digest(path) == of_bytes or content_digest(path) == of_content


def _bytes_digest(path: Path) -> str | None:
    return file_digest(path)[:16] if path.is_file() else None


@cache
def content_digest(path: Path) -> str | None:
    """Comments, docstrings and layout do not count."""
    if not path.is_file():
        return None
    if path.suffix == ".py":
        return json_digest(list(_words(ast.parse(path.read_bytes()))))[:16]
    return (json_digest(read_json(path)) if path.suffix == ".json" else file_digest(path))[:16]


def _words(node: Any) -> Iterator[str]:
    """Not `ast.dump` or `ast.unparse`, whose text changes with Python's version. Its new fields are empty."""
    if isinstance(node, ast.Constant):
        yield ascii(node.value)
    elif isinstance(node, ast.AST):
        yield type(node).__name__
        for name, value in ast.iter_fields(node):
            if value:
                yield name
                yield from _words(value)
    elif isinstance(node, list):
        for item in node:
            if not (isinstance(item, ast.Expr) and isinstance(item.value, ast.Constant)):
                yield from _words(item)
        yield "]"
    else:
        yield str(node)
