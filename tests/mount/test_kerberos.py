"""Logging in to a secured HDFS, with a real KDC."""

import json
import os
import time
from errno import EACCES, EIO, ENOENT
from pathlib import Path

import pytest

from commands import packfs
from secure_servers import REALM, tokens_in
from servers import LOOPBACK, free_ports
from trees import assert_holds, sample_files, write_files


@pytest.fixture
def proxy(secure_hdfs, make_proxy):
    return make_proxy(secure_hdfs)


@pytest.fixture
def as_ann(kdc, work):
    return kdc.kinit("ann", work / "tickets")


def logins(proxy):
    return len([target for _, target in proxy.seen if "GETDELEGATIONTOKEN" in target])


def test_a_ticket_gets_one_token_for_all_requests(secure_hdfs, proxy, as_ann, place, connect):
    store = connect(proxy.url(place), as_ann)
    assert store("crowd f/a").split() == [str(ENOENT)] * 200
    store("put f/a bytes")
    assert (store("get f/a"), store("list f")) == ("bytes", "a")
    assert (logins(proxy), len(tokens_in(proxy.seen))) == (1, 1)
    assert secure_hdfs.owner(f"{place}/f/a") == "ann"


@pytest.mark.parametrize(
    "line, step",
    [
        ("put f/b bytes", "op=CREATE"),
        ("put f/b bytes", "namenoderpcaddress"),
        ("put f/b bytes", "op=RENAME"),
        ("get f/a", "op=OPEN"),
        ("get f/a", "namenoderpcaddress"),
    ],
)
def test_a_token_that_ends_is_replaced(line, step, secure_hdfs, proxy, as_ann, place, connect):
    def cancel_the_first(method, target):
        if step in target and logins(proxy) == 1:
            secure_hdfs.cancel(*tokens_in(proxy.seen))

    direct = connect(secure_hdfs.url(place), as_ann)
    direct("put f/a bytes")
    store = connect(proxy.url(place), as_ann)
    store("list")
    proxy.choose = cancel_the_first
    result = store(line)
    assert (result or direct("get f/b")) == "bytes"
    assert logins(proxy) == 2


def test_a_keytab_logs_in_and_leaves_the_cache_alone(
    kdc, secure_hdfs, as_ann, work, place, connect
):
    keytab, before = work / "two users", (work / "tickets").read_bytes()
    for user in "first", "second":
        kdc.add(user, keytab)
    for principal, user in ("", "first"), (f" second@{REALM}\r", "second"):
        env = as_ann | {"KRB5_CLIENT_KTNAME": keytab, "PACKFS_HDFS_PRINCIPAL": principal}
        connect(secure_hdfs.url(place + user), env)("put f/a bytes")
        assert secure_hdfs.owner(f"{place}{user}/f/a") == user
    (work / "krb5.conf").write_text(f"[libdefaults]\ndefault_client_keytab_name = {keytab}\n")
    env = {"KRB5CCNAME": work / "tickets", "KRB5_CONFIG": f"{work}/krb5.conf:{kdc.config}"}
    connect(secure_hdfs.url(place), env)("put f/a bytes")
    assert secure_hdfs.owner(f"{place}/f/a") == "first"
    assert (work / "tickets").read_bytes() == before


def test_a_mount_outlives_its_ticket_and_its_token(
    kdc, secure_hdfs, proxy, reach, make_volume, work, monkeypatch
):
    def mount(name, variable, value):
        with monkeypatch.context() as patch:
            patch.chdir(work)
            patch.setenv(variable, value)
            volume = make_volume(f"{url}/{name}", work / name)
            volume.mount_detached("-o", f"log={work}/{name}.log")
        return volume

    url, files, life = reach(proxy), sample_files(20), 8
    kdc.kinit("ann", work / "tickets", "-l", f"{life}s", "-r", "1h")
    expiry = time.time() + life
    volumes = [
        mount("cache", "KRB5CCNAME", "FILE:tickets"),
        mount("keytab", "KRB5_CLIENT_KTNAME", os.path.relpath(kdc.keytab("ann"), work)),
    ]
    time.sleep(max(0, expiry + 1 - time.time()))
    first = tokens_in(proxy.seen)
    for token in first:
        secure_hdfs.cancel(token)

    told = ""
    for volume in volumes:
        write_files(volume.root, files)
        told += Path(f"/proc/{volume.worker}/cmdline").read_text()
        volume.umount()
        told += (work / f"{volume.root.name}.log").read_text()
    assert len(tokens_in(proxy.seen)) >= len(first) + 2
    assert not [token for token in tokens_in(proxy.seen) if token in told]

    monkeypatch.setenv("KRB5_CLIENT_KTNAME", str(kdc.keytab("bob")))
    for volume in volumes:
        packfs("export", volume.store, work / f"{volume.root.name}-copy")
        assert_holds(work / f"{volume.root.name}-copy", files)


def test_a_mount_that_loses_its_ticket_says_so_and_recovers(
    kdc, secure_hdfs, proxy, as_ann, reach, host, work, monkeypatch
):
    url = reach(proxy)
    monkeypatch.setenv("KRB5CCNAME", as_ann["KRB5CCNAME"])
    volume = host("writer", url)
    (work / "tickets").unlink()
    for token in tokens_in(proxy.seen):
        secure_hdfs.cancel(token)
    (volume.root / "file").write_text("kept")
    assert "run kinit" in packfs("flush", volume.root, status=1).stderr
    kdc.kinit("ann", work / "tickets")
    volume.umount()
    assert packfs("cat", url, "file").stdout == "kept"


