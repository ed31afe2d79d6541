"""analyze, import and verify on what lies on S3 and HDFS. test_remote_removal.py removes it."""

import io
import json
import os
import signal
import subprocess
import threading
import zipfile
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from commands import NOBODY, PACKFS, background, packfs
from loose import AnyKeys, put, put_all, put_many, tar_of
from servers import LOOPBACK, s3_env
from trees import assert_holds, noise, read_files, sample_files

FIXTURES = Path(__file__).parents[1] / "fixtures/hadoop"
# On the way to a server, each of these could be taken for its neighbour.
TWINS = ["a+b", "a b", "t=1%3A2/f", "t=1%253A2/f", "%41", "A", "\u00e9", "e\u0301", "q?#;&", "q"]


def report(*arguments, **options):
    return json.loads(packfs(*arguments, "--json", **options).stdout)


def exported(store, work):
    packfs("export", store, work / "out")
    return work / "out"


def reads(proxy, ending):
    """The requests for the bytes of files whose names end so."""
    return [
        target
        for method, target in proxy.seen
        if method == "GET" and target.split("?")[0].endswith(ending)
        if "?" not in target or "namenoderpcaddress" in target
    ]


def test_a_tree_comes_whole_through_faults(server, make_proxy, reach, place, work):
    files = sample_files(10) | {"empty": b"", "large": noise(9 << 20)}
    files |= {name: f"{index}".encode() for index, name in enumerate(TWINS)}
    put_all(server, place, files)
    proxy = make_proxy(server, rate=0.1)
    url, store = reach(proxy), work / "store"
    done = report("import", url, store, "--verify")
    assert done["created"] == done["verified"] == len(files)
    assert proxy.injected
    assert_holds(exported(store, work), files)

    proxy.rate = 0
    put(server, f"{place}/new.txt", b"new")
    proxy.seen.clear()
    again = report("import", url, store)
    assert (again["created"], again["unchanged"]) == (1, len(files))
    assert len(reads(proxy, ".txt")) == 1

    put(server, f"{place}/new.txt", b"NEW")
    errors = packfs("verify", url, store, "--include", "new*", status=1).stderr
    assert "new.txt: its copy differs in its bytes" in errors


def test_a_file_costs_one_request_on_s3(minio, reach, place, work):
    files = {f"d{index % 3}/{index}": b"%d" % index for index in range(1100)}
    put_many(minio, place, files)
    before = minio.requests()
    assert report("import", reach(minio), work / "store")["created"] == len(files)
    assert len(files) <= minio.requests() - before <= 1.05 * len(files)
    assert_holds(exported(work / "store", work), files)


@pytest.mark.root
def test_owners_modes_and_times_come_from_hdfs(hdfs, reach, place, work):
    put_all(hdfs, place, {"d/known": b"1", "d/stranger": b"2", "secret/f": b"3"})
    hdfs.request("PUT", f"{place}/empty", "MKDIRS&permission=1775")
    for operation in (
        "SETOWNER&owner=nobody&group=nogroup",
        "SETPERMISSION&permission=604",
        "SETTIMES&modificationtime=1500000000123&accesstime=1400000000000",
    ):
        hdfs.request("PUT", f"{place}/d/known", operation)
    hdfs.request("PUT", f"{place}/d/stranger", "SETOWNER&owner=no-such-user")
    hdfs.request("PUT", f"{place}/secret", "SETPERMISSION&permission=700")
    url = reach(hdfs).replace(f"{hdfs.user}@", "guest@")

    errors = packfs("import", url, work / "store", status=1).stderr
    assert "'no-such-user'" in errors
    assert "secret: cannot list" in errors and "AccessControlException" in errors
    out = exported(work / "store", work)
    known = (out / "d/known").stat()
    assert (known.st_uid, known.st_gid, known.st_mode) == (NOBODY, NOBODY, 0o100604)
    assert (known.st_mtime_ns, known.st_atime) == (1_500_000_000_123_000_000, 1_400_000_000)
    assert (out / "empty").stat().st_mode == 0o41775
    assert_holds(out, {"d/known": b"1", "d/stranger": b"2"})


