"""Hadoop and Spark as the judges of exports."""

import json
import os
from pathlib import Path

import pytest

from commands import packfs, run
from foreign import digests
from servers import LOOPBACK, SERVERS
from trees import noise, sample_files, write_files

pytestmark = pytest.mark.servers

NAMES = ["a b+c%20", "数据/文件.txt", "😀~*", ".dot", "_under", "long/" + "n" * 255]
# Enough for two ranges in the HAR's index, and for many sync markers.
FILES = (
    sample_files(1000)
    | {name: noise(30_000, seed) for seed, name in enumerate(NAMES)}
    | {"empty": b""}
)


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    work = tmp_path_factory.mktemp("hadoop")
    write_files(work / "tree", FILES)
    (work / "tree/hollow").mkdir()
    os.utime(work / "tree/empty", ns=(0, 1_700_000_000_123_000_000))
    packfs("import", work / "tree", work / "store")
    packfs("export", work / "store", work / "a.har")
    packfs("export", work / "store", work / "three.seq", "--parts", 3)
    packfs("export", work / "store", work / "one.seq")

    python = SERVERS.resolve() / "spark/bin/python"
    env = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", "PYSPARK_PYTHON": str(python)}
    env |= {"SPARK_LOCAL_IP": LOOPBACK, "SPARK_LOCAL_DIRS": str(work)}
    # The run is too short to repay the optimising compiler.
    env |= {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    paths = [work / name for name in ("a.har", "three.seq", "one.seq/part-00000.seq", "report")]
    run(python, Path(__file__).with_name("hadoop_judge.py"), *paths, env=env, cwd=work)
    return json.loads((work / "report").read_text())


def assert_each_file_once(*tasks):
    found = [(name, tuple(digest)) for task in tasks for name, digest in task]
    assert sorted(found) == sorted(digests(FILES).items())


def test_hadoop_reads_our_har(judged):
    assert_each_file_once(judged["har"]["files"])
    assert judged["har"]["times"]["empty"] == 1_700_000_000_123
    assert "hollow/" in judged["har"]["folders"]


def test_hadoop_reads_our_sequence_files(judged):
    assert len(judged["folder"]) == 3
    assert_each_file_once(*judged["folder"])


def test_spark_splits_one_sequence_file_across_tasks(judged):
    assert [len(task) > 0 for task in judged["one_file"]] == [True] * 4
    assert_each_file_once(*judged["one_file"])
