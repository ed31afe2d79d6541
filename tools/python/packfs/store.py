"""An open store."""

import copy
import ctypes
import operator
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from ctypes import byref, c_size_t, c_void_p
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from . import native
from .batches import Bytes, Scanned, arrow_schema, portions, put, scanned
from .native import Handle, Patterns, StrPath, check, encode, encode_optional, lib, texts

if TYPE_CHECKING:
    import pyarrow

# A commit, a moment, or text: a snapshot, a position, or a time like "2h ago".
When = int | datetime | str

CHANGES_AT_ONCE = 10_000


class Status(NamedTuple):
    """As os.stat_result. The size of a directory is the number of its entries."""

    st_mode: int
    st_ino: int
    st_nlink: int
    st_uid: int
    st_gid: int
    st_size: int
    st_atime_ns: int
    st_mtime_ns: int
    st_ctime_ns: int

    @property
    def st_mtime(self) -> float:
        return self.st_mtime_ns / 1e9

    def is_dir(self) -> bool:
        return stat.S_ISDIR(self.st_mode)

    def is_file(self) -> bool:
        return stat.S_ISREG(self.st_mode)


class Change(NamedTuple):
    commit: int
    time_ns: int
    kind: Literal["created", "modified", "renamed", "deleted"]
    type: Literal["file", "directory", "symlink", "other"]
    path: str
    old_path: str | None


def status_of(found: native.Status) -> Status:
    times = found.atime.ns(), found.mtime.ns(), found.ctime.ns()
    return Status(found.mode, found.ino, found.links, found.uid, found.gid, found.size, *times)


def encode_when(when: When | None) -> bytes | None:
    if isinstance(when, datetime):
        when = "time:" + when.astimezone().isoformat()
    return encode_optional(when)


def count(name: str, value: int) -> int:
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"{name} cannot be {value}")
    return operator.index(value)


