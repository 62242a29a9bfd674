"""Print each dependency pinned at its floor, as requirements for pip."""

import tomllib
from pathlib import Path

# The floor of ray is the version that `make test` runs with, and faiss-gpu cannot stand beside faiss-cpu.
EXTRAS = ("faiss-cpu", "ocr")

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
optional = [requirement for extra in EXTRAS for requirement in project["optional-dependencies"][extra]]
for requirement in project["dependencies"] + optional:
    print(requirement.replace(">=", "=="))
