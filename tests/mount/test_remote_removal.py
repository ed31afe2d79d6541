"""--remove-source on S3 and HDFS: what goes, and above all what stays."""

import http.client
import json
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from commands import packfs, wait_until
from loose import AnyKeys, data_node_for, put, put_all, put_many
from servers import s3_env
from test_remote_sources import TWINS, exported, report
from trees import assert_holds, sample_files


def test_removal_is_a_step_of_its_own(server, make_proxy, reach, place, work):
    files = sample_files(5) | {name: name.encode() for name in TWINS} | {"empty": b""}
    put_all(server, place, files | {"logs/left.log": b"out"})
    url, store = reach(server), work / "store"
    packfs("import", url, store, "--exclude", "*.log")
    put(server, f"{place}/late", b"late")
    command = "verify", url, store, "--exclude", "*.log", "--remove-source"

    assert report(*command, "--dry-run", status=1)["removed"] == len(files)
    assert len(server.objects(place)) == len(files) + 2

    # A DELETE whose reply is lost has still removed its file.
    proxy = make_proxy(server)
    proxy.choose = lambda method, _: "lost" if method == "DELETE" and len(proxy.seen) % 2 else None
    done = report("verify", reach(proxy), *command[2:], status=1)
    assert (done["removed"], done["failed"]) == (len(files), 1)
    assert server.objects(place) == {"late": 4, "logs/left.log": 3}
    assert_holds(exported(store, work), files)


def test_only_the_directories_that_were_emptied_go(hdfs, reach, place, work):
    put_all(hdfs, place, {"a/b/c/f": b"1", "a/g": b"2", "d/e/f": b"3", "d/kept.log": b"4"})
    hdfs.request("PUT", f"{place}/unused", "MKDIRS")
    packfs("import", reach(hdfs), work / "store", "--remove-source", "--exclude", "*.log")

    def names(path):
        listing = hdfs.request("GET", path, "LISTSTATUS")["FileStatuses"]["FileStatus"]
        return [each["pathSuffix"] for each in listing]

    assert (names(place), names(f"{place}/d")) == (["d", "unused"], ["kept.log"])


def test_a_file_that_changes_after_it_was_compared_stays(server, make_proxy, reach, place, work):
    put_all(server, place, {"calm": b"calm", "restless": b"old"})
    packfs("import", reach(server), work / "store")
    proxy = make_proxy(server)

    def rewrite(_method, target):
        again = proxy.seen.count(("GET", target)) == 2 and target.endswith("/restless")
        if again or "restless?op=GET_BLOCK_LOCATIONS" in target:
            put(server, f"{place}/restless", b"new")

    proxy.choose = rewrite
    options = "--remove-source", "--as-directory", "--json"
    done = packfs("verify", reach(proxy), work / "store", *options, status=1)
    assert "restless: cannot remove it: it has changed" in done.stderr
    counts = json.loads(done.stdout)
    assert (counts["verified"], counts["removed"]) == (2, 1)
    assert server.objects(place) == {"restless": 3}


def test_a_file_that_is_open_for_writing_stays(hdfs, reach, place, work):
    target = urlsplit(data_node_for(hdfs, f"{place}/growing"))
    with closing(http.client.HTTPConnection(target.netloc, timeout=30)) as writer:
        writer.request("PUT", f"{target.path}?{target.query}", b"half", {"content-length": "8"})
        wait_until(lambda: hdfs.objects(place), "the file")
        errors = packfs("import", reach(hdfs), work / "store", "--remove-source", status=1).stderr
        assert "growing: cannot remove it: it is open for writing" in errors
        writer.send(b"more")
        assert writer.getresponse().status == 201
    wait_until(lambda: hdfs.objects(place) == {"growing": 8}, "the end of the file")
    packfs("import", reach(hdfs), work / "store", "--remove-source")
    assert hdfs.objects(place) == {}
    assert_holds(exported(work / "store", work), {"growing": b"halfmore"})


