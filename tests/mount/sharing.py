"""Samba and NFS-Ganesha on loopback, set up as docs/sharing.md says, and a client of libnfs."""

import ctypes
import os
import re
import socket

from commands import run
from machine import REPOSITORY
from servers import LOOPBACK, SERVERS, Server, free_ports

UNPACKED = SERVERS / "sharing/usr"


def recipe(language, root):
    page = (REPOSITORY / "docs/sharing.md").read_text()
    block = re.search(rf"```{language}\n(.*?)```", page, re.DOTALL)[1]
    return block.replace("/srv/inbox", str(root))


def libraries(name):
    (found,) = UNPACKED.glob(f"lib/*-linux-*/{name}")
    return found


class FileServer(Server):
    def __init__(self, directory):
        super().__init__(directory)
        directory.mkdir()
        (self.port,) = free_ports(1)

    def close(self):
        self.stop()

    def _ready(self):
        with socket.create_connection((LOOPBACK, self.port)):
            return True


class Samba(FileServer):
    def __init__(self, directory, root):
        super().__init__(directory)
        folders = "private dir", "lock directory", "state directory", "cache directory"
        settings = dict.fromkeys([*folders, "pid directory", "ncalrpc dir"], directory) | {
            "interfaces": LOOPBACK,
            "bind interfaces only": "yes",
            "smb ports": self.port,
            "disable netbios": "yes",
            "load printers": "no",
            "log file": directory / "smbd.log",
        }
        self.conf = directory / "smb.conf"
        lines = "".join(f"{name} = {value}\n" for name, value in settings.items())
        self.conf.write_text(f"[global]\n{lines}{recipe('ini', root)}")
        run("smbpasswd", "-c", self.conf, "-sa", "root", input="secret\nsecret\n")

    def ask(self, script, **options):
        where = f"//{LOOPBACK}/inbox", "-p", self.port, "-s", self.conf
        return run("smbclient", *where, "-U", "root%secret", "-c", script, **options).stdout

    def _launch(self):
        flags = "--foreground", "--no-process-group", "--debug-stdout", "-s", self.conf
        self._spawn(UNPACKED / "sbin/smbd", *flags, LD_LIBRARY_PATH=libraries("samba"))


class Ganesha(FileServer):
    def __init__(self, directory, root):
        super().__init__(directory)
        (directory / "conf").write_text(f"""
            NFS_CORE_PARAM {{
                Bind_Addr = {LOOPBACK}; NFS_Port = {self.port}; Protocols = 4;
                Enable_UDP = false; Enable_NLM = false; Enable_RQUOTA = false;
                Plugins_Dir = {libraries("ganesha")};
            }}
            NFSv4 {{ Graceless = true; RecoveryRoot = {directory}; Only_Numeric_Owners = true; }}
            NFS_KRB5 {{ Active_krb5 = false; }}
            {recipe("text", root)}""")

    def url(self, path=""):
        return f"nfs://{LOOPBACK}/inbox/{path}?version=4&nfsport={self.port}&uid=1000&gid=1000"

    def _launch(self):
        (self.directory / "log").write_text("")
        files = "-f", self.directory / "conf", "-p", self.directory / "pid", "-L", "STDERR"
        self._spawn(
            *(UNPACKED / "bin/ganesha.nfsd", "-F", *files),
            LD_LIBRARY_PATH=f"{UNPACKED}/lib/ganesha:{libraries('ganesha').parent}",
            DBUS_SYSTEM_BUS_ADDRESS=f"unix:path={self.directory}/none",
        )

    def _ready(self):
        return "NFS SERVER INITIALIZED" in (self.directory / "log").read_text()


class NfsFile:
    """One file, open through libnfs. It is known by its handle alone."""

    def __init__(self, server, name):
        self._library = library = ctypes.CDLL("libnfs.so.13")
        library.nfs_init_context.restype = ctypes.c_void_p
        library.nfs_get_error.restype = ctypes.c_char_p
        self._file = ctypes.c_void_p()
        self.connect(server)
        self._call("open", name.encode(), os.O_RDWR, ctypes.byref(self._file))

    def connect(self, server):
        self._context = ctypes.c_void_p(self._library.nfs_init_context())
        self._library.nfs_parse_url_dir(self._context, server.url().encode())
        self._call("mount", LOOPBACK.encode(), b"/inbox")

    def write(self, offset, data):
        self._call("pwrite", self._file, *map(ctypes.c_uint64, (offset, len(data))), data)
        self._call("fsync", self._file)

    def read(self):
        into = ctypes.create_string_buffer(4096)
        got = self._call("pread", self._file, *map(ctypes.c_uint64, (0, len(into))), into)
        return into.raw[:got]

    def inode_and_size(self):
        fields = (ctypes.c_uint64 * 32)()
        self._call("fstat64", self._file, fields)
        return fields[1], fields[7]

    def close(self):
        self._library.nfs_destroy_context(self._context)

    def _call(self, name, *arguments):
        outcome = getattr(self._library, f"nfs_{name}")(self._context, *arguments)
        assert outcome >= 0, self._library.nfs_get_error(self._context)
        return outcome
