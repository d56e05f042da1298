"""Read a file as a stream, compressed or not, and refuse one that is cut off or that unpacks without end."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from knowsight.errors import KnowsightError, TooLargeError

MAX_UNPACKED = 64 * 2**30
MAX_RATIO = 200
"""Past its first 32 MB, a file may unpack to this many times its size. The public graphs stay under 30."""
_CODECS: dict[bytes, Callable[[IO[bytes]], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")


class Unpacked(io.RawIOBase):
    """A file's content. `name` is the file's without the compression's suffix."""

    def __init__(self, path: Path, stack: ExitStack, limit: int) -> None:
        self.path = path
        self.name = path.stem if path.suffix.lower() in _SUFFIXES else path.name
        self._file = stack.enter_context(path.open("rb"))
        self._stream: IO[bytes] = self._file
        self._limit, self._count = min(limit, max(32 * 2**20, MAX_RATIO * path.stat().st_size)), 0
        start = self._file.peek(8)
        if path.suffix.lower() == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(self._file))
            members = [item for item in archive.infolist() if not (item.is_dir() or "__MACOSX" in item.filename)]
            if len(members) != 1 or members[0].flag_bits & 1:
                raise KnowsightError(f"{path} must hold one file, without a password: unzip it and name the files")
            self.name, self._stream = Path(members[0].filename).name, stack.enter_context(archive.open(members[0]))
        for magic, codec in _CODECS.items():
            if start.startswith(magic):
                self._stream = stack.enter_context(codec(self._file))
        self.compressed = self._stream is not self._file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(len(buffer))
        except OSError as error:
            if error.errno:
                raise
            raise EOFError(error) from error  # gzip and bz2 report bad data as an OSError without a number
        self._count += len(data)
        if self._count > self._limit:
            raise TooLargeError(f"{self.path} unpacks to more than its limit of {self._limit // 2**20:,} MB")
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def unpacked(path: Path, limit: int = MAX_UNPACKED) -> Iterator[Unpacked]:
    """Open a plain, gzip, bzip2, xz or one-file zip file."""
    if not path.is_file():
        raise KnowsightError(f"there is no file {path}")
    try:
        with ExitStack() as stack:
            yield Unpacked(path, stack, limit)
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        raise KnowsightError(f"{path} is damaged or cut off: download it again ({error})") from error


def read_unpacked(path: Path, limit: int) -> tuple[str, bytes]:
    """The name and the whole content of a file, with any compression undone."""
    with unpacked(path, limit) as file:
        return file.name, file.readall()
