#!/usr/bin/python3 -B
"""What a job on a cluster costs. Run tests/run --all first.

executors  packs from MinIO to MinIO and writes a DataFrame there, with one executor and with two
commit     commits ever more files to a local store, for the driver's time and memory
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from remote import PATIENCE_SECONDS, create, running_minio, spark_command
from subjects import PACKFS, run

from loose import put_many, tar_of  # type: ignore[import]  # isort: skip
from trees import read_files  # type: ignore[import]  # isort: skip

FILES_IN_TASK = 50_000


def count_files(store: str | Path) -> int:
    commits = json.loads(run(PACKFS, "log", store, "--json"))["commits"]
    return sum(int(commit["files"]) for commit in commits)


def compare_executors(work: Path, files: int) -> None:
    (work / "loose").mkdir()
    create(work / "loose", files)
    print("| executors | pack, files a second | write, files a second |\n| --- | --- | --- |")
    with running_minio(work) as minio:
        put_many(minio, "loose", read_files(work / "loose"))
        for executors in 1, 2:
            stores = minio.url(f"stores-{executors}")
            words = [str(executors), str(files), minio.url("loose"), stores]
            command = spark_command("spark_pack.py", work) + words
            rates = json.loads(subprocess.check_output(command, cwd=work, timeout=PATIENCE_SECONDS))
            if [count_files(f"{stores}/{name}-1") for name in rates] != [files, 10 * files]:
                raise RuntimeError("a store has the wrong number of files")
            print(f"| {executors} | {rates['pack']:,.0f} | {rates['write']:,.0f} |")

        job = run(PACKFS, "job", "begin", minio.url("alone")).strip()
        _, cpu, peak = measured(PACKFS, "task", minio.url("loose"), minio.url("alone"), job)
        micros = cpu / files * 1e6
        print(f"One task takes {micros:.0f} µs of CPU a file, and {peak} MiB.")


def measured(*command: str | Path, given: bytes = b"") -> tuple[float, float, int]:
    """Seconds, seconds of CPU, and peak MiB, which as `wait` gives it would be this script's."""
    peak = 0
    with tempfile.TemporaryFile() as file:
        file.write(given)
        file.seek(0)
        start, before = time.monotonic(), os.times()
        with subprocess.Popen(command, stdin=file, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                found = re.search(
                    r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
                )
                peak = int(found[1]) >> 10 if found else peak
                time.sleep(0.01)
    if process.returncode != 0:
        raise RuntimeError(f"{command} failed")
    return time.monotonic() - start, sum(os.times()[2:4]) - sum(before[2:4]), peak


def measure_commits(work: Path, most_files: int) -> None:
    tar = tar_of({f"000000999999/{i // 1000}/{i:08}.json": b"%d" % i for i in range(FILES_IN_TASK)})
    print("| files | seconds | µs a file | peak MiB |\n| --- | --- | --- | --- |")
    for files in most_files // 100, most_files // 10, most_files:
        store, tasks = work / f"store-{files}", files // FILES_IN_TASK
        job = run(PACKFS, "job", "begin", store).strip()
        receipts = b"".join(
            # The digits keep their sum, and so each header its checksum.
            subprocess.check_output(
                [PACKFS, "task", "-", store, job],
                input=tar.replace(b"000000999999/", b"%06d%06d/" % (task, 999_999 - task)),
            )
            for task in range(tasks)
        )
        words = "job", "commit", str(store), job, f"--tasks={tasks}"
        seconds, _, peak = measured(PACKFS, *words, given=receipts)
        if count_files(store) != files:
            raise RuntimeError(f"the store does not have {files} files")
        micros = seconds / files * 1e6
        print(f"| {files:,} | {seconds:.1f} | {micros:.1f} | {peak} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=["executors", "commit"])
    parser.add_argument("--files", type=int, help="default: 20,000, or 5 million to commit")
    parser.add_argument("--directory", default="/var/tmp", help="where the data goes")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.directory) as work:
        if arguments.benchmark == "executors":
            compare_executors(Path(work).resolve(), arguments.files or 20_000)
        else:
            measure_commits(Path(work).resolve(), arguments.files or 5_000_000)


if __name__ == "__main__":
    main()
