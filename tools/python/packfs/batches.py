"""Many files at a time, on their way out of the library or into it."""

import ctypes
import os
from array import array
from collections.abc import Iterable, Iterator
from ctypes import byref, c_size_t, c_void_p
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from .native import FILE_WORDS, Handle, StrPath, bytes_at, check, encode, lib

if TYPE_CHECKING:
    import pyarrow

Bytes = bytes | bytearray | memoryview

# What one call of the library writes. A file counts for what Python holds for it, too.
PORTION_BYTES = 128 << 20
FILE_COST_BYTES = 256


class Scanned:
    """One batch of a scan, copied out of the library's memory."""

    def __init__(self, address: int | None, count: int) -> None:
        self._words = memoryview(bytes_at(address, 8 * FILE_WORDS * count)).cast("q")
        first_path, first_data = self._words[:2]
        last_path = self._words[-FILE_WORDS]
        self._paths = bytes_at(first_path, last_path - first_path) + ctypes.string_at(last_path)
        self._ends = [0, *accumulate(self._column(2))]
        self._data = bytes_at(first_data, self._ends[-1])

    def _column(self, word: int) -> list[int]:
        return self._words[word::FILE_WORDS].tolist()

    def pairs(self) -> Iterator[tuple[str, bytes]]:
        data = self._data
        contents = [data[start:end] for start, end in pairwise(self._ends)]
        return zip(os.fsdecode(self._paths).split("\0"), contents, strict=True)

    def arrow(self, schema: "pyarrow.Schema") -> "pyarrow.RecordBatch":
        import pyarrow

        paths: list[bytes] | list[str] = self._paths.split(b"\0")
        if schema.field("path").type == pyarrow.string():
            paths = self._paths.decode(errors="backslashreplace").split("\0")
        times = zip(self._column(3), self._column(4), strict=True)
        micros = [seconds * 10**6 + nanos // 1000 for seconds, nanos in times]
        buffers = [None, pyarrow.py_buffer(array("q", self._ends)), pyarrow.py_buffer(self._data)]
        contents = pyarrow.Array.from_buffers(pyarrow.large_binary(), len(paths), buffers)
        return pyarrow.record_batch([paths, micros, self._column(2), contents], schema=schema)


def arrow_schema(binary_paths: bool) -> "pyarrow.Schema":
    import pyarrow

    return pyarrow.schema(
        {
            "path": pyarrow.binary() if binary_paths else pyarrow.string(),
            "time": pyarrow.timestamp("us", "UTC"),
            "size": pyarrow.int64(),
            "content": pyarrow.large_binary(),
        }
    )


def scanned(scan: Handle) -> Iterator[Scanned]:
    files, count = c_void_p(), c_size_t()
    while True:
        if scan.is_inherited:
            raise RuntimeError("a scan cannot go on after a fork; begin it in the child")
        check(lib.packfs_scan_next(scan, byref(files), byref(count)))
        if not count.value:
            return
        yield Scanned(files.value, count.value)


def portions(files: Iterable[tuple[StrPath, Bytes]]) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Paths and contents. A buffer is copied at once, as its owner may reuse it for the next."""
    paths: list[bytes] = []
    contents: list[bytes] = []
    room = PORTION_BYTES
    for path, data in files:
        paths.append(encode(path))
        contents.append(content := data if type(data) is bytes else memoryview(data).tobytes())
        room -= len(content) + FILE_COST_BYTES
        if room <= 0:
            yield paths, contents
            paths, contents, room = [], [], PORTION_BYTES
    if paths:
        yield paths, contents


def put(store: Handle, paths: list[bytes], contents: list[bytes], flags: int) -> None:
    count = len(paths)
    words = array("q", bytes(8 * FILE_WORDS * count))
    for word, column in enumerate((paths, contents)):
        pointers = (ctypes.c_char_p * count)()
        pointers[:] = column  # type: ignore[assignment]
        words[word::FILE_WORDS] = array("q", bytes(pointers))
    words[2::FILE_WORDS] = array("q", map(len, contents))
    check(lib.packfs_put(store, words.buffer_info()[0], count, flags))
