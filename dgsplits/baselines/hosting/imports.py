"""Import a checkout's files so that whatever fails in them is an error only where it is used."""

import __future__

import ast
import builtins
import logging
from collections.abc import Callable, Iterator
from copy import copy
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from dgsplits.errors import first_line

logger = logging.getLogger(__name__)
_LOGGERS = ("wandb", "comet_ml", "mlflow", "neptune", "clearml", "tensorboardX", "torch.utils.tensorboard")
_DISTRIBUTIONS = {  # that differ from the package's name
    "backpack": "backpack-for-pytorch==1.3.0",  # Fishr fails under backpack 1.7
    "clip": "git+https://github.com/openai/CLIP.git",
}
_USES = "iter len bool eq lt gt getitem setitem add radd mul rmul float index enter mro_entries instancecheck"


class UnavailableError(ImportError):
    pass


class Unavailable:
    """Stands for a name whose import or definition failed. Any use of it raises the cause."""

    def __init__(self, name: str, cause: str) -> None:
        self._name = name
        self._cause = cause

    def __getattr__(self, name: str) -> "Unavailable":
        if name.startswith("_"):
            raise AttributeError(name)
        return Unavailable(f"{self._name}.{name}", self._cause)

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise UnavailableError(f"{self._name} cannot be used. {self._cause}")


for _use in _USES.split():
    setattr(Unavailable, f"__{_use}__", Unavailable.__call__)


class _Silent:
    """Stands for a logging service, and for all that it gives."""

    def __getattr__(self, name: str) -> "_Silent":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *_: Any, **__: Any) -> "_Silent":
        return self

    def __bool__(self) -> bool:
        return False


class Importer:
    """A finder for the files that a checkout `holds`. `alias` gives the full name of a module that they import."""

    def __init__(self, holds: Callable[[Path], bool], alias: Callable[[str], str]) -> None:
        self.holds = holds
        self.alias = alias

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path)
        if not (spec and isinstance(spec.loader, SourceFileLoader) and self.holds(Path(spec.loader.path))):
            return None
        spec.loader = Loader(name, spec.loader.path, self._import)
        return spec

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        if level:
            return __import__(name, globals, locals, fromlist, level)
        package = name.partition(".")[0]
        if any(f"{name}.".startswith(f"{service}.") for service in _LOGGERS) and (fromlist or package in _LOGGERS):
            return _Silent()
        module = __import__(self.alias(name), globals, locals, fromlist)
        return module if fromlist or self.alias(name) == name else getattr(module, package)


class Loader(SourceFileLoader):
    """Runs a file one statement at a time. It caches no bytecode, which would hide an edit made within a second."""

    def __init__(self, name: str, path: str, importing: Callable[..., Any]) -> None:
        super().__init__(name, path)
        self.importing = importing

    def exec_module(self, module: ModuleType) -> None:
        names = vars(module)
        names["__builtins__"] = vars(builtins) | {"__import__": self.importing}
        flags = 0
        for statement in _statements(ast.parse(self.get_data(self.path), self.path)):
            code = compile(ast.Module([statement], []), self.path, "exec", flags, dont_inherit=True)
            flags |= code.co_flags & __future__.annotations.compiler_flag
            try:
                exec(code, names)
            except Exception as error:
                self._excuse(statement, error, names)

    def _excuse(self, statement: ast.stmt, error: Exception, names: dict[str, Any]) -> None:
        cause = _cause_of(error, f"{self.path}:{statement.lineno}")
        if bound := _bound_by(statement):
            names |= {name: Unavailable(name, cause) for name in bound}
        elif isinstance(error, ImportError):
            logger.warning("Line %d of %s was passed over. %s", statement.lineno, self.path, cause)
        else:  # what it was to change is unknown, so nothing in the file can be trusted
            raise error


def _statements(tree: ast.Module) -> Iterator[ast.stmt]:
    """With an import of several names as one statement for each."""
    for statement in tree.body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for name in statement.names:
                single = copy(statement)
                single.names = [name]
                yield single
        else:
            yield statement


def _bound_by(node: ast.AST) -> set[str]:
    match node:
        case ast.ClassDef(name) | ast.FunctionDef(name) | ast.Name(name, ast.Store()):
            return {name}
        case ast.alias(name, asname):
            return {asname or name.partition(".")[0]} - {"*"}
        case ast.comprehension():
            return set()
    return {name for child in ast.iter_child_nodes(node) for name in _bound_by(child)}


def _cause_of(error: Exception, place: str) -> str:
    if isinstance(error, UnavailableError):
        return str(error)
    cause = f"{place} failed with {type(error).__name__}: {first_line(error).rstrip('.')}."
    if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
        distribution = _DISTRIBUTIONS.get(error.name)
        return f"{cause} Run: pip install {distribution}" if distribution else f"{cause} Install that package."
    return cause
