"""Find a checkout's training scripts, which never run here, and the values that they give an algorithm."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

from dgsplits.baselines.hosting.reading import Function, dotted, passed_to, reached, scope_of, values_of
from dgsplits.baselines.hosting.watching import Watched


class Trainers:
    """A trainer is a file that calls an algorithm's `update`. A launcher makes the `hparams` for one that it imports.

    `known` holds the values of their variables, such as `args` and `hparams`, as far as a run can tell them.
    """

    def __init__(self, root: Path, texts: Mapping[Path, str]) -> None:
        self.root = root
        self.trees = dict(_parsed(texts))
        self.trainers = [file for file, tree in self.trees.items() if calls_update(tree)]
        imported = "|".join(rf"import.*\b{file.stem}\b|\b{file.stem} import" for file in self.trainers)
        launchers = [file for file in self.trees if "default_hparams(" in texts[file] and file not in self.trainers]
        self.scripts = [file for file in launchers if imported and re.search(imported, texts[file])] + self.trainers
        nodes = [node for file in self.scripts for node in ast.walk(self.trees[file])]
        calls = sorted((node for node in nodes if isinstance(node, ast.Call)), key=_sets_defaults)
        self.flags = values_of({name: default for call in calls for name, default in flags_of(call).items()}, {})

    def arguments(self, **given: Any) -> SimpleNamespace:
        """`args`, with the defaults of their flags."""
        return SimpleNamespace(**self.flags | given)

    def assigned(self, known: Mapping[str, Any]) -> dict[str, Any]:
        """What they are sure to put in `hparams`."""
        before = dict(dict.items(known.get("hparams", {})))
        values = before
        for file in self.scripts:
            inside = {**self.launched(file, known), **known}
            for node in filter(writes_hparams, reached(self.trees[file], inside, is_sure=True)):
                scope = scope_of(inside | {"hparams": (Watched if "hparams" in known else _Unreadable)(values)})
                with suppress(Exception):  # it rests on something that only their script has
                    exec(ast.unparse(node), scope)
                    values = values | {str(key): value for key, value in dict.items(scope["hparams"])}
        return {key: value for key, value in values.items() if key not in before or value != before[key]}

    def constructions(self, file: Path, known: Mapping[str, Any]) -> Iterator[ast.Call]:
        """The calls by which a trainer may build an algorithm from `hparams`."""
        tree = self.trees[file]
        names = algorithm_names(tree)
        for node in reached(tree, {**self.launched(file, known), **known}):
            match node:
                case ast.Assign([ast.Name(name)], ast.Call(_, values, keywords) as call) if name in names:
                    usual = [*values[3:4], *(keyword.value for keyword in keywords if keyword.arg == "hparams")]
                    if list(map(ast.unparse, usual)) == ["hparams"]:
                        yield call

    def launched(self, file: Path, known: Mapping[str, Any]) -> dict[str, Any]:
        """The parameters of the function that trains, as in `train(quant=args.quant)`, where all callers agree."""
        functions = {node.name: node for node in self.trees[file].body if isinstance(node, Function)}
        functions = {name: function for name, function in functions.items() if calls_update(function)}
        nodes = (node for script in self.scripts if functions for node in reached(self.trees[script], known))
        callees = [[*module, name] for name in functions for module in ([], [file.stem])]  # not `algorithm.train()`
        calls = (node for node in nodes if isinstance(node, ast.Call) and dotted(node.func) in callees)
        first, *others = [passed_to(functions[dotted(call.func)[-1]], call, known) for call in calls] or [{}]
        return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}

    def functions_named(self, name: str) -> Iterator[tuple[Path, Function]]:
        for file, tree in self.trees.items():
            classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
            for node in [*tree.body, *(member for owner in classes for member in owner.body)]:
                if isinstance(node, Function) and node.name == name:
                    yield file, node

    def place(self, file: Path, node: Any) -> str:
        return f"{file.relative_to(self.root).as_posix()}:{node.lineno}"


class _Unreadable(Watched):
    """Stands for `hparams` before a run has settled them, so that only what rests on flags alone is written."""

    def __getitem__(self, *_: Any) -> NoReturn:
        raise LookupError

    __contains__ = setdefault = __getitem__  # type: ignore[assignment]

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def keys(self) -> Any:
        return ()


@lru_cache(maxsize=64)
def algorithm_names(tree: ast.AST) -> set[str]:
    """The variables that hold an algorithm."""
    made = [node for node in ast.walk(tree) if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)]
    makers = [(ast.unparse(node.targets[0]), ast.unparse(node.value.func)) for node in made]  # type: ignore[attr-defined]
    classes = {name for name, maker in makers if maker.endswith("get_algorithm_class")}
    return {"algorithm"} | {name for name, maker in makers if maker in classes or "algorithm_class(" in maker}


def _parsed(texts: Mapping[Path, str]) -> Iterator[tuple[Path, ast.Module]]:
    for file, text in texts.items():
        with suppress(SyntaxError, ValueError):  # then it trains nothing
            yield file, ast.parse(text)


@lru_cache(maxsize=256)
def calls_update(tree: ast.AST) -> bool:
    updates = [[name, *wrapped, "update"] for name in algorithm_names(tree) for wrapped in ([], ["module"])]
    return any(isinstance(node, ast.Call) and dotted(node.func) in updates for node in ast.walk(tree))


def writes_hparams(node: ast.AST) -> bool:
    match node:
        case ast.Assign([target]) | ast.AugAssign(ast.Name() as target) | ast.Expr(ast.Call(target)):
            return dotted(target)[0] == "hparams"
        case ast.For(_, _, body):
            return any(writes_hparams(inner) for statement in body for inner in ast.walk(statement))
    return False


def flags_of(node: ast.AST) -> dict[str, ast.expr]:
    """The defaults that a call gives to flags, by their names in `args`."""
    if not isinstance(node, ast.Call):
        return {}
    options = {keyword.arg: keyword.value for keyword in node.keywords if keyword.arg}
    if _sets_defaults(node):
        return options
    names = [str(name.value) for name in node.args if isinstance(name, ast.Constant)]
    if not names or dotted(node.func)[-1] != "add_argument":
        return {}
    given = values_of(options, {})
    flag = next((name for name in names if name.startswith("--")), names[0])
    unset = {"store_true": False, "store_false": True}.get(given.get("action", ""))
    default = options.get("default", ast.Constant(unset))
    if isinstance(given.get("default"), str) and "type" in given:  # argparse converts it, as it does what is typed
        default = ast.Call(options["type"], [default], [])
    return {given.get("dest") or flag.lstrip("-").replace("-", "_"): default}


def _sets_defaults(call: ast.Call) -> bool:
    return dotted(call.func)[-1] == "set_defaults"
