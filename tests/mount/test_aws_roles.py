"""Roles and web identities, in packfs and in a Spark executor, against MinIO's STS."""

import json
import os
import re
import time
from contextlib import closing
from errno import EACCES, EIO
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from commands import packfs, run
from machine import REPOSITORY
from proxy import Mock
from s3_client import KEY_ID, SECRET
from secure_servers import OpenIdMinio, as_an_identity_provider
from servers import LOOPBACK, SERVERS, free_ports

KEYS = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
ROLE = f"role_arn = {OpenIdMinio.role}\n"
EMPTY = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"


@pytest.fixture(scope="module")
def sts(installed_servers):
    with closing(Mock(as_an_identity_provider)) as provider:
        server = installed_servers(OpenIdMinio, provider)
        yield server
        server.stop()


@pytest.fixture
def proxy(sts, make_proxy):
    return make_proxy(sts)


@pytest.fixture
def profile(work):
    """Writes the default profile, and gives an environment in which all goes to `server`."""

    def write(server, config):
        (work / "config").write_text(f"[default]\n{config}")
        own = {"HOME": work, "AWS_CONFIG_FILE": work / "config"}
        return own | {"AWS_ENDPOINT_URL": server.endpoint}

    return write


def logins(server):
    return server.seen.count(("POST", "/"))


def read_as_an_executor(url, env, status=0):
    """Five bytes of f/a in each of two tasks, or the error."""
    line = {"store": url, "bucket_url": f"{env['AWS_ENDPOINT_URL']}/packfs", "region": "us-east-1"}
    read = f"print(open_objects({line}).read('f/a', 0, 5).decode())\n"
    script = "from pyspark_packfs.objects import open_objects\n" + read * 2
    env = env | {"PATH": os.environ["PATH"], "PYTHONPATH": REPOSITORY / "tools/spark"}
    done = run(SERVERS / "spark/bin/python", "-B", "-c", script, env=env, status=status)
    return done.stderr if status else done.stdout.split()


@pytest.mark.parametrize(
    "config",
    [
        f"{ROLE}source_profile = default\nduration_seconds = 1800\n{KEYS}",
        f"{ROLE}source_profile = base\n[profile base]\ncredential_process = cat WORK/key\n",
        f"{ROLE}web_identity_token_file = ~/token\n",
        "",
    ],
    ids=["keys", "process", "web identity", "variables"],
)
def test_a_role_is_assumed_once(config, sts, proxy, profile, work, place, connect):
    key = {"Version": 1, "AccessKeyId": KEY_ID, "SecretAccessKey": SECRET}
    (work / "key").write_text(json.dumps(key))
    (work / "token").write_text(f"\ufeff{sts.web_token()}\r\n")
    env = profile(proxy, config.replace("WORK", str(work)))
    if not config:
        env |= {"AWS_ROLE_ARN": sts.role, "AWS_WEB_IDENTITY_TOKEN_FILE": work / "token"}
    store = connect(sts.url(place), env)
    store("put f/a bytes")
    assert store("get f/a") == "bytes"
    assert logins(proxy) == 1
    assert read_as_an_executor(sts.url(place), env) == ["bytes", "bytes"]
    assert logins(proxy) == 2


def test_keys_come_before_a_role_in_the_variables(sts, proxy, profile, work, place, connect):
    env = profile(proxy, KEYS) | {"AWS_ROLE_ARN": sts.role, "AWS_WEB_IDENTITY_TOKEN_FILE": work}
    connect(sts.url(place), env)("put f/a bytes")
    assert read_as_an_executor(sts.url(place), env) == ["bytes", "bytes"]
    assert logins(proxy) == 0


def test_a_mount_outlives_its_key_and_its_web_token(
    sts, proxy, reach, make_volume, work, monkeypatch
):
    volume, life = make_volume(reach(proxy)), 8
    for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
        monkeypatch.delenv(name)
    monkeypatch.chdir(work)
    monkeypatch.setenv("AWS_ROLE_ARN", sts.role)
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "token")
    tokens, expiry = [sts.web_token(life), sts.web_token()], time.time() + life
    (work / "token").write_text(tokens[0])
    volume.mount_detached("-o", f"log={work}/log")
    (work / "token").write_text(tokens[1])
    before = logins(proxy)
    time.sleep(max(0, expiry + 1 - time.time()))
    (volume.root / "file").write_text("late")
    volume.flush()
    told = Path(f"/proc/{volume.worker}/cmdline").read_text()
    volume.umount()
    assert logins(proxy) > before
    assert packfs("cat", volume.store, "file").stdout == "late"
    told += (work / "log").read_text()
    assert not [token for token in tokens if token in told + str(proxy.seen)]


def test_a_key_is_renewed_before_it_expires_and_kept_if_that_fails(
    sts, proxy, profile, work, place, connect, capfd
):
    def list_until(count):
        while logins(proxy) < count:
            time.sleep(0.1)
            store("list")

    store = connect(sts.url(place), profile(proxy, f"{ROLE}web_identity_token_file = ~/token\n"))
    (work / "token").write_text(sts.web_token(12))
    list_until(1)
    (work / "token").write_text(sts.web_token(audience="another"))
    list_until(2)  # which would fail if the key had expired
    assert "cannot assume the role" in "".join(capfd.readouterr())
    (work / "token").write_text(sts.web_token())
    list_until(3)


