"""Who may do what, what those who may not are told, and whose mounts are believed."""

import os
import shutil
import subprocess

import pytest

from commands import NOBODY, PACKFS, mounts_under, packfs, run
from trees import assert_holds, write_files

FILES = {"a": b"1"}
pytestmark = pytest.mark.root

COMMANDS = [
    *("status {}", "flush {}", "config {}", "compact {}", "clean {}", "log {}", "check {}"),
    *("repair {}", "doctor {}", "changes {} --all", "restore {} a --as-of 1", "ls {}", "cat {} a"),
    *("expire {} / --older-than 0", "locate {}", "export {} open/out", "copy {} open/copy"),
    *("import open {}", "verify open {}"),
]


@pytest.fixture
def as_nobody(work):
    program = shutil.copy(PACKFS, work)
    (work / "open").mkdir()
    os.chown(work / "open", NOBODY, NOBODY)
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    return lambda line: run(
        program, *line.split(), status=1, stdin=subprocess.DEVNULL, cwd=work, **user
    )


@pytest.mark.parametrize("parent_mode", [0o755, 0o700], ids=oct)
def test_a_user_without_rights_is_told_so(make_volume, work, as_nobody, parent_mode):
    (work / "parent").mkdir(parent_mode)
    volume = make_volume(work / "parent/store", work / "parent/mount")

    def assert_told(commands, target):
        for command in commands:
            done = as_nobody(command.format(target))
            told = done.stdout + done.stderr
            assert "permission denied: " in told and "root" in told, command
            assert "nobody is writing" not in told

    write_files(volume.mount(), FILES)
    assert_told([*COMMANDS, "umount {}"], volume.root)
    volume.umount()
    assert_told([*COMMANDS, "mount {} open/mount", "mount {} open/mount -o ro"], volume.store)


def test_root_that_cannot_enter_the_store_is_not_its_owner(volume):
    """As in a container that shares the machine's network, and so its abstract sockets."""
    write_files(volume.mount(), FILES)
    volume.flush()
    confined = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", PACKFS]
    expire = [*confined, "expire", volume.root, "/", "--older-than", "0"]
    feed = [*confined, "changes", volume.root, "--since", "0"]
    volume.store.chmod(0)
    assert "permission denied" in run(*expire, status=1).stderr
    assert "permission denied" in run(*feed, status=1).stderr
    packfs("config", volume.root, "feed-group", "0")
    assert run(*feed).stdout == "created\ta\n"
    assert "permission denied" in run(*expire, status=1).stderr
    assert_holds(volume.root, FILES)


def mount_as(user, store, mountpoint):
    """A dead mount, listed as one that `user` has made with fusermount3."""
    mountpoint.mkdir()
    with open("/dev/fuse", "r+b", buffering=0) as device:
        options = f"fd={device.fileno()},rootmode=40000,user_id={user},group_id={user}"
        mount = ["mount", "--internal-only", "--no-canonicalize", "-t", "fuse.packfs"]
        run(*mount, "-o", options, store, mountpoint, pass_fds=[device.fileno()])
    return mountpoint


@pytest.mark.parametrize("named", ["store", "link"])
def test_a_mount_that_names_the_store_of_another_is_not_believed(volume, work, named):
    write_files(volume.mount(), FILES)
    volume.kill()
    volume.detach()
    (work / "link").symlink_to("store")
    os.lchown(work / "link", NOBODY, NOBODY)
    mountpoint = mount_as(NOBODY, work / named, work / "theirs")
    for command in ["expire {} / --older-than 0", "cat {} a", "repair {}", "doctor {}"]:
        refusal = packfs(*command.format(mountpoint).split(), status=1)
        assert f"user {NOBODY} made the mount" in refusal.stderr
    packfs("umount", mountpoint)
    assert not mounts_under(mountpoint)
    assert volume.status()["unsealed_bytes"] > 0, "umount has opened the store"
    assert_holds(volume.mount(), FILES)


def test_a_mount_of_a_users_own_store_is_believed(volume, work):
    write_files(volume.mount(), FILES)
    volume.umount()
    run("chown", "-R", NOBODY, volume.store)
    mountpoint = mount_as(NOBODY, volume.store, work / "theirs")
    assert packfs("cat", mountpoint, "a").stdout == "1"
    packfs("umount", mountpoint)
    assert run("find", volume.store, "!", "-uid", NOBODY).stdout == ""


def test_a_url_does_not_lead_to_the_state_directory_of_another_user(minio, work):
    url, state = minio.url(work.name), work / "state"
    env = os.environ | minio.env | {"XDG_STATE_HOME": str(work / "xdg")}
    packfs("mount", url, work / "mount", "-o", f"state={state}", env=env)
    assert str(state) in packfs("status", url, env=env).stdout
    packfs("umount", work / "mount", env=env)
    run("chown", "-R", NOBODY, state)
    mount_as(NOBODY, state, work / "theirs")
    assert str(state) not in packfs("status", url, env=env).stdout
