"""Find the parts of its globals that some code takes by name, as `args.lr` and `config["lr"]` do."""

import dis
import inspect
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, Literal

Step = tuple[Literal["attribute", "store", "key"], Any]
_ABSENT = "<absent>"
_SKIPPED = ("EXTENDED_ARG", "COPY", "PRECALL")  # `+=` copies what it will store to


def reads_of(code: CodeType) -> Iterator[tuple[str, list[Step]]]:
    """Each use of a global, with the attributes and constant keys that follow its name."""
    instructions = [own for own in dis.get_instructions(code) if own.opname not in _SKIPPED]
    for place, instruction in enumerate(instructions):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval, list(_steps(instructions[place + 1 :]))
    for inner in filter(inspect.iscode, code.co_consts):
        yield from reads_of(inner)


def _steps(following: Sequence[dis.Instruction]) -> Iterator[Step]:
    match [(_action(own), own.argval) for own in following[:4]]:
        case [("attribute", "get"), ("constant", key), ("CALL", 1), *_] | [
            ("attribute", "get"),
            ("constant", key),
            ("constant", _),
            ("CALL", 2),
        ]:
            yield "key", key
        case [("attribute", name), *_]:
            yield "attribute", name
            yield from _steps(following[1:])
        case [("constant", key), ("subscript", _), *_]:
            yield "key", key
            yield from _steps(following[2:])
        case [("STORE_ATTR", name), *_]:
            yield "store", name
        case [("constant", key), ("STORE_SUBSCR", _), *_]:
            yield "key", key


def _action(instruction: dis.Instruction) -> str:
    """One word for what the versions of Python spell differently."""
    if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
        return "attribute"
    if instruction.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return "constant"
    is_subscript = instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"
    return "subscript" if is_subscript else instruction.opname


def part_read(value: Any, steps: Sequence[Step]) -> Any:
    """Stops at an object whose own code would run, as a method or a property does, since that may read all of it."""
    for kind, name in steps:
        if kind == "key" and type(value) is dict:
            if name not in value:
                return _ABSENT
            value = value[name]
        elif kind != "key" and _is_plain_attribute(value, name, is_stored=kind == "store"):
            if not hasattr(value, name):
                return _ABSENT
            value = getattr(value, name)
        else:
            break
    return value


def _is_plain_attribute(owner: Any, name: str, is_stored: bool) -> bool:
    hook = getattr(type(owner), "__setattr__" if is_stored else "__getattribute__")
    if inspect.ismodule(owner) or inspect.isfunction(hook):
        return False
    try:
        member = inspect.getattr_static(owner, name)
    except AttributeError:
        return not (hasattr(type(owner), "__getattr__") or hasattr(owner, name))
    return inspect.ismemberdescriptor(member) or not hasattr(type(member), "__get__")
