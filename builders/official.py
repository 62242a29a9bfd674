"""Fetch and score the standard datasets, and write the official IP/OOP and CWDG releases without pixels."""

import argparse
import logging
import shutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dgsplits
from builders.common import DOMAINBED_FOLDERS, card, user_errors
from builders.drops import drop_table
from builders.joining import Parts, write_cwdg, write_ipoop
from dgsplits._utils.files import scratch_dir
from dgsplits.encoders.load import DEFAULT_MODEL, load_scorer
from dgsplits.encoders.precision import PRECISIONS, check_precision
from dgsplits.errors import first_line, reason_of
from dgsplits.release.staging import check_out, staged
from dgsplits.release.versions import choose_version
from dgsplits.sources.known import known_datasets

logger = logging.getLogger("dgsplits.official")
# The CWDG paper's tables also have two sets that are made from MNIST.
FOLDERS = DOMAINBED_FOLDERS | {"rotated_mnist": "MNIST", "colored_mnist": "MNIST"}
# Even if it is pushed, a partial release cannot take an official tag or follow a published version.
PARTIAL_VERSION = "0.0.0"


@dataclass(frozen=True)
class Official:
    name: str
    datasets: Collection[str]
    card: str
    write: Callable[[Parts, Path, str, str], dgsplits.Release]

    @property
    def partial_name(self) -> str:
        return f"{self.name}-partial"

    def lacking(self, parts: Parts) -> list[str]:
        return [name for name in self.datasets if name not in parts]


RELEASES = (
    Official("domainbed-ipoop", DOMAINBED_FOLDERS, "domainbed_ipoop", write_ipoop),
    Official("cwdg", FOLDERS, "cwdg", write_cwdg),
)


def main(arguments: list[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    with user_errors(parser), scratch_dir() as scratch:
        _check_before_the_long_work(options)
        parts, failures = _score_each(options, scratch / "parts")
        outcomes = [_write(official, parts, options.out, options.version, scratch) for official in RELEASES]
        if standard := {name: part for name, part in parts.items() if name in DOMAINBED_FOLDERS}:
            print(f"{drop_table(standard)}\n")
        for name, part in parts.items():
            print(f"{name} came from {part.dataset(name).source_settings.get('downloaded_from', 'your folder')}.")
        print("", *outcomes, sep="\n")
        _require_whole(failures)
    print("\nPublish them with:")
    for official in RELEASES:
        print(f"  dgsplits push {options.out / official.name} dgsplits/{official.name} --public")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    datasets: dict[str, Any] = {"action": "append", "choices": FOLDERS, "default": [], "metavar": "DATASET"}
    parser.add_argument("--data", type=Path, help="a DomainBed data folder; what it lacks is fetched")
    parser.add_argument("--out", type=Path, default="releases", help="the folder to put both releases in")
    parser.add_argument("--only", **datasets, help="try this dataset alone, for a partial release; repeatable")
    parser.add_argument("--accept-counts", **datasets, help="take it without the published counts; repeatable")
    as_in_build = "as in `dgsplits build`"
    parser.add_argument("--model", default=DEFAULT_MODEL, help=as_in_build)
    parser.add_argument("--precision", default="fp32", choices=PRECISIONS, help=as_in_build)
    parser.add_argument("--ray", help=as_in_build)
    parser.add_argument("--version", help=as_in_build)
    parser.add_argument("--skip-bad", action="store_true", help=as_in_build)
    return parser


def _check_before_the_long_work(options: argparse.Namespace) -> None:
    choose_version(options.version)
    if options.data and not options.data.expanduser().is_dir():
        raise dgsplits.DgsplitsError(f"--data {options.data} is not a folder.")
    for official in RELEASES:
        check_out(options.out / official.name)
        check_out(options.out / official.partial_name)
    if not options.ray:
        check_precision(options.precision)
    load_scorer(options.model)


def _score_each(options: argparse.Namespace, folder: Path) -> tuple[Parts, dict[str, str]]:
    """A release of each dataset that works, and why each of the others failed.

    None is kept between runs, so none can be stale. The caches of downloads and embeddings are what resumes.
    """
    parts = {}
    failures = {}
    for name in FOLDERS:
        if options.only and name not in options.only:
            failures[name] = "left out by --only."
            continue
        try:
            parts[name] = _score(name, options, folder / name)
        except Exception as error:  # whatever stops one dataset, the hours that the others need are not lost
            reason = reason_of(error)
            failures[name] = reason or f"{type(error).__name__}: {first_line(error)}"
            logger.error("%s failed: %s", name, failures[name], exc_info=reason is None)
    return parts, failures


def _score(name: str, options: argparse.Namespace, out: Path) -> dgsplits.Release:
    own_copy = options.data and options.data.expanduser() / FOLDERS[name]
    part = dgsplits.build(
        {name: own_copy if own_copy and own_copy.is_dir() else name},
        out,
        model=options.model,
        precision=options.precision,
        ray=options.ray,
        skip_bad=options.skip_bad,
        embeddings=True,
        store_images=False,
    )
    miscount = _miscount(name, part)
    if miscount and name not in options.accept_counts:
        raise dgsplits.DgsplitsError(f"{miscount} If this copy is the right one, add --accept-counts {name}.")
    return part


def _miscount(name: str, part: dgsplits.Release) -> str | None:
    known = known_datasets()[name]
    counts = dict(part.table(name)["domain"].value_counts().rows())
    differences = [
        f"{domain} has {counts.get(domain, 0):,} images, not {known.domains[domain]:,}"
        for domain in known.count_differences(counts)
    ]
    return f"{known.title} differs from its published counts: {'; '.join(differences)}." if differences else None


def _write(official: Official, scored: Parts, out: Path, version: str | None, scratch: Path) -> str:
    """Only a whole and verified release gets the official folder. Gives a line that says what was written."""
    parts = {name: part for name, part in scored.items() if name in official.datasets}
    whole = out / official.name
    partial = out / official.partial_name
    if not parts:
        return f"{whole} was not written."
    miscounts = filter(None, (_miscount(name, part) for name, part in parts.items()))
    description = "\n\n".join([card(official.card).strip(), *miscounts])
    draft = scratch / official.name
    if lacking := ", ".join(official.lacking(parts)):
        notice = f"**Partial: this is not the official release.** It lacks {lacking}."
        _install(official.write(parts, draft, PARTIAL_VERSION, f"{notice}\n\n{description}"), partial)
        return f"{whole} was not written. {partial} lacks {lacking}, and is not for publishing."
    _install(official.write(parts, draft, choose_version(version), description), whole)
    shutil.rmtree(check_out(partial), ignore_errors=True)
    return f"{whole} is whole and verified."


def _install(draft: dgsplits.Release, out: Path) -> None:
    with staged(out) as folder:
        shutil.copytree(draft.folder, folder, dirs_exist_ok=True)
        dgsplits.verify(folder)


def _require_whole(failures: Mapping[str, str]) -> None:
    if failures:
        reasons = "".join(f"\n{name}: {reason}" for name, reason in failures.items())
        raise dgsplits.DgsplitsError(
            f"{len(failures)} of the {len(FOLDERS)} datasets are missing.{reasons}\n"
            "Run the command again to resume. What was fetched and encoded is kept. "
            "Here, copies of your own go in one DomainBed data folder, which you give as --data."
        )


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dgsplits").setLevel(logging.INFO)
    main()
