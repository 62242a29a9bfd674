"""The stand-in for a DomainBed checkout."""

import shutil
from pathlib import Path

CHECKOUT = Path(__file__).parent / "checkout"


def checkout_with(folder, source=""):
    """A copy of the stand-in, with `source` added to its algorithms."""
    shutil.copytree(CHECKOUT, folder, dirs_exist_ok=True)
    algorithms = folder / "domainbed" / "algorithms.py"
    algorithms.write_text(f"{algorithms.read_text()}\n\n{source}\n")
    return folder
