"""packfs doctor names what would keep a mount from working, and changes nothing."""

import json
import os
import shutil

import pytest

from commands import NOBODY, PACKFS, packfs, run
from metrics import free_port
from servers import s3_env
from trees import write_files


def problems_in(done):
    checks = json.loads(done.stdout)["checks"]
    problems = {check["subject"]: check["detail"] for check in checks if not check["ok"]}
    assert done.returncode == (1 if problems else 0)
    return problems


def problems(*arguments, **options):
    return problems_in(packfs("doctor", "--json", *arguments, status=None, **options))


def problems_after(setup, work, *command):
    """With `setup` run first, in a mount namespace of its own."""
    script = f'{setup}; exec "$@" --json'
    done = run("unshare", "--mount", "sh", "-ec", script, "sh", *command, status=None, cwd=work)
    return problems_in(done)


def test_all_is_well_before_during_and_after_a_mount(volume, work):
    assert problems() == problems(volume.store, volume.root) == {}
    assert not os.listdir(work)
    volume.mount()
    assert problems(volume.root) == problems(volume.store, volume.root) == {}
    volume.umount()
    assert "opens" in packfs("doctor", volume.store, volume.root).stdout


@pytest.mark.root
def test_a_missing_device(work):
    assert (
        "modprobe" in problems_after("mount -t tmpfs none /dev", work, PACKFS, "doctor")["device"]
    )


@pytest.mark.root
def test_root_that_may_not_mount(work):
    limited = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]
    assert "SYS_ADMIN" in problems_after("true", work, *limited, PACKFS, "doctor")["privilege"]


def test_a_missing_fusermount(work):
    assert "fuse3" in problems(env={"PATH": str(work)})["privilege"]


@pytest.mark.root
@pytest.mark.parametrize("line", ["#user_allow_other", "user_allow_other"])
def test_a_user_who_lacks_rights(work, line):
    shutil.copy(PACKFS, work / "packfs")
    (work / "fuse.conf").write_text(line + "\n")
    as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    doctor = ["./packfs", "doctor", "store", "mount", "-o", "allow_other"]
    found = problems_after("mount --bind fuse.conf /etc/fuse.conf", work, *as_nobody, *doctor)
    assert ("user_allow_other" in found.get("other users", "")) == line.startswith("#")
    assert "Permission denied" in found["store"] and "Permission denied" in found["mountpoint"]


def test_a_dead_mount(volume):
    volume.mount()
    volume.kill()
    assert "dead" in problems(volume.root)["mountpoint"]


@pytest.mark.root
def test_stranded_files(volume):
    volume.root.mkdir()
    bare = os.open(volume.root, os.O_RDONLY)
    volume.mount()
    os.close(os.open("stray", os.O_CREAT, dir_fd=bare))
    os.close(bare)
    assert "'stray'" in problems(volume.root)["beneath"]
    volume.umount()
    assert "'stray'" in problems(volume.store, volume.root)["mountpoint"]


def test_a_store_that_will_not_open(volume, work):
    write_files(work / "other", {"precious": b"data"})
    assert "'precious'" in problems(work / "other")["store"]
    assert "missing" in problems(work / "no/such/store")["store"]
    volume.mount()
    assert str(volume.pid) in problems(volume.store, work / "second")["writer"]
    assert problems(volume.store, work / "second", "-o", "ro") == {}
    volume.umount()
    with open(volume.store / "packfs.conf", "a") as settings:
        settings.write("seal-agee = 1s\n")
    assert "did you mean 'seal-age'" in problems(volume.store)["store"]


@pytest.mark.root
def test_a_full_disk(work):
    setup = "mkdir small; mount -t tmpfs -o size=1M none small"
    assert "full" in problems_after(setup, work, PACKFS, "doctor", "small/store")["space"]


def test_credentials_and_the_writer_of_a_remote_store(minio, work):
    url, env = minio.url(work.name), os.environ | minio.env
    ours = [url, work / "mount", "-o", f"state={work}/state"]
    assert problems(*ours, env=env) == {}
    assert not os.listdir(work) and not minio.objects(work.name)
    packfs("mount", *ours, env=env)
    assert problems(*ours, env=env) == problems(work / "mount", env=env) == {}
    assert "take-over" in problems(url, "-o", f"state={work}/other", env=env)["backend"]
    packfs("umount", work / "mount", env=env)
    wrong = env | {"AWS_SECRET_ACCESS_KEY": "not-the-secret"}
    found = problems(url, env=wrong)["backend"]
    assert "Signature" in found and "not-the-secret" not in found


def test_missing_credentials():
    env = os.environ | s3_env(f"http://127.0.0.1:{free_port()}")
    env |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    assert "AWS_ACCESS_KEY_ID" in problems("s3://bucket/prefix", env=env)["backend"]
