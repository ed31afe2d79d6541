"""What the stores on S3 and HDFS promise alike, against real servers."""

import os
from concurrent.futures import ThreadPoolExecutor
from errno import ECANCELED, EEXIST, EIO, ENOENT

import pytest

from commands import PACKFS, run, wait_until
from proxy import FAULTS
from servers import Minio

LARGE = f"{'x' * 1024} {17 * 1024}"  # more than one part


@pytest.fixture
def name(work):
    return work.name


@pytest.mark.parametrize("route", ["direct", "faulty", "tls"])
def test_contract(server, route, name, make_proxy, certificate):
    options = {"faulty": {"rate": 0.2, "seed": 7}, "tls": {"tls": certificate}}.get(route)
    way = make_proxy(server, **options) if options else server
    odd = "é =&;~*" + ("+%20:" if isinstance(server, Minio) else "")
    env = os.environ | way.env | {"PACKFS_TEST_STORE": way.url(f"{name}/{odd}")}
    done = run(PACKFS.parent / "tests/packfs_tests", "--gtest_filter=StoreContract.*", env=env)
    assert "[  PASSED  ] 7 tests" in done.stdout
    objects = server.objects(name)
    assert objects[f"{odd}/NeverReplacesAnObject/folder/a"] == 5
    if route == "faulty":
        assert set(way.injected) == set(FAULTS)
    else:
        assert not [path for path in objects if path.endswith(".unfinished")]


@pytest.mark.parametrize("fault", FAULTS)
def test_each_request_may_fail_once(server, fault, name, make_proxy, connect):
    def session(failing):
        proxy = make_proxy(server)
        proxy.choose = lambda *_: fault if len(proxy.seen) == failing else None
        store = connect(proxy.url(f"{name}/{failing}"), proxy.env)
        store("put f/a mine")
        store("put f/a rival", EEXIST)
        assert store("get f/a") == "mine"
        assert store("list f") == "a"
        store("remove f/a")
        store("open f/a", ENOENT)
        assert proxy.injected.total() == (failing > 0)
        return len(proxy.seen)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(session, range(1, session(0) + 1)))


def test_a_large_upload_survives_the_loss_of_its_last_reply(server, name, make_proxy, connect):
    def choose(method, target):
        last = "op=RENAME" in target or (method == "POST" and "uploadId" in target)
        return "lost" if last and not proxy.injected else None

    proxy = make_proxy(server)
    proxy.choose = choose
    connect(proxy.url(name), proxy.env)(f"put f/a {LARGE}")
    assert proxy.injected["lost"] == 1
    assert server.objects(name) == {"f/a": 17 << 20}


def test_an_upload_outlasts_a_restart(server, name, make_proxy, connect):
    def choose(method, target):
        if ("partNumber=2" in target or "op=RENAME" in target) and not proxy.injected:
            server.stop()
            server.start()
            return "reset"
        return None

    proxy = make_proxy(server)
    proxy.choose = choose
    store = connect(proxy.url(name), proxy.env, patience=90)
    store(f"put f/a {LARGE}")
    assert proxy.injected["reset"] == 1
    assert store("get f/a") == "x" * (17 << 20)


def test_a_removed_object_reads_as_missing(server, name, connect):
    store = connect(server.url(name), server.env)
    for line in "put f/a bytes", "open f/a", "remove f/a":
        store(line)
    store("read", ENOENT)


def test_every_call_fails_in_an_outage_and_works_after_it(server, name, make_proxy, connect):
    proxy = make_proxy(server)
    store = connect(proxy.url(name), proxy.env, patience=1)
    connect(server.url(name), server.env)("put f/a bytes")
    # A busy machine may be slower than so little patience.
    wait_until(lambda: store("get f/a", code=None) == "bytes", "a read")
    proxy.rate, proxy.faults = 1, ["reset", "busy"]
    for line in "read", "list f", "put f/b bytes":
        assert "gave up" in store(line, EIO)
    proxy.black_hole = True
    # One after another, these would take longer than the client waits.
    assert store("crowd f/a").split() == [str(EIO)] * 200
    proxy.black_hole, proxy.rate = False, 0
    wait_until(lambda: store("read", code=None) == "bytes", "a read")


def test_a_stop_ends_a_call_under_way(server, name, make_proxy, connect):
    for black_hole in True, False:
        proxy = make_proxy(server, rate=1, faults=["busy"])
        proxy.black_hole = black_hole
        store = connect(proxy.url(name), proxy.env, patience=3600)
        store("stop-soon")
        store("list f", ECANCELED)


def test_a_certificate_must_be_trusted_and_for_the_host(server, make_proxy, certificate, connect):
    proxy = make_proxy(server, tls=certificate)
    untrusting = {name: value for name, value in proxy.env.items() if "CA_BUNDLE" not in name}
    assert "CA_BUNDLE" in connect(proxy.url("x"), untrusting)("list", EIO)
    misnamed = {name: value.replace("127.0.0.1", "localhost") for name, value in proxy.env.items()}
    url = proxy.url("x").replace("127.0.0.1", "localhost")
    assert "localhost" in connect(url, misnamed)("list", EIO)
    assert not proxy.seen