def test_an_executor_renews_a_key_that_is_about_to_expire(
    sts, proxy, profile, work, place, connect
):
    connect(sts.url(place), sts.env)("put f/a bytes")
    (work / "token").write_text(sts.web_token(300))
    env = profile(proxy, f"{ROLE}web_identity_token_file = ~/token\n")
    assert read_as_an_executor(sts.url(place), env) == ["bytes", "bytes"]
    assert logins(proxy) == 2


def test_a_refused_login_is_named_without_secrets(sts, profile, work, place, connect):
    def refusal(config, code=EACCES, **more):
        return connect(sts.url(place), profile(sts, config) | more, patience=1)("list", code)

    web = f"{ROLE}web_identity_token_file = ~/token\n"
    assert f"{work}/token" in refusal(web)
    for token, cause in (sts.web_token(-60), "expired"), (sts.web_token(audience="x"), "Client ID"):
        (work / "token").write_text(token)
        message = refusal(web)
        assert sts.role in message and cause in message and token not in message
    message = read_as_an_executor(sts.url(place), profile(sts, web), status=1)
    assert "STS refuses AssumeRoleWithWebIdentity" in message and token not in message
    assert "not defined" in refusal(web.replace("role/", "role/other"))
    assert "AWS_ROLE_ARN is not" in refusal("", AWS_WEB_IDENTITY_TOKEN_FILE=work / "token")

    message = refusal(f"{ROLE}source_profile = default\n{KEYS.replace(SECRET, 'HIDDEN')}")
    assert "signature" in message and "HIDDEN" not in message and KEY_ID not in message
    dead = f"http://{LOOPBACK}:{free_ports(1)[0]}"
    assert f"assume the role {sts.role} at {dead}" in refusal(web, EIO, AWS_ENDPOINT_URL_STS=dead)


# MinIO lets no role assume another, and ignores most of the fields.
def test_each_role_of_a_chain_is_assumed_with_the_key_before(profile, make_mock, connect):
    def answer(request):
        form = dict(parse_qsl(request.body.decode()))
        signer = re.search("Credential=(.*?)/", request.headers["authorization"])[1]
        asked.append((signer, request.headers["x-amz-security-token"], form))
        if not form:
            return request.reply(200, EMPTY)
        if len(asked) == 1:
            return request.reply(400, "<R><Error><Code>Throttling</Code></Error></R>")
        key = f"<AccessKeyId>{form['RoleArn']}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
        key += f"<SessionToken>of {form['RoleArn']}</SessionToken>"
        return request.reply(200, f"<R><Result><Credentials>{key}</Credentials></Result></R>")

    asked = []
    config = "role_arn = outer\nsource_profile = a\nexternal_id = x&y=+\nduration_seconds = 900\n"
    config += "[profile a]\nrole_arn = inner\nsource_profile = b\nrole_session_name = ann\n"
    connect("s3://b/p", profile(make_mock(answer), f"{config}[profile b]\n{KEYS}"))("list")
    usual = {"Version": "2011-06-15", "Action": "AssumeRole", "RoleSessionName": "packfs"}
    outer = {"RoleArn": "outer", "ExternalId": "x&y=+", "DurationSeconds": "900"}
    assert asked[1:] == [
        (KEY_ID, None, usual | {"RoleArn": "inner", "RoleSessionName": "ann"}),
        ("inner", "of inner", usual | outer),
        ("outer", "of outer", {}),
    ]


def test_a_server_that_repeats_a_web_token_is_not_quoted(profile, work, make_mock, connect):
    def answer(request):
        words = request.body.decode().rpartition("&")[2]
        request.reply(400, f"<R><Error><Message>{words}</Message></Error></R>")

    (work / "token").write_text("HIDDEN+token")
    env = profile(make_mock(answer), f"{ROLE}web_identity_token_file = ~/token\n")
    assert connect("s3://b/p", env)("list", EACCES).endswith("WebIdentityToken=***")


@pytest.mark.parametrize(
    "config, cause",
    [
        ("source_profile = a\nweb_identity_token_file = t", "needs either"),
        ("source_profile = lacking", "'lacking' is in neither"),
        ("source_profile = default", "leads back"),
        (f"source_profile = a\n[profile a]\n{ROLE}source_profile = default", "leads back"),
        ("source_profile = a\n[profile a]\nsso_session = s", "'a' has sso_session"),
        ("credential_source = Environment", "has credential_source"),
        (f"source_profile = default\nmfa_serial = 1\n{KEYS}", "mfa_serial"),
        (f"source_profile = default\nduration_seconds = 1h\n{KEYS}", "not a number"),
    ],
)
def test_a_role_that_cannot_work_is_refused_at_once(config, cause, profile, make_mock, connect):
    mock = make_mock(lambda request: request.reply(200, EMPTY))
    assert cause in connect("s3://b/p", profile(mock, ROLE + config))("list", EACCES)
    assert not mock.seen
