"""analyze, import and verify on directories."""

import fcntl
import io
import json
import os
import pty
import random
import signal
import socket
import subprocess
import tarfile
import threading
import time
from contextlib import suppress

import pytest

from commands import NOBODY, PACKFS, background, packfs, run, wait_until
from trees import assert_holds, noise, paths_in, read_files, sample_files, write_files


def report(*arguments, **options):
    return json.loads(packfs(*arguments, "--json", **options).stdout)


def stored_files(volume):
    files = read_files(volume.mount("ro"))
    volume.umount()
    return files


def small_blocks(volume):
    volume.mount()
    packfs("config", volume.root, "block-size", "256K")
    volume.umount()


def tar_of(*members):
    """Of (name, bytes) pairs, all with the same mtime."""
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as tar:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return out.getvalue()


@pytest.fixture
def source(work):
    (work / "source").mkdir()
    return work / "source"


def make_odd_tree(top):
    write_files(top, sample_files(120) | {"empty": b"", "large": noise(700_000)})
    (top / os.fsdecode(b"odd \xff\n\t\\name")).write_bytes(b"odd")
    (top / ("long" * 60)).mkdir(0o2750)
    (top / "link").symlink_to("/nowhere")
    os.link(top / "large", top / "tree/d1/same")
    os.link(top / "link", top / "tree/same-link", follow_symlinks=False)
    os.mkfifo(top / "fifo")
    os.mknod(top / "null", 0o20666, os.makedev(1, 3))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(top / "socket"))
    with open(top / "sparse", "wb") as sparse:
        sparse.seek(1 << 30)
        sparse.write(b"far")
        sparse.truncate(1 << 31)
    os.chown(top / "empty", 1234, 5678)
    os.chmod(top / "empty", 0o4711)
    os.setxattr(top / "large", "user.note", b"\0\xff")
    os.setxattr(top / "link", "trusted.note", b"", follow_symlinks=False)
    run("setfacl", "-m", "u:1234:rw", top / "large")
    run("setfacl", "-d", "-m", "g:99:rx", top / "tree")
    os.utime(top / "tree", ns=(1, -1_234_567_891))
    top.chmod(0o751)


@pytest.mark.root
@pytest.mark.parametrize("mounted", [False, True])
def test_a_tree_comes_back_identical(volume, source, work, mounted):
    make_odd_tree(source)
    small_blocks(volume)
    if mounted:
        assert not os.listdir(volume.mount())
    first = report("import", source, volume.store, "--verify")
    assert first["created"] == first["verified"] == len(paths_in(source))
    commit = volume.status()["last_commit"]
    assert report("import", source, volume.store)["unchanged"] == first["created"]
    assert volume.status()["last_commit"] == commit

    packfs("export", volume.store, work / "out")
    for copy in (work / "out", volume.root if mounted else volume.mount()):
        assert run("rsync", "-naHAXci", "--exclude=sparse", f"{source}/", copy).stdout == ""
        assert (copy / "tree").stat().st_mtime_ns == -1_234_567_891
        assert (copy / "sparse").stat().st_blocks < 100
        with open(copy / "sparse", "rb") as sparse:
            assert os.pread(sparse.fileno(), 5, (1 << 30) - 1) == b"\0far\0"
    volume.check()


def test_run_again_it_takes_what_changed(volume, source):
    files = sample_files(60) | {"a": b"1", "b": b"2", "c": b"3", "d/e": b"4"}
    write_files(source, files)
    packfs("import", "source", "store", "--into", "x/y", cwd=source.parent)
    (source / "a").write_bytes(b"9")
    (source / "b").chmod(0o600)
    (source / "c").unlink()
    write_files(source, {"c/new": b"5"})
    again = report("import", source, volume.store, "--into", "x/y")
    assert [again[key] for key in ("created", "replaced", "updated", "bytes")] == [1, 1, 1, 2]
    assert run("rsync", "-naHAXci", f"{source}/", volume.mount() / "x/y").stdout == ""


