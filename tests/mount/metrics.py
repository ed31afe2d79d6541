"""Reading a daemon's metrics."""

import socket
import urllib.request

from commands import TIMEOUT_SECONDS


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def scrape_text(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=TIMEOUT_SECONDS) as reply:
        return reply.read().decode()


def scrape(port):
    """By name, with its labels and without packfs_."""
    samples = [line.rpartition(" ") for line in scrape_text(port).splitlines() if line[0] != "#"]
    return {name.removeprefix("packfs_"): float(value) for name, _, value in samples}
