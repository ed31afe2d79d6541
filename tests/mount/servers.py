"""Real MinIO and HDFS on loopback, from what tests/servers/install installs.

Both have:
  url(name), env    a store's URL, and the variables that packfs needs to reach it
  stop(), start()   an outage; the data and the ports stay
  objects(name)     {path within the store: size}, asked without packfs
  remove(path)      deletes NAME/PATH behind the back of packfs
  requests()        how many the server has counted since it last started
"""

import json
import os
import re
import signal
import socket
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import s3_client
from commands import run, wait_until

SERVERS = Path(os.environ.get("PACKFS_SERVERS", Path(__file__).parents[2] / "build-servers"))
LOOPBACK = "127.0.0.1"


def free_ports(count):
    """Below the range of outgoing connections, one of which could take a stopped server's port."""
    ports = []
    while len(ports) < count:
        port = 10000 + int.from_bytes(os.urandom(2)) % 20000
        with socket.socket() as probe:
            if port not in ports and probe.connect_ex((LOOPBACK, port)) != 0:
                ports.append(port)
    return ports


def fetch(url, method="GET", body=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, body, method=method), timeout=30) as reply:
        return reply.read()


def s3_env(endpoint):
    """Overrides whatever the user has set, so that no test can reach a real account."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ENDPOINT_URL_STS": endpoint,
        "AWS_WEB_IDENTITY_TOKEN_FILE": "",
        "AWS_ACCESS_KEY_ID": s3_client.KEY_ID,
        "AWS_SECRET_ACCESS_KEY": s3_client.SECRET,
        "AWS_SESSION_TOKEN": "",
        "AWS_REGION": "us-east-1",
        "AWS_PROFILE": "default",
        "AWS_CONFIG_FILE": "/nonexistent",
        "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent",
        "PACKFS_S3_ADDRESSING_STYLE": "",
        "no_proxy": "*",
    }


def spark_home(directory):
    """One of its own, since executors keep their logs there."""
    home = directory / "home"
    if not home.exists():
        home.mkdir()
        for name in "bin", "jars", "python":
            (home / name).symlink_to(SERVERS / "spark/lib/python3.12/site-packages/pyspark" / name)
    return home


class Server:
    def __init__(self, directory):
        self.directory = directory
        self._processes = []

    def start(self):
        """Returns when it takes writes. Does nothing if it runs."""
        if self._processes:
            return
        self._launch()

        def ready():
            alive = all(process.poll() is None for process in self._processes)
            assert alive, (self.directory / "log").read_text()[-4000:]
            try:
                return self._ready()
            except OSError:
                return False

        wait_until(ready, f"{type(self).__name__} to start", seconds=120)

    def stop(self):
        """Without warning, as a crash would."""
        while self._processes:
            process = self._processes.pop()
            process.send_signal(signal.SIGKILL)
            process.wait()

    def _spawn(self, *command, **variables):
        with open(self.directory / "log", "a") as log:
            self._processes.append(
                subprocess.Popen(
                    command,
                    env={"PATH": os.environ["PATH"], "HOME": self.directory, **variables},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            )


class Minio(Server):
    bucket = "packfs"

    def __init__(self, directory, **variables):
        super().__init__(directory)
        self._variables = variables
        (self.port,) = free_ports(1)
        self.endpoint = f"http://{LOOPBACK}:{self.port}"
        self.env = s3_env(self.endpoint)

    def url(self, name):
        return f"s3://{self.bucket}/{name}"

    def request(self, method, key="", query=(), body=b""):
        path = f"/{self.bucket}/{key}"
        status, reply = s3_client.request(self.endpoint, method, path, query, body)
        assert status < 300, reply
        return reply

    def objects(self, name):
        found, query = {}, {"list-type": "2", "prefix": f"{name}/"}
        while True:
            page = ElementTree.fromstring(self.request("GET", query=query))
            for item in page.iterfind("{*}Contents"):
                found[item.findtext("{*}Key")[len(name) + 1 :]] = int(item.findtext("{*}Size"))
            query["continuation-token"] = page.findtext("{*}NextContinuationToken")
            if not query["continuation-token"]:
                return found

    def read(self, path):
        return self.request("GET", path)

    def remove(self, path):
        self.request("DELETE", path)

    def unfinished_uploads(self, name):
        page = ElementTree.fromstring(self.request("GET", query={"uploads": ""}))
        keys = [upload.findtext("{*}Key") for upload in page.iterfind("{*}Upload")]
        return [key for key in keys if key.startswith(f"{name}/")]

    def requests(self):
        metrics = fetch(f"{self.endpoint}/minio/metrics/v3/api/requests").decode()
        counts = re.findall(r"^minio_api_requests_total\{.*\} (\S+)$", metrics, re.MULTILINE)
        return sum(int(float(count)) for count in counts)

    def _launch(self):
        self._spawn(
            *(SERVERS / "s3/bin/minio", "server", "--address", f"{LOOPBACK}:{self.port}"),
            self.directory / "data",
            MINIO_ROOT_USER=s3_client.KEY_ID,
            MINIO_ROOT_PASSWORD=s3_client.SECRET,
            MINIO_DOMAIN="localhost",
            MINIO_PROMETHEUS_AUTH_TYPE="public",
            MINIO_UPDATE="off",
            MINIO_BROWSER="off",
            MINIO_CALLHOME_ENABLE="off",
            **self._variables,
        )

    def _ready(self):
        return s3_client.request(self.endpoint, "PUT", f"/{self.bucket}")[0] in (200, 409)


class Hdfs(Server):
    """One NameNode and one DataNode. `requests` counts the NameNode's operations."""

    user = "packfs"

    def __init__(self, directory, more_settings=(), java_flags=()):
        super().__init__(directory)
        self._java_flags = java_flags
        self.port, rpc, self.data_port, transfer, ipc = free_ports(5)
        self.env = {"PACKFS_HDFS_TOKEN": "", "PACKFS_HDFS_TOKEN_FILE": "", "no_proxy": "*"}
        conf = directory / "conf"
        # The jar has no web pages, but the HTTP server insists on their folders.
        for folder in "hdfs", "datanode", "static":
            (conf / "webapps" / folder).mkdir(parents=True)
        settings = {
            "fs.defaultFS": f"hdfs://{LOOPBACK}:{rpc}",
            "hadoop.tmp.dir": directory / "data",
            "dfs.namenode.http-address": f"{LOOPBACK}:{self.port}",
            "dfs.datanode.http.address": f"{LOOPBACK}:{self.data_port}",
            "dfs.datanode.address": f"{LOOPBACK}:{transfer}",
            "dfs.datanode.ipc.address": f"{LOOPBACK}:{ipc}",
            "dfs.datanode.hostname": LOOPBACK,
            "dfs.replication": 1,
            "dfs.heartbeat.interval": 1,
            "dfs.namenode.safemode.extension": 0,
            "dfs.namenode.delegation.token.always-use": "true",
        } | dict(more_settings)
        properties = "".join(
            f"<property><name>{name}</name><value>{value}</value></property>\n"
            for name, value in settings.items()
        )
        for name in "core-site.xml", "hdfs-site.xml":
            (conf / name).write_text(f"<configuration>\n{properties}</configuration>\n")
        (conf / "log4j.properties").write_text(
            "log4j.rootLogger=INFO,err\n"
            "log4j.appender.err=org.apache.log4j.ConsoleAppender\n"
            "log4j.appender.err.layout=org.apache.log4j.SimpleLayout\n"
        )
        run(*self._java("namenode.NameNode"), "-format", "-nonInteractive")

    def url(self, name):
        return f"webhdfs://{self.user}@{LOOPBACK}:{self.port}/{name}"

    def request(self, method, path, operation):
        return json.loads(self._fetch(method, path, operation) or "{}")

    def read(self, path):
        return self._fetch("GET", path, "OPEN")

    def _fetch(self, method, path, operation):
        url = f"http://{LOOPBACK}:{self.port}/webhdfs/v1/{quote(path)}?user.name={self.user}"
        return fetch(f"{url}&op={operation}", method)

    def objects(self, name):
        try:
            items = self.request("GET", name, "LISTSTATUS")["FileStatuses"]["FileStatus"]
        except urllib.error.HTTPError as error:
            assert error.code == 404
            return {}
        found = {}
        for item in items:
            child = item["pathSuffix"]
            if item["type"] == "FILE":
                found[child] = item["length"]
            else:
                below = self.objects(f"{name}/{child}")
                found |= {f"{child}/{path}": size for path, size in below.items()}
        return found

    def remove(self, path):
        self.request("DELETE", path, "DELETE")

    def requests(self):
        return (self.directory / "log").read_text().rpartition("== start\n")[2].count("allowed=")

    def _java(self, server):
        return [
            *("java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"),
            *("-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true", "-Dfile.encoding=UTF-8"),
            f"-Djava.io.tmpdir={self.directory}",
            # A DataNode's thread sleeps for 0.4 s as it closes a file.
            "-Dio.netty.eventLoopThreads=128",
            *self._java_flags,
            *("-cp", f"{self.directory}/conf:{SERVERS}/hdfs/classpath/*"),
            f"org.apache.hadoop.hdfs.server.{server}",
        ]

    def _launch(self):
        with open(self.directory / "log", "a") as log:
            log.write("== start\n")
        for server in "namenode.NameNode", "datanode.DataNode":
            self._spawn(*self._java(server), HADOOP_USER_NAME=self.user)

    def _ready(self):
        log = (self.directory / "log").read_text().rpartition("== start\n")[2]
        if "Successfully sent block report" not in log:
            return False
        return self.request("PUT", "ready", "MKDIRS")["boolean"]
