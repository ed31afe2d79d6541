"""What `packfs locate` prints (docs/spark.md), and its division into tasks."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypedDict

import zstandard

from .program import PackfsError

VERSION = 1


class StoreLine(TypedDict, total=False):
    version: int
    store: str
    commit: int
    bucket_url: str
    region: str


class ContainerLine(TypedDict):
    id: int
    object: str
    size: int
    seek_table_size: int
    seek_table_hash: str


# Offset in the file, length and skip; then the content's container, offset, size and hash.
Piece = tuple[int, int, int, int, int, int, str]


class FileLine(TypedDict, total=False):
    path: str
    path_hex: str
    size: int
    mtime: int
    mtime_nanos: int
    pieces: list[Piece]
    lost: bool


def path_of(file: FileLine) -> str:
    if "path_hex" in file:
        return bytes.fromhex(file["path_hex"]).decode(errors="backslashreplace")
    return file["path"]


@dataclass
class Task:
    """The files that start in one container."""

    store: StoreLine
    containers: dict[int, ContainerLine]
    packed_lines: bytes = field(repr=False)

    def files(self) -> list[FileLine]:
        """In the order of their bytes."""
        files: list[FileLine] = json.loads(zstandard.decompress(self.packed_lines))
        return sorted(files, key=lambda file: file["pieces"][0][4] if file["pieces"] else 0)


def plan(lines: Iterable[bytes], keep: Callable[[FileLine], bool]) -> list[Task]:
    """At least one task. Files with no stored bytes join the first."""
    store = StoreLine()
    containers: dict[int, ContainerLine] = {}
    groups: dict[int, list[bytes]] = defaultdict(list)
    needs: dict[int, set[int]] = defaultdict(set)
    unplaced: list[bytes] = []
    for line in lines:
        record = json.loads(line.decode())
        if record["type"] == "store":
            store = record
            if store["version"] != VERSION:
                raise PackfsError("packfs and pyspark-packfs do not match; upgrade the older one")
        elif record["type"] == "container":
            containers[record["id"]] = record
        elif not keep(record):
            continue
        elif pieces := record["pieces"]:
            first = pieces[0][3]
            groups[first].append(line)
            for piece in pieces:
                needs[first].add(piece[3])
        else:
            unplaced.append(line)
    groups[min(groups, default=0)] += unplaced
    return [
        Task(
            store,
            {needed: containers[needed] for needed in needs[first]},
            zstandard.compress(b"[%b]" % b",".join(group), level=1),
        )
        for first, group in groups.items()
    ]