@pytest.mark.parametrize("folder", ["containers", "leaves", "timeline"])
def test_nothing_goes_if_only_a_cache_has_the_copy(folder, minio, reach, place):
    files = sample_files(70)  # enough for a leaf
    put_many(minio, f"{place}/loose", files)
    url = reach(minio)
    packfs("import", f"{url}/loose", f"{url}/store", "--verify")
    names = minio.objects(f"{place}/store/{folder}")
    assert names
    for name in names:
        key = f"{place}/store/{folder}/{name}"
        data = bytearray(minio.request("GET", key))
        data[len(data) // 2] ^= 1
        put(minio, key, bytes(data))
    packfs("verify", f"{url}/loose", f"{url}/store", "--remove-source", status=1)
    assert len(minio.objects(f"{place}/loose")) == len(files)


def test_nothing_goes_if_the_upload_fails(minio, make_proxy, reach, place):
    put(minio, f"{place}/loose/f", b"f")
    proxy = make_proxy(minio)
    forward = proxy._forward
    proxy._forward = lambda request, port: (
        request.reply(403)
        if request.command == "PUT" and "/containers/" in request.path
        else forward(request, port)
    )
    url = reach(proxy)
    errors = packfs("import", f"{url}/loose", f"{url}/store", "--remove-source", status=1).stderr
    assert "pending" in errors
    assert minio.objects(f"{place}/loose") == {"f": 1}


def test_a_store_in_its_own_source_is_left_out(server, make_proxy, reach, place, work):
    files = {"a": b"a", "in/b": b"b", "in/store2/c": b"c"}
    put_all(server, place, files)
    store = f"{reach(server)}/in/store"
    # On HDFS this is another name for the same NameNode.
    source = make_proxy(server).url(place)
    assert report("import", source, store, "--remove-source")["removed"] == len(files)
    assert all(name.startswith("in/store/") for name in server.objects(place))
    for inside in "in/store", "in/store/containers":
        done = packfs("import", f"{source}/{inside}", store, "--remove-source", status=1)
        assert "lies in the store itself" in done.stderr
    packfs("check", store, "--data")
    assert_holds(exported(store, work), files)


@pytest.mark.parametrize("keys_in_page", [1, 3, 1000])
def test_keys_that_are_no_paths_are_named_and_stay(keys_in_page, make_mock, monkeypatch, work):
    good = ["a/b", "both.txt", "both/below", "marked/f", "odd \x01+%41", "z"]
    bad = ["/lead", "a//b", "a/./b", "../up", "a/..", "both", "filled/", "nul\0", "n" * 256]
    objects = {f"top/{key}": key.encode() for key in good + bad}
    staying = {f"top/{key}" for key in bad} | {"top/", "top/marked/", "top/hollow/", "top2/f"}
    objects |= dict.fromkeys(staying - objects.keys(), b"")
    mock = make_mock(AnyKeys(objects, keys_in_page))
    for name, value in s3_env(mock.endpoint).items():
        monkeypatch.setenv(name, value)

    done = packfs("import", "s3://b/top", work / "store", "--remove-source", "--json", status=1)
    counts = json.loads(done.stdout)
    assert (counts["removed"], counts["folder_markers"]) == (len(good), 2)
    assert "'hollow/', 'marked/'" in done.stderr
    listed = (work / "store/failures.txt").read_text().splitlines()
    assert {line.split("\t")[0] for line in listed} == {key.replace("\0", r"\x00") for key in bad}
    assert objects.keys() == staying

    # With what was below it gone, "both" must still not take the place of the directory.
    packfs("import", "s3://b/top", work / "store", "--remove-source", status=1)
    assert objects.keys() == staying
    assert_holds(exported(work / "store", work), {key: key.encode() for key in good})


def test_a_key_that_minio_hides_below_another_is_not_lost(minio, reach, place, work):
    objects = {"a": b"file", "a/b": b"below", "marker/": b""}
    for key, data in objects.items():
        put(minio, f"{place}/{key}", data)
    packfs("import", reach(minio), work / "store", "--remove-source", status=None)
    errors = packfs("import", reach(minio), work / "store", "--remove-source", status=1).stderr
    assert "'marker/'" in errors
    out = exported(work / "store", work)
    stored = {key: (out / key).read_bytes() for key in objects if (out / key).is_file()}
    left = {key: minio.request("GET", f"{place}/{key}") for key in minio.objects(place)}
    assert len(stored) == 1 and stored | left == objects
