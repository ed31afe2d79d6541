"""Ranged reads of a store's objects, with the settings of docs/backends.md.

No error repeats a request, a reply or another exception, since those may hold a credential.
"""

import getpass
import os
import random
import re
import socket
import ssl
import time
import urllib.error
import urllib.request
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from .locations import StoreLine
from .login import Login
from .program import PackfsError

PATIENCE_SECONDS = 20
BUSY_STATUSES = (408, 429, 500, 502, 503, 504)
HDFS_REFUSALS = (
    "",
    "AccessControlException",
    "AuthorizationException",
    "InvalidToken",
    "SecurityException",
)
KEY_REFUSALS = (
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "InvalidTokenId",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
)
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
        # Trust what packfs on the driver trusts. Python 3.13 would refuse many a private authority
        # for want of an extension, and earlier ones a bundle that has no root.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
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
        from .aws import signer_for

        super().__init__(line["store"])
        prefix = line["store"].removeprefix("s3://").partition("/")[2]
        self._url = f"{line['bucket_url']}/{quote(prefix)}".removesuffix("/")
        self._signer = signer_for(line["region"])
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
        renewed = code in KEY_REFUSALS and self._signer.reload()
        raise Failure(f"HTTP {reply.status} {code}", renewed or reply.status in BUSY_STATUSES)


class HdfsObjects(Objects):
    def __init__(self, store: str, login: Login) -> None:
        super().__init__(store)
        self._login = login
        scheme, _, rest = store.partition("://")
        authority, _, self._path = rest.partition("/")
        self._user, _, hosts = authority.rpartition("@")
        self._hosts = hosts.split(",")
        self._scheme = "https://" if scheme == "swebhdfs" else "http://"
        self._http = Http(os.environ.get("PACKFS_HDFS_CA_BUNDLE") or None)
        self._failed_nodes: set[str] = set()

    def _try_read(self, name: str, offset: int, count: int) -> bytes:
        reply = self._open(name, offset, count)
        if reply.status != 307:  # a gateway serves data itself
            return reply.exactly(count)
        if not reply.location.startswith((self._scheme, "https://")):
            raise Failure(f"the NameNode names no DataNode that speaks {self._scheme}")
        try:
            return self._accept(self._http.get(reply.location, {}, count)).exactly(count)
        except Failure:
            # A NameNode redirects by name, but recognises a DataNode only by its address.
            with suppress(OSError, ValueError):
                host = urlsplit(reply.location).hostname or ""
                self._failed_nodes.update(socket.gethostbyname_ex(host)[2])
            raise

    def _open(self, name: str, offset: int, count: int) -> Reply:
        """Asks a NameNode. After trouble, the next attempt goes to the next."""
        query = {"op": "OPEN", "offset": offset, "length": count, **self._identity()}
        if self._failed_nodes:
            query["excludedatanodes"] = ",".join(sorted(self._failed_nodes))
        server = self._scheme + self._hosts[0]
        url = f"{server}/webhdfs/v1/{quote(self._path)}/{quote(name)}?{urlencode(query)}"
        try:
            reply = self._http.get(url, {}, count)
            if reply.status == 404 and len(self._hosts) > 1:
                self._confirm_active(server)
            return self._accept(reply)
        except Failure as failure:
            self._hosts.append(self._hosts.pop(0))
            if not (failure.passing and self._failed_nodes):
                raise
        self._failed_nodes.clear()  # no other may be left, and these may have recovered
        return self._open(name, offset, count)

    def _confirm_active(self, server: str) -> None:
        """An Observer answers from an older state, which may lack a new file."""
        reply = self._http.get(f"{server}/isActive", {}, 0)
        if reply.status in BUSY_STATUSES or (reply.status == 405 and b"not Active" in reply.body):
            raise Failure(f"{server} does not say that it is the active NameNode", passing=True)

    @staticmethod
    def _accept(reply: Reply) -> Reply:
        if reply.status in (200, 307):
            return reply
        exception = reply.word(rb'"exception"\s*:\s*"')
        if exception == "FileNotFoundException":
            raise Failure(GONE)
        if reply.status == 401:
            raise Failure("HTTP 401: the cluster asks for a login, but there is no good token")
        # Nearly every exception has the status 403. All but refusals are trouble in the cluster.
        passing = (
            reply.status in BUSY_STATUSES
            or (reply.status == 403 and exception not in HDFS_REFUSALS)
            or re.search(rb"(Standby|SafeMode|Retriable|RetryOnActive)Exception", reply.body)
            is not None
        )
        if not passing and b"InvalidToken" in reply.body:
            raise Failure("the delegation token has expired or was cancelled (InvalidToken)")
        raise Failure(f"HTTP {reply.status} {exception}", passing)

    def _identity(self) -> dict[str, str]:
        if token := self._login.token_for(self._hosts):
            return {"delegation": token}
        return {"user.name": self._user or os.environ.get("HADOOP_USER_NAME") or getpass.getuser()}


def open_objects(line: StoreLine, login: Login | None = None) -> Objects:
    store = line["store"]
    if store.startswith("s3://"):
        return S3Objects(line)
    if store.startswith(("webhdfs://", "swebhdfs://")):
        return HdfsObjects(store, login or Login())
    return LocalObjects(store)
