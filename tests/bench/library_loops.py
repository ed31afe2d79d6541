"""The loops of library.cpp in Python, with its arguments. SOURCE is a store that has the files.

Usage: library_loops.py put|scan|shuffle store|loose DIRECTORY FILES SOURCE
"""

import itertools
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator

import packfs

Files = Iterable[tuple[str, bytes]]


def put_loose(top: str, files: Files) -> None:
    made = ""
    for path, data in files:
        if (directory := path[: path.rfind("/")]) != made:
            os.makedirs(f"{top}/{(made := directory)}", exist_ok=True)
        with open(f"{top}/{path}", "wb", buffering=0) as file:
            file.write(data)


def scan_loose(top: str, paths: list[str]) -> Iterator[tuple[str, bytes]]:
    for path in paths:
        with open(f"{top}/{path}", "rb", buffering=0) as file:
            yield path, file.read()


def main(work: str, kind: str, top: str, count: str, source: str) -> None:
    files = list(itertools.islice(packfs.open(source).scan(), int(count)))
    paths, expected = [path for path, _ in files], sum(len(data) + data[-1] for _, data in files)
    seed = 1 if work == "shuffle" else None
    if seed:
        random.Random(seed).shuffle(paths)
    started = time.monotonic()
    if work != "put":
        read = scan_loose(top, paths) if kind == "loose" else packfs.open(top).scan(shuffle=seed)
        if sum(len(data) + data[-1] for _, data in read) != expected:
            raise SystemExit("the wrong bytes were read")
    elif kind == "store":
        packfs.open(top, "w").put_many(files)
    else:
        put_loose(top, files)
        print(time.monotonic() - started)
        subprocess.check_call(["sync", "-f", top])
    print(time.monotonic() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
