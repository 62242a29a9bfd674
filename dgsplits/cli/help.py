"""Plain `--help` that groups commands and flags by task. Typer's own grouping needs rich, which is slow to import."""

from typing import Any

from typer.core import TyperGroup

from dgsplits.cli.list_flags import ListFlags

TASKS = ("Get started", "Make a split", "Train and score", "Look closer", "Check and share", "Housekeeping")
FLAGS_BY_TASK = {
    "Scoring the images": "--model --prompt --wording",
    "Choosing the split": "--thresholds --filter --by --force",
    "Reading the images": "--images --skip-bad --keep-truncated --pixel-range --rename --mnist-seed",
    "Columns of a manifest or dataset": (
        "--path-column --label-column --domain-column --split-column --group-column --keep-column"
    ),
    "What the release holds": "--no-images --embeddings --version",
    "Speed": "--precision --compile --ray",
    "The network": "--backbone --init --frozen --image-size",
    "Training": "--recipe --steps --batch-size --eval-every --set",
}
_TASK_OF_FLAG = {flag: task for task, flags in FLAGS_BY_TASK.items() for flag in flags.split()}
_LONGEST_PLAIN_LIST = 10


class GroupedFlags(ListFlags):
    """A command that sorts a long list of flags by task. Flags with no task come first."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        is_long = sum(parameter.param_type_name == "option" for parameter in self.params) > _LONGEST_PLAIN_LIST
        tasks = _TASK_OF_FLAG if is_long else {}
        sections: dict[str, list[Any]] = {title: [] for title in ("Arguments", "Options", *FLAGS_BY_TASK)}
        for parameter in self.get_params(ctx):
            is_argument = parameter.param_type_name == "argument"
            title = "Arguments" if is_argument else tasks.get(parameter.opts[0], "Options")
            sections[title].append(parameter.get_help_record(ctx))
        _write(formatter, sections)


class GroupedCommands(TyperGroup):
    """A group that lists each command under its `rich_help_panel`, which is one of `TASKS`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        commands: dict[str, Any] = dict(self.commands)
        width = max(map(len, commands))
        sections: dict[str, list[Any]] = {task: [] for task in TASKS}
        for name, command in commands.items():
            sections[command.rich_help_panel].append((name.ljust(width), command.get_short_help_str(limit=120)))
        _write(formatter, sections)


def _write(formatter: Any, sections: dict[str, list[Any]]) -> None:
    for title, rows in sections.items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
