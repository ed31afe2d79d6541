"""Metrics, alerts and the log."""

import os
import re
import signal
import socket
from pathlib import Path

import pytest

from commands import TIMEOUT_SECONDS, mounts_under, packfs, run, wait_until
from machine import REPOSITORY, unpacked
from metrics import free_port, scrape, scrape_text
from trees import assert_holds, sample_files, write_files

FILES = sample_files(100)
ALERTS = REPOSITORY / "packaging/alerts.yml"


@pytest.fixture(scope="module")
def promtool():
    return unpacked("prometheus") / "usr/bin/promtool"


def listening_at(pid):
    """As the kernel writes addresses."""
    own = {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}
    lines = [line for table in Path("/proc/net").glob("tcp*") for line in table.open()]
    return [row[1] for row in map(str.split, lines) if f"socket:[{row[9]}]" in own]


def test_metrics_are_off_unless_asked_for_and_then_on_loopback(volume):
    volume.mount()
    assert listening_at(volume.status()["worker_pid"]) == []
    port = free_port()
    volume.remount(f"metrics={port}")
    assert listening_at(volume.worker) == [f"0100007F:{port:04X}"]


def test_the_mount_waits_for_its_port(volume):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        volume.start(f"metrics={port}")
        wait_until((volume.store / "index").exists, "the store to open")
        assert not mounts_under(volume.root)
    wait_until(lambda: mounts_under(volume.root), "the mount")
    assert listening_at(volume.worker) == [f"0100007F:{port:04X}"]
    assert volume.status()["mounted"]


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_a_restart_needs_no_sleep(volume, mode):
    port = free_port()
    write_files(volume.mount(), FILES)
    volume.remount(f"{mode},metrics={port}")
    mount = ["mount", volume.store, volume.root, "-o", f"{mode},metrics={port}"]
    volume.signal(signal.SIGTERM)
    packfs(*mount)
    assert volume.wait() == 0
    assert_holds(volume.root, FILES)
    run("fusermount3", "-u", volume.root)
    packfs(*mount)
    assert scrape(port)["files"] == len(FILES)
    packfs("umount", volume.root)


def test_metrics_follow_the_work(volume):
    port = free_port()
    write_files(volume.mount(f"metrics={port},keep=0,repack=off"), FILES)
    creates = 'request_duration_seconds_count{operation="create"}'
    wait_until(lambda: scrape(port)["unsealed_age_seconds"] >= 1, "the changes to age")
    samples = scrape(port)
    assert samples[creates] == samples["files"] == len(FILES)
    assert samples[creates.replace("count", "sum")] > 0
    assert samples["unsealed_bytes"] == volume.status()["unsealed_bytes"] > 0

    volume.flush()
    (volume.root / max(FILES, key=lambda name: len(FILES[name]))).unlink()
    wait_until(lambda: volume.flush() or scrape(port)['container_bytes{use="dead"}'], "dead bytes")
    assert scrape(port)["containers"] == len(volume.containers())
    packfs("compact", volume.root, "--full")
    samples = scrape(port)
    assert samples["repacked_bytes_total"] == samples["logical_bytes"]
    assert (samples["unsealed_bytes"], samples["problems"], samples["errors_total"]) == (0, 0, 0)


def test_a_read_only_mount_counts_its_reads(volume):
    port = free_port()
    write_files(volume.mount(), FILES)
    assert_holds(volume.remount(f"ro,metrics={port}"), FILES)
    samples = scrape(port)
    assert samples["cache_hits_total"] > samples["cache_misses_total"] > 0


def test_metrics_show_an_outage_and_the_scrub_reads_the_remote_store(minio, work):
    port, mount, env = free_port(), work / "mount", os.environ | minio.env
    options = f"state={work}/state,metrics={port},seal-age=1s,scrub-interval=0"
    packfs("mount", minio.url(work.name), mount, "-o", options, env=env)
    minio.stop()
    write_files(mount, FILES)
    wait_until(lambda: scrape(port)["upload_pending_commits"] > 0, "a commit")
    wait_until(lambda: scrape(port)["upload_pending_age_seconds"] > 0, "it to age")
    wait_until(lambda: scrape(port)["backend_retries_total"] > 0, "a retry")
    minio.start()
    packfs("flush", mount)
    wait_until(lambda: scrape(port)["upload_pending_bytes"] == 0, "the upload")

    (name,) = [name for name in minio.objects(work.name) if name.endswith(".tar.zst")]
    assert_holds(mount, FILES)
    rotten = bytearray(minio.request("GET", f"{work.name}/{name}"))
    rotten[100] ^= 1
    minio.request("PUT", f"{work.name}/{name}", body=bytes(rotten))
    packfs("config", mount, "scrub-interval", "1s")
    wait_until(lambda: scrape(port)["scrub_finished_timestamp_seconds"], "a pass")
    assert scrape(port)["scrub_damaged_objects"] == scrape(port)["damaged_objects"] == 1
    packfs("umount", mount, env=env)


