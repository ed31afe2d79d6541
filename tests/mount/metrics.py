"""Reading a daemon's metrics."""

from servers import fetch, free_ports


def free_port():
    return free_ports(1)[0]


def scrape_text(port):
    return fetch(f"http://127.0.0.1:{port}/metrics").decode()


def scrape(port):
    """By name, with its labels and without packfs_."""
    samples = [line.rpartition(" ") for line in scrape_text(port).splitlines() if line[0] != "#"]
    return {name.removeprefix("packfs_"): float(value) for name, _, value in samples}
