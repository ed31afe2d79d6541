"""mount(8) and umount(8) with the helpers installed, as at boot and at shutdown."""

import shlex
import time

import pytest

pytestmark = pytest.mark.root


@pytest.fixture
def system(machine):
    machine.install_build()
    return machine


@pytest.mark.parametrize("home", ["HOME=/root", "--unset=HOME"])
def test_a_remote_store(system, minio, make_proxy, work, home):
    proxy = make_proxy(minio)
    proxy.choose = lambda method, target: time.sleep(0.5) if ".tar.zst" in target else None
    system.reaches_servers = True
    env = dict(proxy.env)
    key, secret = env.pop("AWS_ACCESS_KEY_ID"), env.pop("AWS_SECRET_ACCESS_KEY")
    env.pop("AWS_SHARED_CREDENTIALS_FILE", None)
    variables = shlex.join(f"{name}={value}" for name, value in env.items())
    system.run(rf"""
        mount -t tmpfs none ~root
        mkdir ~root/.aws /srv/in
        printf '[default]\naws_access_key_id=%s\naws_secret_access_key=%s\n' {key} {secret} \
          >~root/.aws/credentials
        echo '{proxy.url(work.name)} /srv/in packfs _netdev 0 0' >/etc/fstab
        env -i {home} {variables} mount --all
        echo kept >/srv/in/file
        env -i {home} {variables} mount --all
        env -i {home} {variables} XDG_STATE_HOME=/var/other mount --all
        test "$(findmnt --noheadings /srv/in | wc -l)" = 1
        if env -i {variables} mount -t packfs {proxy.url("other")} /srv/in; then exit 1; fi
        env -i umount --no-canonicalize /srv/in  # as systemd does
        flock --nonblock ~root/.local/state/packfs/*/lock true
    """)
    assert any(name.endswith(".tar.zst") for name in minio.objects(work.name))


def test_umount_returns_once_the_store_is_closed(system):
    system.run("""
        mkdir /srv/in
        mount -t packfs /var/store /srv/in
        head -c 20M /dev/urandom >/srv/in/file
        umount /srv/in
        flock --nonblock /var/store/lock true
        tar -tf /var/store/containers/*.tar.zst file
    """)


def test_umount_of_a_busy_mount_and_of_a_bind_mount(system):
    system.run("""
        mkdir /srv/in /srv/bound
        mount -t packfs /var/store /srv/in
        mount --bind /srv/in /srv/bound
        umount --no-canonicalize /srv/bound
        exec 3>/srv/in/file
        if umount --no-canonicalize /srv/in; then exit 1; fi
        umount --lazy /srv/in
        if mountpoint /srv/in; then exit 1; fi
        echo kept >&3
        exec 3>&-
        flock /var/store/lock true
        test "$(packfs cat /var/store file)" = kept
    """)
