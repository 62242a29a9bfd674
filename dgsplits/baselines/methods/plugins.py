"""Run a user's file of methods, and digest the code that a method of theirs is made of."""

import ast
import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from dgsplits._utils.files import bytes_digest, json_digest
from dgsplits.baselines.blame import blaming
from dgsplits.baselines.methods.notebooks import class_digest, library_folders
from dgsplits.errors import DgsplitsError

_PLUGIN_PREFIX = "dgsplits_plugin_"
_REMOVED_HOOKS = ("optimizer_defaults", "frozen_defaults", "tuning_defaults", "tuning_search")
_LIBRARY_PACKAGES = {"dgsplits", "torch", "transformers", "pydantic", *sys.stdlib_module_names}


def run_plugin(path: Path) -> None:
    if not (path.is_file() and path.suffix == ".py"):
        raise DgsplitsError(f"--plugin {path} does not exist, or is not a .py file.")
    source = path.read_bytes()
    module = ModuleType(f"{_PLUGIN_PREFIX}{bytes_digest(source)[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:  # as for a script, the files beside it can be imported
        sys.path.append(str(path.parent))
    # Not through importlib, whose bytecode cache misses an edit of the same size within one second.
    with blaming("The plugin", lambda file: file == path, even_without_place=True):
        exec(compile(source, path, "exec"), vars(module))


def check_hooks(part: Any) -> None:
    """A hook that nothing calls would leave the method with other settings than its author gave it."""
    outdated = [hook for hook in _REMOVED_HOOKS if hasattr(part, hook)]
    if len(inspect.signature(part.defaults).parameters) != 1:
        outdated.append("defaults")
    if outdated:
        raise DgsplitsError(
            f"Rewrite {', '.join(outdated)} of {part.__name__} as the class methods `defaults(cls, case)` and "
            "`search_ranges(cls, case)`. What they return holds in every case, `lr` too, so test case.dataset, "
            "case.recipe, case.frozen, case.optimizer or case.tunes_with_adam, and add to what `super()` gives."
        )


def uncalled_methods(part: type) -> list[str]:
    """Those that DomainBed would call, and that neither we nor the class's own methods do."""
    ours = {name for kind in part.__mro__ if _is_ours(kind) for name in vars(kind)}
    kinds = [kind for kind in part.__mro__ if kind.__module__.partition(".")[0] not in _LIBRARY_PACKAGES]
    theirs = [member for kind in kinds for member in vars(kind).items()]
    functions = {name: member for name, member in theirs if inspect.isfunction(member)}
    called = {name for function in functions.values() for name in function.__code__.co_names}
    return [name for name in ("update", "predict") if name in functions and name not in ours | called]


def is_from_plugin(part: type) -> bool:
    return part.__module__.startswith(_PLUGIN_PREFIX)


def is_patched(part: type) -> bool:
    """Whether code from elsewhere has been put in place of a function of a built-in class."""
    members = (member for kind in part.__mro__ if _is_ours(kind) for member in vars(kind).values())
    functions = filter(inspect.isfunction, (getattr(member, "__func__", member) for member in members))
    return not all(map(_is_ours, functions))


def _is_ours(definition: Any) -> bool:
    return str(definition.__module__).startswith("dgsplits.")


@dataclass(frozen=True)
class OwnCode:
    digest: str
    files: set[Path]
    fileless: tuple[type, ...] = ()  # classes that `digest` does not cover yet

    def as_now(self) -> "OwnCode":
        """A notebook may change a constant at any time, and its methods then run with the new value."""
        if not self.fileless:
            return self
        return OwnCode(json_digest([self.digest, *map(class_digest, self.fileless)]), self.files)


def own_code(part: type) -> OwnCode:
    """Covers the files that define the class and its bases, and the user's files that those import.

    Comments, layout and a script's main block do not count. A class with no file, as in a notebook, counts by its
    compiled methods and all that they reach.
    """
    pieces = []
    fileless = []
    seen: set[Path] = set()
    cells: set[Path] = set()  # what a traceback calls the code that has no file
    for kind in (*part.__mro__, *part.options_type.__mro__):  # type: ignore[attr-defined]
        package = kind.__module__.partition(".")[0]
        if package in _LIBRARY_PACKAGES:
            continue
        file = getattr(sys.modules.get(kind.__module__), "__file__", None)
        if file and file.endswith(".py") and Path(file).is_file():
            pieces += _sources(Path(file).resolve(), package, seen)
        else:
            fileless.append(kind)
            cells |= {Path(member.__code__.co_filename) for member in filter(inspect.isfunction, vars(kind).values())}
    return OwnCode(json_digest(pieces), {file.resolve() for file in seen | cells}, tuple(fileless))


def package_sources(files: list[Path], root: Path, package: str = "") -> list[str]:
    """What `own_code` would cover of these files, in their order, and then of all that they import under `root`.

    `package` is the name by which they import `root` itself, if any.
    """
    seen = set(files)
    each = []
    for file in files:
        seen.remove(file)
        each.append(_sources(file, package, seen, root))
    return [own[0] for own in each] + [piece for own in each for piece in own[1:]]


def _sources(file: Path, package: str, seen: set[Path], root: Path | None = None) -> list[str]:
    if file in seen:
        return []
    seen.add(file)
    tree = ast.parse(file.read_bytes(), file)
    tree.body = [statement for statement in tree.body if not _only_starts_runs(statement)]
    pieces = [ast.unparse(tree)]
    for imported in _imported_files(tree, file, package, root):
        with suppress(SyntaxError):  # it cannot be imported, so nothing rests on it
            pieces += _sources(imported, package, seen, root)
    return pieces


def _only_starts_runs(statement: ast.stmt) -> bool:
    is_main_block = isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"
    definitions = (ast.ClassDef, ast.FunctionDef, ast.Lambda)
    return is_main_block and not any(isinstance(node, definitions) for node in ast.walk(statement))


def _imported_files(tree: ast.AST, file: Path, package: str, only_root: Path | None) -> Iterator[Path]:
    """Those of the user's own: in the same package, or outside the folders of installed libraries."""
    everywhere = [Path(folder).resolve() for folder in sys.path]
    own = [folder for folder in everywhere if not any(map(folder.is_relative_to, library_folders()))]
    for level, words in _imports(tree):
        if level:
            roots = list(file.parents)[level - 1 : level]
        elif words[0] in _LIBRARY_PACKAGES:
            continue
        elif only_root:
            roots = [only_root]
            words = words[words[0] == package :]
        else:
            roots = everywhere if words[0] == package else own
        for root in roots:
            for length in range(1, len(words) + 1):
                stem = root.joinpath(*words[:length])
                yield from filter(Path.is_file, (stem.with_name(f"{stem.name}.py"), stem / "__init__.py"))


def _imports(tree: ast.AST) -> Iterator[tuple[int, list[str]]]:
    """How many dots lead each imported name, and its words."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = node.module.split(".") if node.module else []
            yield from ((node.level, [*module, alias.name]) for alias in node.names)
