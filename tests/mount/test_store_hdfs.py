"""WebHDFS's own ways: against HDFS where it can show them, else against a mock."""

import json
from errno import EACCES, EEXIST, EIO, ENOENT, ENOTDIR
from urllib.parse import parse_qs, urlsplit

import pytest

from proxy import as_an_observer
from servers import LOOPBACK, free_ports


def exception(name, message=""):
    return json.dumps({"RemoteException": {"exception": name, "message": message}})


def mock_url(mock, scheme="webhdfs"):
    return f"{scheme}://user@{LOOPBACK}:{mock.port}/p"


def test_a_standby_or_dead_name_node_is_skipped(hdfs, work, make_mock, connect):
    standby = make_mock(lambda request: request.reply(403, exception("StandbyException")))
    hosts = f"@{LOOPBACK}:{standby.port},{LOOPBACK}:{free_ports(1)[0]},"
    store = connect(hdfs.url(work.name).replace("@", hosts), hdfs.env)
    store("put f/a bytes")
    assert store("get f/a") == "bytes"
    assert len(standby.seen) == 1


def test_an_observer_is_not_believed(hdfs, work, make_mock, connect):
    hosts = f"@{LOOPBACK}:{make_mock(as_an_observer).port},"
    url = hdfs.url(work.name).replace("@", hosts)
    for line, result in ("put f/a bytes", ""), ("get f/a", "bytes"), ("list f", "a"):
        assert connect(url, hdfs.env)(line) == result
    connect(url, hdfs.env)("open f/b", ENOENT)


def test_a_name_node_that_becomes_an_observer_is_left(hdfs, work, make_mock, connect):
    def answer(request):
        if request.path == "/isActive":
            return request.reply(200, "I am Active!") if active else as_an_observer(request)
        page = {"FileStatuses": {"FileStatus": [{"pathSuffix": "old", "length": 1}]}}
        listing = {"partialListing": page, "remainingEntries": 0}
        return request.reply(200, json.dumps({"DirectoryListing": listing}))

    connect(hdfs.url(work.name), hdfs.env)("put f/new x")
    hosts = f"@{LOOPBACK}:{make_mock(answer).port},"
    store = connect(hdfs.url(work.name).replace("@", hosts), hdfs.env)
    active = True
    assert store("list f") == "old"
    active = False
    assert store("list f") == "new"


def test_a_retry_avoids_the_data_node_that_failed(hdfs, work, make_proxy, connect):
    def choose(method, target):
        return "busy" if "namenoderpcaddress" in target and not proxy.injected else None

    def asked(operation):
        targets = [target for _, target in proxy.seen if f"op={operation}" in target]
        return [parse_qs(target).get("excludedatanodes") for target in targets]

    proxy = make_proxy(hdfs)
    proxy.choose, proxy.data_host = choose, "localhost"
    store = connect(proxy.url(work.name), proxy.env)
    store("put f/a bytes")
    assert asked("CREATE")[:3] == [None, None, [LOOPBACK]]
    proxy.injected.clear()
    assert store("get f/a") == "bytes"
    # The NameNode obeys, and has no other. So it is asked again, and then the DataNode.
    assert asked("OPEN") == [None, None, [LOOPBACK], None, None]


def test_a_refusal_is_not_a_missing_object(hdfs, work, connect):
    owner = connect(hdfs.url(work.name), hdfs.env)
    owner("put f/a bytes")
    owner("list f/a", ENOTDIR)
    assert "not a file" in owner("open f", EIO)
    hdfs.request("PUT", work.name, "SETPERMISSION&permission=700")
    store = connect(hdfs.url(work.name).replace(f"{hdfs.user}@", "stranger@"), hdfs.env)
    for line in "open f/a", "open f/b", "list f", "list", "put f/b x", "remove f/a":
        assert "user=stranger" in store(line, EACCES)
    nameless = hdfs.url(work.name).replace(f"{hdfs.user}@", "")
    assert connect(nameless, {"HADOOP_USER_NAME": hdfs.user})("list f") == "a"


