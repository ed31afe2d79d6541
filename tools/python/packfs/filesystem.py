"""packfs:// for fsspec, and so for pandas, DuckDB and pyarrow."""

import errno
import io
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Any, BinaryIO, cast

from fsspec import AbstractFileSystem
from fsspec.spec import AbstractBufferedFile
from fsspec.utils import stringify_path

from .batches import Bytes
from .native import StrPath
from .store import Status, Store, When


def refusal(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def describe(path: str, found: Status) -> dict[str, Any]:
    kind = "directory" if found.is_dir() else "file" if found.is_file() else "other"
    return {
        "name": path,
        "type": kind,
        "size": found.st_size if found.is_file() else 0,
        "mtime": found.st_mtime,
        "mode": found.st_mode,
        "uid": found.st_uid,
        "gid": found.st_gid,
    }


class ReadFile(AbstractBufferedFile):  # type: ignore[misc]
    """It keeps to the state in which it was opened."""

    def __init__(self, fs: AbstractFileSystem, store: Store, path: str, **options: Any) -> None:
        found = store.stat(path)
        if found.is_dir():
            raise refusal(errno.EISDIR, path)
        self._store = store
        super().__init__(fs, path, size=found.st_size, **options)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._store.read(self.path, start, max(0, end - start))


class WrittenFile(io.BytesIO):
    """It is held in memory, and written when it is closed."""

    def __init__(self, fs: "PackfsFileSystem", path: str, mode: str, autocommit: bool) -> None:
        super().__init__()
        self.fs, self.path, self._mode, self._autocommit = fs, path, mode, autocommit
        self._content: bytes | None = None

    @property
    def mode(self) -> str:
        return self._mode

    def close(self) -> None:
        if not self.closed:
            self._content = self.getvalue()
            super().close()
            if self._autocommit:
                self.commit()

    def commit(self) -> None:
        content, self._content = self._content, None
        if content is not None:
            self.fs.put_many([(self.path, content)], replace="x" not in self.mode)

    def discard(self) -> None:
        self._content = None


class PackfsFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """A store's tree, in one state until it writes or `invalidate_cache` is called.

    `store` and the options are those of packfs.open. In a URL, the store may follow two colons, as
    in packfs://events/1.json::/data/store.
    """

    protocol = "packfs"
    root_marker = ""
    # Or a later URL would show an old state.
    cachable = False

    def __init__(
        self,
        store: StrPath | None = None,
        *,
        as_of: When | None = None,
        identity: StrPath | None = None,
        passphrase: str | None = None,
        fo: str | None = None,
        **others: Any,
    ) -> None:
        super().__init__(**others)
        if not (store := store or fo):
            raise ValueError("name the store, as in storage_options={'store': '/data/store'}")
        name = os.fsdecode(store)
        if fo and (scheme := others.get("target_protocol")) not in (None, "file", "local"):
            name = f"{scheme}://{name}"
        self._target = name if "://" in name else os.path.join(os.getcwd(), name)
        self._keys: dict[str, Any] = {"identity": identity, "passphrase": passphrase}
        self._as_of = as_of
        self._shown: Store | None = None

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        return stringify_path(path).removeprefix("packfs://").strip("/")

    @property
    def store(self) -> Store:
        shown = self._shown or Store(self._target, as_of=self._as_of, **self._keys)
        self._shown = shown
        return shown

    def invalidate_cache(self, path: str | None = None) -> None:
        self._shown = None

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        path = self._strip_protocol(path)
        try:
            return describe(path, self.store.stat(path))
        except NotADirectoryError:
            raise refusal(errno.ENOENT, path) from None

    def exists(self, path: str, **_: Any) -> bool:
        """Unlike fsspec's own, it takes no damage or wrong key for an absence."""
        try:
            self.info(path)
        except FileNotFoundError:
            return False
        return True

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        found = [self.info(path)]
        if found[0]["type"] == "directory":
            path = found[0]["name"]
            entries = sorted(self.store.list(path).items())
            found = [self._entry(f"{path}/{name}".lstrip("/"), each) for name, each in entries]
        return found if detail else [each["name"] for each in found]

    def _entry(self, path: str, found: Status) -> dict[str, Any]:
        """A link counts as a file if it leads to one. Entering one could lead round in a circle."""
        if stat.S_ISLNK(found.st_mode):
            with suppress(OSError):
                if (target := self.store.stat(path)).is_file():
                    found = target
        return describe(path, found)

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], timezone.utc)

    def cat_file(
        self, path: str, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        store, path = self.store, self._strip_protocol(path)
        if start is None and end is None:
            return store.read(path)
        span = range(store.stat(path).st_size)[start:end]
        return store.read(path, span.start, len(span))

    def _open(
        self, path: str, mode: str = "rb", autocommit: bool = True, **options: Any
    ) -> BinaryIO:
        if mode == "rb":
            return cast(BinaryIO, ReadFile(self, self.store, path, **options))
        if mode not in ("wb", "xb", "ab"):
            raise ValueError(f"a file cannot be opened with the mode {mode!r}")
        if mode == "xb" and self.exists(path):
            raise refusal(errno.EEXIST, path)
        file = WrittenFile(self, path, mode, autocommit)
        if mode == "ab" and self.exists(path):
            file.write(self.cat_file(path))
        return file

    @contextmanager
    def _writer(self) -> Iterator[Store]:
        try:
            with Store(self._target, "w", as_of=self._as_of, **self._keys) as writer:
                yield writer
        finally:
            self.invalidate_cache()

    def put_many(self, files: Iterable[tuple[str, Bytes]], replace: bool = True) -> None:
        with self._writer() as writer:
            named = ((self._strip_protocol(path), data) for path, data in files)
            writer.put_many(named, replace=replace)

    def pipe(
        self, path: Any, value: Bytes | None = None, mode: str = "overwrite", **_: Any
    ) -> None:
        files = path.items() if isinstance(path, dict) else [(path, value)]
        self.put_many(files, replace=mode != "create")

    pipe_file = pipe

    def put_file(self, lpath: str, rpath: str, *_: Any, mode: str = "overwrite", **__: Any) -> None:
        if os.path.isdir(lpath):
            self.makedirs(rpath, exist_ok=True)
        else:
            self.pipe(rpath, Path(lpath).read_bytes(), mode)

    def cp_file(self, path1: str, path2: str, **_: Any) -> None:
        if self.info(path1)["type"] == "directory":
            self.makedirs(path2, exist_ok=True)
        else:
            self.pipe(path2, self.cat_file(path1))

    def mkdir(self, path: str, create_parents: bool = True, **_: Any) -> None:
        if not create_parents:
            self.info(self._parent(path))
        self.makedirs(path)

    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        path = self._strip_protocol(path)
        if not self.exists(path):
            with self._writer() as writer:
                writer.put_many([(path + "/", b"")])
        elif not exist_ok or not self.isdir(path):
            raise refusal(errno.EEXIST, path)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        """All or none. With `maxdepth`, directories stay."""
        deep = recursive and maxdepth is not None
        paths = self.expand_path(path, recursive=deep, maxdepth=maxdepth)
        if deep:
            paths = [each for each in paths if not self.isdir(each)]
        elif not recursive and (directory := next(filter(self.isdir, paths), None)) is not None:
            raise refusal(errno.EISDIR, directory)
        self._remove(*paths)

    def _remove(self, *paths: str) -> None:
        with self._writer() as writer:
            writer.remove(*paths)

    def rm_file(self, path: str) -> None:
        if self.isdir(path):
            raise refusal(errno.EISDIR, path)
        self._remove(self._strip_protocol(path))

    def rmdir(self, path: str) -> None:
        self.invalidate_cache()
        if self.store.list(path := self._strip_protocol(path)):
            raise refusal(errno.ENOTEMPTY, path)
        self._remove(path)
