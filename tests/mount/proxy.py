"""HTTP servers on loopback that misbehave: a seeded proxy before a real server, and a mock."""

import http.client
import random
import re
import socket
import ssl
import struct
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import s3_client
from servers import LOOPBACK, Minio, s3_env

FAULTS = ("reset", "busy", "cut", "lost")


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        length = int(self.headers.get("content-length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) < length:
            return self.reset()
        self.server.seen.append((self.command, self.path))
        return self.server.answer(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def reply(self, status, body=b"", headers=(), cut=False):
        body = body.encode() if isinstance(body, str) else body
        self.send_response_only(status)
        for name, value in ({"content-length": len(body)} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection |= cut

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def log_message(self, *_):
        pass


class Mock(ThreadingHTTPServer):
    """Calls `answer(request)` for each Request. `tls` is the files of a certificate and its key."""

    request_queue_size = 128

    def __init__(self, answer, tls=None):
        super().__init__((LOOPBACK, 0), Request)
        self.answer = answer
        self.seen = []  # (method, target)
        self.connections = 0
        self.port = self.server_address[1]
        self.endpoint = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, request, client_address):
        self.connections += 1
        with suppress(OSError):  # the client has gone
            super().finish_request(request, client_address)

    def shutdown_request(self, request):
        request.close()  # with no orderly shutdown first, so that a reset is one

    def close(self):
        self.shutdown()
        self.server_close()


def as_an_observer(request):
    """The `answer` of an Observer NameNode that has yet to learn of any file."""
    if request.path == "/isActive":
        return request.reply(405, "<html>I am not Active!</html>")
    read = request.command == "GET"
    name = "FileNotFoundException" if read else "ObserverRetryOnActiveException"
    return request.reply(404 if read else 403, f'{{"RemoteException":{{"exception":"{name}"}}}}')


class Proxy:
    """Stands before a Minio or an Hdfs, DataNode included, and has its url(name) and env.

    These may be changed at any time:
      rate         the share of requests that meet one of `faults`:
                     reset  the connection is reset, and the server sees nothing
                     busy   a 503, and the server sees nothing
                     cut    half of the reply's body
                     lost   the server acts, but the connection is reset
      choose       instead: a function from (method, target) to a fault or None. It may block,
                   and may also give "conflict" or "denied": S3's 409 or 403, unseen by the server
      data_host    the name by which a redirect calls the DataNode
      black_hole   requests are swallowed, and reset once it is False again
      strip_if_none_match
    `seen` lists each (method, target), and `injected` counts the faults.
    """

    def __init__(self, server, seed=1, rate=0.0, faults=FAULTS, tls=None):
        self.rate, self.faults = rate, faults
        self.black_hole = self.strip_if_none_match = False
        self.data_host = LOOPBACK
        self.injected = Counter()
        self.bytes_fetched = 0
        self._server, self._random, self._closed = server, random.Random(seed), threading.Event()
        self._front = Mock(lambda request: self._forward(request, server.port), tls)
        self._data = Mock(lambda request: self._forward(request, server.data_port), tls)
        self.seen = self._data.seen = self._front.seen
        self.port, self.endpoint = self._front.port, self._front.endpoint
        self.env = s3_env(self.endpoint) if isinstance(server, Minio) else dict(server.env)
        self._scheme = "swebhdfs:" if tls else "webhdfs:"
        if tls:
            self.env |= dict.fromkeys(["AWS_CA_BUNDLE", "PACKFS_HDFS_CA_BUNDLE"], str(tls[0]))

    def url(self, name):
        url = self._server.url(name).replace(f":{self._server.port}/", f":{self.port}/")
        return url.replace("webhdfs:", self._scheme)

    def connections(self):
        return self._front.connections

    def choose(self, method, target):
        return self._random.choice(self.faults) if self._random.random() < self.rate else None

    def close(self):
        self._closed.set()
        self._front.close()
        self._data.close()

    def _forward(self, request, port):
        if self.black_hole:
            while self.black_hole and not self._closed.wait(0.02):
                pass
            return request.reset()
        fault = self.choose(request.command, request.path)
        if fault:
            self.injected[fault] += 1
        if fault == "reset":
            return request.reset()
        if fault == "busy":
            return request.reply(503, "<Error><Code>SlowDown</Code></Error>")
        if fault == "denied":
            return request.reply(403, "<Error><Code>AccessDenied</Code></Error>")
        if fault == "conflict":
            return request.reply(409, "<Error><Code>ConditionalRequestConflict</Code></Error>")
        try:
            status, headers, body = self._ask(request, port)
        except (OSError, http.client.HTTPException):
            return request.reset()
        if fault == "lost" or (fault == "cut" and not body):
            return request.reset()
        self.bytes_fetched += len(body)
        if status == 307:
            location = urlsplit(headers["location"])
            endpoint = self._data.endpoint.replace(LOOPBACK, self.data_host)
            headers["location"] = f"{endpoint}{location.path}?{location.query}"
        return request.reply(status, body, headers, cut=fault == "cut")

    def _ask(self, request, port):
        headers = {name.lower(): value for name, value in request.headers.items()}
        headers.pop("expect", None)
        if self.strip_if_none_match and headers.pop("if-none-match", None):
            names = re.search("SignedHeaders=([^,]+)", headers["authorization"])[1].split(";")
            signed = {name: headers[name] for name in names if name in headers}
            headers["authorization"] = s3_client.authorization(
                request.command, request.path, signed
            )
        connection = http.client.HTTPConnection(LOOPBACK, port, timeout=60)
        try:
            # A server that refuses early may stop reading, but its reply is there.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(request.command, request.path, request.body or None, headers)
            reply = connection.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            for name in "connection", "transfer-encoding":
                headers.pop(name, None)
            return reply.status, headers, reply.read()
        finally:
            connection.close()
