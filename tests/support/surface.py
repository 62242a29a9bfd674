"""The public names, signatures and flags, as data that can be compared between versions."""

import inspect

import typer

import dgsplits
from dgsplits.cli.main import app


def python_surface():
    surface = {}
    for package in (dgsplits, dgsplits.baselines, dgsplits.analysis, dgsplits.results):
        for name in package.__all__:
            value = getattr(package, name)
            surface[f"{package.__name__}.{name}"] = _parameters(value)
            if inspect.isclass(value):
                surface |= _members(f"{package.__name__}.{name}", value)
    return surface


def _members(prefix, kind):
    own_bases = [base for base in kind.__mro__ if base.__module__.startswith("dgsplits")]
    names = {name for base in own_bases for name in vars(base) if not name.startswith(("_", "model_", "on_"))}
    return {f"{prefix}.{name}": _parameters(getattr(kind, name)) for name in sorted(names)}


def _parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return []
    return [_describe(parameter) for parameter in inspect.signature(value).parameters.values()]


def _describe(parameter):
    stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
    place = "keyword" if parameter.kind == parameter.KEYWORD_ONLY else "positional"
    default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
    return f"{place} {stars}{parameter.name}{default}"


def command_surface(command=None, name="dgsplits"):
    command = command or typer.main.get_command(app)
    surface = {name: [_describe_flag(parameter) for parameter in command.params]}
    for verb, child in getattr(command, "commands", {}).items():
        surface |= command_surface(child, f"{name} {verb}")
    return surface


def _describe_flag(parameter):
    default = "" if parameter.required else f"={parameter.default!r}"
    if parameter.param_type_name == "argument":
        return f"positional {parameter.metavar}{default}"
    return f"keyword {parameter.opts[0]}{default}"
