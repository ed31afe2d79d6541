"""The data source in tools/spark, installed with pip and run by real executors."""

import json
import os
import random
import re
import shutil

import pytest

import recipe
from commands import PACKFS, packfs, run
from keys import Key
from markers import files_holding
from proxy import as_an_observer
from s3_client import KEY_ID, SECRET
from secure_servers import tokens_in
from servers import LOOPBACK, Minio
from spark_session import PYTHON, SOURCE, rows_in, rows_of

SMALL = "block-size=1M"
ROW = "path, unix_micros(modificationTime), length, sha2(content, 256)"
NOON = 1_780_315_200  # 2026-06-01T12:00:00Z

pytestmark = pytest.mark.deadline(600)


def fill(volume):
    root, noise = volume.root, random.Random(1).randbytes
    for index in range(300):
        path = root / f"day={index // 100}/{index}.{'json' if index % 2 else 'txt'}"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(noise(index * 60))
    (root / "large").write_bytes(noise(9 << 20))
    (root / os.fsdecode(b'odd "\xff\n\xc3\xa9')).write_bytes(b"odd")
    (root / "hard").hardlink_to(root / "day=0/1.json")
    (root / "soft").symlink_to("large")
    os.utime(root / "hard", ns=(0, -1_500_000_000))
    volume.flush()
    for name, offset, size in ("large", 5000, 9 << 20), ("sparse", 6 << 20, 8 << 20):
        with open(root / name, "ab"), open(root / name, "r+b") as file:
            file.seek(offset)
            file.write(b"patch")
            file.truncate(size)
    volume.flush()
    return rows_of(root)


@pytest.mark.root
def test_an_upgrade_changes_no_row(spark, released, volume):
    volume.mount()
    volume.flush()
    before = spark.rows(volume.store)
    assert before == rows_of(volume.root)
    packfs("upgrade", volume.root)
    packfs("compact", volume.root, "--full")
    assert volume.leaf_objects()
    assert spark.rows(volume.store) == before


