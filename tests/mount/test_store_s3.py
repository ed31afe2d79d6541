"""S3's own ways: against MinIO where it can show them, else against a mock."""

import base64
import hashlib
import json
import os
import pwd
import re
import time
from errno import EACCES, EEXIST, EINVAL, EIO, ENOENT, ENOTSUP, ENXIO
from urllib.parse import urlencode
from xml.etree import ElementTree

import pytest

import s3_client
from commands import wait_until
from s3_client import KEY_ID, SECRET
from servers import s3_env

LARGE = f"{'x' * 1024} {17 * 1024}"
EMPTY = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"

STARTED = "<InitiateMultipartUploadResult><UploadId>u</UploadId></InitiateMultipartUploadResult>"
COMPLETED = "<CompleteMultipartUploadResult/>"


def error(code, message=""):
    return f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"


@pytest.fixture
def home(work):
    """Writes profile files, and gives an environment that has nothing else."""

    def write(endpoint, config="", credentials="", profile="default"):
        (work / ".aws").mkdir(exist_ok=True)
        section = profile if profile == "default" else f"profile {profile}"
        (work / ".aws/config").write_text(f"[{section}]\nendpoint_url = {endpoint}\n{config}")
        (work / ".aws/credentials").write_text(credentials)
        return {"HOME": work, "AWS_PROFILE": profile}

    return write


@pytest.fixture
def scripted(make_mock, connect):
    """A client and a mock that gives these replies in turn, and the last for good."""

    def start(*replies, **env):
        mock = make_mock(lambda r: r.reply(*replies[min(len(mock.seen), len(replies)) - 1]))
        return connect("s3://b/p", s3_env(mock.endpoint) | env, patience=2), mock

    return start


def test_requests_are_few_and_share_a_connection(minio, work, make_proxy, connect):
    proxy = make_proxy(minio)
    store = connect(proxy.url(work.name), proxy.env)
    assert store("counts") == "0 0 0"
    for index in range(5):
        store(f"put f/{index} bytes")
    assert [method for method, _ in proxy.seen] == ["PUT"] * 5
    assert store("counts") == "5 0 0"
    assert proxy.connections() == 1


def test_a_listing_has_every_page(minio, work, make_proxy, connect):
    names = [f"{index:04}+" for index in range(1003)]
    # The first page ends with a folder.
    for name in *names[:998], f"{names[998]}/a", f"{names[998]}/b", *names[999:], "":
        minio.request("PUT", f"{work.name}/f/{name}")
    proxy = make_proxy(minio)
    assert connect(proxy.url(work.name), proxy.env)("list f").split() == names
    assert len(proxy.seen) == 2
    assert proxy.seen[1][1].endswith(f"&start-after={work.name}%2Ff%2F0998%2B%2F")


def test_a_listing_goes_on_past_a_page_with_nothing_new(scripted):
    def page(names, token):
        keys = "".join(f"<Contents><Key>p/{name}</Key><Size>1</Size></Contents>" for name in names)
        return 200, (
            f"<ListBucketResult>{keys}<IsTruncated>{'true' if token else 'false'}</IsTruncated>"
            f"<NextContinuationToken>{token}</NextContinuationToken></ListBucketResult>"
        )

    store, mock = scripted(page("ab", "one"), page("b", "two"), page("", "three"), page("c", ""))
    assert store("list") == "a b c"
    tokens = [re.findall("continuation-token=([a-z]*)", target) for _, target in mock.seen]
    assert tokens == [[], [], ["two"], ["three"]]


def test_a_bucket_with_object_lock_takes_objects_and_parts(minio, connect):
    lock = {"x-amz-bucket-object-lock-enabled": "true"}
    assert s3_client.request(minio.endpoint, "PUT", "/locked", headers=lock)[0] == 200
    rule = (
        b"<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule>"
        b"<DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention>"
        b"</Rule></ObjectLockConfiguration>"
    )
    assert s3_client.request(minio.endpoint, "PUT", "/locked", {"object-lock": ""}, rule)[0] == 200
    store = connect("s3://locked/p", minio.env)
    for line in "probe", "put f/a old", "remove f/a", "put f/a new", f"put f/b {LARGE}":
        store(line)
    assert (store("list f"), store("get f/a")) == ("a b", "new")


