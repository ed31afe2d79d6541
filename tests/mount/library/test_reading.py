"""Reading a store from Python, beside whatever else happens to it."""

import errno
import multiprocessing
import os
import pickle
import random
import signal
import threading
from collections import Counter
from contextlib import suppress
from datetime import datetime

import packfs
import pytest

from commands import NOBODY, fails_with, in_child, run
from commands import packfs as command
from keys import Key
from trees import noise, read_files, sample_files, write_files

ODD = os.fsdecode(b"odd/caf\xe9 \n.txt")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def filled(target, files, *settings, **options):
    if settings:
        command("init", target, "-o", ",".join(settings))
    with packfs.open(target, "w", **options) as store:
        store.put_many(files)
    return packfs.open(target, **options)


def scanned(store, *arguments, **options):
    pairs = list(store.scan(*arguments, **options))
    assert len(dict(pairs)) == len(pairs), "a file came twice"
    return dict(pairs)


def test_it_shows_what_the_mount_shows(volume):
    root = volume.mount("block-size=1M")
    write_files(root, sample_files(400) | {ODD: b"odd", "empty": b"", "large": noise(9 << 20)})
    volume.flush()
    names = sorted(sample_files(400))
    with open(root / names[0], "ab") as appended, open(root / "sparse", "wb") as sparse:
        appended.write(b"more")
        sparse.seek(1 << 20)
        sparse.write(b"end")
    os.link(root / names[1], root / "linked")
    os.rename(root / names[2], root / "tree/moved")
    os.remove(root / names[3])
    expected = read_files(root)
    os.symlink("tree/moved", root / "link")
    os.mkfifo(root / "fifo")

    with packfs.open(root) as store:
        assert scanned(store) == scanned(store, shuffle=1) == expected
        assert scanned(store, "tree/moved") == {"tree/moved": expected["tree/moved"]}
        assert list(store.list()) == os.listdir(root)
        for name, found in store.list().items():
            assert found == tuple(getattr(os.lstat(root / name), each) for each in found._fields)
        assert store.read("/link") == store.read(b"tree//moved") == expected["tree/moved"]
        assert store.stat("link").is_file()
        assert not store.stat("link", follow_symlinks=False).is_file()
        assert store.read("large", 5 << 20, 10) == expected["large"][5 << 20 :][:10]
        assert store.read(ODD, 99) == b""


def test_it_raises_what_os_would(work):
    store = filled(work / "store", {"d/f": b"x"})
    for error, call in [
        (FileNotFoundError, lambda: packfs.open(work / "none")),
        (FileNotFoundError, lambda: store.read("none")),
        (FileNotFoundError, lambda: store.scan("none")),
        (IsADirectoryError, lambda: store.read("d")),
        (NotADirectoryError, lambda: store.stat("d/f/g")),
        (NotADirectoryError, lambda: store.list("d/f")),
        (ValueError, lambda: store.read("d/f\0g")),
        (ValueError, lambda: store.read("d/f", -1)),
        (ValueError, lambda: store.scan(shard=(4, 4))),
        (ValueError, lambda: packfs.open(work / "store", "a")),
        (TypeError, lambda: store.scan(shuffle=False)),
    ]:
        with pytest.raises(error):
            call()
    with pytest.raises(OSError, match="did you mean 'latest'"):
        packfs.open(work / "store", as_of="latets")
    store.close()
    with pytest.raises(ValueError, match="closed"):
        store.read("d/f")
    assert not (work / "none").exists()


def test_patterns_choose_as_they_do_for_find(work):
    store = filled(
        work / "store", dict.fromkeys(["a/1.json", "a/b/2.json", "a/3.csv", "4.json"], b"")
    )
    for options, flags in [
        ({"glob": "*.json"}, ["--glob", "*.json"]),
        ({"glob": ["*.csv", "a/b"]}, ["--glob", "*.csv", "--glob", "a/b"]),
        ({"exclude": "b/"}, ["--exclude", "b/"]),
    ]:
        found = command("find", work / "store", "a", "--type", "f", *flags).stdout.split()
        assert len(found) == 2 and set(scanned(store, "a", **options)) == set(found)


@pytest.mark.parametrize("seed", [None, 7])
@pytest.mark.parametrize("shards", [2, 7, 9000])
def test_shards_cover_a_state_once_though_it_is_repacked_between_them(work, seed, shards):
    files = sample_files(5000)
    position = filled(work / "store", files, "block-size=256K").position
    filled(work / "store", dict.fromkeys(list(files)[::3], b"later"))
    parts = []
    for which in range(min(shards, 10)):
        if which == 1:
            command("compact", work / "store", "--full", "--archive")
        with packfs.open(work / "store", as_of=position) as store:
            parts.append(list(store.scan(shuffle=seed, shard=(which, shards))))
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
    together = sorted(pair for part in parts for pair in part)
    if shards < len(files):
        assert together == sorted(files.items())
    else:
        assert len(dict(together)) == 10


