"""A content-addressed store of small results, safe to share between processes and to kill."""

import logging
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

from dgsplits._utils.files import cache_dir, json_digest
from dgsplits._utils.workers import chunks
from dgsplits.errors import DgsplitsError

logger = logging.getLogger(__name__)
T = TypeVar("T")
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")


class Cache:
    """One SQLite file per `identity`, which must hold everything but the key that a value depends on."""

    def __init__(self, kind: str, identity: Any) -> None:
        self.path = cache_dir(kind) / f"{json_digest(identity)[:32]}.sqlite"

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The intact entries among `keys`. A damaged one counts as absent."""

        def read(database: sqlite3.Connection) -> dict[str, bytes]:
            found = {}
            for some in chunks(keys, 500):
                query = f"SELECT key, value, crc FROM entries WHERE key IN ({','.join('?' * len(some))})"
                for key, value, crc in database.execute(query, some):
                    if isinstance(value, bytes) and crc == _checksum(key, value):
                        found[key] = value
            return found

        return self._transact(read)

    def put(self, entries: Mapping[str, bytes]) -> None:
        rows = [(key, value, _checksum(key, value)) for key, value in entries.items()]
        self._transact(lambda database: database.executemany("REPLACE INTO entries VALUES (?, ?, ?)", rows))

    def remove(self, keys: Iterable[str]) -> None:
        rows = [(key,) for key in keys]
        self._transact(lambda database: database.executemany("DELETE FROM entries WHERE key = ?", rows))

    def _transact(self, action: Callable[[sqlite3.Connection], T], may_reset: bool = True) -> T:
        try:
            with suppress(OSError):  # SQLite would make a file that a group cannot write, whatever the umask
                self.path.touch(exist_ok=False)
            with closing(sqlite3.connect(self.path, timeout=600)) as database, database:
                # The checksums catch what a power cut could tear, so no write needs to wait for the disk.
                database.execute("PRAGMA synchronous = OFF")
                database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB, crc INT)")
                return action(database)
        except sqlite3.DatabaseError as error:
            is_damaged = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").startswith(_DAMAGE)
            if not (may_reset and is_damaged):
                raise DgsplitsError(
                    f"Cannot use the cache file {self.path}: {error}. Free some space, or set DGSPLITS_CACHE."
                ) from error
        logger.warning("The cache file %s is damaged; its entries will be computed again.", self.path)
        self.path.unlink(missing_ok=True)
        return self._transact(action, may_reset=False)


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key.encode()))