def test_a_token_replaces_the_user_and_is_read_anew(work, make_mock, connect):
    mock = make_mock(lambda request: request.reply(403, exception("InvalidToken", request.path)))
    store = connect(mock_url(mock), {"PACKFS_HDFS_TOKEN_FILE": work / "token"})
    assert "PACKFS_HDFS_TOKEN_FILE" in store("open f/a", EACCES)
    for token in "HIDDEN-1", "HIDDEN-2":
        (work / "token").write_text(f"{token}\n")
        assert store("open f/a", EACCES).endswith("op=GETFILESTATUS&delegation=***")
        assert mock.seen[-1][1].endswith(f"op=GETFILESTATUS&delegation={token}")


def test_a_real_token_is_accepted(hdfs, work, make_proxy, connect):
    token = hdfs.request("GET", "", "GETDELEGATIONTOKEN")["Token"]["urlString"]
    hdfs.request("PUT", work.name, "MKDIRS&permission=777")
    proxy = make_proxy(hdfs)
    store = connect(proxy.url(work.name), {"PACKFS_HDFS_TOKEN": token})
    store("put f/a bytes")
    assert store("get f/a") == "bytes"
    assert f"delegation={token}" in proxy.seen[0][1]


def test_what_a_crash_left_is_hidden_and_swept(hdfs, work, make_proxy, connect):
    proxy = make_proxy(hdfs)
    proxy.choose = lambda _, target: "reset" if "RENAME" in target or "DELETE" in target else None
    connect(proxy.url(work.name), hdfs.env, patience=2)("put f/a bytes", EIO)
    assert hdfs.objects(work.name)
    store = connect(hdfs.url(work.name), hdfs.env)
    assert store("list f") == ""
    store("sweep f")
    assert not hdfs.objects(work.name)


def test_a_swept_upload_does_not_take_a_rivals_file_for_its_own(hdfs, work, make_proxy, connect):
    def overtake(method, target):
        if "op=RENAME" in target:
            rival("sweep f")
            rival("put f/a rival")

    rival = connect(hdfs.url(work.name), hdfs.env)
    proxy = make_proxy(hdfs)
    proxy.choose = overtake
    connect(proxy.url(work.name), hdfs.env)("put f/a mine!", EEXIST)


def test_a_listing_has_every_page(make_mock, connect):
    def answer(request):
        query = parse_qs(urlsplit(request.path).query)
        assert query["op"] == ["LISTSTATUS_BATCH"]
        left = [name for name in "abcde" if [name] > query.get("startAfter", [""])]
        page = {"FileStatus": [{"pathSuffix": name, "length": 1} for name in left[:2]]}
        listing = {"partialListing": {"FileStatuses": page}, "remainingEntries": len(left[2:])}
        request.reply(200, json.dumps({"DirectoryListing": listing}))

    assert connect(mock_url(make_mock(answer)), {})("list f") == "a b c d e"


@pytest.mark.parametrize("reply", [(200, "{}"), (200, '{"FileSt'), (404, "<html>No</html>")])
def test_a_strange_reply_is_an_error(reply, make_mock, connect):
    store = connect(mock_url(make_mock(lambda request: request.reply(*reply))), {}, patience=0)
    for line in "open f/a", "list f", "put f/a x", "remove f/a":
        store(line, EIO)


def test_a_secure_name_node_cannot_send_data_in_the_clear(make_mock, certificate, connect):
    plain = make_mock(lambda request: request.reply(201))
    secure = make_mock(lambda r: r.reply(307, "", {"location": plain.endpoint}), tls=certificate)
    store = connect(mock_url(secure, "swebhdfs"), {"PACKFS_HDFS_CA_BUNDLE": certificate[0]})
    assert "https://" in store("put f/a x", EIO)
    assert not plain.seen
