"""The recipe in docs/remote-sources.md, on as many files as PACKFS_RECIPE_FILES says."""

import hashlib
import os
import re

from commands import PACKFS, packfs, run
from loose import put_with_hadoop
from machine import REPOSITORY
from trees import assert_holds, sample_files, write_files

FILES = int(os.environ.get("PACKFS_RECIPE_FILES", 100))
SECONDS = 600 + FILES


def follow_the_recipe(hdfs, place, spark, work):
    files = sample_files(FILES, top="data/events")
    write_files(work / "loose", files)
    put_with_hadoop(hdfs, place, work / "loose", timeout=SECONDS)
    page = (REPOSITORY / "docs/remote-sources.md").read_text()
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    env = os.environ | {"HDFS": hdfs.url(place), "PATH": f"{PACKFS.parent}:{os.environ['PATH']}"}
    print(run("bash", "-euc", script, cwd=work, env=env, timeout=SECONDS).stdout)
    assert_holds(work / "packed", files)
    packfs("umount", work / "packed")

    left = hdfs.objects(place)
    print(f"{len(files)} files have become {len(left)}")
    assert all(name.startswith("stores/events/") for name in left)
    assert len(left) <= 48
    rows = spark.rows(hdfs.url(f"{place}/stores/events"), schema="path string, content binary")
    assert rows == sorted([name, hashlib.sha256(data).hexdigest()] for name, data in files.items())
