"""Import the user's own copy of DomainBed, and call into it."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from PIL import ImageFile

from dgsplits._utils.files import PathLike
from dgsplits._utils.names import spell
from dgsplits.baselines.blame import blaming
from dgsplits.baselines.hosting.optional import optional_packages
from dgsplits.baselines.hosting.own_code import algorithm_digest
from dgsplits.baselines.methods.plugins import package_sources
from dgsplits.errors import DgsplitsError, reason_of

PACKAGE = "domainbed"
_MODULES = ("algorithms", "hparams_registry", "networks")
_opened: "Checkout | None" = None  # its files import each other as `domainbed`, so a process holds one at a time


class Checkout:
    """`sources` are its three modules and the files that they import, without comments or layout."""

    def __init__(self, root: Path, sources: list[str]) -> None:
        self.root = root
        self.sources = sources
        self.algorithms = self.module("algorithms")
        self.networks = self.module("networks")
        self.hparams_registry = self.module("hparams_registry")

    def module(self, name: str) -> ModuleType:
        """One of its modules, such as `lib.misc`."""
        if imported := sys.modules.get(f"{PACKAGE}.{name}"):
            return imported
        with (
            self.running(f"Importing {PACKAGE}.{name}"),
            optional_packages(),
            replaced(sys, "dont_write_bytecode", True),  # a cached file hides an edit made within the same second
            replaced(ImageFile, "LOAD_TRUNCATED_IMAGES", ImageFile.LOAD_TRUNCATED_IMAGES),  # its datasets set this
        ):
            return importlib.import_module(f"{PACKAGE}.{name}")

    def algorithm_names(self) -> list[str]:
        """As in DomainBed, a class need not be listed in `ALGORITHMS`."""
        classes = {name: value for name, value in vars(self.algorithms).items() if isinstance(value, type)}
        return [name for name, kind in classes.items() if hasattr(kind, "update") and hasattr(kind, "predict")]

    def algorithm(self, name: str) -> type:
        return getattr(self.algorithms, spell(f"algorithm of {self.root}", name, self.algorithm_names()))

    def digest_of(self, kind: type) -> str:
        algorithms, registry, *rest = self.sources
        rivals = set(self.algorithm_names()) - {base.__name__ for base in kind.__mro__}
        return algorithm_digest(algorithms, registry, rest, kind.__name__, rivals)

    def defines(self, kind: type) -> bool:
        """Whether the class comes from its package, or from a file or package beside that."""
        top = kind.__module__.partition(".")[0]
        return (self.root / top).is_dir() or (self.root / f"{top}.py").is_file()

    def bindings_of(self, values: list[Any]) -> list[tuple[ModuleType, str]]:
        """Each name by which one of its modules knows one of `values`."""
        modules = [module for name, module in sys.modules.items() if name.partition(".")[0] == PACKAGE]
        wanted = {id(value) for value in values if value is not None}
        return [(module, name) for module in modules for name, value in vars(module).items() if id(value) in wanted]

    @contextmanager
    def running(self, what: str) -> Iterator[None]:
        """Around any of its code: prints go to standard error, and an error names `what` and the line at fault."""
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))
            if not torch.cuda.is_available():  # some algorithms take a GPU for granted
                stack.enter_context(replaced(torch.Tensor, "cuda", lambda tensor, *_, **__: tensor))
            try:
                with blaming(what, lambda file: file.is_relative_to(self.root / PACKAGE), even_without_place=True):
                    yield
            except DgsplitsError:
                raise
            except Exception as error:
                raise DgsplitsError(reason_of(error)) from error


def open_checkout(folder: PathLike) -> Checkout:
    """`folder` is the repository, or its `domainbed` package. It is imported anew only if its code has changed."""
    global _opened
    root = _root_of(Path(folder).expanduser().resolve())
    try:
        sources = package_sources([_file_of(root, name) for name in _MODULES], root)
    except SyntaxError as error:
        raise DgsplitsError(f"Cannot read {error.filename}:{error.lineno}: {error.msg}.") from error
    if _opened is None or (_opened.root, _opened.sources) != (root, sources):
        close_checkout()
        _place_package(root)
        _opened = Checkout(root, sources)
    return _opened


def current_checkout() -> Checkout | None:
    return _opened


def close_checkout() -> None:
    global _opened
    if _opened and str(_opened.root) in sys.path:
        sys.path.remove(str(_opened.root))
    _opened = None
    for name in [name for name in sys.modules if name.partition(".")[0] == PACKAGE]:
        del sys.modules[name]


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _root_of(folder: Path) -> Path:
    root = folder.parent if folder.name == PACKAGE and not (folder / PACKAGE).is_dir() else folder
    for name in _MODULES:
        if not _file_of(root, name).is_file():
            raise DgsplitsError(f"--domainbed {folder} is no checkout of DomainBed: it has no {PACKAGE}/{name}.py.")
    return root


def _file_of(root: Path, module: str) -> Path:
    as_package = root / PACKAGE / module / "__init__.py"
    return as_package if as_package.is_file() else root / PACKAGE / f"{module}.py"


def _place_package(root: Path) -> None:
    """By its folder, so that no other copy on the path is taken for it. The files beside it can be imported too."""
    spec = ModuleSpec(PACKAGE, None)
    spec.submodule_search_locations = [str(root / PACKAGE)]
    sys.modules[PACKAGE] = module_from_spec(spec)
    sys.path.append(str(root))
    importlib.invalidate_caches()
