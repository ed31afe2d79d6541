"""The commands of a job, as another engine would run them. test_spark_jobs.py has Spark."""

import json
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from commands import PACKFS, packfs
from loose import put, put_all, tar_of
from servers import Minio
from trees import assert_holds, noise, sample_files, write_files


def begin(store, *flags):
    return packfs("job", "begin", store, *flags).stdout.strip()


def task(store, job, files):
    words = [PACKFS, "task", "-", store, job]
    return subprocess.check_output(words, input=tar_of(files), timeout=100).decode()


def commit(store, job, receipts, *flags, tasks=None, **options):
    count = len(receipts) if tasks is None else tasks
    words = "job", "commit", store, job, "--tasks", count, *flags
    return packfs(*words, input="".join(receipts), **options)


def test_a_mount_shows_a_job_at_once_and_its_producers_go_on(root):
    files = sample_files(120) | {"top": b"new"}
    (root / "top").write_bytes(b"old")
    job = begin(root)
    names = sorted(files)
    receipts = [task(root, job, {name: files[name] for name in names[i::2]}) for i in range(2)]
    (root / "meanwhile").write_bytes(b"written")
    assert job in packfs("clean", root).stderr
    assert job in packfs("job", "list", root).stdout
    assert not (root / "tree").exists() and (root / "top").read_bytes() == b"old"

    assert "there are 1 receipts" in commit(root, job, receipts[:1], tasks=2, status=1).stderr
    assert "line 2 is not" in commit(root, job, [receipts[0], receipts[1][:-9]], status=1).stderr
    saved = ["\ufeff", *(receipt.upper().replace("\n", " \r\n\r\n") for receipt in receipts)]
    done = json.loads(commit(root, job, saved, "--json", tasks=2).stdout)
    assert (done["created"], done["replaced"]) == (120, 1)
    assert_holds(root, files | {"meanwhile": b"written"})
    assert "no running job" in commit(root, job, receipts, status=1).stderr
    assert packfs("job", "list", root).stdout == ""


@pytest.mark.parametrize(
    "words",
    [["end"], ["commit", "1"], ["abort"], ["abort", "xyz"], ["begin", "--existing", "skp"]],
)
def test_wrong_usage_makes_no_store(work, words):
    packfs("job", words[0], work / "store", *words[1:], status=2)
    assert not (work / "store").exists()


def test_other_writers_spare_a_running_job(server, reach, place, work, monkeypatch):
    store, files = reach(server), sample_files(60)
    job, dead = begin(store), begin(store)
    receipt = task(store, job, files)
    spared = server.objects(place).keys()
    task(store, dead, sample_files(60, seed=2))
    if isinstance(server, Minio):
        container = next(name for name in spared if name.startswith("containers/"))
        server.request("POST", f"{place}/{container}.more", {"uploads": ""})

    with monkeypatch.context() as another_machine:
        another_machine.setenv("PACKFS_STATE", str(work / "elsewhere"))
        packfs("job", "abort", store, dead)
        packfs("clean", store)
    of_jobs = [name for name in server.objects(place) if name.startswith(("c", "l", "j"))]
    assert set(of_jobs) == {n for n in spared if n.startswith(("c", "l", "j")) and dead not in n}
    assert not isinstance(server, Minio) or server.unfinished_uploads(place)

    commit(store, job, [receipt])
    assert not server.objects(f"{place}/jobs")
    assert not isinstance(server, Minio) or not server.unfinished_uploads(place)
    packfs("check", store, "--data")
    packfs("export", store, work / "out")
    assert_holds(work / "out", files)


def test_hard_links_come_through_a_task(work):
    write_files(work / "tree", files := sample_files(70))
    (work / "tree/zz").hardlink_to(work / "tree" / min(files))
    store = work / "store"
    job = begin(store)
    tar = subprocess.check_output(["tar", "--sort=name", "-Hposix", "-cC", work / "tree", "."])
    commit(
        store, job, [subprocess.check_output([PACKFS, "task", "-", store, job], input=tar).decode()]
    )
    packfs("verify", work / "tree", store)


def test_a_writer_that_was_taken_over_ends_no_job(minio, reach, host):
    store = reach(minio)
    old, new = host("old", store), host("new", store, "take-over")
    job = begin(new.root)
    receipt = task(store, job, {"file": b"bytes"})
    commit(old.root, job, [receipt], status=1)
    packfs("job", "abort", old.root, job, status=1)
    commit(new.root, job, [receipt])
    assert_holds(new.root, {"file": b"bytes"})
    old.kill()


def test_ranges_cover_each_file_once_wherever_they_are_cut(server, reach, place, work):
    names = ["a.txt", "a/x", "a/y/z", "a0", "a b/c", "b/\u00e9", "b/z", "\u00e9/\u00e9", "z"]
    files = {name: noise(10, index) for index, name in enumerate(names)}
    put_all(server, place, files)
    source, store = reach(server), work / "store"
    cuts = sorted(cut.encode().hex() for cut in ["a", "a.txt", "a/", "a/y", "a/y/z", "b/z", "zz"])
    job, receipts = begin(store, "--existing", "fail"), []
    for after, until in pairwise(["", *cuts, ""]):
        bounds = "--after", after, "--until", until
        receipts.append(packfs("task", source, store, job, *bounds).stdout)
    assert f"imported {len(files)} files" in commit(store, job, receipts).stdout
    packfs("verify", source, store)

    found = packfs("survey", source, "--files", 16).stdout.splitlines()
    level = {(kind, bytes.fromhex(path).decode()) for kind, path in map(str.split, found)}
    assert level == {("folder" if "/" in name else "sample", name.split("/")[0]) for name in names}


def test_a_file_that_fails_ends_the_job_or_is_listed(minio, reach, place, work):
    put(minio, f"{place}/good", b"good")
    put(minio, f"{place}/.packfs/reserved", b"bad")
    source, store = reach(minio), work / "store"
    strict = packfs("task", source, store, begin(store), status=1)
    assert ".packfs/reserved: '.packfs' is reserved" in strict.stderr and not strict.stdout

    job = begin(store, "--keep-going")
    done = commit(store, job, [packfs("task", source, store, job).stdout], "--json", status=1)
    listed = Path(json.loads(done.stdout)["failures"]).read_text()
    assert listed.startswith(".packfs/reserved\t")
    assert packfs("cat", store, "good").stdout == "good"
