"""The bytes of files, out of containers (docs/store-format.md). They are right, or it raises."""

import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate

import xxhash
import zstandard

from .locations import ContainerLine, FileLine, Piece, path_of
from .objects import Objects
from .program import PackfsError

MOST_REQUEST_BYTES = 8 << 20
# Reading through a gap this wide is cheaper than another request.
MOST_GAP_BYTES = 512 << 10
# What Spark's binary type holds.
MOST_FILE_BYTES = 2**31 - 16


def reader_of(objects: Objects, line: ContainerLine, key: str) -> Callable[[int, int], bytes]:
    if not key:
        return partial(objects.read, line["object"])
    # Other stores do without the package that this needs.
    from .encryption import EncryptedObject

    return EncryptedObject(objects, line["object"], line["size"], key).read


class Container:
    """Reads the frames that `pieces` need, joining neighbours into one request."""

    def __init__(
        self, objects: Objects, line: ContainerLine, pieces: list[Piece], key: str
    ) -> None:
        self._read = reader_of(objects, line, key)
        self._name = line["object"]
        table_size = line["seek_table_size"]
        table = self._read(line["size"] - table_size, table_size)
        if xxhash.xxh3_64_hexdigest(table) != line["seek_table_hash"]:
            raise self._damaged("its seek table is bad")
        frames = list(struct.iter_unpack("<III", table[8:-9]))
        self._stored_starts = [0, *accumulate(frame[0] for frame in frames)]
        self._plain_starts = [0, *accumulate(frame[1] for frame in frames)]
        needed: set[int] = set()
        for piece in pieces:
            needed.update(self._frames_of(piece[4], piece[5]))
        self._needed = sorted(needed)
        self._fetched, self._stored = range(0), b""
        self._decoder = zstandard.ZstdDecompressor()
        self._plain_start, self._plain = 0, b""

    def content(self, offset: int, size: int, checksum: str) -> bytes:
        skip = offset - self._plain_start
        if skip < 0 or skip + size > len(self._plain):
            frames = self._frames_of(offset, size)
            self._plain = b"".join(map(self._frame, frames))
            self._plain_start = self._plain_starts[frames[0]]
            skip = offset - self._plain_start
        content = self._plain[skip : skip + size]
        if xxhash.xxh3_64_hexdigest(content) != checksum:
            raise self._damaged(f"it holds the wrong bytes at offset {offset}")
        return content

    def _frames_of(self, offset: int, size: int) -> range:
        starts = self._plain_starts
        return range(bisect_right(starts, offset) - 1, bisect_left(starts, offset + size))

    def _frame(self, index: int) -> bytes:
        if index not in self._fetched:
            self._fetch(index)
        starts = self._stored_starts
        base = starts[self._fetched.start]
        frame = self._stored[starts[index] - base : starts[index + 1] - base]
        plain_size = self._plain_starts[index + 1] - self._plain_starts[index]
        try:
            # Decoding allocates whatever size the frame claims.
            if zstandard.frame_content_size(frame) == plain_size:
                return self._decoder.decompress(frame)
        except zstandard.ZstdError:
            pass
        raise self._damaged(f"the frame at byte {starts[index]} is bad")

    def _fetch(self, first: int) -> None:
        starts = self._stored_starts
        until = first + 1
        for position in range(bisect_right(self._needed, first), len(self._needed)):
            index = self._needed[position]
            gap, total = starts[index] - starts[until], starts[index + 1] - starts[first]
            if gap > MOST_GAP_BYTES or total > MOST_REQUEST_BYTES:
                break
            until = index + 1
        self._stored = self._read(starts[first], starts[until] - starts[first])
        self._fetched = range(first, until)

    def _damaged(self, what: str) -> PackfsError:
        return PackfsError(f"{self._name} is damaged: {what}; run 'packfs check --data'")


def read_files(
    objects: Objects, lines: dict[int, ContainerLine], files: list[FileLine], key: str = ""
) -> Iterator[bytes]:
    """The content of each file in turn. `key` is that of an encrypted store."""
    pieces: dict[int, list[Piece]] = defaultdict(list)
    for file in files:
        if file.get("lost") or file["size"] > MOST_FILE_BYTES:
            cause = "has lost bytes to damage" if file.get("lost") else "is too large for Spark"
            raise PackfsError(f"{path_of(file)} {cause}; leave it out with the option 'exclude'")
        for piece in file["pieces"]:
            pieces[piece[3]].append(piece)
    left = {number: len(each) for number, each in pieces.items()}
    opened: dict[int, Container] = {}

    def read(piece: Piece) -> bytes:
        _, length, skip, number, offset, size, checksum = piece
        if number not in opened:
            opened[number] = Container(objects, lines[number], pieces[number], key)
        left[number] -= 1
        container = opened[number] if left[number] else opened.pop(number)
        if skip + length > size:
            raise PackfsError("the timeline is damaged: a content is too short")
        return container.content(offset, size, checksum)[skip : skip + length]

    for file in files:
        if len(file["pieces"]) == 1 and file["pieces"][0][1] == file["size"]:
            yield read(file["pieces"][0])
            continue
        whole = bytearray(file["size"])
        for piece in sorted(file["pieces"], key=lambda piece: piece[3:5]):
            whole[piece[0] : piece[0] + piece[1]] = read(piece)
        yield bytes(whole)
