"""packfs.h, for ctypes, which lets other threads run during each call."""

import ctypes
import os
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_char_p,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

StrPath = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Patterns = str | Iterable[str] | None

WRITE = NO_FOLLOW = SHUFFLE = NO_REPLACE = 1
POSITION_SIZE = 128
# A packfs_file is this many words of 64 bits: path, data, size, seconds and nanoseconds.
FILE_WORDS = 5


class Time(ctypes.Structure):
    _fields_ = [("seconds", c_int64), ("nanos", c_int64)]

    def ns(self) -> int:
        return int(self.seconds * 10**9 + self.nanos)


class Status(ctypes.Structure):
    _fields_ = [
        *((name, c_uint64) for name in ("ino", "size")),
        *((name, c_uint32) for name in ("mode", "links", "uid", "gid")),
        *((name, Time) for name in ("atime", "mtime", "ctime")),
    ]


class Change(ctypes.Structure):
    _fields_ = [
        ("commit", c_uint64),
        ("time", Time),
        *((name, c_char_p) for name in ("kind", "type", "path", "old_path")),
    ]


class Options(ctypes.Structure):
    def __init__(self, **given: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **given)


class OpenOptions(Options):
    _fields_ = [
        ("size", c_size_t),
        ("flags", c_uint64),
        *((name, c_char_p) for name in ("as_of", "identity", "passphrase")),
    ]


class ScanOptions(Options):
    _fields_ = [
        ("size", c_size_t),
        ("flags", c_uint64),
        *((name, POINTER(c_char_p)) for name in ("include", "exclude")),
        *((name, c_uint64) for name in ("seed", "shard", "shards", "window_bytes")),
    ]


class FeedOptions(Options):
    _fields_ = [
        ("size", c_size_t),
        ("since", c_char_p),
        *((name, POINTER(c_char_p)) for name in ("include", "exclude")),
    ]


VisitEntry = CFUNCTYPE(c_int, c_void_p, c_char_p, POINTER(Status))
VisitChange = CFUNCTYPE(c_int, c_void_p, POINTER(Change))

SIGNATURES: dict[str, tuple[Any, ...]] = {
    "version": (c_char_p,),
    "error": (c_char_p,),
    "open": (c_int, c_char_p, POINTER(OpenOptions), POINTER(c_void_p)),
    "close": (None, c_void_p),
    "position": (c_int, c_void_p, c_char_p),
    "stat": (c_int, c_void_p, c_char_p, c_uint64, POINTER(Status)),
    "list": (c_int, c_void_p, c_char_p, VisitEntry, c_void_p),
    "read": (c_int, c_void_p, c_char_p, c_uint64, c_uint64, POINTER(c_void_p), POINTER(c_size_t)),
    "free": (None, c_void_p),
    "scan_open": (c_int, c_void_p, c_char_p, POINTER(ScanOptions), POINTER(c_void_p)),
    "scan_next": (c_int, c_void_p, POINTER(c_void_p), POINTER(c_size_t)),
    "scan_close": (None, c_void_p),
    "put": (c_int, c_void_p, c_void_p, c_size_t, c_uint64),
    "remove": (c_int, c_void_p, POINTER(c_char_p), c_size_t),
    "changes": (c_int, c_void_p, c_char_p, POINTER(FeedOptions), VisitChange, c_void_p),
}

if ctypes.sizeof(c_void_p) != 8:
    raise ImportError("packfs needs a 64-bit Python")
lib = ctypes.CDLL(str(Path(__file__).with_name("libpackfs.so")))
for _name, (_result, *_arguments) in SIGNATURES.items():
    _function = getattr(lib, f"packfs_{_name}")
    _function.restype, _function.argtypes = _result, _arguments

VERSION: str = lib.packfs_version().decode()


def check(result: int, path: StrPath | None = None) -> None:
    if result < 0:
        named = [] if path is None else [os.fspath(path)]
        raise OSError(-result, lib.packfs_error().decode(errors="backslashreplace"), *named)


def encode(path: StrPath) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError(f"embedded null byte in {path!r}")
    return encoded


def encode_optional(text: StrPath | int | None) -> bytes | None:
    if isinstance(text, int):
        return b"commit:%d" % text
    return None if text is None else encode(text)


def texts(given: Iterable[StrPath] | str | None) -> "ctypes.Array[c_char_p]":
    """With a NULL at the end."""
    each = [given] if isinstance(given, str | bytes) else given or []
    encoded = [*map(encode, each), None]
    return (c_char_p * len(encoded))(*encoded)


def bytes_at(address: int | None, size: int) -> bytes:
    """Unlike ctypes.string_at, of any size."""
    return (ctypes.c_char * size).from_address(address or 0).raw if size else b""


def visit_all(
    prototype: Any, call: Callable[[Any], int], visit: Callable[..., bool], path: StrPath
) -> None:
    """`visit` returns whether to stop. ctypes would swallow what it raises, and go on."""
    raised: list[BaseException] = []

    def guarded(_context: object, *arguments: object) -> bool:
        try:
            return visit(*arguments)
        except BaseException as error:
            raised.append(error)
            return True

    # On the main thread, a signal's handler could raise outside the guard.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: check(call(prototype(guarded)), path)).result()
    if raised:
        raise raised[0]


class Handle:
    """A pointer of the library's, which is closed once nobody uses it. A forked child leaves it."""

    def __init__(self, pointer: c_void_p, close: Callable[[c_void_p], None]) -> None:
        self._as_parameter_ = pointer
        self._pid = pid = os.getpid()
        weakref.finalize(self, lambda: os.getpid() == pid and close(pointer)).atexit = False

    @property
    def is_inherited(self) -> bool:
        return self._pid != os.getpid()
