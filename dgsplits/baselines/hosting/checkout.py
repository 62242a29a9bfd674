"""Import the user's own copy of DomainBed, and call into it."""

import importlib
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import cached_property
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import yaml
from PIL import ImageFile

from dgsplits._utils.files import PathLike
from dgsplits._utils.names import spell
from dgsplits.baselines.blame import blaming
from dgsplits.baselines.hosting.imports import Importer, Loader, Unavailable
from dgsplits.baselines.hosting.own_code import AlgorithmCode, algorithm_code
from dgsplits.baselines.hosting.trainers import Trainers
from dgsplits.baselines.methods.plugins import package_sources
from dgsplits.errors import DgsplitsError, first_line, reason_of

PACKAGE = "domainbed"
_MODULES = ("algorithms", "hparams_registry", "networks")
_LIBRARIES = {"site-packages", "dist-packages", "dgsplits"}
_CONFIG = "config.yaml"
_opened: "Checkout | None" = None  # its files import each other as `domainbed`, so a process holds one at a time


class Checkout:
    """`package` is the folder of its `algorithms`: `domainbed` under the `root`, or the root itself.

    `sources` are its three modules and the files that they import, without comments or layout. `texts` are its other
    files, among which are its trainers.
    """

    def __init__(self, root: Path, package: Path, sources: list[str], texts: dict[Path, str]) -> None:
        self.root = root
        self.package = package
        self.sources = sources
        self.texts = texts
        self._importer = Importer(self._holds, self._full_name)
        self.algorithms = self.module("algorithms")
        self.hparams_registry = self.module("hparams_registry")

    def module(self, name: str) -> ModuleType:
        """One of its modules, such as `lib.misc`."""
        if imported := sys.modules.get(f"{PACKAGE}.{name}"):
            return imported
        with (
            self.running(f"Importing {PACKAGE}.{name}"),
            replaced(ImageFile, "LOAD_TRUNCATED_IMAGES", ImageFile.LOAD_TRUNCATED_IMAGES),  # its datasets set this
        ):
            return importlib.import_module(f"{PACKAGE}.{name}")

    def has(self, module: str) -> bool:
        return _file_of(self.package, module).is_file()

    @cached_property
    def networks(self) -> ModuleType | None:
        return self.module("networks") if self.has("networks") else None

    @cached_property
    def trainers(self) -> Trainers:
        return Trainers(self.root, {file: text for file, text in self.texts.items() if file.suffix == ".py"})

    @cached_property
    def config(self) -> dict[str, Any]:
        """The hyperparameters that SWAD's forks lay over their registry's."""
        file = self.root / _CONFIG
        try:
            return dict(yaml.safe_load(self.texts.get(file, "")) or {})
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise DgsplitsError(f"Cannot read {file}: {first_line(error)}") from error

    def algorithm_names(self) -> list[str]:
        """As in DomainBed, a class need not be listed in `ALGORITHMS`."""
        classes = {name: value for name, value in vars(self.algorithms).items() if isinstance(value, type)}
        return [name for name, kind in classes.items() if hasattr(kind, "update") and hasattr(kind, "predict")]

    def algorithm(self, name: str) -> type:
        if isinstance(failed := getattr(self.algorithms, name, None), Unavailable):
            with self.running(f"Defining {name}"):
                failed()
        if not hasattr(self.algorithms, name):
            self._refuse_outsider(name)
        return getattr(self.algorithms, spell(f"algorithm of {self.root}", name, self.algorithm_names()))

    def code_of(self, kind: type) -> AlgorithmCode:
        algorithms, registry, *rest = self.sources
        rivals = set(self.algorithm_names()) - {base.__name__ for base in kind.__mro__}
        return algorithm_code(algorithms, registry, rest, kind.__name__, rivals)

    def defines(self, kind: type) -> bool:
        """Whether the class comes from its package, or from a file or package beside that."""
        return kind.__module__ in _own_modules()

    def bindings_of(self, values: list[Any]) -> list[tuple[ModuleType, str]]:
        """Each name by which one of its modules knows one of `values`."""
        wanted = {id(value) for value in values if value is not None}
        modules = _own_modules().values()
        return [(module, name) for module in modules for name, value in vars(module).items() if id(value) in wanted]

    def _full_name(self, module: str) -> str:
        """Without a `domainbed` folder, files import `networks` or `datasets`, which may be a library's name too."""
        is_bare = self.package == self.root and _is_in(self.root, module.partition(".")[0])
        return f"{PACKAGE}.{module}" if is_bare else module

    def _refuse_outsider(self, name: str) -> None:
        for file, text in self.texts.items():
            if re.search(rf"^class {re.escape(name)}\b", text, re.MULTILINE):
                raise DgsplitsError(
                    f"{name} is defined in {file}, and is no class of {PACKAGE}.algorithms. If it trains through "
                    "`update`, import it there. A class that adapts a trained model cannot be hosted."
                )

    @contextmanager
    def running(self, what: str) -> Iterator[None]:
        """Around any of its code: prints go to standard error, and an error names `what` and the line at fault."""
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(sys.stderr))
            stack.enter_context(replaced(sys, "meta_path", [self._importer, *sys.meta_path]))
            if not torch.cuda.is_available():  # some algorithms take a GPU for granted
                stack.enter_context(replaced(torch.Tensor, "cuda", lambda tensor, *_, **__: tensor))
            try:
                with blaming(what, self._holds, even_without_place=True):
                    yield
            except DgsplitsError:
                raise
            except Exception as error:
                raise DgsplitsError(reason_of(error)) from error

    def _holds(self, file: Path) -> bool:
        """A virtual environment, or dgsplits itself, may lie under its root too."""
        return file.is_relative_to(self.root) and not _LIBRARIES.intersection(file.relative_to(self.root).parts)


