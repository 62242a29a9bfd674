"""Read the manual's pages, and the shell commands in them."""

import re
import shlex
from functools import cache
from itertools import takewhile

import typer
from markdown_it import MarkdownIt

from dgsplits.cli.main import app
from tests.support.processes import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
EVIDENCE = sorted((ROOT / "benchmarks").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL, *EVIDENCE]
CLI = typer.main.get_command(app)
_HERE_DOCUMENT_OR_LINE = re.compile(r"^cat > (\S+) <<END\n(.*?)^END$|^([^\n]+)", re.MULTILINE | re.DOTALL)


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def fences(page):
    """The language and the text of each code block."""
    return [(token.info, token.content) for token in tokens(page) if token.type == "fence"]


def column(page, title):
    """The code spans of each cell under a table's heading."""
    rows = [[cell.strip() for cell in line.split("|")] for line in page.read_text().splitlines()]
    start = next(number for number, row in enumerate(rows) if title in row)
    place = rows[start].index(title)
    return [re.findall("`(.*?)`", row[place]) for row in takewhile(lambda row: len(row) > 1, rows[start + 2 :])]


def described(heading):
    """The names under a table's heading in docs/api.md."""
    return {span.partition("(")[0] for cell in column(ROOT / "docs" / "api.md", heading) for span in cell}


def shell_steps(script):
    """The words of each command. A here-document gives `cat`, the file's name and its content."""
    for file, content, line in _HERE_DOCUMENT_OR_LINE.findall(script.replace("\\\n", " ")):
        if words := ["cat", file, content] if file else shlex.split(line, comments=True):
            yield words


def find_command(words):
    """The command that the words after `dgsplits` name, and its arguments."""
    command = CLI
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    return command, words


def parse(words):
    """Raise if the real parser refuses the words after `dgsplits`. Nothing is run."""
    command, arguments = find_command(words)
    command.make_context(command.name, list(arguments))


def leaf_commands(command=CLI, words=()):
    if not hasattr(command, "commands"):
        return {words: command}
    return {
        path: leaf
        for name, child in command.commands.items()
        for path, leaf in leaf_commands(child, (*words, name)).items()
    }