def test_a_local_store_reads_as_its_mount_does(spark, volume, work):
    volume.mount(SMALL)
    assert spark.rows(volume.store) == []
    expected = fill(volume)
    volume.umount()
    reply = spark.query(volume.store)
    assert rows_in(reply) == expected
    assert 3 <= reply["tasks"] <= len(volume.containers())
    assert spark.select(f"select {ROW} from files", store=str(volume.store)) == expected
    (work / "loose").mkdir()
    assert reply["columns"] == spark.query(work / "loose", source="binaryFile")["columns"]

    chosen = spark.query(volume.store, under="day=1", pathGlobFilter="*.json", exclude="101.*")
    wanted = {f"day=1/{index}.json" for index in range(103, 200, 2)}
    assert rows_in(chosen) == [row for row in expected if row[0] in wanted]
    assert chosen["tasks"] < reply["tasks"]

    for container in volume.containers():
        data = bytearray(container.read_bytes())
        data[len(data) // 2] ^= 1
        container.write_bytes(data)
    assert "is damaged" in spark.query(volume.store)["error"]
    listing = spark.rows(volume.store, schema="length long, path string")
    assert listing == sorted([row[2], row[0]] for row in expected)


def test_an_encrypted_store_is_written_and_read_with_the_key_of_its_mount(spark, volume, work):
    key = Key(work / "key")
    packfs("init", volume.store, "--recipient", key.recipient)
    assert "is encrypted" in spark.query(volume.store)["error"]
    volume.mount(f"identity={key.file}")
    fill(volume)
    rows = "select 'from Spark' as path, binary('written by Spark') as content"
    assert spark.ask({"rows": rows, "store": str(volume.store)}) == {}
    assert (volume.root / "from Spark").read_text() == "written by Spark"
    assert not files_holding("written by Spark", volume.store)
    expected = rows_of(volume.root)
    assert spark.rows(volume.root) == expected
    assert spark.select(f"select {ROW} from files", store=str(volume.store)) == expected

    first, second = sorted(volume.containers(), key=os.path.getsize)[-2:]
    shutil.copyfile(second, first)
    assert "not authentic" in spark.query(volume.store)["error"]


def test_a_query_reads_only_the_containers_that_it_needs(spark, minio, reach, host, place):
    volume = host("writer", reach(minio))
    days = {"day=0": "0", "a.`b=c/day=1%2F%C3%A9": "1/é", "today=2": None}
    for number, directory in enumerate(days):
        (volume.root / directory).mkdir(parents=True)
        for name in "day=9", "other":
            (volume.root / directory / name).write_text(f"{name} of {number}")
            os.utime(volume.root / directory / name, (0, NOON + 3600 * number))
        volume.flush()
    everything = rows_of(volume.root)
    volume.umount()
    containers = sorted(minio.objects(f"{place}/containers"))
    assert len(containers) == len(days)
    url = spark.proxy.url(place)

    def fetched():
        targets = " ".join(target for _, target in spark.proxy.seen)
        spark.proxy.seen.clear()
        return sorted(set(re.findall(r"/containers/(\S+)", targets)))

    def rows_of_day(number):
        return [row for row in everything if row[0].startswith(list(days)[number])]

    spark.proxy.seen.clear()
    filters = "path like 'day=0/%'", "day = '1/é'", "modificationTime > '2026-06-01T13:00:00Z'"
    read = {"store": url, "partitions": ["day", "a.`b"]}
    for number, condition in enumerate(filters):
        rows = spark.select(f"select {ROW} from files where {condition}", **read)
        assert (rows, fetched()) == (rows_of_day(number), [containers[number]])
        read = {}

    # With filters pushed into a Python data source, the rest would lose rows.
    listing = spark.select("select path, day, `a.``b` from files")
    assert not fetched()
    assert listing == sorted(
        [row[0], day, "c" if number == 1 else None]
        for number, day in enumerate(days.values())
        for row in rows_of_day(number)
    )
    union = f"select {ROW} from files union all select {ROW} from files where day = '0'"
    assert spark.select(union) == sorted(everything + rows_of_day(0))
    join = "select /*+ broadcast(a) */ a.path, sha2(b.content, 256) from files a, files b"
    assert spark.select(f"{join} where a.day = '0' and b.day is null") == sorted(
        [a[0], b[3]] for a in rows_of_day(0) for b in rows_of_day(2)
    )

    # The ends are the times of the first and the last day's files.
    fetched()
    period = {"modifiedAfter": "2026-06-01T14:00:00", "modifiedBefore": "2026-06-01T14:00:00Z"}
    assert spark.rows(url, timeZone="Europe/Paris", **period) == rows_of_day(1)
    assert fetched() == [containers[1]]


def test_content_comes_in_bounded_batches_and_from_one_pass(volume):
    root = volume.mount()
    for index in range(5):
        (root / str(index)).write_bytes(bytes([index]) * (3 << 19))
    volume.umount()
    script = f"""
from pyspark_packfs import objects
from pyspark_packfs.listing import *
reads, read = [], objects.Objects.read
objects.Objects.read = lambda *arguments: reads.append(arguments) or read(*arguments)
(task,) = Choice({{"path": "{volume.store}"}}).tasks()
locations = [location_of(file, task) for file in task.files()]
arrays = pyarrow.array(locations[:4]), pyarrow.array(locations[4:])
print([len(batch) for batch in contents_at(iter(arrays), Login())], len(reads))
"""
    env = {"PACKFS": PACKFS, "PYTHONPATH": SOURCE}
    # One read is of the seek table.
    assert run(PYTHON, "-B", "-c", script, env=env).stdout == "[2, 2, 1] 2\n"


def test_past_states_and_changes(spark, volume):
    root = volume.mount()
    for name in "kept", "changed", "deleted":
        (root / name).write_text(name)
    packfs("snapshot", "create", root, "before")
    before = rows_of(root)
    (root / "changed").write_text("anew")
    (root / "deleted").unlink()
    volume.flush()
    assert spark.rows(volume.store, asOf="before") == before
    assert spark.rows(volume.store, since="before") == rows_of(root)[:1]

    # The plan names a container that goes.
    packfs("snapshot", "delete", root, "before")
    packfs("compact", root, "--full")
    packfs("clean", root, "--keep", "0")
    assert "repacked away" in spark.ask({})["error"]
    assert spark.rows(volume.store) == rows_of(root)


def test_the_recipe_for_loose_files_on_hdfs(spark, hdfs, reach, place, work):
    reach(hdfs)
    recipe.follow_the_recipe(hdfs, place, spark, work)


def test_mistakes_are_named(spark, work):
    assert "unknown option 'as-off'" in spark.query(work, **{"as-off": "1"})["error"]
    assert "a schema must be" in spark.query(work, schema="path int")["error"]
    assert f"{work}/none" in spark.query(work / "none")["error"]
    assert "needs an offset" in spark.query(work, modifiedAfter="2026-06-01T12:00:00")["error"]
    for mistake, words in (
        ({"as-off": 1}, "unknown option 'as-off'"),
        ({"partitions": ["Path"]}, "must not repeat"),
        ({"modifiedBefore": "noon"}, "modifiedBefore is a time"),
        ({"modifiedBefore": "2026-06-01", "timeZone": "Mars"}, "unknown time zone 'Mars'"),
        # This passes the check of the options, since `read` knows the session's zone.
        ({"modifiedBefore": "2026-06-01"}, f"{work}/none"),
    ):
        read = {"store": f"{work}/none"} | mistake
        assert words in spark.ask({"sql": "select 1", "read": read})["error"]


def test_a_remote_store_reads_through_faults(
    spark, server, make_volume, make_proxy, work, monkeypatch
):
    for name, value in (server.env | {"XDG_STATE_HOME": str(work / "state")}).items():
        monkeypatch.setenv(name, value)
    name = f"{work.name}/é &"
    volume = make_volume(server.url(name))
    volume.mount(SMALL)
    expected = fill(volume)
    volume.umount()
    proxy = spark.proxy if isinstance(server, Minio) else make_proxy(server)
    proxy.rate = 0.2
    assert spark.rows(proxy.url(name)) == expected
    assert proxy.injected

    proxy.rate = 0
    proxy.seen.clear()
    assert len(spark.rows(proxy.url(name), under="day=1")) == 100
    assert 0 < len([target for _, target in proxy.seen if "/containers/" in target]) <= 12

    for path in server.objects(f"{name}/containers"):
        server.remove(f"{name}/containers/{path}")
    error = spark.ask({})["error"]
    assert "repacked away" in error
    logs = [spark.directory / "log", *spark.directory.glob("home/work/*/*/stderr")]
    assert len(logs) > 2
    for text in error, *(log.read_text() for log in logs):
        assert SECRET not in text and KEY_ID not in text


def test_executors_read_a_secured_hdfs_with_the_drivers_token(
    spark, kdc, secure_hdfs, make_proxy, reach, host, monkeypatch
):
    proxy = make_proxy(secure_hdfs)
    url = reach(proxy)
    monkeypatch.setenv("KRB5CCNAME", str(spark.directory / "tickets"))
    shutil.copy(kdc.config, spark.directory / "krb5.conf")
    assert "run kinit" in spark.query(url)["error"]

    kdc.kinit("ann", spark.directory / "tickets")
    volume = host("writer", url)
    (volume.root / "file").write_text("for the executors")
    expected = rows_of(volume.root)
    # A mount stands for its store, which the driver must see through to get a token.
    volume.flush()
    assert spark.select(f"select {ROW} from files", store=str(volume.root)) == expected
    ((plans,),) = spark.select("explain extended select * from files")
    volume.umount()
    assert spark.rows(url) == expected

    tokens = tokens_in(proxy.seen)
    secure_hdfs.cancel(tokens[-1])
    error = spark.ask({})["error"]
    assert "token has expired or was cancelled" in error
    logs = [spark.directory / "log", *spark.directory.glob("home/work/*/*/stderr")]
    for text in error, plans, *(log.read_text() for log in logs):
        assert not [token for token in tokens if token in text]


def test_an_executor_takes_only_the_credentials_it_was_given(spark, make_mock, work):
    def read(config):
        (work / "config").write_text(f"[default]\n{config}\n")
        line = {"store": "s3://b/p", "bucket_url": f"{mock.endpoint}/b", "region": "r"}
        script = f"from pyspark_packfs.objects import *; open_objects({line}).read('f/a', 0, 1)"
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": spark.env["PYTHONPATH"], "HOME": work}
        # botocore's default chain would ask these for credentials.
        env |= {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": mock.endpoint,
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": mock.endpoint,
            "AWS_CONFIG_FILE": work / "config",
        }
        return run(PYTHON, "-c", script, env=env, status=1).stderr

    refusal = "<Error><Code>AccessDenied</Code><Message>HIDDEN</Message></Error>"
    mock = make_mock(lambda request: request.reply(403, refusal))
    assert "no S3 credentials" in read("")
    failed = read("credential_process = sh -c 'echo HIDDEN >&2; exit 1'")
    assert "cannot load the S3 credentials" in failed
    assert not mock.seen
    key = {"Version": 1, "AccessKeyId": "HIDDEN", "SecretAccessKey": "HIDDEN"}
    (work / "key").write_text(json.dumps(key))
    refused = read(f"credential_process = cat {work}/key")
    assert "HTTP 403 AccessDenied" in refused
    assert mock.seen == [("GET", "/b/p/f/a")]
    assert "HIDDEN" not in failed + refused


def read_as_an_executor(url, env, first="", status=0):
    """The first five bytes of f/a, with no Spark session."""
    read = f"print(open_objects({{'store': {url!r}}}).read('f/a', 0, 5).decode(), end='')"
    script = f"{first}\nfrom pyspark_packfs.objects import open_objects\n{read}"
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": SOURCE} | env
    return run(PYTHON, "-B", "-c", script, env=env, status=status)


def test_an_executor_avoids_an_observer_and_a_failed_data_node(
    hdfs, work, make_mock, make_proxy, connect
):
    def choose(method, target):
        return "reset" if "namenoderpcaddress" in target and not proxy.injected else None

    connect(hdfs.url(work.name), hdfs.env)("put f/a bytes")
    observer, proxy = make_mock(as_an_observer), make_proxy(hdfs)
    proxy.choose, proxy.data_host = choose, "localhost"
    url = proxy.url(work.name).replace("@", f"@{LOOPBACK}:{observer.port},")
    assert read_as_an_executor(url, proxy.env).stdout == "bytes"
    avoiding = [target.endswith(f"&excludedatanodes={LOOPBACK}") for _, target in proxy.seen]
    assert avoiding == [False, False, True, False, False]


def test_an_executor_trusts_the_authorities_that_packfs_does(
    installed_servers, work, make_mock, connect
):
    def issue(name, extension, issuer=None):
        (work / "plain.cnf").write_text("")
        signed = ("-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key") if issuer else ()
        run(
            *("openssl", "req", "-x509", "-config", work / "plain.cnf", "-nodes", *signed),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-addext", extension),
            *(
                "-subj",
                f"/CN={name}",
                "-out",
                work / f"{name}.pem",
                "-keyout",
                work / f"{name}.key",
            ),
        )
        return work / name

    # The bundle has no root, and its authority has no key usage.
    authority = issue(
        "authority", "basicConstraints=CA:true", issue("root", "basicConstraints=CA:true")
    )
    server = issue("server", f"subjectAltName=IP:{LOOPBACK}", authority)
    mock = make_mock(lambda r: r.reply(200, "bytes"), tls=(f"{server}.pem", f"{server}.key"))
    url, env = (
        f"swebhdfs://u@{LOOPBACK}:{mock.port}/p",
        {"PACKFS_HDFS_CA_BUNDLE": f"{authority}.pem"},
    )
    assert "not whole JSON" in connect(url, env, patience=0)("list", code=None)
    as_from_python_3_13 = """
import ssl
def strict(*arguments, usual=ssl.create_default_context, **options):
    context = usual(*arguments, **options)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context
ssl.create_default_context = strict
"""
    assert read_as_an_executor(url, env, as_from_python_3_13).stdout == "bytes"
    assert "certificate verify failed" in read_as_an_executor(url, {}, status=1).stderr