@pytest.mark.parametrize(
    ("rule", "status", "older", "newer"),
    [
        ("replace", 0, b"theirs", b"theirs"),
        ("newer", 0, b"ours", b"theirs"),
        ("skip", 0, b"ours", b"ours"),
        ("fail", 1, b"ours", b"ours"),
    ],
)
def test_names_that_exist(volume, source, rule, status, older, newer):
    write_files(source, dict.fromkeys(("older", "newer", "new"), b"theirs"))
    write_files(volume.mount(), dict.fromkeys(("older", "newer"), b"ours"))
    os.utime(source / "older", (0, 1))
    os.utime(source / "newer", (0, 4e9))
    packfs("import", source, volume.root, "--existing", rule, status=status)
    assert_holds(volume.root, {"older": older, "newer": newer, "new": b"theirs"})


def test_a_file_never_replaces_a_full_directory(volume, source):
    write_files(source, {"name": b"file", "other": b"fine", ".packfs/x": b""})
    write_files(volume.mount(), {"name/kept": b"kept"})
    errors = packfs("import", source, volume.root, status=1).stderr
    assert "not empty" in errors and "reserved" in errors
    assert_holds(volume.root, {"name/kept": b"kept", "other": b"fine"})


def test_the_last_of_a_repeated_name_wins_though_it_looks_the_same(volume, work):
    (work / "first.tar").write_bytes(tar_of(("a", b"old")))
    (work / "all.tar").write_bytes(tar_of(("a", b"old"), ("a", b"mid"), ("a", b"new")))
    packfs("import", work / "first.tar", volume.store)
    for _ in range(2):
        packfs("import", work / "all.tar", volume.store, "--verify")
        assert stored_files(volume) == {"a": b"new"}
    assert "bytes" in packfs("verify", work / "first.tar", volume.store, status=1).stderr


def test_a_tar_that_repeats_hard_links_gives_the_same_each_time(volume, source, work):
    write_files(source, {"a": b"old"})
    os.link(source / "a", source / "b")
    for verb, data in ("-cf", b"old"), ("-rf", b"new"):
        (source / "a").write_bytes(data)
        run("tar", verb, work / "t.tar", "-C", source, "a", "b")
    for _ in range(3):
        packfs("import", work / "t.tar", volume.store)
        assert stored_files(volume) == {"a": b"new", "b": b"new"}


def test_a_hard_link_that_was_split_is_split(volume, source):
    write_files(source, {"a": b"1"})
    os.link(source / "a", source / "b")
    packfs("import", source, volume.store)
    run("cp", "-p", "--remove-destination", source / "a", source / "c")
    os.replace(source / "c", source / "b")
    (source / "a").chmod(0o600)
    packfs("import", source, volume.store)
    assert run("rsync", "-naHci", f"{source}/", volume.mount()).stdout == ""


def test_a_retry_mends_what_verify_found_and_keeps_its_list_if_cut_short(volume, source, work):
    for data in b"old", b"new":
        write_files(source, {"a": data})
        os.utime(source / "a", (1, 1))
        done = packfs("import", source, volume.store, "--verify", status=int(data == b"new"))
    listed = done.stdout.split()[-1]
    (work / "cut.tar").write_bytes(tar_of(("b", bytes(9000)))[:2000])
    again = ("--retry", listed, "--failures", listed)
    packfs("import", work / "cut.tar", volume.store, *again, status=1)
    packfs("import", source, volume.store, *again)
    assert stored_files(volume) == {"a": b"new"}


def test_a_verified_pipe_is_compared_to_its_end(volume, work):
    small_blocks(volume)
    for tail in b"1", b"2":
        (work / "t.tar").write_bytes(tar_of(("large", bytes(6 << 20) + tail)))
        run(
            "bash",
            "-c",
            '"$0" import <(cat "$1") "$2" --verify',
            PACKFS,
            work / "t.tar",
            volume.mount(),
        )
        assert (volume.root / "large").read_bytes()[-1:] == tail
        volume.umount()


def test_a_stalled_pipe_does_not_hold_up_an_unmount(volume):
    volume.mount()
    with background(PACKFS, "import", "-", volume.root, stdin=subprocess.PIPE) as process:
        process.stdin.write(tar_of(("a", bytes(1 << 20)))[:500_000])
        process.stdin.flush()
        volume.umount()
        assert process.wait(60) == 1


