"""The stand-ins for a DomainBed checkout, and for a fork of SWAD's."""

import shutil
from pathlib import Path

CHECKOUT = Path(__file__).parent / "checkout"
SWAD_CHECKOUT = Path(__file__).parent / "swad_checkout"


def checkout_with(folder, source="", original=CHECKOUT):
    """A copy of a stand-in, with `source` added to its algorithms."""
    shutil.copytree(original, folder, dirs_exist_ok=True)
    algorithms = next(folder.rglob("algorithms.py"))
    algorithms.write_text(f"{algorithms.read_text()}\n\n{source}\n")
    return folder


def flat_checkout(folder, has_bare_imports):
    """With algorithms.py at its root, and no `domainbed` folder."""
    shutil.copytree(CHECKOUT / "domainbed", folder)
    for file in folder.rglob("*.py") if has_bare_imports else []:
        file.write_text(file.read_text().replace("from domainbed import", "import").replace("from domainbed.", "from "))
    return folder
