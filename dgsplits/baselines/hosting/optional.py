"""Let a checkout be imported without the packages that only a few of its datasets and algorithms use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

_DISTRIBUTIONS = {"backpack": "backpack-for-pytorch==1.3.0", "wilds": "wilds"}  # Fishr fails under backpack 1.7


class _Absent(ModuleType):
    """Every name can be imported from it, and calling one says what to install."""

    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        package = self.__name__.partition(".")[0]

        def refuse(*arguments: Any, **keywords: Any) -> None:
            raise ModuleNotFoundError(f"{name} needs {package}. Run: pip install {_DISTRIBUTIONS[package]}")

        return type(name, (), {"__init__": refuse})


class _Importer:
    def __init__(self, packages: list[str]) -> None:
        self.packages = packages

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        is_absent = name.partition(".")[0] in self.packages
        return ModuleSpec(name, self, is_package=True) if is_absent else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Absent(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


@contextmanager
def optional_packages() -> Iterator[None]:
    importer = _Importer([package for package in _DISTRIBUTIONS if find_spec(package) is None])
    sys.meta_path.append(importer)
    try:
        yield
    finally:
        sys.meta_path.remove(importer)
        for name in [name for name, module in sys.modules.items() if type(module) is _Absent]:
            del sys.modules[name]
