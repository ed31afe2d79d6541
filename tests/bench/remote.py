#!/usr/bin/python3 -B
"""Three comparisons, with JSON files of about 1 KB. Run tests/run --all first.

land    writes them to MinIO through packfs and through `rclone mount`, upload included
import  takes them from MinIO to a local disk, with `packfs import` and with `rclone copy`
scan    has Spark checksum them, from a local store and as loose files with binaryFile
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from subjects import CLIENT, PACKFS, ROOT, client, run

sys.path.append(str(ROOT / "tests/mount"))

from loose import put_many  # type: ignore[import]  # noqa: E402
from servers import SERVERS, Minio, spark_home  # type: ignore[import]  # noqa: E402
from trees import read_files  # type: ignore[import]  # noqa: E402

PATIENCE_SECONDS = 4 * 3600
RCLONE = SERVERS / "s3/bin/rclone"

Figures = dict[str, float]


def wait_until(condition: Callable[[], bool], daemon: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if daemon.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{daemon.args!r} ended or is stuck")
        time.sleep(0.05)


@contextmanager
def mounted(tree: Path, *command: str | Path) -> Iterator[subprocess.Popen[bytes]]:
    tree.mkdir()
    with subprocess.Popen(command) as daemon:
        try:
            wait_until(tree.is_mount, daemon)
            yield daemon
        finally:
            subprocess.run(["fusermount3", "-uzq", tree], check=False)
            daemon.terminate()


def create(tree: Path, files: int) -> None:
    client("create", tree, files=files)


def land_with_packfs(store: str | Path, work: Path, files: int) -> None:
    with mounted(work / "tree", PACKFS, "mount", store, work / "tree", "-f"):
        create(work / "tree", files)
        run(PACKFS, "umount", work / "tree")


def rclone_remote(minio: Minio, name: str) -> str:
    os.environ["RCLONE_S3_ACCESS_KEY_ID"] = minio.env["AWS_ACCESS_KEY_ID"]
    os.environ["RCLONE_S3_SECRET_ACCESS_KEY"] = minio.env["AWS_SECRET_ACCESS_KEY"]
    return f":s3,provider=Minio,endpoint='{minio.endpoint}':{minio.bucket}/{name}"


@contextmanager
def running_minio(work: Path) -> Iterator[Minio]:
    minio = Minio(work)
    os.environ.update(minio.env, XDG_STATE_HOME=str(work / "state"))
    os.environ.pop("AWS_CA_BUNDLE", None)
    try:
        minio.start()
        yield minio
    finally:
        minio.stop()


def land_with_rclone(minio: Minio, work: Path, files: int, cached: bool) -> None:
    """Its default uploads each file as it is closed; with a cache it uploads behind."""
    remote, socket = rclone_remote(minio, "store"), work / "control"
    options = ["--config=", "--quiet", "--s3-no-check-bucket", f"--cache-dir={work}/cache"]
    options += ["--rc", "--rc-no-auth", f"--rc-addr=unix://{socket}"]
    if cached:
        options += ["--vfs-cache-mode=writes", "--vfs-write-back=1s", "--transfers=16"]

    def uploaded() -> bool:
        time.sleep(0.5)
        reply = run(RCLONE, "rc", "--config=", f"--unix-socket={socket}", "vfs/stats")
        cache = json.loads(reply)["diskCache"]
        return not cache["uploadsInProgress"] and not cache["uploadsQueued"]

    with mounted(work / "tree", RCLONE, "mount", remote, work / "tree", *options) as daemon:
        create(work / "tree", files)
        if cached:
            wait_until(uploaded, daemon)


def land(subject: str, work: Path, files: int) -> Figures:
    with running_minio(work) as minio:
        before, start = minio.requests(), time.monotonic()
        if subject == "packfs":
            land_with_packfs(minio.url("store"), work, files)
        else:
            land_with_rclone(minio, work, files, cached="cache" in subject)
        seconds, requests = time.monotonic() - start, minio.requests() - before
        landed = objects = len(minio.objects("store"))
        if subject == "packfs":
            os.environ["XDG_STATE_HOME"] = str(work / "empty-state")
            landed = run(PACKFS, "locate", minio.url("store")).count('"type":"file"')
        if landed != files:
            raise RuntimeError(f"{subject} landed {landed} of {files} files")
        return {"seconds": seconds, "requests": requests, "objects": objects}


def compare_landing(work: Path, files: int, repeats: int) -> dict[str, list[Figures]]:
    runs: dict[str, list[Figures]] = {"packfs": [], "rclone": [], "rclone with a cache": []}
    for _ in range(repeats):
        for subject, figures in runs.items():
            with tempfile.TemporaryDirectory(dir=work) as directory:
                figures.append(land(subject, Path(directory), files))
            print(subject, figures[-1], file=sys.stderr)
    return runs


def fetch_all(subject: str, minio: Minio, copy: Path, files: int) -> Figures:
    os.sync()
    before, start = minio.requests(), time.monotonic()
    if subject == "packfs":
        run(PACKFS, "import", minio.url("loose"), copy)
    else:
        options = ["--config=", "--quiet", "--transfers=32"]
        run(RCLONE, "copy", rclone_remote(minio, "loose"), copy, *options)
    seconds, requests = time.monotonic() - start, minio.requests() - before
    if subject == "packfs":
        copied = run(PACKFS, "locate", copy).count('"type":"file"')
    else:
        copied = sum(path.is_file() for path in copy.rglob("*"))
    if copied != files:
        raise RuntimeError(f"{subject} copied {copied} of {files} files")
    return {"seconds": seconds, "requests": requests}


def compare_imports(work: Path, files: int, repeats: int) -> dict[str, list[Figures]]:
    (work / "loose").mkdir()
    create(work / "loose", files)
    runs: dict[str, list[Figures]] = {"packfs": [], "rclone": []}
    with running_minio(work) as minio:
        put_many(minio, "loose", read_files(work / "loose"))
        for _ in range(repeats):
            for subject, figures in runs.items():
                with tempfile.TemporaryDirectory(dir=work) as directory:
                    figures.append(fetch_all(subject, minio, Path(directory) / "copy", files))
                print(subject, figures[-1], file=sys.stderr)
    return runs


def spark_command(script: str, work: Path) -> list[str]:
    python = str(SERVERS / "spark/bin/python")
    os.environ.update(
        PACKFS=str(PACKFS),
        PYTHONPATH=str(ROOT / "tools/spark"),
        PYSPARK_PYTHON=python,
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_LOCAL_DIRS=str(work),
        SPARK_HOME=str(spark_home(work)),
        SPARK_SCALA_VERSION="2.13",
    )
    return [python, "-B", str(Path(__file__).with_name(script))]


def compare_scans(work: Path, files: int, repeats: int) -> dict[str, list[Figures]]:
    (work / "loose").mkdir()
    create(work / "loose", files)
    land_with_packfs(work / "store", work, files)
    command = [*spark_command("spark_scan.py", work), str(files)]
    command += [str(repeats), str(work / "store"), str(work / "loose")]
    runs: dict[str, list[Figures]] = json.loads(
        subprocess.check_output(command, cwd=work, timeout=PATIENCE_SECONDS)
    )
    return runs


def print_table(runs: dict[str, list[Figures]]) -> None:
    names = list(runs["packfs"][0])
    print("| median (least-most) |", " | ".join(f"{name} | x packfs" for name in names), "|")
    print("| --- " * (2 * len(names) + 1) + "|")
    for subject, figures in runs.items():
        row = [subject]
        for name in names:
            values = [each[name] for each in figures]
            ours = statistics.median(each[name] for each in runs["packfs"])
            median, form = statistics.median(values), ",.1f" if name == "seconds" else ",.0f"
            row.append(f"{median:{form}} ({min(values):{form}}-{max(values):{form}})")
            row.append(f"{median / ours:,.1f}")
        print("|", " | ".join(row), "|")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    benchmarks = {"land": compare_landing, "import": compare_imports, "scan": compare_scans}
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--files", type=int, help="default: 200,000 to scan, or else 50,000")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--directory", default="/var/tmp", help="where the data goes")
    arguments = parser.parse_args()
    for needed in PACKFS, CLIENT, SERVERS:
        if not needed.exists():
            parser.error(f"{needed} is missing: make it with tests/run --all")
    compare = benchmarks[arguments.benchmark]
    files = arguments.files or (200_000 if arguments.benchmark == "scan" else 50_000)
    with tempfile.TemporaryDirectory(dir=arguments.directory) as work:
        print_table(compare(Path(work).resolve(), files, arguments.repeats))


if __name__ == "__main__":
    main()