def test_every_object_and_part_has_the_checksum_that_object_lock_needs(make_mock, connect):
    def answer(request):
        if request.command == "POST":
            return request.reply(200, STARTED if "uploads=" in request.path else COMPLETED)
        digest = base64.b64encode(hashlib.md5(request.body).digest()).decode()
        if request.headers["content-md5"] != digest:
            return request.reply(400, error("InvalidRequest"))
        return request.reply(200, "", {"etag": "e"})

    mock = make_mock(answer)
    store = connect("s3://b/p", s3_env(mock.endpoint))
    for line in "put f/empty", "put f/small x", f"put f/large {LARGE}":
        store(line)
    assert [method for method, _ in mock.seen].count("PUT") == 4


@pytest.mark.parametrize("rival", [False, True])
def test_a_completion_that_meets_a_conflict_starts_anew(rival, minio, work, make_proxy, connect):
    def choose(method, target):
        if method != "POST" or "uploadId" not in target:
            return None
        completions.append(target)
        if rival:
            minio.request("PUT", f"{work.name}/f/a", body=b"rival")
        return "conflict" if target == completions[0] else None

    completions, proxy = [], make_proxy(minio)
    proxy.choose = choose
    (work / "large").write_bytes(b"x" * (17 << 20))
    connect(proxy.url(work.name), proxy.env)(f"copy f/a {work}/large", EEXIST if rival else 0)
    assert len(completions) == (1 if rival else 2)
    assert minio.objects(work.name) == {"f/a": 5 if rival else 17 << 20}
    assert not minio.unfinished_uploads(work.name)


def test_a_missing_bucket_or_a_refusal_is_not_a_missing_object(minio, connect):
    for url, env, code, cause in [
        ("s3://no-such-bucket/p", {}, ENXIO, "NoSuchBucket"),
        (minio.url("p"), {"AWS_SECRET_ACCESS_KEY": "wrong"}, EACCES, "SignatureDoesNotMatch"),
    ]:
        store = connect(url, minio.env | env)
        for line in "open f/a", "list f", "list", "put f/a x", "remove f/a", "sweep f":
            assert cause in store(line, code)


def test_unfinished_uploads_are_aborted(minio, work, connect):
    for name in "f/a", "f/b", "g/a":
        crashing = connect(minio.url(work.name), minio.env)
        crashing(f"begin {name} {LARGE}")
        crashing.close()
    store = connect(minio.url(work.name), minio.env)
    store("put g/taken first")
    store(f"put g/taken {LARGE}", EEXIST)
    assert len(minio.unfinished_uploads(work.name)) == 3
    store("sweep f")
    assert minio.unfinished_uploads(work.name) == [f"{work.name}/g/a"]


def test_a_server_that_overwrites_is_found_out(minio, work, make_proxy, connect):
    proxy = make_proxy(minio)
    store = connect(proxy.url(work.name), proxy.env)
    store("probe")
    proxy.strip_if_none_match = True
    assert "ignores put-if-absent" in store("probe", ENOTSUP)
    assert minio.objects(work.name) == {}


def test_an_open_object_never_reads_as_its_successor(minio, work, connect):
    store = connect(minio.url(work.name), minio.env)
    for line in "put f/a old", "open f/a", "remove f/a", "put f/a new":
        store(line)
    store("read", ENOENT)


def test_a_profile_gives_keys_endpoint_style_and_authority(
    minio, work, home, make_proxy, certificate, connect
):
    keys = f"aws_access_key_id={KEY_ID}\r\nAWS_Secret_Access_Key = {SECRET}\n"
    proxy = make_proxy(minio)
    config = "# a comment\ns3 =\n  addressing_style = virtual\nregion = us-east-1\n"
    env = home(f"http://localhost:{proxy.port}", config, f"[other]\nx=1\n[work]\n{keys}", "work")
    connect(minio.url(work.name), env)("put f/host x")
    connect(minio.url(work.name), env | {"PACKFS_S3_ADDRESSING_STYLE": "path"})("put f/path x")
    assert [target for _, target in proxy.seen] == [
        f"/{work.name}/f/host",
        f"/{minio.bucket}/{work.name}/f/path",
    ]
    secure = make_proxy(minio, tls=certificate)
    services = f"services = s\n[services s]\ns3 =\n  endpoint_url = {secure.endpoint}\n"
    env = home(proxy.endpoint, f"{keys}ca_bundle = ~/{certificate[0].name}\n{services}")
    assert connect(minio.url(work.name), env)("list f") == "host path"
    assert len(secure.seen) == 1