def test_an_absurdly_deep_name_is_refused(volume, work):
    (work / "t.tar").write_bytes(tar_of(("a/" * 40_000 + "a", b""), ("fine", b"1")))
    assert "directories deep" in packfs("import", work / "t.tar", volume.store, status=1).stderr
    assert stored_files(volume) == {"fine": b"1"}


def test_standard_input_reaches_a_daemon(volume):
    volume.mount()
    done = subprocess.run(
        [PACKFS, "import", "-", volume.root, "--verify", "--exclude", "*.log"],
        input=tar_of(("d/a", b"1"), ("d/b.log", b"2")),
        stdout=subprocess.PIPE,
        timeout=60,
    )
    assert done.returncode == 0 and b"read back" in done.stdout
    assert_holds(volume.root, {"d/a": b"1"})


def test_partitions_get_their_own_containers(volume, source):
    sizes = {"dt=1": 10, "dt=2": 5 << 20, "dt=3": 10, "dt=4": 10}
    write_files(source, {f"{d}/{i}": noise(n // 5, i) for d, n in sizes.items() for i in range(5)})
    packfs("import", source, volume.store, "--archive")
    held = [run("tar", "-tf", each).stdout.split() for each in volume.containers()]
    tops = [sorted({name.split("/")[0] for name in names}) for names in held]
    assert tops == [["dt=1"], ["dt=2"], ["dt=3", "dt=4"]]


@pytest.mark.root
def test_failures_are_listed_and_can_be_retried(source, work):
    odd = os.fsdecode(b"locked\t\xff\\x41")
    write_files(source, {"fine": b"1", odd: b"2", "closed/deep/file": b"3"})
    (source / odd).chmod(0o600)
    (source / "closed").chmod(0o700)
    (work / "own").mkdir()
    os.chown(work / "own", NOBODY, NOBODY)
    run("cp", PACKFS, work / "packfs")
    store = work / "own/store"
    done = run(work / "packfs", "import", source, store, "--json", status=1, user=NOBODY)
    first = json.loads(done.stdout)
    assert (first["created"], first["failed"]) == (1, 2)
    assert done.stderr.count("Permission denied") == 2

    (source / "later").write_bytes(b"4")
    saved = work / "list.txt"
    with open(first["failures"], "rb") as listed:
        saved.write_bytes(b"\xef\xbb\xbf" + listed.read().replace(b"\n", b"\r\n"))
    again = report("import", source, store, "--retry", saved)
    assert (again["created"], again["unchanged"]) == (2, 0)


def test_a_file_that_changes_while_it_is_read_is_reported(volume, source):
    write_files(source, {"busy": bytes(48 << 20), "calm": b"calm"})
    stop = threading.Event()

    def scribble():
        with open(source / "busy", "r+b", buffering=0) as busy:
            while not stop.is_set():
                os.pwrite(busy.fileno(), b"x", 0)

    writer = threading.Thread(target=scribble)
    writer.start()
    try:
        done = packfs("import", source, volume.store, "--remove-source", status=1)
    finally:
        stop.set()
        writer.join()
    assert "busy: it changed while it was read" in done.stderr
    assert paths_in(source) == ["busy"]
    assert stored_files(volume) == {"calm": b"calm"}
    volume.check()


def test_verify_finds_each_kind_of_difference(volume, source):
    write_files(source, dict.fromkeys(("bytes", "size", "mode", "mtime", "same"), b"data"))
    packfs("import", source, volume.store)
    before = (source / "bytes").stat()
    write_files(source, {"bytes": b"dato", "size": b"data+", "absent": b""})
    os.utime(source / "bytes", ns=(0, before.st_mtime_ns))
    os.utime(source / "mtime", (1, 1))
    (source / "mode").chmod(0o600)
    options = ("--remove-source", "--dry-run")
    assert report("verify", source, volume.store, *options, status=1)["removed"] == 1
    assert (source / "same").exists()
    errors = packfs("verify", source, volume.store, "--remove-source", status=1).stderr
    causes = dict(line.split(": ")[1:] for line in errors.splitlines())
    assert causes.pop("absent") == "it is not in the store"
    assert sorted(causes) == ["bytes", "mode", "mtime", "size"]
    assert all(cause.endswith(name) for name, cause in causes.items())
    assert sorted(paths_in(source)) == ["absent", "bytes", "mode", "mtime", "size"]


def test_a_damaged_copy_keeps_its_source(volume, source):
    write_files(source, {"file": noise(5000)})
    packfs("init", volume.store, "-o", "parity=0")
    packfs("import", source, volume.store)
    with open(volume.containers()[0], "r+b") as container:
        os.pwrite(container.fileno(), b"rot", 2000)
    assert "damaged" in packfs("verify", source, volume.store, "--remove-source", status=1).stderr
    assert paths_in(source) == ["file"]


def test_remove_source_leaves_what_is_not_its_own(volume, source):
    names = ("gone/deep/a", "mixed/b", "mixed/c.log", "open", "linked")
    write_files(source, dict.fromkeys(names, b"x"))
    os.link(source / "linked", source / "gone/linked")
    (source / "empty").mkdir()
    with open(source / "open", "ab"):
        options = ("--remove-source", "--exclude", "*.log")
        done = packfs("import", source, volume.store, *options, status=1)
    assert "open for writing" in done.stderr
    left = sorted(str(path.relative_to(source)) for path in source.rglob("*"))
    assert left == ["empty", "mixed", "mixed/c.log", "open"]
    assert (volume.mount() / "linked").stat().st_nlink == 2


def test_a_store_is_never_its_own_source(volume, work):
    write_files(volume.mount(), {"d/only": b"copy"})
    (work / "alias").symlink_to(volume.root)
    for inside in (volume.root, work / "alias/d", volume.store / "log"):
        done = packfs("verify", inside, volume.store, "--remove-source", status=1)
        assert "lies in the store itself" in done.stderr
    (work / "alias").unlink()
    write_files(work, {"beside": b"1"})
    packfs("import", work, volume.root, "--remove-source")
    assert_holds(volume.root, {"d/only": b"copy", "beside": b"1"})


@pytest.mark.root
def test_a_bind_mount_of_the_store_is_not_a_source(volume, source):
    write_files(volume.mount(), {"d/only": b"copy"})
    run("mount", "--bind", volume.root / "d", source)
    packfs("verify", source, volume.root, "--into", "d", "--remove-source", status=1)
    packfs("verify", source.parent, volume.root, "--remove-source")
    run("umount", source)
    assert_holds(volume.root, {"d/only": b"copy"})


@pytest.mark.root
def test_one_file_system(volume, source, disk):
    write_files(disk.root, {"far": b"1"})
    write_files(source, {"near": b"2"})
    (source / "other").mkdir()
    run("mount", "--bind", disk.root, source / "other")
    packfs("import", source, volume.store, "--one-file-system")
    run("umount", source / "other")
    assert stored_files(volume) == {"near": b"2"}


@pytest.mark.root
def test_a_full_disk_stops_it_with_a_sound_store(volume_on_disk, source, disk):
    write_files(source, {f"f{i:02}": noise(1 << 20, i) for i in range(40)})
    with open(disk.root / "filler", "wb") as filler:
        space = os.statvfs(disk.root)
        os.posix_fallocate(filler.fileno(), 0, space.f_bavail * space.f_frsize - (60 << 20))
    done = packfs("import", source, volume_on_disk.store, "--remove-source", status=1)
    assert "is full" in done.stderr and len(paths_in(source)) == 40
    volume_on_disk.check()
    (disk.root / "filler").unlink()
    assert report("import", source, volume_on_disk.store, "--verify")["verified"] == 40


def test_wrong_usage_makes_no_store(volume, source, work):
    (work / "a.tar").write_bytes(tar_of(("a", b"")))
    (work / "text").write_text("no archive\n" * 100)
    packfs("import", work / "missing", volume.store, status=1)
    packfs("import", work / "text", volume.store, status=1)
    packfs("import", work / "a.tar", volume.store, "--remove-source", status=2)
    packfs("import", source, volume.store, "--into", "../up", status=2)
    assert "skip" in packfs("import", source, volume.store, "--existing=skp", status=2).stderr
    assert not volume.store.exists()


def test_ctrl_c_keeps_what_was_read(volume):
    members = [(f"f{i}", noise(50_000, i)) for i in range(60)]
    archive = tar_of(*members)
    shown, terminal = pty.openpty()
    fcntl.fcntl(shown, fcntl.F_SETFL, os.O_NONBLOCK)
    screen = bytearray()
    pipes = {"stdin": subprocess.PIPE, "stderr": terminal, "bufsize": 0}
    with background(PACKFS, "import", "-", volume.store, **pipes) as process:
        with suppress(BrokenPipeError):
            for at in range(0, len(archive), 20_000):
                process.stdin.write(archive[at : at + 20_000])
                time.sleep(0.03)
                with suppress(BlockingIOError):
                    if b"/s" not in screen and b"/s" in (screen := screen + os.read(shown, 9999)):
                        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 1
    kept = stored_files(volume)
    assert 0 < len(kept) < len(members) and kept == dict(members[: len(kept)])


@pytest.mark.deadline(600)
def test_kills_during_remove_source_lose_nothing(volume, source):
    rng = random.Random(int(os.environ.get("PACKFS_SEED", "1")))
    small_blocks(volume)
    command = (PACKFS, "import", source, volume.store, "--remove-source")
    files = {}
    started = time.monotonic()
    for kill in range(1 + int(os.environ.get("PACKFS_KILLS", "8"))):
        fresh = sample_files(300, kill, f"r{kill}") | {f"r{kill}/large": noise(600_000, kill)}
        write_files(source, fresh)
        files |= fresh
        if kill == 0:
            run(*command)
            whole_run = time.monotonic() - started
            continue
        with background(*command, stdout=subprocess.DEVNULL):
            if kill % 2:
                time.sleep(rng.uniform(0, whole_run))
            else:
                doomed = source / rng.choice(sorted(fresh))
                wait_until(lambda doomed=doomed: not doomed.exists(), "a removal", 100)
        stored, left = stored_files(volume), read_files(source)
        assert stored | left == files and left | stored == files
        if kill % 10 == 0:
            run(*command)
            run("find", volume.mount("keep=0"), "-mindepth", "1", "-delete")
            volume.umount()
            files = {}
    run(*command)
    assert not paths_in(source) and stored_files(volume) == files
    volume.check()


@pytest.mark.parametrize("in_directory", [2, 8, 1000])
def test_analyze_foresees_the_metadata_of_tiny_files(volume, source, in_directory):
    write_files(source, {f"{i // in_directory}/{noise(6, i).hex()}": b"1" for i in range(1000)})
    estimate = report("analyze", source)["estimate"]["stored_bytes"]
    packfs("import", source, volume.store)
    assert 0.8 < estimate / volume.status()["stored_bytes"] < 1.2


def test_analyze(volume, source):
    files = sample_files(3000) | {f"t/dt={d}/hh={h}/x": b"" for d in "12" for h in "123"}
    write_files(source, files | {"large": noise(2 << 20)})
    found = report("analyze", source)
    assert (found["files"], found["small_files"]) == (3007, 3006)
    assert found["small_bytes"] == sum(map(len, files.values()))
    assert [row["files"] for row in found["histogram"] if "up_to_bytes" in row][::7] == [6, 1]
    assert found["disk_bytes"] == int(run("du", "-sB1", source).stdout.split()[0])
    assert found["namenode_bytes"] == 150 * (3007 + 3001 + found["directories"])
    assert found["worst_folders"][0]["small_files"] == 50
    assert found["too_fine"] == [{"path": "t", "partitions": 6, "bytes": 0}]
    assert "#" * 40 in packfs("analyze", source).stdout
    packfs("import", source, volume.store)
    assert 0.8 < found["estimate"]["stored_bytes"] / volume.status()["stored_bytes"] < 1.2
