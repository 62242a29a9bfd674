"""Unpack a zip or tar file, writing nothing but plain files inside the destination."""

import logging
import lzma
import posixpath
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import IO

from dgsplits.errors import DgsplitsError, examples, first_line

logger = logging.getLogger(__name__)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_DEFLATE64 = 9
_ENCRYPTED = 0x1
_UTF8_NAMES = 0x800
_UNPACK_IT = "Unpack it with another program, such as 7-Zip, and give the folder."


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(ARCHIVE_SUFFIXES)


def unpack(archive: Path, destination: Path) -> None:
    try:
        if tarfile.is_tarfile(archive):  # tar first: one that ends with a zip file also passes for a zip
            _unpack_tar(archive, destination)
        else:
            _unpack_zip(archive, destination)
    except UnicodeError as error:
        raise DgsplitsError(f"{archive} has file names in another encoding than UTF-8. {_UNPACK_IT}") from error
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, RuntimeError) as error:
        raise DgsplitsError(f"{archive} is damaged or not a zip or tar file: {first_line(error)}.") from error


def _unpack_zip(archive: Path, destination: Path) -> None:
    if archive.with_suffix(".z01").exists():
        raise DgsplitsError(f"{archive} is the last part of a split zip file. {_UNPACK_IT}")
    with zipfile.ZipFile(archive) as bundle:
        members = bundle.infolist()
        _warn_about_legacy_names(archive, members)
        _check_room(archive, destination, sum(member.file_size for member in members))
        for member in members:
            if member.is_dir():
                if member.filename != "/":
                    _target(archive, destination, _zip_name(member)).mkdir(parents=True, exist_ok=True)
                continue
            with _open_member(archive, bundle, member) as content:
                _write(content, _target(archive, destination, _zip_name(member)))


def _open_member(archive: Path, bundle: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if member.flag_bits & _ENCRYPTED:
        raise DgsplitsError(f"{archive} is locked with a password. {_UNPACK_IT}")
    try:
        return bundle.open(member)
    except NotImplementedError as error:  # Windows uses Deflate64 above 2 GB
        method = "Deflate64" if member.compress_type == _DEFLATE64 else f"method {member.compress_type}"
        raise DgsplitsError(f"{archive} is compressed with {method}, which Python lacks. {_UNPACK_IT}") from error


def _warn_about_legacy_names(archive: Path, members: list[zipfile.ZipInfo]) -> None:
    """Such a file does not say which code page its names are in."""
    guessed = [member.filename for member in members if _utf8_name(member) is None]
    if guessed:
        logger.warning(
            "%s has %s name(s) in a legacy encoding, read as Western European: %s. If they are garbled, unpack it "
            "with the right one, such as gbk, cp932 or cp866, and give the folder: "
            "python -m zipfile --metadata-encoding gbk -e ARCHIVE FOLDER",
            archive,
            f"{len(guessed):,}",
            examples(guessed, 2),
        )


def _zip_name(member: zipfile.ZipInfo) -> str:
    return _utf8_name(member) or member.filename


def _utf8_name(member: zipfile.ZipInfo) -> str | None:
    if member.flag_bits & _UTF8_NAMES:
        return member.filename
    try:  # macOS and Info-ZIP write UTF-8 without saying so
        return member.filename.encode("cp437").decode("utf-8")
    except UnicodeEncodeError:  # zipfile found the name in an extra field
        return member.filename
    except UnicodeDecodeError:
        return None


def _unpack_tar(archive: Path, destination: Path) -> None:
    links = []
    with tarfile.open(archive, encoding="utf-8") as bundle:
        for member in bundle:
            member.name.encode()  # fails for a name that was not UTF-8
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
    # Links come last, so that nothing is written through one. tarfile's `data` filter can be bypassed (CVE-2025-4517).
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