@pytest.mark.parametrize(
    "file, section, name",
    [
        ("config", "profile 'my  lab'", "my  lab"),
        ("config", ' profile\t"Ann\'s lab" ', "Ann's lab"),
        ("config", """profile 'Ann'"'"'s lab'""", "Ann's lab"),
        ("config", r"profile my\ lab", "my lab"),
        ("config", "profile my lab", "my lab"),
        ("config", "profile Ann's", "Ann's"),
        ("config", r"profile LAB\ann", r"LAB\ann"),
        ("credentials", "Ann's and Bo's", "Ann's and Bo's"),
    ],
)
def test_a_profile_is_found_however_it_is_quoted(file, section, name, home, make_mock, connect):
    mock = make_mock(lambda request: request.reply(200, EMPTY))
    keys = f"[{section}]\naws_access_key_id = a\naws_secret_access_key = b\n"
    env = home(mock.endpoint, **{file: keys})
    connect("s3://b/p", env | {"AWS_PROFILE": name, "AWS_ENDPOINT_URL": mock.endpoint})("list")
    assert mock.seen


def test_without_home_the_password_database_gives_it(work, make_mock, connect):
    own = pwd.getpwuid(os.geteuid()).pw_dir
    mock = make_mock(lambda request: request.reply(200, EMPTY))
    env = s3_env(mock.endpoint) | {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    lacking = env | {"AWS_PROFILE": "none", "AWS_CONFIG_FILE": f"~/{work.name}"}
    assert connect("s3://b/p", lacking)("list", EINVAL).endswith(f" {own}/{work.name}")
    (work / "config").write_text(f"[default]\ncredential_process = echo ~ $# >{work}/home\n")
    connect("s3://b/p", env | {"AWS_CONFIG_FILE": work / "config"})("list", EACCES)
    assert (work / "home").read_text() == f"{own} 0\n"


def test_a_process_gives_temporary_credentials(minio, work, home, connect):
    form = urlencode({"Action": "AssumeRole", "Version": "2011-06-15"}).encode()
    headers = {"content-type": "application/x-www-form-urlencoded"}
    _, reply = s3_client.request(minio.endpoint, "POST", "/", (), form, headers, "sts")
    fields = ElementTree.fromstring(reply).find(".//{*}Credentials")
    key = {field.tag.partition("}")[2]: field.text for field in fields}
    (work / "the key").write_text(json.dumps(key | {"Version": 1}))
    env = home(minio.endpoint, f'credential_process = cat "{work}/the key"\n')
    store = connect(minio.url(work.name), env)
    store(f"put f/a {LARGE}")
    assert store("list f") == "a"


def test_credentials_are_renewed_when_they_expire_or_are_refused(work, home, make_mock, connect):
    def answer(request):
        used.append(re.search("Credential=(.*?)/", request.headers["authorization"])[1])
        request.reply(*((400, error("ExpiredToken")) if used[-1] in revoked else (200, EMPTY)))

    def issue(name, seconds):
        expiry = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(time.time() + seconds))
        key = {"Version": 1, "AccessKeyId": name, "SecretAccessKey": "s", "Expiration": expiry}
        (work / "key").write_text(json.dumps(key))

    used, revoked = [], set()
    env = home(make_mock(answer).endpoint, f"credential_process = cat {work}/key\n")
    store = connect("s3://b/p", env)
    issue("first", 2)
    store("list")
    issue("second", 3600)
    wait_until(lambda: not store("list") and used[-1] == "second", "the renewal")
    issue("third", 3600)
    store("list")
    revoked.add("second")
    store("list")
    assert used[-3:] == ["second", "second", "third"]
    revoked.add("third")
    assert "ExpiredToken" in store("list", EACCES)


