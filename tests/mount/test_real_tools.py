"""Everyday programs, on a mount that seals as they work."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from commands import run
from trees import noise, sample_files, write_files

RSYNC = ["rsync", "-aHAX", "--itemize-changes"]


@pytest.fixture
def source(work):
    """A tree with one of everything that a copy can lose."""
    tree = work / "source"
    write_files(tree, sample_files(200) | {"large": noise(5 << 20), "linked": b"x", "empty": b""})
    os.link(tree / "linked", tree / "tree/link")
    os.symlink("tree/link", tree / "symlink")
    os.mkfifo(tree / "fifo")
    os.setxattr(tree / "large", "user.origin", b"test")
    run("setfacl", "--modify", "user:1234:r", tree / "linked")
    run("setfacl", "--default", "--modify", "group:99:rx", tree / "tree/d0")
    (tree / "empty").chmod(0o4711)
    return tree


def differences(source, copy):
    return run(*RSYNC, "--dry-run", "--checksum", "--delete", f"{source}/", copy).stdout


def test_a_second_rsync_changes_nothing(volume, root, source):
    assert run(*RSYNC, f"{source}/", root / "copy").stdout != ""
    volume.remount()
    assert run(*RSYNC, "--checksum", f"{source}/", root / "copy").stdout == ""


def test_cp_archive(volume, root, source):
    run("cp", "-a", source, root / "copy")
    assert differences(source, volume.remount() / "copy") == ""


def test_tar(volume, root, source, work):
    tar = ["tar", "--acls", "--xattrs", "--format=posix", "--file", work / "source.tar"]
    run(*tar, "--create", "-C", work, "source")
    run(*tar, "--extract", "--preserve-permissions", "-C", root)
    run(*tar, "--compare", "-C", volume.remount())
    assert differences(source, root / "source") == ""


def test_git_clone_gc_and_fsck(volume, root):
    def git(directory, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        clean = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        return run("git", "-C", directory, *identity, *arguments, env=clean).stdout

    git(root, "init", "origin")
    for seed in range(3):
        write_files(root / "origin", sample_files(100, seed))
        git(root / "origin", "add", ".")
        git(root / "origin", "commit", "-m", f"Batch {seed}")
    git(root, "clone", "origin", "clone")
    git(root / "clone", "gc", "--aggressive", "--prune=now")
    volume.remount()
    git(root / "clone", "fsck", "--full", "--strict")
    assert git(root / "clone", "status", "--porcelain") == ""
    assert len(git(root / "clone", "ls-files").splitlines()) == 300


def test_sqlite_with_two_writers_and_vacuum(volume, root):
    def sql(script):
        return run("sqlite3", "-bail", "-cmd", ".timeout 60000", root / "db", input=script).stdout

    assert sql("PRAGMA journal_mode=WAL; CREATE TABLE t(writer, n, filler);") == "wal\n"
    scripts = [
        "".join(f"INSERT INTO t VALUES({writer}, {n}, zeroblob(5000));\n" for n in range(300))
        for writer in range(2)
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(sql, scripts))
    sql("DELETE FROM t WHERE n % 2; VACUUM;")
    volume.remount()
    assert sql("PRAGMA integrity_check; SELECT count(*) FROM t;") == "ok\n300\n"


@pytest.mark.parametrize("engine", ["psync", "mmap"])
def test_fio_verifies_random_writes(volume, root, work, engine):
    fio = ["fio", "--name=job", f"--directory={root}", f"--ioengine={engine}", "--numjobs=2"]
    fio += ["--rw=randwrite", "--size=12m", "--bsrange=4k-64k", "--verify=crc32c", "--randseed=1"]
    run(*fio, "--end_fsync=1", cwd=work)
    volume.remount()
    assert run(*fio, "--verify_only", cwd=work).stdout.count("err= 0") == 2


def test_stress_ng(root):
    stressors = "access chmod dentry dir fcntl flock hdd link lockf rename symlink utime"
    workers = [word for name in stressors.split() for word in (f"--{name}", "1")]
    sizes = ["--hdd-bytes", "16M", "--dir-dirs", "200", "--dentries", "200"]
    limits = ["--timeout", "4", "--seed", "1", "--temp-path", root]
    done = run("stress-ng", "--verify", *workers, *sizes, *limits, cwd=root)
    assert " successful run completed" in done.stdout + done.stderr


@pytest.mark.parametrize("suite", ["test_os", "test_shutil", "test_mmap"])
def test_pythons_own_suite(root, suite):
    command = ["/usr/bin/python3", "-B", "-m", "test", "-W", "--tempdir", root / "python", suite]
    assert "SUCCESS" in run(*command, env=os.environ | {"TMPDIR": str(root)}).stdout
