"""One Spark session with real executors, for which tools/spark is installed with pip."""

import hashlib
import json
import os
import select
import shutil
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import pytest

from commands import PACKFS, run
from proxy import Proxy
from servers import LOOPBACK, SERVERS, Minio, spark_home

PYTHON = SERVERS / "spark/bin/python"
SOURCE = Path(__file__).parents[2] / "tools/spark"


class Spark:
    """Its S3 is MinIO behind `proxy`."""

    def __init__(self, directory, proxy):
        self.proxy, self.directory = proxy, directory
        shutil.copytree(SOURCE, directory / "source")
        install = "install", "--no-index", "--no-deps", "--no-build-isolation", "--target"
        run(PYTHON, "-m", "pip", *install, directory / "site", directory / "source")
        self.env = {"PATH": os.environ["PATH"], **proxy.env} | {
            "HOME": directory,
            "KRB5_CONFIG": directory / "krb5.conf",
            "KRB5CCNAME": directory / "tickets",
            "PACKFS": PACKFS,
            "PYTHONPATH": directory / "site",
            "PYSPARK_PYTHON": PYTHON,
            "SPARK_HOME": spark_home(directory),
            "SPARK_LOCAL_DIRS": directory,
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_SCALA_VERSION": "2.13",
        }
        with open(directory / "log", "w") as log:
            self._process = subprocess.Popen(
                [PYTHON, "-B", Path(__file__).with_name("spark_driver.py")],
                cwd=directory,
                env=self.env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def ask(self, request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        assert select.select([self._process.stdout], [], [], 400)[0], "no answer"
        line = self._process.stdout.readline()
        assert line, (self.directory / "log").read_text()[-4000:]
        return json.loads(line)

    def query(self, store, schema=None, source="packfs", **options):
        return self.ask(
            {"store": str(store), "options": options, "schema": schema, "source": source}
        )

    def rows(self, store, **options):
        return rows_in(self.query(store, **options))

    def select(self, sql, **read):
        """The rows of a query on `files`, which pyspark_packfs.read makes anew if given `read`."""
        return rows_in(self.ask({"sql": sql, "read": read}))

    def close(self):
        with suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=30)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)


@pytest.fixture(scope="session")
def spark(installed_servers, tmp_path_factory):
    with (
        closing(Proxy(installed_servers(Minio))) as proxy,
        closing(Spark(tmp_path_factory.mktemp("spark"), proxy)) as session,
    ):
        yield session


def rows_in(reply):
    assert "rows" in reply, reply["error"]
    return sorted(reply["rows"])


def rows_of(root):
    return sorted(
        [
            os.fsencode(path.relative_to(root)).decode(errors="backslashreplace"),
            path.stat().st_mtime_ns // 1000,
            path.stat().st_size,
            hashlib.sha256(path.read_bytes()).hexdigest(),
        ]
        for path in root.rglob("*")
        if path.is_file() and not path.is_symlink()
    )