def test_a_seed_gives_one_order_which_mixes_sorted_labels(work):
    files = {f"{label}/{i}": noise(1000, i) for label in range(10) for i in range(2000)}
    store = filled(work / "store", files)

    def order(**options):
        return [path for path, _ in store.scan(window=4 << 20, **options)]

    assert order() == list(files)
    assert order(shuffle=0) == order(shuffle=0) != order(shuffle=1)
    for paths in order(shuffle=0), order(shuffle=0, shard=(1, 2)):
        for start in range(0, len(paths) - 256, 256):
            labels = Counter(path[0] for path in paths[start : start + 256])
            assert len(labels) >= 8 and max(labels.values()) < 80


def test_a_scan_keeps_its_state_beside_a_writer_that_repacks(volume):
    root = volume.mount("block-size=256K")
    files = {f"d{i % 7}/{i}": noise(5000, i) for i in range(4000)}
    store = filled(root, files)
    begun = store.scan(shuffle=3, window=1 << 20)
    first = next(begun)
    run("rm", "-r", root / "d3")
    (root / "d1/1").write_bytes(b"new")
    command("compact", root, "--full")
    assert dict([first, *begun]) == scanned(store) == files
    store.refresh()
    assert store.read("d1/1") == b"new" and not store.exists("d3")


def test_what_the_writer_has_given_up_is_stale_and_no_damage(volume):
    root = volume.mount("keep=0")
    store = filled(root, {"kept": b"kept", "gone": b"gone"})
    (root / "gone").unlink()
    command("compact", root, "--full")
    assert store.read("kept") == b"kept"
    with fails_with(errno.ESTALE):
        store.read("gone")
    assert volume.status()["healthy"]


def test_past_states_and_the_feed(volume):
    root = volume.mount()
    first = filled(root, {"a/1": b"old", "b": b""}).position
    command("snapshot", "create", root, "then")
    moment = datetime.now()
    (root / "a/1").write_bytes(b"new")
    (root / "a/2.tmp").write_bytes(b"two")
    volume.flush()
    (root / "a/2.tmp").rename(root / "a/2")
    for when in "then", first, int(first.split()[1]), moment:
        assert packfs.open(root, as_of=when).read("a/1") == b"old"

    store = packfs.open(root)
    told = [(each.kind, each.path, each.old_path) for each in store.changes("a", since=first)]
    assert sorted(told) == [
        ("created", "a/2.tmp", None),
        ("modified", "a/1", None),
        ("renamed", "a/2", "a/2.tmp"),
    ]
    assert [each.path for each in store.changes(since=first, exclude=["*.tmp", "1"])] == ["a/2"]
    assert list(store.changes(since=store.position)) == []
    with pytest.raises(OSError, match="another store"):
        list(filled(root.parent / "other", {}).changes(since=first))


def test_a_long_feed_comes_whole(work):
    with packfs.open(work / "store", "w") as store:
        for batch in range(4):
            store.put_many((f"{batch}-{i}", b"") for i in range(6000))
        assert [each.path for each in store.changes()] == list(store.list())


def test_a_killed_mount_has_lost_nothing(volume):
    (volume.mount() / "logged").write_bytes(b"only in the log")
    volume.kill()
    store = packfs.open(volume.store)
    pickled = pickle.dumps(store)
    assert scanned(store) == scanned(pickle.loads(pickled)) == {"logged": b"only in the log"}
    (volume.mount() / "later").touch()
    with fails_with(errno.ESTALE):
        pickle.loads(pickled).list()


@pytest.mark.parametrize("parity", [0, 2])
def test_damage_is_mended_or_named(work, parity):
    files = {f"d/{i}": noise(3000, i) for i in range(500)}
    filled(work / "store", files, f"parity={parity}")
    (container,) = (work / "store/containers").iterdir()
    with open(container, "r+b") as file:
        file.seek(700_000)
        file.write(b"rot")
    store = packfs.open(work / "store")
    if parity:
        assert scanned(store, shuffle=1) == files
        return
    with pytest.raises(OSError, match="cannot read 'd/2.*is damaged") as raised:
        scanned(store)
    assert raised.value.errno == errno.EIO


def shard_of(store, which):
    return list(store.scan(shard=(which, 3), shuffle=5))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_copies_in_other_processes_show_the_same_state(volume, monkeypatch, method):
    files = sample_files(3000)
    write_files(volume.mount(), files)
    monkeypatch.chdir(volume.root.parent)
    store = packfs.open(volume.root.name)
    monkeypatch.chdir("/")
    (volume.root / "later").touch()
    volume.flush()
    with multiprocessing.get_context(method).Pool(2) as pool:
        parts = pool.starmap(shard_of, [(store, which) for which in range(3)])
    assert sorted(sum(parts, [])) == sorted(files.items())