def open_checkout(folder: PathLike) -> Checkout:
    """`folder` is the repository, or its `domainbed` package. It is imported anew only if its code has changed."""
    global _opened
    root, package = _folders_of(Path(folder).expanduser().resolve())
    files = [file for name in _MODULES if (file := _file_of(package, name)).is_file()]
    try:
        sources = package_sources(files, root, PACKAGE if package == root else "")
    except SyntaxError as error:
        raise DgsplitsError(f"Cannot read {error.filename}:{error.lineno}: {error.msg}.") from error
    texts = _texts_of(root, package)
    if _opened is None or (_opened.root, _opened.sources, _opened.texts) != (root, sources, texts):
        close_checkout()
        _place_package(root, package)
        _opened = Checkout(root, package, sources, texts)
    return _opened


def current_checkout() -> Checkout | None:
    return _opened


def close_checkout() -> None:
    global _opened
    if _opened and _opened.package != _opened.root and str(_opened.root) in sys.path:
        sys.path.remove(str(_opened.root))
    _opened = None
    for name in _own_modules():
        del sys.modules[name]


@contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _own_modules() -> dict[str, ModuleType]:
    """Asking a module for an attribute could make a lazy one import itself."""
    return {
        name: module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] == PACKAGE
        or (type(module) is ModuleType and isinstance(vars(module).get("__loader__"), Loader))
    }


def _folders_of(folder: Path) -> tuple[Path, Path]:
    """Its root and its package."""
    package = folder / PACKAGE if (folder / PACKAGE).is_dir() else folder
    for name in _MODULES[:2]:
        if not _file_of(package, name).is_file():
            raise DgsplitsError(
                f"--domainbed {folder} is no checkout of DomainBed: it has no {PACKAGE}/{name}.py, and no {name}.py."
            )
    return package.parent if package.name == PACKAGE else package, package


def _file_of(package: Path, module: str) -> Path:
    as_package = package / module / "__init__.py"
    return as_package if as_package.is_file() else package / f"{module}.py"


def _is_in(folder: Path, module: str) -> bool:
    return (folder / f"{module}.py").is_file() or any((folder / module).glob("*.py"))


def _texts_of(root: Path, package: Path) -> dict[Path, str]:
    """No deeper than scripts lie, since a dataset may be there too."""
    files = {file for folder in (root, package) for pattern in ("*.py", "*/*.py") for file in folder.glob(pattern)}
    files = {file for file in (*files, root / _CONFIG) if file.is_file() and not file.name.startswith("test_")}
    return {file: file.read_text("utf-8-sig", "replace") for file in sorted(files)}


def _place_package(root: Path, package: Path) -> None:
    """By its folder, so that no other copy on the path is taken for it. The files beside it can be imported too."""
    spec = ModuleSpec(PACKAGE, None)
    spec.submodule_search_locations = [str(package)]
    sys.modules[PACKAGE] = module_from_spec(spec)
    if package != root:
        sys.path.append(str(root))
    importlib.invalidate_caches()
