"""Equal files, through the mount, an import, a server and tar alone."""

import json
import re
import shutil

from commands import packfs, run
from machine import REPOSITORY
from trees import assert_holds, noise, write_files

FILES = {f"d{i % 3}/{i} \n\\": noise(5000 + i, i) for i in range(100)} | {"large": noise(9 << 20)}
BYTES = sum(map(len, FILES.values()))


def stored(volume):
    return sum(container.stat().st_size for container in volume.containers())


def test_copies_take_no_room_and_lead_their_own_lives(volume, work):
    packfs("init", volume.store, "-o", "dedupe=on,keep=0")
    write_files(work / "source", FILES)
    packfs("import", work / "source", volume.store, "--into", "a")
    root = volume.mount()
    shutil.copytree(root / "a", root / "b")
    packfs("import", work / "source", root / "c")
    volume.flush()
    assert stored(volume) < 1.02 * BYTES

    with open(root / "a/large", "r+b") as file:
        file.write(b"changed")
    assert_holds(root / "b", FILES)
    name = next(iter(FILES))
    receipt = json.loads(packfs("erase", root, f"a/{name}", "--json").stdout)
    assert receipt["same_bytes"] == [f"b/{name}", f"c/{name}"]
    shutil.rmtree(root / "a")
    packfs("compact", root)
    for top in "bc":
        assert_holds(volume.remount() / top, FILES)
    assert stored(volume) < 1.02 * BYTES
    volume.check()


def test_the_manuals_steps_give_every_copy_without_packfs(volume, work):
    def step(page, heading):
        text = (REPOSITORY / "docs" / page).read_text().split(heading)[1]
        run("bash", "-euc", re.search(r"```sh\n(.*?)```", text, re.DOTALL)[1], cwd=work)

    root = volume.mount("dedupe=on")
    for top in "abc":
        write_files(root / top, FILES)
        (root / top / "large").chmod(0o750)
        volume.flush()
    (root / "a/large").write_bytes(b"no longer what the copies have")
    volume.umount()

    step("operations.md", "## Without packfs")
    assert all(path.is_symlink() and not path.exists() for path in (work / "out/b").glob("d*/*"))
    step("deduplication.md", "## Without packfs")
    for top in "bc":
        assert_holds(work / "out" / top, FILES)
    assert (work / "out/c/large").stat().st_mode == 0o100750


def test_a_store_at_a_url_shares_what_is_uploaded(minio, reach, place, host):
    writer = host("writer", url := reach(minio), "dedupe=on,keep=0,grace=0")
    for top in "ab":
        write_files(writer.root / top, FILES)
        writer.flush()
    assert sum(minio.objects(place).values()) < 1.05 * BYTES
    shutil.rmtree(writer.root / "a")
    packfs("compact", writer.root)
    writer.umount()
    assert_holds(host("reader", url, "ro").root / "b", FILES)
    packfs("check", url, "--data")