def test_children_that_are_forked_amid_work_can_read_and_write(work):
    files = sample_files(20_000)
    store, writer = filled(work / "store", files), packfs.open(work / "other", "w")
    done, under_way = threading.Event(), store.scan()

    def keep_busy():
        while not done.is_set():
            assert len(list(store.scan(shuffle=1))) == len(files)
            writer.put_many({"parent": b"x" * 100_000})

    def child():
        assert store.read(min(files)) == files[min(files)]
        writer.put_many({f"child-{os.getpid()}": b"x"})
        with pytest.raises(RuntimeError, match="fork"):
            next(under_way)

    (thread := threading.Thread(target=keep_busy)).start()
    try:
        for _ in range(10):
            in_child(child)
    finally:
        done.set()
        thread.join()
    assert dict(under_way) == files
    writer.refresh()
    assert len(writer.list()) == 11


def test_threads_share_a_store(work):
    files = sample_files(2000)
    store, wrong = filled(work / "store", files), []

    def read(seed):
        for path in random.Random(seed).sample(sorted(files), 500):
            wrong.extend([path] * (store.read(path) != files[path]))

    threads = [threading.Thread(target=read, args=[seed]) for seed in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert not wrong


def test_an_encrypted_store_needs_its_key(work, volume, monkeypatch):
    key, files = Key(work / "key"), sample_files(300)
    (work / "words").write_text("open sesame\n")
    command("init", volume.store, "--recipient", key.recipient, "--passphrase-file", work / "words")
    store = filled(volume.store, files, identity=key.file)
    assert scanned(pickle.loads(pickle.dumps(store)), shuffle=1) == files
    assert packfs.open(volume.store, identity=key.file.read_text()).exists("tree")
    assert packfs.open(volume.store, passphrase="open sesame").exists("tree")
    with fails_with(errno.ENOKEY):
        packfs.open(volume.store)
    with fails_with(errno.EKEYREJECTED):
        packfs.open(volume.store, identity=Key(work / "other").file)
    with pytest.raises(FileNotFoundError, match="would not be encrypted"):
        packfs.open(work / "new", "w", identity=key.file)
    assert packfs.open(volume.mount(f"identity={key.file}")).exists("tree")


@pytest.mark.root
def test_a_group_reads_a_store_that_was_opened_to_it(volume):
    filled(volume.store, {"old": b"old"}, "parity=0")

    def refused():
        with pytest.raises(PermissionError):
            packfs.open(volume.store)

    def reads():
        assert scanned(packfs.open(volume.store)) == {"old": b"old", **sample_files(200)}
        with pytest.raises(PermissionError):
            packfs.open(volume.store, "w").put_many({"mine": b""})

    in_child(refused, NOBODY)
    run("chgrp", "-R", NOBODY, volume.store)
    run("chmod", "-R", "g+rX", volume.store)
    run("find", volume.store, "-type", "d", "-exec", "chmod", "g+s", "{}", "+")
    os.umask(0o077)
    write_files(volume.mount("parity=2"), sample_files(200))
    command("compact", volume.root, "--full")
    in_child(reads, NOBODY)
    in_child(refused, NOBODY - 1)
    command("init", volume.store.parent / "beside")
    assert (volume.store.parent / "beside").stat().st_mode & 0o777 == 0o700


def test_a_remote_store_is_written_and_read(server, reach):
    files = sample_files(1500)
    store = filled(url := reach(server), files)
    filled(url, {"later": b""})
    assert scanned(store, shuffle=2) == files
    assert scanned(pickle.loads(pickle.dumps(store))) == files
    command("check", url, "--data")


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_shuffled_pass_fetches_each_byte_once(minio, make_proxy, reach, place, work, encrypted):
    url, options = reach(proxy := make_proxy(minio)), {}
    if encrypted:
        command("init", url, "--recipient", (key := Key(work / "key")).recipient)
        options = {"identity": key.file}
    files = {f"d{i % 20}/{i}": noise(400, i) * 3 for i in range(50_000)}
    store = filled(url, files, **options)
    proxy.bytes_fetched = 0
    assert scanned(store, shuffle=1, window=4 << 20) == files
    stored = sum(size for name, size in minio.objects(place).items() if "containers" in name)
    assert stored * 0.99 < proxy.bytes_fetched < stored * 1.2


def test_a_signal_never_cuts_a_listing_short_unnoticed(work):
    def interrupt(*_):
        raise InterruptedError

    store = packfs.open(work / "store", "w")
    store.put_many((str(i), b"") for i in range(5000))
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        for attempt in range(1, 40):
            with suppress(InterruptedError):
                signal.setitimer(signal.ITIMER_REAL, attempt / 4000)
                count = len(store.list())
                signal.setitimer(signal.ITIMER_REAL, 0)
                assert count == 5000
    finally:
        signal.signal(signal.SIGALRM, before)
