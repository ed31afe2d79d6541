#!/usr/bin/python3 -B
"""How long a writer waits when a mount's worker is killed or replaced. Run tests/run first."""

import argparse
import json
import os
import random
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from subjects import PACKFS, client, client_command, run

WRITTEN = 300_000  # more than a writer gets through before it is killed


def pause_after_kill(tree: Path) -> float:
    worker = json.loads(run(PACKFS, "status", tree, "--json"))["worker_pid"]
    start = time.monotonic()
    os.kill(worker, signal.SIGKILL)
    os.statvfs(tree)
    return time.monotonic() - start


def pause_of_restart(tree: Path) -> float:
    longest = 0.0
    with subprocess.Popen([PACKFS, "restart", tree], stdout=subprocess.DEVNULL) as restart:
        while restart.poll() is None:
            start = time.monotonic()
            os.statvfs(tree)
            longest = max(longest, time.monotonic() - start)
            time.sleep(0.002)
    if restart.returncode != 0:
        raise RuntimeError("the restart failed")
    return longest


def measure(tree: Path, files: int, repeats: int) -> None:
    (tree / "old").mkdir()
    client("create", tree / "old", files=files)
    run(PACKFS, "flush", tree)
    print("| seconds | median | most |\n| --- | --- | --- |")
    for busy in False, True:
        for work in pause_after_kill, pause_of_restart:
            pauses = []
            for _ in range(repeats):
                directory = Path(tempfile.mkdtemp(dir=tree))
                command = client_command("create", directory, files=WRITTEN if busy else 1)
                with subprocess.Popen(command, stdout=subprocess.DEVNULL) as writer:
                    # It makes all its files in memory first.
                    while writer.poll() is None and not any(directory.iterdir()):
                        time.sleep(0.05)
                    time.sleep(random.uniform(1, 5) if busy else 0.1)
                    pauses.append(work(tree))
                    if writer.poll() or (busy and writer.returncode == 0):
                        raise RuntimeError("the writer has failed, or has run out of files")
                    writer.kill()
            name = f"{work.__name__}, {'beside a writer' if busy else 'at rest'}"
            print(f"| {name} | {statistics.median(pauses):.2f} | {max(pauses):.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--directory", default="/var/tmp", help="where the data goes")
    arguments = parser.parse_args()
    random.seed(1)
    with tempfile.TemporaryDirectory(dir=arguments.directory) as work:
        tree = Path(work) / "tree"
        run(PACKFS, "mount", Path(work) / "store", tree)
        try:
            measure(tree, arguments.files, arguments.repeats)
        finally:
            run(PACKFS, "umount", tree)


if __name__ == "__main__":
    main()
