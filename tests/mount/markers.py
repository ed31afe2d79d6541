"""Looks for a text in stored bytes, raw and decoded."""

import ctypes
import os
from pathlib import Path

ZSTD = ctypes.CDLL("libzstd.so.1")
for name in "findFrameCompressedSize", "getFrameContentSize", "decompress":
    getattr(ZSTD, f"ZSTD_{name}").restype = ctypes.c_ssize_t
MAGIC = b"\x28\xb5\x2f\xfd"


def frames_in(data):
    at = -1
    while (at := data.find(MAGIC, at + 1)) >= 0:
        rest = data[at : at + (1 << 20)]
        stored = ZSTD.ZSTD_findFrameCompressedSize(rest, ctypes.c_size_t(len(rest)))
        size = ZSTD.ZSTD_getFrameContentSize(rest, ctypes.c_size_t(len(rest)))
        if stored > 0 and 0 < size < 1 << 26:
            plain = ctypes.create_string_buffer(size)
            ZSTD.ZSTD_decompress(plain, ctypes.c_size_t(size), rest, ctypes.c_size_t(stored))
            yield plain.raw


def holds(data, marker):
    return marker in data or any(holds(plain, marker) for plain in frames_in(data))


def files_holding(marker, *directories):
    files = [path for top in directories for path in Path(top).rglob("*") if path.is_file()]
    return [path for path in files if holds(os.fsencode(path) + path.read_bytes(), marker.encode())]
