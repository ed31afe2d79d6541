"""Runs the examples in the README and the manual. docs/contributing.md says how to mark them."""

import re
import shlex
import shutil

import pytest

from commands import packfs
from machine import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
PIECE = re.compile(
    r"^<!-- example: (?P<verb>\w+)(?P<words>.*?)-->$|^ *```(?:sh|bash)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)


def script_of(text, fixture):
    script, skip = "", False
    for piece in PIECE.finditer(text):
        verb, words, code = piece.group("verb", "words", "code")
        if verb == "skip":
            assert words.strip(), "say why the example cannot run"
            skip = True
        elif verb == "needs":
            script += "".join(fixture(f"example_{name}") + "\n" for name in words.split())
        elif verb == "setup":
            script += words + "\n"
        else:
            assert verb is None, f"there is no mark '{verb}'"
            # The shell goes on when a list like 'a && b' stops early.
            script += "" if skip else code + "(($? == 0))\n"
            skip = False
    return script


@pytest.fixture
def example_checkout(clone):
    return f"cd '{clone}'"


@pytest.fixture
def example_landing():
    return """
        packfs mount ./store ./landing
        mkdir landing/reports landing/events
        seq 100 | tee landing/reports/a.txt landing/events/{1,2}.json >/dev/null
        packfs flush ./landing
    """


def reach(server, machine, variable):
    machine.reaches_servers = True
    variables = {**server.env, variable: server.url(machine.home.parent.name)}
    return shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())])


@pytest.fixture
def example_s3(minio, machine):
    return reach(minio, machine, "S3_URL")


@pytest.fixture
def example_hdfs(hdfs, machine):
    return reach(hdfs, machine, "HDFS_URL")


@pytest.fixture
def example_kerberos(secure_hdfs, kdc, machine):
    for file, name in (kdc.config, "krb5.conf"), (kdc.keytab("ann"), "etl.keytab"):
        shutil.copy(file, machine.home / name)
    return f"{reach(secure_hdfs, machine, 'HDFS_URL')} KRB5_CONFIG=krb5.conf"


def pages_with_examples():
    for page in PAGES:
        script = script_of(page.read_text(), lambda name: name)
        marks = [pytest.mark.servers] if re.search(r"example_(s3|hdfs|kerberos)", script) else []
        if script:
            yield pytest.param(page, id=page.name, marks=marks)


@pytest.mark.root
@pytest.mark.parametrize("page", pages_with_examples())
def test_the_examples_run(page, machine, request):
    machine.install_build()
    script = script_of(page.read_text(), request.getfixturevalue)
    machine.run("set -x\n" + script, timeout=600)


@pytest.mark.root
@pytest.mark.parametrize("example", ["false\ntrue", "false && true", "false | cat"])
def test_a_wrong_example_is_noticed(machine, example):
    machine.run(script_of(f"```sh\n{example}\n```\n```sh\ntrue\n```\n", None), status=1)


@pytest.mark.root
def test_an_example_reaches_the_servers_that_it_needs(machine, example_s3, example_hdfs):
    machine.install_build()
    machine.run(f"{example_s3}\n{example_hdfs}\npackfs doctor $S3_URL\npackfs doctor $HDFS_URL")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", line).replace(" ", "-") for line in headings]


def test_the_readme_leads_to_every_page():
    linked = set(re.findall(r"^\| \[.*\]\((docs/.*)\) \|", PAGES[0].read_text(), re.MULTILINE))
    assert linked == {f"docs/{page.name}" for page in PAGES[1:]}


def test_the_architecture_names_files_that_exist():
    page = (REPOSITORY / "docs/architecture.md").read_text()
    paths = re.findall(r"`([\w/]+(?:/|\.cpp|\.h))`", page)
    tops = REPOSITORY, REPOSITORY / "packer/engine"
    assert paths
    assert [path for path in paths if not any((top / path).exists() for top in tops)] == []


def test_every_setting_is_listed_with_its_default(volume):
    page = (REPOSITORY / "docs/settings.md").read_text()
    listed = dict(re.findall(r"^\| `([\w-]+)` \| (.*?) \|", page, re.MULTILINE))
    volume.mount()
    names = [line.split()[0] for line in packfs("config", volume.root).stdout.splitlines()]
    assert listed == {name: packfs("config", volume.root, name).stdout.strip() for name in names}
