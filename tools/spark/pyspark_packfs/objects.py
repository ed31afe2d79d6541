"""Ranged reads of a store's objects, with the settings of docs/backends.md.

No error repeats a request, a reply or another exception, since those may hold a credential.
"""

import getpass
import os
import random
import re
import ssl
import time
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

from .locations import PackfsError, StoreLine

PATIENCE_SECONDS = 20
BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
GONE = (
    "it is not there. If it was repacked away since the query was planned, load the store again; "
    "a local store must be at the same path on every executor"
)


class Failure(Exception):
    """Of one attempt."""

    def __init__(self, cause: str, passing: bool = False) -> None:
        super().__init__(cause)
        self.passing = passing


class Objects(ABC):
    def __init__(self, store: str) -> None:
        self._store = store

    def read(self, name: str, offset: int, count: int) -> bytes:
        """Exactly `count` bytes."""
        deadline, pause = time.monotonic() + PATIENCE_SECONDS, 0.05
        while True:
            try:
                return self._try_read(name, offset, count)
            except Failure as failure:
                cause = str(failure)
                if not failure.passing or time.monotonic() > deadline:
                    break
            time.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, 4)
        raise PackfsError(f"cannot read {self._store}/{name}: {cause}")

    @abstractmethod
    def _try_read(self, name: str, offset: int, count: int) -> bytes: ...


class LocalObjects(Objects):
    def _try_read(self, name: str, offset: int, count: int) -> bytes:
        try:
            with open(Path(self._store, name), "rb") as file:
                file.seek(offset)
                data = file.read(count)
        except FileNotFoundError:
            raise Failure(GONE) from None
        except OSError as error:
            raise Failure(str(error.strerror)) from None
        if len(data) != count:
            raise Failure("it is cut short")
        return data


class Reply(NamedTuple):
    status: int
    location: str
    body: bytes

    def word(self, pattern: bytes) -> str:
        """The name of an error, which `pattern` precedes."""
        found = re.search(pattern + rb"([A-Za-z]+)", self.body)
        return found[1].decode() if found else ""

    def exactly(self, count: int) -> bytes:
        if len(self.body) != count:
            raise Failure("the reply has the wrong length", passing=True)
        return self.body


class Http:
    """Follows no redirect."""

    def __init__(self, ca_bundle: str | None) -> None:
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        try:
            context = ssl.create_default_context(cafile=ca_bundle and os.path.expanduser(ca_bundle))
        except OSError as error:
            raise PackfsError(f"cannot load the CA bundle {ca_bundle}: {error.strerror}") from None
        self._opener.add_handler(urllib.request.HTTPSHandler(context=context))

    def get(self, url: str, headers: Mapping[str, str], count: int) -> Reply:
        try:
            request = urllib.request.Request(url, headers=dict(headers))
            with self._opener.open(request, timeout=PATIENCE_SECONDS / 2) as reply:
                body = reply.read(count + (1 << 20))
                if reply.length and len(body) < count + (1 << 20):
                    raise Failure("the reply was cut short", passing=True)
                return Reply(reply.status, reply.headers.get("location", ""), body)
        except (OSError, HTTPException, ValueError) as error:
            reason = error.reason if isinstance(error, urllib.error.URLError) else error
            cause = getattr(reason, "strerror", None) or type(reason).__name__
            raise Failure(cause, passing=not isinstance(reason, ValueError)) from None


class S3Objects(Objects):
    def __init__(self, line: StoreLine) -> None:
        # Importing botocore takes a while, and other stores do without it.
        from .aws import Signer

        super().__init__(line["store"])
        prefix = line["store"].removeprefix("s3://").partition("/")[2]
        self._url = f"{line['bucket_url']}/{quote(prefix)}".removesuffix("/")
        self._signer = Signer(line["region"])
        self._http = Http(self._signer.ca_bundle)

    def _try_read(self, name: str, offset: int, count: int) -> bytes:
        url = f"{self._url}/{quote(name)}"
        headers = self._signer.sign(url, {"range": f"bytes={offset}-{offset + count - 1}"})
        reply = self._http.get(url, headers, count)
        if reply.status in (200, 206):
            return reply.exactly(count)
        code = reply.word(rb"<Code>")
        if code == "NoSuchKey":
            raise Failure(GONE)
        renewed = code == "ExpiredToken" and self._signer.reload()
        raise Failure(f"HTTP {reply.status} {code}", renewed or reply.status in BUSY_STATUSES)


class HdfsObjects(Objects):
    def __init__(self, store: str) -> None:
        super().__init__(store)
        scheme, _, rest = store.partition("://")
        authority, _, self._path = rest.partition("/")
        self._user, _, hosts = authority.rpartition("@")
        self._hosts = hosts.split(",")
        self._scheme = "https://" if scheme == "swebhdfs" else "http://"
        self._http = Http(os.environ.get("PACKFS_HDFS_CA_BUNDLE") or None)

    def _try_read(self, name: str, offset: int, count: int) -> bytes:
        query = urlencode({"op": "OPEN", "offset": offset, "length": count, **self._identity()})
        url = f"{self._scheme}{self._hosts[0]}/webhdfs/v1/{quote(self._path)}/{quote(name)}?{query}"
        try:
            reply = self._get(url, count)
        except Failure:
            self._hosts.append(self._hosts.pop(0))
            raise
        if reply.status == 307:
            if not reply.location.startswith((self._scheme, "https://")):
                raise Failure(f"the NameNode names no DataNode that speaks {self._scheme}")
            reply = self._get(reply.location, count)
        return reply.exactly(count)

    def _get(self, url: str, count: int) -> Reply:
        reply = self._http.get(url, {}, count)
        if reply.status in (200, 307):
            return reply
        exception = reply.word(rb'"exception"\s*:\s*"')
        if exception == "FileNotFoundException":
            raise Failure(GONE)
        passing = re.search(rb'(Standby|SafeMode|Retriable|"IO)Exception', reply.body) is not None
        raise Failure(f"HTTP {reply.status} {exception}", passing or reply.status in BUSY_STATUSES)

    def _identity(self) -> dict[str, str]:
        token = os.environ.get("PACKFS_HDFS_TOKEN", "").strip()
        if not token and (file := os.environ.get("PACKFS_HDFS_TOKEN_FILE")):
            try:
                token = Path(file).expanduser().read_text("ascii", "replace").strip()
            except OSError as error:
                raise Failure(f"cannot read {file}: {error.strerror}") from None
        if token:
            return {"delegation": token}
        return {"user.name": self._user or os.environ.get("HADOOP_USER_NAME") or getpass.getuser()}


def open_objects(line: StoreLine) -> Objects:
    store = line["store"]
    if store.startswith("s3://"):
        return S3Objects(line)
    if store.startswith(("webhdfs://", "swebhdfs://")):
        return HdfsObjects(store)
    return LocalObjects(store)
