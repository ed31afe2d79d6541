"""Loose files on MinIO and HDFS, put there without packfs, and an S3 that takes any key."""

import hashlib
import io
import tarfile
import urllib.error
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import s3_client
from commands import run
from servers import LOOPBACK, SERVERS, Minio, fetch


def data_node_for(hdfs, path):
    """The URL that takes the bytes of a new file."""
    url = f"http://{LOOPBACK}:{hdfs.port}/webhdfs/v1/{quote(path)}?user.name={hdfs.user}"
    try:
        fetch(f"{url}&op=CREATE&overwrite=true&permission=644", "PUT")
    except urllib.error.HTTPError as redirect:
        assert redirect.code == 307
        return redirect.headers["location"]
    raise AssertionError("the NameNode names no DataNode")


def put(server, path, data):
    if isinstance(server, Minio):
        server.request("PUT", path, body=data)
    elif quote(path) == path:
        fetch(data_node_for(server, path), "PUT", data)
    else:  # a DataNode would mistake the name
        put(server, plain := uuid.uuid4().hex, data)
        server.request("PUT", path.rpartition("/")[0], "MKDIRS")
        assert server.request("PUT", plain, f"RENAME&destination=/{quote(path)}")["boolean"]


def put_all(server, top, files):
    with ThreadPoolExecutor(8 if isinstance(server, Minio) else 100) as pool:
        list(pool.map(lambda name: put(server, f"{top}/{name}", files[name]), files))


def put_with_hadoop(hdfs, top, directory, **options):
    """By Hadoop's own protocol, which is many times faster for many files."""
    jars = SERVERS / "spark/lib/python3.12/site-packages/pyspark/jars/*"
    java = "java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", f"-DHADOOP_USER_NAME={hdfs.user}"
    shell = "-cp", f"{hdfs.directory}/conf:{jars}", "org.apache.hadoop.fs.FsShell"
    # Closing a file waits this long for the NameNode.
    retry = "-Ddfs.client.block.write.locateFollowingBlock.initial.delay.ms=10"
    patience = "-Ddfs.client.block.write.locateFollowingBlock.retries=15"
    run(*java, *shell, retry, patience, "-put", "-d", "-t", 16, directory, f"/{top}", **options)


def tar_of(files, mode="w"):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode=mode) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 1_500_000_000
            tar.addfile(member, io.BytesIO(data))
    return out.getvalue()


def put_many(minio, top, files):
    """As tars, which MinIO unpacks."""
    names, unpack = list(files), {"x-amz-meta-snowball-auto-extract": "true"}
    for start in range(0, len(names), 1000):
        body = tar_of({f"{top}/{name}": files[name] for name in names[start : start + 1000]})
        path = f"/{minio.bucket}/{top}.tar"
        status, reply = s3_client.request(minio.endpoint, "PUT", path, body=body, headers=unpack)
        assert status == 200, reply


class AnyKeys:
    """The `answer` of a Mock with a bucket that, like AWS and unlike MinIO, takes any key."""

    def __init__(self, objects, keys_in_page=1000):
        self.objects, self.keys_in_page = objects, keys_in_page

    def __call__(self, request):
        target = urlsplit(request.path)
        key = unquote(target.path).split("/", 2)[2]
        if not key:
            return request.reply(200, self._page(dict(parse_qsl(target.query))))
        if key not in self.objects:
            return request.reply(404, "<Error><Code>NoSuchKey</Code></Error>")
        if request.command == "GET":
            return request.reply(200, self.objects[key], {"etag": self._etag(key)})
        if request.headers["if-match"] != self._etag(key):
            return request.reply(412, "<Error><Code>PreconditionFailed</Code></Error>")
        del self.objects[key]
        return request.reply(204)

    def _etag(self, key):
        return f'"{hashlib.md5(self.objects[key]).hexdigest()}"'

    def _page(self, query):
        after = bytes.fromhex(query.get("continuation-token", "")).decode()
        prefix, most = query.get("prefix", ""), min(int(query["max-keys"]), self.keys_in_page)
        keys = [key for key in sorted(self.objects) if key.startswith(prefix) and key > after]
        page = f"<EncodingType>url</EncodingType><IsTruncated>{str(len(keys) > most).lower()}"
        page += "</IsTruncated>"
        for key in keys[:most]:
            page += f"<Contents><Key>{quote_plus(key, '/')}</Key><ETag>{self._etag(key)}</ETag>"
            page += f"<Size>{len(self.objects[key])}</Size>"
            page += "<LastModified>2020-01-02T03:04:05.000Z</LastModified></Contents>"
        if len(keys) > most:
            token = keys[most - 1].encode().hex()
            page += f"<NextContinuationToken>{token}</NextContinuationToken>"
        return f"<ListBucketResult>{page}</ListBucketResult>"