def test_a_newer_name_node_lists_in_pages(make_mock, work):
    def status(name):
        numbers = dict.fromkeys(["length", "blockSize", "fileId", "accessTime"], 0)
        kind = "DIRECTORY" if name in ("", "b") else "FILE"
        return numbers | {
            "pathSuffix": name,
            "type": kind,
            "permission": "755",
            "modificationTime": 1,
        }

    def answer(request):
        target = urlsplit(request.path)
        query = dict(parse_qsl(target.query))
        if query["op"] == "LISTSTATUS_BATCH":
            names = "xyz" if target.path.endswith("/b") else "abcde"
            left = [status(name) for name in names if name > query.get("startAfter", "")]
            page = {"FileStatuses": {"FileStatus": left[:2]}}
            listing = {"partialListing": page, "remainingEntries": len(left[2:])}
            return request.reply(200, json.dumps({"DirectoryListing": listing}))
        return request.reply(200, json.dumps({"FileStatus": status("")}))

    url = f"webhdfs://user@{LOOPBACK}:{make_mock(answer).port}/top"
    packfs("import", url, work / "store", "--as-directory", env=os.environ | {"no_proxy": "*"})
    names = ["a", "b/x", "b/y", "b/z", "c", "d", "e"]
    assert_holds(exported(work / "store", work), dict.fromkeys(names, b""))


def test_a_file_that_changes_after_the_listing_fails(server, make_proxy, reach, place, work):
    put_all(server, place, {"calm": b"calm", "restless": b"old"})

    def rewrite(_method, target):
        if target.split("?")[0].endswith("/restless"):
            put(server, f"{place}/restless", b"new and longer")

    proxy = make_proxy(server)
    proxy.choose = rewrite
    errors = packfs("import", reach(proxy), work / "store", "--as-directory", status=1).stderr
    assert "restless: cannot read" in errors
    assert_holds(exported(work / "store", work), {"calm": b"calm"})


def test_an_interrupted_import_goes_on(minio, make_proxy, reach, place, work):
    files = {f"{index:02}.txt": b"%d" % index for index in range(30)}
    put_many(minio, place, files)
    stuck, ended = threading.Event(), threading.Event()

    def hang(_method, target):
        if target.endswith("/20.txt") and not ended.is_set():
            stuck.set()
            ended.wait(60)

    proxy = make_proxy(minio)
    proxy.choose = hang
    command = "import", reach(proxy), work / "store", "--jobs", "1"
    with background(PACKFS, *command, "--json", stdout=subprocess.PIPE) as process:
        assert stuck.wait(60)
        process.send_signal(signal.SIGINT)
        first = json.loads(process.communicate(timeout=60)[0])
    ended.set()
    assert not first["complete"] and 0 < first["created"] <= 20

    proxy.seen.clear()
    assert report(*command, "--as-directory")["unchanged"] == first["created"]
    assert len(reads(proxy, ".txt")) == len(files) - first["created"]
    assert_holds(exported(work / "store", work), files)


def test_an_import_ends_when_every_read_fails(make_mock, monkeypatch, work):
    bucket = AnyKeys({f"top/{index:03}": b"x" for index in range(500)})
    mock = make_mock(lambda r: bucket(r) if "?" in r.path else r.reply(400))
    for name, value in s3_env(mock.endpoint).items():
        monkeypatch.setenv(name, value)
    done = packfs("import", "s3://b/top", work / "store", "--jobs", "2", status=1)
    assert "20 reads in a row" in done.stderr
    assert len(mock.seen) < 100


