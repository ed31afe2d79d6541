"""Which files `packfs locate` gives. test_spark.py follows its locations to the bytes."""

import json

from commands import packfs, wait_until


def test_choosing_files(volume):
    def paths(*arguments):
        lines = map(json.loads, packfs("locate", volume.store, *arguments).stdout.splitlines())
        return sorted(line["path"] for line in lines if line["type"] == "file")

    root = volume.mount()
    for name in "a/kept", "a/changed", "a/deleted", "a/x.tmp", "ab/moved":
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(name)
    (root / "a/link").symlink_to("kept")
    packfs("snapshot", "create", root, "one")
    (root / "a/changed").write_text("anew")
    (root / "a/deleted").unlink()
    (root / "a/brief").touch()
    (root / "ab").rename(root / "b")
    packfs("snapshot", "create", root, "two")
    (root / "a/brief").unlink()
    packfs("compact", root, "--full")
    (root / "uncommitted").touch()

    assert paths() == ["a/changed", "a/kept", "a/x.tmp", "b/moved"]
    assert paths("/a/", "--exclude-temporary", "--exclude", "k*") == ["a/changed"]
    assert paths("--include", "m*") == paths("b/moved") == ["b/moved"]
    assert paths("a", "--as-of", "one") == ["a/changed", "a/deleted", "a/kept", "a/x.tmp"]
    assert paths("--since", "one") == ["a/changed", "b/moved"]
    assert paths("a", "--since", "one", "--as-of", "two") == ["a/brief", "a/changed"]
    assert paths("--since", "two") == []
    assert "nowhere" in packfs("locate", root, "nowhere", status=1).stderr
    packfs("locate", root, "--since", "two", "--as-of", "one", status=2)


def test_the_writers_machine_gives_what_others_can_read(
    minio, make_volume, make_proxy, work, monkeypatch
):
    proxy = make_proxy(minio)
    for name, value in (proxy.env | {"XDG_STATE_HOME": str(work / "state")}).items():
        monkeypatch.setenv(name, value)
    url = proxy.url(work.name)
    volume = make_volume(url)
    root = volume.mount("seal-age=1s")
    (root / "sent").write_text("sent")
    volume.flush()
    proxy.choose = lambda method, _: "busy" if method == "PUT" else None
    (root / "pending").write_text("pending")
    wait_until(lambda: proxy.injected, "an upload")
    for target in url, root:
        store, container, file = map(json.loads, packfs("locate", target).stdout.splitlines())
        assert (store["store"], store["bucket_url"]) == (url, f"{proxy.endpoint}/{minio.bucket}")
        assert minio.objects(work.name)[container["object"]] == container["size"]
        assert file["path"] == "sent"
    proxy.choose = lambda *_: None
