"""The bytes or the text of a file that a user wrote."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from dgsplits.errors import DgsplitsError

MAX_TABLE_BYTES = 2 * 2**30
_COMPRESSIONS: dict[str, tuple[bytes, Callable[[io.BytesIO], Any]]] = {
    "gzip": (b"\x1f\x8b", gzip.open),
    "bzip2": (b"BZh", bz2.open),
    "xz": (b"\xfd7zXZ\0", lzma.open),
}
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_STATISTICS_PACKAGES = {".dta": "Stata", ".sav": "SPSS", ".zsav": "SPSS", ".sas7bdat": "SAS", ".xpt": "SAS"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_SAVED_OBJECTS = {
    "a checkpoint or saved tensors": (".pt", ".pth", ".pth.tar", ".ckpt", ".safetensors", ".bin", ".keras", ".onnx"),
    "a checkpoint or other pickled objects": (".pkl", ".pickle", ".joblib", ".pdparams"),
    "a checkpoint or other HDF5 data": (".h5", ".hdf5"),
    "NumPy's arrays": (".npy", ".npz"),
    "R's objects": (".rds", ".rdata", ".rda"),
    "MATLAB's variables": (".mat",),
    "Julia's objects": (".jld", ".jld2"),
}


def read_text(path: Path) -> str:
    return to_text(read_bytes(path))


def format_suffix(path: Path) -> str:
    """`.csv` for `labels.CSV.gz`."""
    name = Path(path.name.lower())
    return Path(name.stem).suffix if name.suffix in (".gz", ".bz2", ".xz", ".zst") else name.suffix


def refuse_statistics_file(path: Path) -> None:
    if package := _STATISTICS_PACKAGES.get(format_suffix(path)):
        raise DgsplitsError(f"{path} is in {package}'s own format, which is not read. Export the table as CSV.")


def read_bytes(path: Path) -> bytes:
    if not path.exists():
        raise DgsplitsError(f"There is no file or folder {path}. Check the path.")
    if path.is_dir():
        raise DgsplitsError(f"{path} is not a file.")
    refuse_statistics_file(path)
    for kind, suffixes in _SAVED_OBJECTS.items():
        if path.name.lower().endswith(suffixes):
            raise DgsplitsError(
                f"{path} holds {kind}, not a table or text. Write what is asked for, such as a model's predictions, "
                "to a CSV file with a header."
            )
    too_large = DgsplitsError(f"{path} is over the limit of {MAX_TABLE_BYTES // 2**30} GiB for a table.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise too_large
    data = _decompressed(path, path.read_bytes())
    if len(data) > MAX_TABLE_BYTES:
        raise too_large
    if data.startswith(_WORKBOOKS):
        raise DgsplitsError(f"{path} is a workbook, checkpoint or archive, not a table. Save the rows as CSV.")
    return data


def _decompressed(path: Path, data: bytes) -> bytes:
    if data.startswith(_ZSTANDARD):
        raise DgsplitsError(f"{path} is compressed with Zstandard, which is not read. Unpack it with unzstd.")
    for kind, (signature, open_stream) in _COMPRESSIONS.items():
        if data.startswith(signature):
            try:
                return open_stream(io.BytesIO(data)).read(MAX_TABLE_BYTES + 1)
            except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
                raise DgsplitsError(f"{path} is a damaged {kind} file ({error}).") from error
    return data


def to_text(data: bytes) -> str:
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