@pytest.mark.parametrize("address", ["x", "0", "70000", "host:1", "::1:9", "1:2s"])
def test_a_wrong_address_is_wrong_usage(volume, address):
    packfs("mount", volume.store, volume.root, "-o", f"metrics={address}", status=2)
    assert not volume.store.exists()


def test_a_taken_port_is_named(volume):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        refusal = packfs("mount", volume.store, volume.root, "-o", f"metrics={port}", status=1)
    assert f"127.0.0.1:{port}" in refusal.stderr
    assert not volume.root.exists(), "it began to mount before it listened"


def test_promtool_accepts_the_metrics_and_the_manual_lists_them(volume, promtool):
    port = free_port()
    write_files(volume.mount(f"metrics={port}"), FILES)
    text = scrape_text(port)
    run(promtool, "check", "metrics", input=text)
    served = set(re.findall(r"^# TYPE packfs_(\w+)", text, re.MULTILINE))
    assert set(re.findall(r"packfs_(\w+)", ALERTS.read_text())) <= served
    assert served <= set(re.findall(r"`(\w+)`", (REPOSITORY / "docs/monitoring.md").read_text()))


def test_each_alert_fires_when_it_should_and_not_otherwise(promtool):
    cases = Path(__file__).with_name("alerts_test.yml")
    run(promtool, "check", "rules", ALERTS)
    run(promtool, "test", "rules", cases)
    assert all(name in cases.read_text() for name in re.findall(r"Packfs\w+", ALERTS.read_text()))


def make_an_error(volume, options):
    """Returns a function that has the daemon log one, about a container."""
    write_files(volume.mount(), {"file": b"data"})
    volume.umount()
    volume.containers()[0].unlink()
    volume.mount_detached("-o", options)
    return lambda: run("cat", volume.root / "file", status=1)


@pytest.mark.parametrize("level, informs", [("info", True), ("error", False)])
def test_the_log_file_has_levels_and_can_be_rotated(volume, work, level, informs):
    log = work / "log"
    provoke = make_an_error(volume, f"log={log},log-level={level}")
    provoke()
    assert (": info: mounted" in log.read_text()) == informs
    log.rename(work / "log.1")
    provoke()
    assert re.match(r"20\d\d-\S+ packfs\[\d+\]: error: containers/.* is missing", log.read_text())


@pytest.mark.parametrize("log", ["mount/log", "missing/log"])
def test_a_log_that_cannot_work_is_refused(volume, work, log):
    volume.root.mkdir()
    done = packfs("mount", volume.store, volume.root, "-o", f"log={work / log}", status=1)
    assert log in done.stderr
    assert not os.listdir(volume.root)


@pytest.mark.root
@pytest.mark.parametrize("options", ["rw", "log=/dev/full"])
def test_errors_reach_syslog_also_when_the_file_is_full(machine, work, options):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog:
        syslog.bind(f"{work}/syslog")
        syslog.settimeout(TIMEOUT_SECONDS)
        machine.install_build()
        machine.run(f"""
            mkdir dev && cp -a /dev/{{null,full,fuse}} dev/ && ln -s {work}/syslog dev/log
            mount -t tmpfs none /opt && cp -a dev/. /opt && mount --bind /opt /dev
            packfs mount store mount -o log-level=error
            echo data >mount/file && packfs umount mount && rm store/containers/*
            packfs mount store mount -o log-level=error,{options}
            if cat mount/file; then exit 1; fi
        """)
        daemon_error = 3 * 8 + 3
        assert re.match(rf"<{daemon_error}>.* packfs\[\d+\]: .*missing", syslog.recv(999).decode())
