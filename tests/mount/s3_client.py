"""Just enough of an S3 client to look at a server without the code under test."""

import hashlib
import hmac
import http.client
import time
from urllib.parse import quote, urlsplit

KEY_ID = "packfs-test-key"
SECRET = "packfs/test+secret:0123456789"


def authorization(method, target, headers, service="s3", region="us-east-1"):
    """Signature Version 4 over all `headers`, named in lower case. `target` must be canonical."""
    path, _, query = target.partition("?")
    names = ";".join(sorted(headers))
    lines = [f"{name}:{headers[name]}" for name in sorted(headers)]
    request = "\n".join([method, path, query, *lines, "", names, headers["x-amz-content-sha256"]])
    scope = [headers["x-amz-date"][:8], region, service, "aws4_request"]
    digest = hashlib.sha256(request.encode()).hexdigest()
    key = f"AWS4{SECRET}".encode()
    for part in *scope, f"AWS4-HMAC-SHA256\n{headers['x-amz-date']}\n{'/'.join(scope)}\n{digest}":
        key = hmac.digest(key, part.encode(), "sha256")
    return (
        f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{'/'.join(scope)}, "
        f"SignedHeaders={names}, Signature={key.hex()}"
    )


def request(endpoint, method, path, query=(), body=b"", headers=(), service="s3"):
    """The status and body of the reply to a signed request."""
    host = urlsplit(endpoint).netloc
    pairs = (f"{name}={quote(value, safe='')}" for name, value in sorted(dict(query).items()))
    target = f"{quote(path)}?{'&'.join(pairs)}".removesuffix("?")
    headers = dict(headers) | {
        "host": host,
        "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
        "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
    }
    headers["authorization"] = authorization(method, target, headers, service)
    connection = http.client.HTTPConnection(host, timeout=30)
    try:
        connection.request(method, target, body, headers)
        reply = connection.getresponse()
        return reply.status, reply.read()
    finally:
        connection.close()