def test_archives_read_as_they_do_from_a_disk(server, reach, place, work):
    sequence = (FIXTURES / "bytes-block-snappy.seq").read_bytes()
    members = sample_files(20) | {"large": noise(9 << 20)}
    (work / "local/parts").mkdir(parents=True)
    for name, data in {
        "a.tar": tar_of(members),
        "b.tgz": tar_of(sample_files(5), "w:gz"),
        "c.seq": sequence,
        "parts/part-0": sequence,
        "parts/part-1": (FIXTURES / "text-none.seq").read_bytes(),
        "parts/_SUCCESS": b"",
    }.items():
        (work / "local" / name).write_bytes(data)
    packfs("import", work / "local/a.tar", work / "for-har")
    packfs("export", work / "for-har", work / "local/d.har")
    put_all(server, place, read_files(work / "local"))

    for name in "a.tar", "b.tgz", "c.seq", "parts", "d.har":
        packfs("import", f"{reach(server)}/{name}", work / "store", "--into", f"far/{name}")
        packfs("import", work / "local" / name, work / "store", "--into", f"near/{name}")
    out = exported(work / "store", work)
    assert_holds(out / "far", read_files(out / "near"))
    assert_holds(out / "far/d.har", members)

    har = f"{reach(server)}/d.har"
    assert report("verify", har, work / "store", "--into", "far/d.har")["verified"] == len(members)
    few = report("import", har, work / "few", "--include", "tree/**")
    assert few["created"] == len(members) - 1
    assert report("import", har, work / "plain", "--as-directory")["created"] >= 3
    assert (
        "delete an archive" in packfs("import", har, work / "x", "--remove-source", status=2).stderr
    )


def test_analyze_says_what_packing_saves(server, reach, place, work):
    files = sample_files(20) | {"tree/z": b"z", "tree/a": b"a"}
    put_all(server, f"{place}/loose", files)
    put(server, f"{place}/all.tar", tar_of(files))
    url = reach(server)
    found = report("analyze", f"{url}/loose")
    assert (found["files"], found["bytes"]) == (len(files), sum(map(len, files.values())))
    folders = [(each["path"], each["small_files"]) for each in found["worst_folders"]]
    assert folders == [("tree/d0", 20), ("tree", 2)]
    assert found["estimate"]["sampled_bytes"] > found["bytes"]
    assert "packing saves" in packfs("analyze", f"{url}/loose").stdout

    packfs("import", f"{url}/loose", f"{url}/store")
    objects = len(server.objects(f"{place}/store"))
    assert found["saved_objects"] == pytest.approx(len(files) - objects, abs=3)
    if url.startswith("webhdfs"):
        assert found["namenode_bytes"] == 150 * (2 * len(files) + 3)
        assert 0 < found["saved_namenode_bytes"] < found["namenode_bytes"]

    packed = report("analyze", f"{url}/all.tar")
    assert packed["histogram"] == found["histogram"]
    assert packed["estimate"]["sampled_bytes"] == found["estimate"]["sampled_bytes"]


def test_a_wrong_source_makes_no_store(server, reach, place, work):
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("a", "a")
    put(server, f"{place}/a.zip", zipped.getvalue())
    url = reach(server)
    for source, status, words in [
        (f"{url}/a", 1, f"{place}/a"),
        (f"{url}/a.zip", 1, "downloaded first"),
        ("hdfs://host/data", 2, "webhdfs://"),
    ]:
        assert words in packfs("import", source, work / "store", status=status).stderr
    assert not (work / "store").exists()


def test_a_mount_reads_only_the_server_that_the_user_means(minio, make_proxy, reach, place, volume):
    put(minio, f"{place}/f", b"f")
    url = reach(minio)
    root = volume.mount()
    packfs("import", url, root / "in")
    assert_holds(root, {"in/f": b"f"})

    reach(make_proxy(minio))
    errors = packfs("verify", url, root / "in", "--remove-source", status=1).stderr
    assert "the same AWS settings" in errors
    assert minio.objects(place) == {"f": 1}
