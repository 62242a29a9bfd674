"""Unpack a zip or tar file, writing nothing but plain files inside the destination."""

import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import IO

from dgsplits.errors import DgsplitsError, first_line

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_UTF8_NAMES = 0x800


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def unpack(archive: Path, destination: Path) -> None:
    try:
        if tarfile.is_tarfile(archive):  # tar first: one that ends with a zip file also passes for a zip
            _unpack_tar(archive, destination)
        else:
            _unpack_zip(archive, destination)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
        raise DgsplitsError(f"{archive} is damaged or not a zip or tar file: {first_line(error)}.") from error


def _unpack_zip(archive: Path, destination: Path) -> None:
    with zipfile.ZipFile(archive) as bundle:
        members = bundle.infolist()
        _check_room(archive, destination, sum(member.file_size for member in members))
        for member in members:
            if member.is_dir():
                if member.filename != "/":
                    _target(archive, destination, _zip_name(member)).mkdir(parents=True, exist_ok=True)
                continue
            with bundle.open(member) as content:
                _write(content, _target(archive, destination, _zip_name(member)))


def _zip_name(member: zipfile.ZipInfo) -> str:
    if member.flag_bits & _UTF8_NAMES:
        return member.filename
    try:  # macOS and Info-ZIP write UTF-8 without saying so
        return member.filename.encode("cp437").decode("utf-8")
    except UnicodeError:
        return member.filename


def _unpack_tar(archive: Path, destination: Path) -> None:
    links = []
    with tarfile.open(archive) as bundle:
        for member in bundle:
            target = _target(archive, destination, member.name)
            if member.issym():
                links.append((target, posixpath.join(posixpath.dirname(member.name), member.linkname)))
            elif member.islnk():
                links.append((target, member.linkname))
            elif member.isdir():  # an empty one may be a domain that was lost
                target.mkdir(parents=True, exist_ok=True)
            elif member.isfile():
                content = bundle.extractfile(member)
                assert content
                _check_room(archive, destination, member.size)
                _write(content, target)
        # tarfile takes a file that was cut between two members for a whole one.
        assert bundle.fileobj
        bundle.fileobj.seek(bundle.offset)
        if bundle.fileobj.read(512) != bytes(512):
            raise tarfile.ReadError("it ends early")
    # Links come last, so that nothing is ever written through one.
    for link, name in links:
        origin = _target(archive, destination, name)
        if not link.parent.resolve().is_relative_to(destination.resolve()):
            raise DgsplitsError(f"{archive} holds a link that leads outside its folder: {link.name!r}.")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(origin.absolute())


def _target(archive: Path, destination: Path, name: str) -> Path:
    clean = posixpath.normpath(name.replace("\\", "/"))
    if clean.startswith("/") or clean.split("/")[0] == ".." or PureWindowsPath(clean).drive:
        raise DgsplitsError(f"{archive} holds a path that leads outside its folder: {name!r}.")
    return destination / clean


def _check_room(archive: Path, destination: Path, size: int) -> None:
    free = shutil.disk_usage(destination).free
    if size > free:
        raise DgsplitsError(
            f"{archive} unpacks to {size:,} bytes or more, and {free:,} are free. Set DGSPLITS_CACHE to a larger disk."
        )


def _write(content: IO[bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(target, "wb") as file:
        shutil.copyfileobj(content, file)
