"""Usage: python3 tests/support/each_file_alone.py CLANG_FLAG...

Parses each header and source file of the product alone, as a unity build hides a missing include.
Nearly all of that time would go to the same headers again and again. So those that many files name
are precompiled, and a file starts from the largest of them that it includes anyway.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FILES = {
    str(path.relative_to(ROOT))
    for top in ("base", "index", "packer", "fusefs", "tools")
    for pattern in ("*.h", "*.cpp")
    for path in (ROOT / top).rglob(pattern)
}


def named_by(file: str) -> list[str]:
    text = (ROOT / file).read_text() if file in FILES else ""
    return re.findall(r'^#include ["<](.*?)[">]', text, re.MULTILINE)


@cache
def included_by(file: str) -> set[str]:
    return set(named_by(file)).union(*map(included_by, named_by(file)))


def main(flags: list[str]) -> bool:
    uses = Counter(name for file in FILES for name in named_by(file))
    common = {file for file in FILES if uses[file] >= 6}

    def precompiled(header: str) -> str:
        return f"{work}/{header.replace('/', '-')}.pch"

    def fails(file: str) -> bool:
        options = ["-fsyntax-only"]
        if file in common:
            options = ["-fpch-instantiate-templates", "-o", precompiled(file)]
        elif headers := sorted(common & included_by(file)):
            largest = max(headers, key=lambda header: len(included_by(header)))
            options += ["-include-pch", precompiled(largest)]
        return subprocess.call(["clang++", "-w", *flags, *options, str(ROOT / file)]) != 0

    with tempfile.TemporaryDirectory() as work, ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(fails, common)) > 0 or sum(pool.map(fails, FILES - common)) > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