def test_a_missing_or_expired_ticket_is_named_until_there_is_one(
    kdc, secure_hdfs, work, place, connect
):
    store = connect(secure_hdfs.url(place), kdc.env | {"KRB5CCNAME": work / "tickets"})
    assert "there is no ticket, so run kinit" in store("open f/a", EACCES)
    kdc.kinit("ann", work / "tickets", "-l", "1s")
    time.sleep(2.1)
    assert "Ticket expired; run kinit again" in store("open f/a", EACCES)
    kdc.kinit("ann", work / "tickets")
    store("open f/a", ENOENT)


def test_a_bad_keytab_is_named(kdc, secure_hdfs, work, place, connect):
    def refusal(keytab, principal=""):
        env = kdc.env | {"KRB5_CLIENT_KTNAME": keytab, "PACKFS_HDFS_PRINCIPAL": principal}
        return connect(secure_hdfs.url(place), env)("open f/a", EACCES)

    keytab = work / "keytab"
    assert f"cannot read the keytab {keytab}" in refusal(keytab)
    (work / "text").write_text("no keytab")
    assert "format" in refusal(work / "text")
    assert "names no keytab" in refusal("", "ann")
    kdc.add("leaver", keytab)
    assert f"no suitable keys for ann@{REALM}" in refusal(keytab, "ann")
    kdc.administer("cpw", "-randkey", "leaver")
    assert "wrong or out of date" in refusal(keytab)
    kdc.administer("delprinc", "leaver")
    assert f"'leaver@{REALM}' not found" in refusal(keytab)


def test_a_wrong_name_of_the_server_is_named(kdc, secure_hdfs, as_ann, work, place, connect):
    store = connect(secure_hdfs.url(place).replace(LOOPBACK, "localhost"), as_ann)
    assert f"HTTP/localhost@{REALM} not found" in store("open f/a", EACCES)
    kdc.add("HTTP/localhost", work / "lacked by the server")
    assert "does not accept the ticket: HTTP 403 GSS" in store("open f/a", EACCES)


def test_a_kdc_that_is_down_is_named_and_tried_again(kdc, secure_hdfs, as_ann, place, connect):
    store = connect(secure_hdfs.url(place), as_ann, patience=1)
    kdc.stop()
    message = store("open f/a", EIO)
    assert "Cannot contact any KDC" in message and "gave up after" in message
    kdc.start()
    store("open f/a", ENOENT)


def test_a_login_passes_over_a_standby_or_dead_name_node(
    secure_hdfs, as_ann, place, make_mock, connect
):
    def as_a_standby(request):
        if "authorization" not in request.headers:
            return request.reply(401, "", {"www-authenticate": "Negotiate"})
        refusal = {"RemoteException": {"exception": "StandbyException"}}
        return request.reply(403, json.dumps(refusal))

    standby = make_mock(as_a_standby)
    hosts = f"@{LOOPBACK}:{standby.port},{LOOPBACK}:{free_ports(1)[0]},"
    connect(secure_hdfs.url(place).replace("@", hosts), as_ann)("put f/a bytes")
    assert logins(standby) == 1


def test_a_printed_token_serves_a_process_without_a_ticket(
    kdc, secure_hdfs, as_ann, work, place, connect
):
    url = secure_hdfs.url(place)
    assert "run kinit" in packfs("token", url, env=kdc.env, status=1).stderr
    line = packfs("token", url, env=as_ann).stdout
    server, _, token = line.strip().partition("=")
    assert server == f"{LOOPBACK}:{secure_hdfs.port}"
    (work / "token").write_text(f"\ufeffother:1=Zm9v\n{line}other:2=YmFy\n", newline="\r\n")
    stores = [
        connect(url, kdc.env | {"PACKFS_HDFS_TOKEN": line}),
        connect(url, kdc.env | {"PACKFS_HDFS_TOKEN": token}),
        connect(url, kdc.env | {"PACKFS_HDFS_TOKEN_FILE": work / "token"}),
    ]
    for index, store in enumerate(stores):
        store(f"put f/{index} bytes")
        assert secure_hdfs.owner(f"{place}/f/{index}") == "ann"
    secure_hdfs.cancel(token)
    for store in stores:
        message = store("open f/0", EACCES)
        assert "the delegation token is refused" in message and token not in message


def test_a_cluster_without_kerberos_needs_no_token(hdfs, place):
    done = packfs("token", hdfs.url(place), env=hdfs.env)
    assert done.stdout == "" and "does not ask for Kerberos" in done.stderr
    assert "only HDFS" in packfs("token", "s3://bucket/p", status=2).stderr


def test_a_token_goes_only_to_its_own_cluster(make_mock, connect):
    mock = make_mock(lambda request: request.reply(401, "", {"www-authenticate": "Basic"}))
    url = f"webhdfs://user@{LOOPBACK}:{mock.port}/p"
    assert "HTTP 401" in connect(url, {"PACKFS_HDFS_TOKEN": "other:1=HIDDEN"})("open a", EACCES)
    message = connect(url, {"PACKFS_HDFS_TOKEN": '{"urlString": "HIDDEN"}'})("open a", EACCES)
    assert "PACKFS_HDFS_TOKEN holds neither" in message and "HIDDEN" not in message
    assert mock.seen == [("GET", "/webhdfs/v1/p/a?op=GETFILESTATUS&user.name=user")]
