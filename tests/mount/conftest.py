"""Fixtures that leave no daemon or mount behind, and let no test hang."""

import os
import signal
import tempfile
import threading
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from commands import mounts_under, run
from disk_image import DiskImage
from machine import REPOSITORY, Machine, clone_and_build
from proxy import Mock, Proxy
from secure_servers import Kdc, SecureHdfs
from servers import LOOPBACK, SERVERS, Hdfs, Minio
from spark_session import spark  # noqa: F401 (a fixture)
from store_client import StoreClient
from volume import BUSY, Volume


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "installed_servers" in item.fixturenames:
            item.add_marker("servers")


def pytest_runtest_setup(item):
    if item.get_closest_marker("servers") and not (SERVERS / "hdfs/classpath").exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "run tests/servers/install"
        )
    if item.get_closest_marker("root") and os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs root")


@pytest.fixture
def work():
    """A scratch directory that other users can enter."""
    directory = Path(tempfile.mkdtemp(prefix="packfs-")).resolve()
    directory.chmod(0o755)
    umask = os.umask(0o022)
    yield directory
    os.umask(umask)
    unmount = ["umount", "--lazy"] if os.geteuid() == 0 else ["fusermount3", "-uz"]
    for point in reversed(mounts_under(directory)):
        run(*unmount, point, status=None)
    if run("rm", "-rf", "--one-file-system", directory, status=None).returncode != 0:
        run("chattr", "-Rf", "-i", directory, status=None)  # a guarded mountpoint
        run("rm", "-rf", "--one-file-system", directory)


@pytest.fixture
def make_volume(work, request):
    volumes = []
    expired = threading.Event()

    def make(store=work / "store", root=work / "mount"):
        volumes.append(Volume(store, root))
        cleanup.callback(volumes[-1].close)
        return volumes[-1]

    def expire():
        # Only the death of the daemon frees a call that is stuck in its mount.
        expired.set()
        for volume in volumes:
            volume.signal(signal.SIGKILL)

    marker = request.node.get_closest_marker("deadline")
    watchdog = threading.Timer(marker.args[0] if marker else 120, expire)
    watchdog.start()
    with ExitStack() as cleanup:
        cleanup.callback(watchdog.cancel)
        yield make
        assert not expired.is_set(), "the test passed its deadline"


@pytest.fixture
def volume(make_volume):
    """Not yet created or mounted."""
    return make_volume()


@pytest.fixture
def root(volume):
    """The top of `volume`, mounted and sealing often. The store must be sound afterwards."""
    yield volume.mount(BUSY)
    volume.close()
    volume.check()


@pytest.fixture
def disk(work):
    return DiskImage(work)


@pytest.fixture
def volume_on_disk(disk, make_volume):
    return make_volume(disk.root / "store")


@pytest.fixture(scope="session")
def installed_servers():
    """Gives the one server of a kind, running. A test that needs this is marked `servers`."""
    servers = {}

    def running(kind, *arguments):
        if kind not in servers:
            directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="packfs-server-"))
            servers[kind] = kind(Path(directory), *arguments)
            cleanup.callback(servers[kind].stop)
        servers[kind].start()
        return servers[kind]

    with ExitStack() as cleanup:
        yield running


@pytest.fixture
def minio(installed_servers):
    """The same for the whole session, and started again if a test left it stopped."""
    return installed_servers(Minio)


@pytest.fixture
def hdfs(installed_servers):
    return installed_servers(Hdfs)


@pytest.fixture
def kdc(installed_servers):
    return installed_servers(Kdc)


@pytest.fixture
def secure_hdfs(installed_servers, kdc):
    return installed_servers(SecureHdfs, kdc)


@pytest.fixture(params=[Minio, Hdfs], ids=["minio", "hdfs"])
def server(installed_servers, request):
    return installed_servers(request.param)


@pytest.fixture
def place():
    return uuid.uuid4().hex


@pytest.fixture
def reach(monkeypatch, work, place):
    """Points packfs at a server or a proxy, and gives the store's URL."""
    monkeypatch.setenv("XDG_STATE_HOME", str(work / "xdg"))

    def point_at(server):
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server.url(place)

    return point_at


@pytest.fixture
def host(make_volume, work):
    """Mounts a URL with a state directory of its own."""

    def mount(name, url, options=""):
        volume = make_volume(url, work / name)
        volume.state = work / f"{name}-state"
        volume.options = f"state={volume.state},{options}"
        volume.mount(volume.options)
        return volume

    return mount


@pytest.fixture
def released_format():
    """A test may take others as its parameter."""
    return 1


@pytest.fixture
def released(released_format, work):
    """`work`, with the stores of a released format and their trees in it. Needs root."""
    archive = REPOSITORY / f"tests/fixtures/formats/{released_format}.tar.gz"
    flags = "--xattrs", "--xattrs-include=*", "--acls", "--numeric-owner"
    run("tar", *flags, "-xpf", archive, "-C", work)
    return work


@pytest.fixture
def released_on_s3(released, minio, reach, place):
    """The URL of the remote one."""
    site = released / "site"
    for path in filter(Path.is_file, site.rglob("*")):
        minio.request("PUT", f"{place}/{path.relative_to(site)}", body=path.read_bytes())
    return reach(minio)


@pytest.fixture
def closer():
    with ExitStack() as cleanup:
        yield lambda thing: cleanup.enter_context(closing(thing))


@pytest.fixture
def make_proxy(closer):
    return lambda server, **options: closer(Proxy(server, **options))


@pytest.fixture
def make_mock(closer):
    return lambda answer, **options: closer(Mock(answer, **options))


@pytest.fixture
def connect(closer):
    return lambda url, env, **options: closer(StoreClient(url, env, **options))


@pytest.fixture
def certificate(work):
    """For loopback, and its own authority: the `tls` of a Proxy or a Mock."""
    files = work / "certificate.pem", work / "key.pem"
    run(
        *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
        *("-nodes", "-subj", "/CN=packfs test", "-addext", f"subjectAltName=IP:{LOOPBACK}"),
        *("-out", files[0], "-keyout", files[1]),
    )
    return files


@pytest.fixture
def machine(work):
    with closing(Machine(work)) as started:
        yield started


@pytest.fixture(scope="session")
def built_clone(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clone")
    clone_and_build(directory)
    yield directory
    run("rm", "-rf", directory)


@pytest.fixture
def clone(built_clone):
    """A checkout outside this one, with nothing in it but its build."""
    run("git", "clean", "-dfx", "--exclude=/build", cwd=built_clone)
    return built_clone
