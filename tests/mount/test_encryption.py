"""Encrypted stores, with the real age program as the judge."""

import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest

from commands import PACKFS, background, packfs, run, wait_until
from keys import Key, decrypt
from markers import files_holding, holds
from trees import assert_holds, noise, read_files, sample_files, write_files

MARKER = "Zq7xW3vK9mB4"
FILES = sample_files(150) | {"large": noise(1 << 20), f"tree/{MARKER}": f"a {MARKER}".encode()}


@pytest.fixture
def key(work):
    return Key(work / "key")


@pytest.fixture
def source(work):
    write_files(work / "source", FILES)
    return work / "source"


@pytest.fixture
def store(volume, source, key):
    packfs("init", volume.store, "--recipient", key.recipient)
    packfs("import", source, volume.store, *key.flags)
    return volume.store


def key_names(store):
    return [
        each["name"] for each in json.loads(packfs("key", "list", store, "--json").stdout)["keys"]
    ]


def flip(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.write_bytes(data)


def test_age_decrypts_every_kind_of_object(store, key, work):
    write_files(work / "many", {f"many/{number}-leaf-name": b"" for number in range(100)})
    packfs("import", work / "many", store, *key.flags)
    (key_file,) = store.glob("keys/*")
    (work / "store.key").write_bytes(decrypt(key.file, key_file.read_bytes()))
    for folder, text in {"containers": MARKER, "leaves": "leaf-name", "timeline": MARKER}.items():
        plain = [
            decrypt(work / "store.key", path.read_bytes()) for path in store.glob(f"{folder}/*")
        ]
        assert any(holds(data, text.encode()) for data in plain), folder
    exported = packfs("key", "export", store, *key.flags).stdout
    assert exported.strip() in (work / "store.key").read_text()
    packfs("check", store, "--data", "--identity", work / "store.key")


def test_a_mount_leaves_nothing_readable_and_lends_its_key(store, volume, key, capfd):
    root = volume.mount(f"identity={key.file},log-level=debug")
    key.file.rename(moved := key.file.with_name("moved"))
    late = {f"late {MARKER}": f"only in the log: {MARKER}".encode()}
    write_files(root, late)
    os.setxattr(root / "large", f"user.{MARKER}", MARKER.encode())
    assert not files_holding(MARKER, store)
    volume.kill_worker()
    volume.restart()
    assert_holds(root, FILES | late)
    packfs("snapshot", "create", root, "kept")
    packfs("compact", store, "--full")
    assert packfs("cat", store, f"tree/{MARKER}").stdout == f"a {MARKER}"
    assert volume.status()["encrypted"]
    for pid in volume.pid, volume.worker:
        for part in "cmdline", "environ":
            assert b"AGE-SECRET" not in Path(f"/proc/{pid}/{part}").read_bytes()
    write_files(root, last := {"last": MARKER.encode()})
    volume.kill()
    volume.detach()
    assert not files_holding(MARKER, store)
    assert_holds(volume.mount(f"identity={moved}"), FILES | late | last)
    assert os.getxattr(root / "large", f"user.{MARKER}") == MARKER.encode()
    volume.check()
    assert "AGE-SECRET" not in capfd.readouterr().err


def test_a_wrong_or_missing_key_changes_nothing(store, source, work):
    (work / "word").write_text("wrong\n")
    before = read_files(store)
    commands = (
        ["import", source, store],
        ["mount", store, work / "m"],
        ["repair", store],
        ["ls", store],
    )
    for flags, cause in [
        ((), "give a key with --identity"),
        (Key(work / "other").flags, "this identity opens none of its keys"),
        (("--passphrase-file", work / "word"), "this passphrase opens none of its keys"),
    ]:
        for command in commands:
            (line,) = packfs(*command, *flags, status=1).stderr.splitlines()
            assert cause in line
    assert read_files(store) == before


def test_a_key_never_makes_a_plain_store(source, key, work):
    assert "packfs init" in packfs("import", source, work / "new", *key.flags, status=1).stderr
    assert not (work / "new").exists()
    packfs("init", work / "plain")
    for command in ["import", source, work / "plain"], ["mount", work / "plain", work / "m"]:
        assert "is not encrypted" in packfs(*command, *key.flags, status=1).stderr


def test_a_store_stays_encrypted_when_its_settings_lose_the_key(store, key):
    packfs("config", store, "keep", "1h", *key.flags)
    lines = (store / "packfs.conf").read_text().splitlines(keepends=True)
    (store / "packfs.conf").write_text("".join(x for x in lines if not x.startswith("key")))
    assert "is encrypted" in packfs("repair", store, status=1).stderr


def test_a_zip_from_a_pipe_is_not_left_on_the_disk(store, source, key):
    script = '(cd "$1" && zip -q - large) | "$2" import - "$3" --identity "$4"'
    assert (
        "name a file"
        in run("sh", "-c", script, "-", source, PACKFS, store, key.file, status=1).stderr
    )


def test_a_key_is_taken_however_it_comes(store, key, work):
    text = key.file.read_text()
    (work / "packfs.identity").write_text("\ufeff" + text.replace("\n", " \r\n"))
    for variables in [
        {"PACKFS_IDENTITY": str(key.file)},
        {"PACKFS_IDENTITY": text},
        {"CREDENTIALS_DIRECTORY": str(work)},
    ]:
        assert "large" in packfs("ls", store, env=os.environ | variables).stdout
    packfs("ls", store, "--identity", "-", input=text)
    secret = text.split()[-1]
    for command in ["ls", store, "--identity"], ["init", work / "new", "--recipient"]:
        assert secret[16:] not in packfs(*command, secret, status=2).stderr


def test_a_passphrase_comes_from_a_file_or_the_terminal(work):
    (work / "word").write_text("h\u00e4st hoof\r\n")
    packfs("init", work / "store", "--passphrase-file", work / "word")
    terminal, typed_on = pty.openpty()
    streams = {"stdin": typed_on, "stderr": typed_on, "stdout": subprocess.PIPE}

    def on_terminal(*command):
        with background("setsid", "--ctty", *command, **streams) as process:
            shown = b""
            while b"assphrase" not in shown:
                shown += os.read(terminal, 1000)
            wait_until(lambda: not pty.tty.tcgetattr(terminal)[3] & pty.tty.ECHO, "no echo")
            os.write(terminal, "h\u00e4st hoof\n".encode())
            return process.communicate(timeout=60)[0].decode().strip()

    exported = on_terminal(PACKFS, "key", "export", work / "store")
    assert exported.startswith("AGE-SECRET-KEY-1")
    assert exported in on_terminal("age", "--decrypt", work / "store/keys/passphrase.age")
    os.close(terminal)
    os.close(typed_on)


def test_keys_come_and_go_but_the_last_stays(store, volume, key, work):
    other = Key(work / "other")
    data = read_files(store / "containers")
    assert "no key" in packfs("key", "remove", store, key.recipient, *key.flags, status=1).stderr
    volume.mount(f"identity={key.file}")
    packfs("key", "add", volume.root, "ann", "--recipient", other.recipient)
    assert key_names(store) == [key.recipient, "ann"]
    assert "may have kept" in packfs("key", "remove", store, key.recipient).stdout
    volume.umount()
    assert not files_holding(key.recipient, store)
    packfs("ls", store, *key.flags, status=1)
    packfs("check", store, "--data", *other.flags)
    assert read_files(store / "containers") == data


def test_parity_heals_and_a_copy_is_made_without_the_key(store, source, key, work):
    sound = read_files(store / "containers")
    for folder in "containers", "leaves", "timeline", "keys":
        for path in store.glob(f"{folder}/*"):
            flip(path, 40)
    packfs("verify", source, store, *key.flags)
    packfs("copy", store, work / "copy")
    assert read_files(work / "copy/containers") == sound
    packfs("verify", source, work / "copy", *key.flags)
    flip(next(work.glob("copy/containers/*")), 70_000)
    assert "healed" in packfs("check", work / "copy", "--parity").stdout
    assert read_files(work / "copy/containers") == sound
    os.truncate(next(work.glob("copy/containers/*")), 1000)
    packfs("check", work / "copy", "--parity", status=1)
    next(store.glob("containers/*")).unlink()
    packfs("check", store, "--parity", status=1)


def test_parity_that_was_turned_off_tells_of_no_loss(store, key):
    packfs("config", store, "parity", "0", *key.flags)
    (store / "parity/containers").mkdir(parents=True, exist_ok=True)
    (store / "parity/containers/0000000001-0000000099.tar.zst").write_bytes(b"left behind")
    assert "0000000099" not in packfs("check", store, "--parity", status=None).stdout


def test_a_copy_without_the_key_takes_over_no_loss(store, source, key, work):
    packfs("config", store, "parity", "0", *key.flags)
    packfs("copy", store, work / "copy")
    flip(next(store.glob("keys/*")), -1)
    flip(container := next(store.glob("containers/*")), 70_000)
    assert "takes a key" in packfs("copy", store, work / "copy", "--verify", status=1).stderr
    container.unlink()
    assert "stay in the copy" in packfs("copy", store, work / "copy").stderr
    packfs("verify", source, work / "copy", *key.flags)


def test_a_copy_encrypts_with_history_and_gives_a_new_key(source, key, work):
    packfs("import", source, work / "plain")
    packfs("snapshot", "create", work / "plain", "early")
    packfs("rm", work / "plain", f"tree/{MARKER}")
    packfs("copy", work / "plain", work / "first", "--recipient", key.recipient)
    assert not files_holding(MARKER, work / "first")
    (work / "old.key").write_text(packfs("key", "export", work / "first", *key.flags).stdout)
    other = Key(work / "other")
    packfs("copy", work / "first", work / "second", *key.flags, "--recipient", other.recipient)
    packfs("ls", work / "second", "--identity", work / "old.key", status=1)
    packfs("check", work / "second", "--data", *other.flags)
    early = packfs("cat", work / "second", f"tree/{MARKER}", "--as-of", "early", *other.flags)
    assert early.stdout == f"a {MARKER}"
    assert "is encrypted" in packfs("copy", work / "plain", work / "first", status=1).stderr
    again = "copy", work / "plain", work / "first", *key.flags
    assert "key add" in packfs(*again, "--recipient", other.recipient, status=1).stderr
    packfs(*again)
    assert not files_holding(MARKER, work / "first")


def test_erasure_and_repair_leave_nothing_readable(store, source, key, work):
    shutil.rmtree(store / "index")
    (container,) = store.glob("containers/*")
    with open(container, "r+b") as file:
        file.seek(300_000)
        file.write(bytes(300_000))
    assert "large" in packfs("check", store, "--data", *key.flags, status=1).stdout
    packfs("repair", store, "--from", source, *key.flags)
    packfs("verify", source, store, *key.flags)
    assert not files_holding(MARKER, store)
    packfs("erase", store, f"tree/{MARKER}", *key.flags)
    packfs("check", store, "--data", *key.flags)
    (work / "store.key").write_text(packfs("key", "export", store, *key.flags).stdout)
    for path in store.glob("[clt]*/*"):
        if path.read_bytes().startswith(b"age-encryption"):
            assert not holds(decrypt(work / "store.key", path.read_bytes()), MARKER.encode())


def test_a_server_and_the_caches_see_nothing_readable(server, reach, host, key, place, work):
    url = reach(server)
    packfs("init", url, "--recipient", key.recipient)
    writer = host("writer", url, f"identity={key.file}")
    follower = host("follower", url, f"ro,follow=1s,identity={key.file}")
    write_files(writer.root, FILES)
    writer.flush()
    wait_until((follower.root / "large").exists, "the follower")
    assert_holds(follower.root, FILES)
    for name in server.objects(place):
        assert not holds(server.read(f"{place}/{name}"), MARKER.encode())
    assert not files_holding(MARKER, writer.state, follower.state, work / "xdg")
    writer.umount()
    packfs("copy", url, work / "copy", env=os.environ | {"XDG_STATE_HOME": str(work / "other")})
    assert packfs("cat", work / "copy", f"tree/{MARKER}", *key.flags).stdout == f"a {MARKER}"


def test_a_small_read_fetches_only_the_chunks_of_its_frame(store, key, minio, make_proxy, reach):
    proxy = make_proxy(minio)
    packfs("copy", store, url := reach(proxy))
    proxy.bytes_fetched = 0
    assert packfs("cat", url, f"tree/{MARKER}", *key.flags).stdout == f"a {MARKER}"
    assert 0 < proxy.bytes_fetched < len(FILES["large"]) / 2
