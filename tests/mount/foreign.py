"""Archives made byte by byte, and trees that have a bit of everything."""

import hashlib
import io
import os
import socket
import stat
import struct
import tarfile
from pathlib import Path

from commands import run
from trees import noise, write_files

FIXTURES = Path(__file__).parents[1] / "fixtures/hadoop"
MARKER = bytes(range(16))
SYNC = b"\xff\xff\xff\xff" + MARKER


def digests(files):
    return {name: (hashlib.sha256(data).hexdigest(), len(data)) for name, data in files.items()}


def parse_listing(text):
    """Lines of SHA-256, size and name. Of a repeated name the last counts."""
    rows = [line.split("\t") for line in text.splitlines()]
    return {name: (digest, int(size)) for digest, size, name in rows}


def i32(number):
    return struct.pack(">i", number)


def vint(number):
    if number < 128:
        return bytes([number])
    width = (number.bit_length() + 7) // 8
    return bytes([0x90 - width]) + number.to_bytes(width, "big")


def text(value):
    data = value.encode()
    return vint(len(data)) + data


def sequence_header(codec=None, block=False, key="Text", value="BytesWritable"):
    package = "org.apache.hadoop.io."
    classes = text(package + key) + text(package + value)
    named = text(f"{package}compress.{codec}Codec") if codec else b""
    return b"SEQ\6" + classes + bytes([bool(codec), block]) + named + i32(0) + MARKER


def sequence_record(key, value):
    return i32(len(key) + len(value)) + i32(len(key)) + key + value


def sequence_file(files, codec=None, compress=bytes, block=False):
    keys = [text(name) for name in files]
    values = [i32(len(data)) + data for data in files.values()]
    if not block:
        return sequence_header(codec) + b"".join(map(sequence_record, keys, map(compress, values)))
    buffers = []
    for column in keys, values:
        buffers += [b"".join(vint(len(each)) for each in column), b"".join(column)]
    stored = b"".join(vint(len(each)) + each for each in map(compress, buffers))
    return sequence_header(codec, block) + SYNC + vint(len(files)) + stored


def member(name, data=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, data


def tar_of(*members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def make_odd_tree(top, sockets=True):
    """Needs root."""
    names = [
        "plain",
        "d/e/deep",
        "new\nline",
        "back\\slash",
        "e\u0301 é 😀",
        "stray\udcff",
        "n" * 255,
    ]
    write_files(top, {name: noise(700, seed) for seed, name in enumerate(names)} | {"empty": b""})
    (top / "large").write_bytes(noise(5 << 20))
    (top / "hollow").mkdir()
    with open(top / "sparse", "wb") as file:
        for offset in 1 << 20, 40 << 20:
            os.pwrite(file.fileno(), noise(4096), offset)
        file.truncate(48 << 20)
    with open(top / "all-hole", "wb") as file:
        file.truncate(1 << 20)
    os.link(top / "plain", top / "d/again")
    os.link(top / "stray\udcff", top / "d/stray\udcfe")
    (top / "link").symlink_to("d/e/deep")
    (top / "dangling").symlink_to("/nowhere/é\udcff")
    os.mkfifo(top / "fifo")
    os.mknod(top / "device", stat.S_IFCHR | 0o640, os.makedev(1, 3))
    if sockets:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(top / "socket"))
    for name, value in {"user.bytes": b"\0\xff\n", "user.empty": b"", "user.a=%41": b"x"}.items():
        os.setxattr(top / "plain", name, value)
    os.setxattr(top, "user.top", b"yes")
    os.setxattr(top / "link", "trusted.link", b"yes", follow_symlinks=False)
    run("setfacl", "-m", "u:1234:rw,u:nobody:r,g:4321:x,g::r", top / "large", top / "d")
    run("setfacl", "-d", "-m", "u:1234:rwx", top / "d")
    os.chown(top / "empty", 3_000_000, 77)
    os.chown(top / "link", 5, 6, follow_symlinks=False)
    (top / "empty").chmod(0o6751)
    (top / "d/e").chmod(0o1555)
    for number, path in enumerate([top, *top.rglob("*")]):
        os.utime(path, ns=(0, 1_600_000_000_123_456_789 + number), follow_symlinks=False)
    os.utime(top / "empty", (0, -86400))
    return top


def assert_same_tree(original, copy):
    options = ["-naHAXci", "--delete", "--modify-window=-1"]
    assert run("rsync", *options, f"{original}/", f"{copy}/").stdout == ""
    for name in "sparse", "all-hole":
        assert (copy / name).stat().st_blocks * 512 < 1 << 19, f"{name} has lost its holes"
