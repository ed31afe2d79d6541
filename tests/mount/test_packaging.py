"""The package, the tarballs, the mount helper and the unit, each on a machine of the test's own."""

import re
import shlex
import socket
import sysconfig

import pytest

from commands import TIMEOUT_SECONDS, background, packfs, run
from machine import BUILD, REPOSITORY, build_options

pytestmark = pytest.mark.root

MAIN_JOB = """
    mkdir tree && seq 500 | split -l 1 - tree/
    packfs mount store landing
    cp -r tree landing/
    packfs umount landing
    packfs check store --data
    tar -xf store/containers/*.tar.zst --one-top-level=out
    diff -r tree out/tree
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    output = tmp_path_factory.mktemp("release")
    run("env", "--unset=DEBEMAIL", REPOSITORY / "packaging/release", output, BUILD)
    return output


@pytest.fixture
def installed(machine, release):
    machine.run(f"dpkg --no-triggers --path-include='*' --install {release}/*.deb")
    return machine


def test_lintian_has_no_complaint(release):
    run("lintian", "--allow-root", "--fail-on", "error,warning", *release.glob("*.deb"))


def test_the_maintainer_is_whoever_made_the_release(release):
    maker = run("git", "log", "-1", "--format=%aN <%aE>", cwd=REPOSITORY).stdout
    assert run("dpkg-deb", "--field", *release.glob("packfs_*"), "Maintainer").stdout == maker


def test_the_package_does_the_job_and_leaves_when_purged(installed):
    installed.run(MAIN_JOB)
    depends = installed.run("dpkg-query -Wf '${Depends}' packfs").stdout
    libraries = re.findall(r"NEEDED +(\S+)", installed.run("objdump -p /usr/bin/packfs").stdout)
    folder = sysconfig.get_config_var("MULTIARCH")
    owners = run("dpkg-query", "--search", *[f"*lib/{folder}/{name}" for name in libraries]).stdout
    named = {each.split()[0] for each in depends.split(", ")}
    for package in {line.split(": ")[0] for line in owners.splitlines()} | {
        "fuse3",
        "ca-certificates",
    }:
        names = run("dpkg-query", "-Wf", "${Package} ${Provides}", package).stdout
        assert named & set(re.split("[ ,]", names)), f"no dependency on {package}"
    installed.run("dpkg --no-triggers --purge packfs; test ! -e /usr/bin/packfs")


def test_the_tarball_does_the_job(machine, release):
    (tarball,) = set(release.glob("*.tar.gz")) - set(release.glob("*-source.tar.gz"))
    machine.run(f"tar -xf {tarball} --strip-components=1 -C /usr/local")
    machine.run("PATH=/usr/local/bin:/usr/bin\n" + MAIN_JOB + "man -w packfs-mount")


def test_a_clone_builds_and_does_the_job(machine, clone, release):
    machine.run(f"cmake --install {clone}/build --prefix /opt/p\nPATH=/opt/p/bin:$PATH{MAIN_JOB}")
    machine.run(f"tar -xf {release}/*-source.tar.gz; diff -r packfs-* {clone} -x .git -x build")


@pytest.mark.parametrize("finder", ["pkg-config", "cmake"])
def test_a_c_program_builds_with_the_installed_library(installed, finder):
    (installed.home / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(user C)\nfind_package(packfs 0.1 REQUIRED)\n"
        "add_executable(user user.c)\ntarget_link_libraries(user packfs::packfs)\n"
    )
    strict = "-std=c99 -Wall -Wextra -pedantic -Werror"
    build = {
        "pkg-config": f"cc {strict} user.c -o user $(pkg-config --cflags --libs packfs)",
        "cmake": "cmake -G Ninja .; ninja",
    }
    installed.run(f"cp {REPOSITORY}/tests/tools/library_user.c user.c; {build[finder]}")
    assert installed.run("./user store").stdout == "passed\n"
    installed.run("packfs check store --data")


def test_the_library_exports_only_what_its_header_declares():
    header = (REPOSITORY / "tools/library/packfs.h").read_text()
    symbols = run("nm", "--dynamic", "--defined-only", "-j", BUILD / "libpackfs.so").stdout.split()
    declared = re.findall(r"^\w.* (packfs_\w+)\(", header, re.MULTILINE)
    assert set(symbols) == {"PACKFS_0", *(f"{name}@@PACKFS_0" for name in declared)}
    assert "fuse" not in run("ldd", BUILD / "libpackfs.so").stdout


def test_a_wheel_from_a_git_url_runs_without_the_checkout(machine):
    pip = "/usr/bin/python3 -m pip --no-cache-dir"
    example = re.search(r"```python\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.DOTALL)
    (machine.home / "example.py").write_text(example[1])
    script = f"""
        export CMAKE_ARGS={shlex.quote(shlex.join(build_options()))} GIT_CONFIG_GLOBAL=$PWD/git
        git config --global safe.directory '*'
        {pip} wheel -q --no-index --no-build-isolation 'git+file://{REPOSITORY}#subdirectory=tools/python'
        {pip} install -q --no-index --target site packfs-*-py3-none-linux_*.whl
        test -e site/packfs/py.typed
        PYTHONPATH=site /usr/bin/python3 example.py
    """
    assert len(machine.run(script, timeout=1500).stdout.splitlines()) == 1000


def test_help_man_pages_and_completion_agree(installed):
    def complete(*words):
        script = f"""
            . /usr/share/bash-completion/completions/packfs
            COMP_WORDS=(packfs {shlex.join(words)}) COMP_CWORD={len(words)}
            set +e; _packfs; echo "${{COMPREPLY[@]}}"
        """
        return installed.run(script).stdout.split()

    commands = re.findall(r"^  ([a-z]+) ", packfs("--help").stdout, re.MULTILINE)
    assert "mount" in commands and complete("") == ["--help", "--version", *commands]
    for command in commands:
        usage, example = packfs(command, "--help").stdout.split("Example:")
        assert f"packfs {command}" in example
        page = " ".join(installed.run(f"man packfs-{command}").stdout.split())
        assert " ".join(example.split()) in page
        options = set(re.findall(r"^  (-[\w-]+)", usage, re.MULTILINE)) - {"-h"}
        assert options == set(complete(command, "-")) - {"--help"}
        assert all(option in page for option in options)
    assert complete("mount", "a", "b", "-o", "ro,seal-a") == ["ro,seal-age="]
    assert complete("config", "a", "scrub-r") == ["scrub-rate"]


@pytest.mark.parametrize("kind", ["packfs", "fuse.packfs"])
def test_a_line_in_fstab(installed, kind):
    options = "defaults,noatime,nofail,_netdev,allow_other,x-systemd.mount-timeout=9,guard,keep=1h"
    installed.run(rf"""
        mkdir '/srv/my landing'
        echo '/var/lib/store /srv/my\040landing {kind} {options} 0 0' >/etc/fstab
        mount --all --fake
        test ! -e /var/lib/store
        mount --all
        mount --all
        echo kept >'/srv/my landing/file'
        test "$(packfs config '/srv/my landing' keep)" = 1h
        umount '/srv/my landing'
        if touch '/srv/my landing/stray'; then exit 1; fi
        mount -o ro '/srv/my landing'
        grep kept '/srv/my landing/file'
        if touch '/srv/my landing/file'; then exit 1; fi
    """)


def test_mount_passes_on_why_it_failed(installed):
    mount = "mkdir -p landing; mount -t packfs store landing"
    assert "did you mean 'seal-age'" in installed.run(f"{mount} -o seal-ag=1s", status=1).stderr
    assert "cannot change" in installed.run(f"{mount} -o remount", status=1).stderr
    assert "not empty" in installed.run(f"touch landing/x; {mount}", status=32).stderr


def test_systemd_accepts_the_unit_and_makes_it_wait(installed):
    installed.run(r"""
        printf 'STORE="/mnt/big disk/s"\r\nDIR=/srv/x/in\n' >/etc/packfs/local.conf
        printf 'STORE=s3://b/p\nOPTIONS=ro,state=/mnt/state\n' >/etc/packfs/remote.conf
        mkdir /opt/generators && cp /lib/systemd/system-generators/packfs* /opt/generators/
    """)

    def dependencies(name):
        verify = "SYSTEMD_GENERATOR_PATH=/opt/generators systemd-analyze verify"
        verify += f" --generators --man=no packfs@{name}.service"
        done = installed.run(verify)
        assert "packfs" not in done.stdout + done.stderr
        dump = installed.run(f"SYSTEMD_LOG_LEVEL=debug {verify}").stdout
        return re.findall(r"(?:Wants|After|RequiresMountsFor): (.*) \(origin", dump)

    local, remote = dependencies("local"), dependencies("remote")
    assert {"/mnt/big disk/s", "/srv/x"} <= set(local) and "network-online.target" not in local
    assert "/mnt/state" in remote and remote.count("network-online.target") == 2


def test_an_upgrade_and_a_reload_replace_the_worker_of_a_mount_in_use(installed, release):
    unit = installed.run("cat /lib/systemd/system/packfs@.service").stdout
    reload = re.search("^ExecReload=(.*)", unit, re.MULTILINE)[1]
    status = installed.run(f"""
        packfs mount store 'the landing'
        packfs mount other plain
        exec 5>'the landing/file'
        dpkg --no-triggers --install {release}/*.deb >&2
        DIR=plain; {reload} >&2
        echo written >&5
        worker=$(packfs status store --json | sed -nE 's/.*"worker_pid": ([0-9]+).*/\\1/p')
        test /proc/$worker/exe -ef /usr/bin/packfs
        packfs status other --json
    """)
    assert '"restarts": 2' in status.stdout
    assert installed.run("cat 'the landing/file'").stdout == "written\n"


def test_the_units_command_says_when_it_is_ready_and_commits_when_stopped(installed, work):
    unit = installed.run("cat /lib/systemd/system/packfs@.service").stdout.replace("%i", "in")
    setting = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    start = f"""
        mkdir -p /var/lib/{setting["StateDirectory"]}
        export {setting["Environment"]} NOTIFY_SOCKET={work}/notify
        echo $$ >pid
        exec {setting["ExecStart"]}
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"{work}/notify")
        manager.settimeout(TIMEOUT_SECONDS)
        for ending in ("KILL", "TERM"):
            with background(*installed.command(start)) as daemon:
                assert manager.recv(100) == b"READY=1"
                installed.run(f"echo {ending} >>/srv/in/file; kill -{ending} $(cat pid)")
                assert (daemon.wait(TIMEOUT_SECONDS) == 0) == (ending == "TERM")
            installed.run("ls /srv/in", status=2)
    stored = installed.run("tar -xOf /var/lib/packfs/in/containers/*.tar.zst file").stdout
    assert stored == "KILL\nTERM\n"
    installed.run("packfs umount /srv/in")
    assert "not permitted" in installed.run("touch /srv/in/stray", status=1).stderr
