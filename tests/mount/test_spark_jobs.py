"""Packing with real executors: pyspark_packfs.pack and df.write.format("packfs")."""

import hashlib
import json
import os
import signal
import threading
from pathlib import Path

import pytest

from commands import packfs
from loose import put, put_all
from servers import Minio
from trees import assert_holds, noise, sample_files

pytestmark = pytest.mark.deadline(600)


def commits_of(store):
    return json.loads(packfs("log", store, "--json").stdout)["commits"]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def executor_running(spark, word):
    """Of this session, the one below which a `packfs task` has that word on its command line."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes().split(b"\0")
            if b"task" not in words or word.encode() not in words:
                continue
            pid = int(process.name)
            while b"CoarseGrainedExecutorBackend" not in Path(f"/proc/{pid}/cmdline").read_bytes():
                pid = parent_of(pid)
            if Path(f"/proc/{pid}/cwd").resolve().is_relative_to(spark.directory):
                return pid
        except OSError:
            continue
    raise AssertionError("no executor runs the task")


def test_pack_survives_the_death_of_an_executor(spark, server, make_proxy, reach, place, work):
    files = sample_files(150) | {"large": noise(5 << 20), "empty": b"", "\u00e9 +/%41": b"odd"}
    put_all(server, place, files | {"skip.tmp": b"excluded"})
    proxy = spark.proxy if isinstance(server, Minio) else make_proxy(server)
    source = reach(proxy)
    store = f"{source}/packed"
    killed, once = [], threading.Lock()

    def kill_at_the_first_parcel(method, target):
        if ".parcel" in target and method == "PUT" and once.acquire(blocking=False):
            killed.append(executor_running(spark, source))
            os.kill(killed[0], signal.SIGKILL)

    proxy.choose = kill_at_the_first_parcel
    arguments = {"source": source, "store": store, "into": "in", "exclude": "*.tmp"}
    try:
        done = spark.ask({"pack": arguments | {"files_per_task": 40}})
    finally:
        del proxy.choose
    assert done.get("created") == len(files), done
    assert killed and done["commit"] == 1

    packfs("clean", store)
    stored = server.objects(f"{place}/packed")
    assert not [name for name in stored if name.startswith("jobs/")]
    containers = [name for name in stored if name.startswith("containers/")]
    located = packfs("locate", store).stdout
    assert len(containers) >= 3 and all(name in located for name in containers)
    packfs("check", store, "--data")
    packfs("verify", source, store, "--into", "in", "--exclude", "*.tmp")

    put(server, f"{place}/new", b"new")
    again = spark.ask({"pack": arguments})
    assert (again["created"], again["unchanged"]) == (1, len(files))
    packfs("export", store, work / "out")
    assert_holds(work / "out/in", files | {"new": b"new"})


def test_a_failed_pack_changes_nothing(spark, minio, reach, place):
    put_all(minio, f"{place}/loose", sample_files(20) | {".packfs/reserved": b"bad"})
    url = reach(spark.proxy)
    arguments = {"source": f"{url}/loose", "store": f"{url}/store", "files_per_task": 8}
    assert "is reserved" in spark.ask({"pack": arguments})["error"]
    assert len(commits_of(f"{url}/store")) == 1
    assert not minio.objects(f"{place}/store/jobs")

    for wrong, cause in ("/tmp", "reads from S3 or HDFS"), (f"{url}/none", "nothing at"):
        assert cause in spark.ask({"pack": {"source": wrong, "store": f"{url}/new"}})["error"]
    assert not minio.objects(f"{place}/new")


ROWS = """
    select concat('/day=', id % 3, '/', id, ' \u00e9') as path,
        repeat(cast(id as string), id) as content,
        timestamp_micros((id - 1) * 1000001) as modificationTime
    from range(0, 300, 1, 3)
"""


def test_rows_become_files_though_the_commit_is_refused_at_first(spark, minio, reach):
    store, refused = reach(spark.proxy), []

    def refuse(method, target):
        if method == "PUT" and target.endswith("1.commit") and len(refused) < 4:
            refused.append(target)
            return "denied"
        return None

    spark.proxy.choose = refuse
    try:
        assert spark.ask({"rows": ROWS, "store": store}) == {}
    finally:
        del spark.proxy.choose
    assert len(refused) == 4
    expected = sorted(
        [
            f"day={i % 3}/{i} \u00e9",
            (i - 1) * 1_000_001,
            len(data),
            hashlib.sha256(data).hexdigest(),
        ]
        for i in range(300)
        for data in [b"%d" % i * i]
    )
    assert spark.rows(store) == expected
    assert len(commits_of(store)) == 2
    packfs("check", store, "--data")


def test_rows_that_cannot_be_files_change_nothing(spark, root):
    (root / "taken").write_text("old")

    def write(rows, **more):
        return spark.ask({"rows": f"select {rows}", "store": str(root), **more}).get("error")

    assert "it is given twice" in write("'a' path, 'x' content from range(0, 2, 1, 2)")
    assert "another by this name" in write("'taken' path, 'new' content")
    assert "'a//b' has" in write("* from values ('ok', 'x'), ('a//b', 'x') t(path, content)")
    assert "cannot store the column extra:int" in write("'a' path, 'x' content, 1 extra")
    assert "never empties" in write("'a' path, 'x' content", mode="overwrite")
    assert_holds(root, {"taken": b"old"})
    assert packfs("job", "list", root).stdout == ""

    assert write("'taken' path, 'new' content", options={"existing": "replace"}) is None
    assert_holds(root, {"taken": b"new"})