class Store:
    """One state of a store's tree, which only `refresh` and its own changes move on.

    Threads may share it. A pickled or forked copy of a reader shows the same state, and one of a
    writer the newest. Paths are from the root of the tree, and are decoded as by os.fsdecode.
    """

    def __init__(
        self,
        target: StrPath,
        mode: Literal["r", "w"] = "r",
        *,
        as_of: When | None = None,
        identity: StrPath | None = None,
        passphrase: str | None = None,
    ) -> None:
        if mode not in ("r", "w"):
            raise ValueError(f"the mode is 'r' or 'w', not {mode!r}")
        # A copy may be opened in another working directory.
        name = os.fsdecode(target).removeprefix("file://")
        self.target = os.path.join(os.getcwd(), name) if name and "://" not in name else name
        self.mode = mode
        if identity is not None and os.path.exists(identity):
            identity = os.path.abspath(identity)
        self._keys = {
            "identity": encode_optional(identity),
            "passphrase": encode_optional(passphrase),
        }
        self._as_of = encode_when(as_of)
        self._closed = False
        self._handle: Handle | None = None
        self.refresh()

    def refresh(self) -> None:
        """Moves on to the newest state, or to what `as_of` means now."""
        self._position = self._as_of
        self._handle = None
        if self.mode == "r":
            self._position = self.position.encode()
        self._open()

    def _open(self) -> Handle:
        if self._closed:
            raise ValueError("the store is closed")
        handle = self._handle
        if handle is None or handle.is_inherited:
            flags = native.WRITE * (self.mode == "w")
            options = native.OpenOptions(flags=flags, as_of=self._position, **self._keys)
            pointer = c_void_p()
            check(lib.packfs_open(encode(self.target), options, byref(pointer)), self.target)
            handle = self._handle = Handle(pointer, lib.packfs_close)
        return handle

    def frozen(self) -> "Store":
        """A reader of the state that this shows now."""
        reader = copy.copy(self)
        reader.mode = "r"
        reader._as_of = reader._position = self.position.encode()
        return reader

    def close(self) -> None:
        """Scans that have begun may go on."""
        self._closed, self._handle = True, None

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_handle": None}

    def __repr__(self) -> str:
        return f"packfs.open({self.target!r}, {self.mode!r})"

    @property
    def position(self) -> str:
        """Names the state that it shows, for `as_of` and `since`."""
        text = ctypes.create_string_buffer(native.POSITION_SIZE)
        check(lib.packfs_position(self._open(), text))
        return text.value.decode()

    def stat(self, path: StrPath, *, follow_symlinks: bool = True) -> Status:
        found, flags = native.Status(), native.NO_FOLLOW * (not follow_symlinks)
        check(lib.packfs_stat(self._open(), encode(path), flags, found), path)
        return status_of(found)

    def exists(self, path: StrPath) -> bool:
        try:
            self.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def list(self, path: StrPath = "") -> dict[str, Status]:
        """The entries of a directory by their names, oldest first."""
        entries: dict[str, Status] = {}

        def add(name: bytes, found: "ctypes._Pointer[native.Status]") -> bool:
            entries[os.fsdecode(name)] = status_of(found.contents)
            return False

        def call(visit: object) -> Any:
            return lib.packfs_list(self._open(), encode(path), visit, None)

        native.visit_all(native.VisitEntry, call, add, path)
        return entries

    def read(self, path: StrPath, offset: int = 0, size: int | None = None) -> bytes:
        span = count("offset", offset), 2**64 - 1 if size is None else count("size", size)
        data, got = c_void_p(), c_size_t()
        check(lib.packfs_read(self._open(), encode(path), *span, byref(data), byref(got)), path)
        try:
            return native.bytes_at(data.value, got.value)
        finally:
            lib.packfs_free(data)

    def scan(
        self,
        path: StrPath = "",
        *,
        glob: Patterns = None,
        exclude: Patterns = None,
        shuffle: int | None = None,
        shard: tuple[int, int] = (0, 1),
        window: int | None = None,
    ) -> Iterator[tuple[str, bytes]]:
        """The path and the bytes of each regular file at and below `path`, in stored order.

        `shuffle` is a seed, `shard` is (which, of how many), and `window` is the bytes of memory
        within which a shuffle mixes.
        """
        each = self._scan(path, glob, exclude, shuffle, shard, window)
        return chain.from_iterable(map(Scanned.pairs, each))

    def batches(
        self,
        path: StrPath = "",
        *,
        glob: Patterns = None,
        exclude: Patterns = None,
        shuffle: int | None = None,
        shard: tuple[int, int] = (0, 1),
        window: int | None = None,
        binary_paths: bool = False,
    ) -> "pyarrow.RecordBatchReader":
        """A scan as Arrow batches of path, time, size and content.

        A byte of a path that is not UTF-8 shows as \\xff, unless `binary_paths`.
        """
        import pyarrow

        schema = arrow_schema(binary_paths)
        each = self._scan(path, glob, exclude, shuffle, shard, window)
        return pyarrow.RecordBatchReader.from_batches(schema, (one.arrow(schema) for one in each))

    def _scan(
        self,
        path: StrPath,
        glob: Patterns,
        exclude: Patterns,
        shuffle: int | None,
        shard: tuple[int, int],
        window: int | None,
    ) -> Iterator[Scanned]:
        if isinstance(shuffle, bool):
            raise TypeError("shuffle is a seed, such as 7, or None for the stored order")
        which, shards = shard
        if not 0 <= which < shards:
            raise ValueError(f"shard is (which, of how many) and counts from 0, so not {shard}")
        options = native.ScanOptions(
            flags=native.SHUFFLE * (shuffle is not None),
            include=texts(glob),
            exclude=texts(exclude),
            seed=operator.index(shuffle or 0),
            shard=count("shard", which),
            shards=count("shard", shards),
            window_bytes=count("window", window or 0),
        )
        scan = c_void_p()
        check(lib.packfs_scan_open(self._open(), encode(path), options, byref(scan)), path)
        return scanned(Handle(scan, lib.packfs_scan_close))

    def put_many(
        self,
        files: Iterable[tuple[StrPath, Bytes]] | Mapping[str, Bytes],
        *,
        replace: bool = True,
    ) -> None:
        """Writes files, which are durable when it returns. If it raises, some may be written.

        None is ever there in part. A path that ends in a slash is a directory.
        """
        for paths, contents in portions(files.items() if isinstance(files, Mapping) else files):
            put(self._open(), paths, contents, native.NO_REPLACE * (not replace))

    def remove(self, *paths: StrPath) -> None:
        """Deletes files and whole trees, all or none."""
        check(lib.packfs_remove(self._open(), texts(paths), len(paths)))

    def changes(
        self,
        path: StrPath = "",
        *,
        since: When | None = None,
        glob: Patterns = None,
        exclude: Patterns = None,
    ) -> Iterator[Change]:
        """What has happened at and below `path` after `since`, up to the state that it shows."""
        store = self._open()
        options = native.FeedOptions(
            since=encode_when(since), include=texts(glob), exclude=texts(exclude)
        )
        some: list[Change] = []

        def add(given: "ctypes._Pointer[native.Change]") -> bool:
            each = given.contents
            if len(some) >= CHANGES_AT_ONCE and each.commit != some[-1].commit:
                return True
            kinds = each.kind.decode(), each.type.decode()
            paths = os.fsdecode(each.path), os.fsdecode(each.old_path) or None
            some.append(Change(each.commit, each.time.ns(), *kinds, *paths))
            return False

        def call(visit: object) -> Any:
            return lib.packfs_changes(store, encode(path), options, visit, None)

        while True:
            if store.is_inherited:
                raise RuntimeError("reading the feed cannot go on after a fork")
            native.visit_all(native.VisitChange, call, add, path)
            yield from some
            if len(some) < CHANGES_AT_ONCE:
                return
            options.since = encode_when(some[-1].commit)
            some.clear()


def open(
    target: StrPath,
    mode: Literal["r", "w"] = "r",
    *,
    as_of: When | None = None,
    identity: StrPath | None = None,
    passphrase: str | None = None,
) -> Store:
    """Opens a store by its directory, URL or mountpoint. The mode "w" makes one if there is none.

    `identity` is an age identity, or a file with one.
    """
    return Store(target, mode, as_of=as_of, identity=identity, passphrase=passphrase)