@pytest.mark.parametrize(
    "config, code, cause",
    [
        ("", EACCES, "no S3 credentials"),
        ("aws_access_key_id = HIDDEN", EACCES, "both"),
        ("HIDDEN", EINVAL, "line 3"),
        ("role_arn = r\naws_access_key_id = a\naws_secret_access_key = HIDDEN", EACCES, "role_arn"),
        ("credential_process = echo HIDDEN; echo HIDDEN >&2; exit 3", EACCES, "status 3"),
        ("credential_process = echo HIDDEN", EACCES, "JSON"),
        ("credential_process = echo HIDDEN; sleep 1000", EACCES, "did not finish"),
        ("endpoint_url = http://user:HIDDEN@127.0.0.1", EINVAL, "endpoint"),
        ("services = lacking", EINVAL, "[services lacking]"),
        ("s3 =\n addressing_style = sideways", EINVAL, "sideways"),
    ],
)
def test_bad_settings_are_explained_without_secrets(
    config, code, cause, home, make_mock, connect, capfd
):
    mock = make_mock(lambda request: request.reply(200, EMPTY))
    message = connect("s3://b/p", home(mock.endpoint, config), patience=1)("list", code)
    assert cause in message
    assert "HIDDEN" not in message + capfd.readouterr().err
    assert not mock.seen


def test_a_server_that_repeats_credentials_is_not_quoted(scripted):
    refusal = error("InvalidToken", f"bad {KEY_ID} {SECRET} the+token the%2Btoken")
    store, _ = scripted((400, refusal), AWS_SESSION_TOKEN="the+token")
    assert store("list", EACCES).endswith("InvalidToken bad *** *** *** ***")


def test_a_redirect_is_not_followed(scripted, make_mock):
    elsewhere = make_mock(lambda request: request.reply(200, EMPTY))
    headers = {"location": elsewhere.endpoint, "x-amz-bucket-region": "eu-west-1"}
    store, _ = scripted((307, error("TemporaryRedirect"), headers))
    assert "AWS_REGION=eu-west-1" in store("list", EIO)
    assert not elsewhere.seen


def test_throttling_is_obeyed(scripted):
    store, mock = scripted((503, error("SlowDown")))
    assert "SlowDown" in store("list", EIO)
    assert 2 <= len(mock.seen) <= 9
    store, mock = scripted((429, "", {"retry-after": 60}))
    store("list", EIO)
    assert len(mock.seen) == 1


@pytest.mark.parametrize(
    "line, reply",
    [
        ("list", (200, "<html>Welcome</html>")),
        ("list", (200, EMPTY.replace("false", "true"))),
        ("list", (200, EMPTY[:-5])),
        ("list", (404, error("NoSuchKey"))),
        ("open f/a", (404, "<html>Not found</html>")),
        ("open f/a", (200, "<html>Welcome</html>")),
        ("put f/a x", (200, "<html>Welcome</html>")),
        ("get f/a", (206, "x", {"content-range": "bytes 0-0/9", "etag": "e"})),
    ],
)
def test_a_strange_reply_is_an_error(line, reply, scripted):
    scripted(reply)[0](line, EIO)


def test_completing_an_upload_may_fail_with_status_200(scripted):
    parts = [(200, STARTED), *[(200, "", {"etag": "e"})] * 2]
    done = (200, COMPLETED)
    store, mock = scripted(*parts, (200, "  " + error("InternalError")), (200, "  "), done)
    store(f"put f/a {LARGE}")
    assert [method for method, _ in mock.seen[3:]] == ["POST"] * 3
    store, mock = scripted(*parts, (200, error("InvalidPart")), (204,))
    assert "InvalidPart" in store(f"put f/a {LARGE}", EIO)
    assert mock.seen[-1] == ("DELETE", "/b/p/f/a?uploadId=u")


def test_a_conflict_between_conditional_writes_is_tried_again(scripted):
    store, mock = scripted((409, error("ConditionalRequestConflict")), (200, "", {"etag": "e"}))
    store("put f/a x")
    assert len(mock.seen) == 2


def test_unfinished_uploads_are_listed_in_pages(scripted):
    def page(name, more):
        return 200, (
            f"<ListMultipartUploadsResult><IsTruncated>{more}</IsTruncated>"
            f"<NextKeyMarker>k</NextKeyMarker><NextUploadIdMarker>{name}</NextUploadIdMarker>"
            f"<Upload><Key>p/f/{name}</Key><UploadId>{name}</UploadId></Upload>"
            "</ListMultipartUploadsResult>"
        )

    store, mock = scripted(page("a", "true"), (204,), page("b", "false"), (204,))
    store("sweep f")
    assert [target for _, target in mock.seen[1:]] == [
        "/b/p/f/a?uploadId=a",
        "/b/?key-marker=k&prefix=p%2Ff%2F&upload-id-marker=a&uploads=",
        "/b/p/f/b?uploadId=b",
    ]
