"""Real servers on loopback that ask for a login: a Kerberos realm, its HDFS, and MinIO's STS."""

import base64
import hashlib
import hmac
import json
import re
import socket
import time
from urllib.parse import quote, urlencode

from commands import run
from servers import LOOPBACK, SERVERS, Hdfs, Minio, Server, fetch, free_ports

KERBEROS = SERVERS / "kerberos"
REALM = "PACKFS.TEST"


class Kdc(Server):
    """It has the users ann and bob. `env` names its configuration, and no ticket or keytab."""

    def __init__(self, directory):
        super().__init__(directory)
        (self.port,) = free_ports(1)
        self.config = directory / "krb5.conf"
        self.config.write_text(f"""
[libdefaults]
default_realm = {REALM}
default_client_keytab_name = {directory}/none
dns_lookup_kdc = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
qualify_shortname = ""
[logging]
kdc = STDERR
[realms]
{REALM} = {{
  kdc = {LOOPBACK}:{self.port}
  kdc_listen = {LOOPBACK}:{self.port}
  kdc_tcp_listen = {LOOPBACK}:{self.port}
  database_name = {directory}/database
  key_stash_file = {directory}/stash
  max_renewable_life = 1d
  default_principal_flags = +preauth
}}
""")
        self._own = {"KRB5_CONFIG": self.config, "KRB5_KDC_PROFILE": self.config}
        self.env = {
            "KRB5_CONFIG": str(self.config),
            "KRB5CCNAME": f"{directory}/none",
            "KRB5_CLIENT_KTNAME": "",
            "PACKFS_HDFS_PRINCIPAL": "",
        }
        run(KERBEROS / "sbin/kdb5_util", "create", "-s", "-P", "for tests", env=self._own)
        for user in "ann", "bob":
            self.add(user, self.keytab(user))

    def keytab(self, name):
        return self.directory / f"{name}.keytab"

    def administer(self, *words):
        run(KERBEROS / "sbin/kadmin.local", *words, env=self._own)

    def add(self, principal, keytab):
        self.administer("addprinc", "-randkey", principal)
        self.administer("ktadd", "-k", keytab, principal)

    def kinit(self, principal, cache, *flags):
        """Gives the variables with which a program finds the ticket."""
        env = self.env | {"KRB5CCNAME": str(cache)}
        keytab = self.keytab(principal.partition("/")[0])
        run(KERBEROS / "bin/kinit", *flags, "-k", "-t", keytab, principal, env=env)
        return env

    def _launch(self):
        self._spawn(KERBEROS / "sbin/krb5kdc", "-n", **self._own)

    def _ready(self):
        with socket.create_connection((LOOPBACK, self.port)):
            return True


class SecureHdfs(Hdfs):
    """Everybody who logs in may write to its root. `request` acts as the superuser, with curl."""

    def __init__(self, directory, kdc):
        self._kdc, keytab = kdc, kdc.keytab(self.user)
        own, web = f"{self.user}/{LOOPBACK}@{REALM}", f"HTTP/{LOOPBACK}@{REALM}"
        for principal in own, web:
            kdc.add(principal, keytab)
        self._superuser = kdc.kinit(own, directory / "tickets")
        settings = {
            "hadoop.security.authentication": "kerberos",
            "dfs.block.access.token.enable": "true",
            "dfs.namenode.kerberos.principal": own,
            "dfs.namenode.keytab.file": keytab,
            "dfs.namenode.kerberos.internal.spnego.principal": web,
            "dfs.datanode.kerberos.principal": own,
            "dfs.datanode.keytab.file": keytab,
            "dfs.web.authentication.kerberos.principal": web,
            "dfs.web.authentication.kerberos.keytab": keytab,
            # A DataNode would insist on TLS or on ports below 1024.
            "ignore.secure.ports.for.testing": "true",
        }
        flags = [f"-Djava.security.krb5.conf={kdc.config}"] + [
            f"--add-exports=java.security.jgss/sun.security.{package}=ALL-UNNAMED"
            for package in ("krb5", "jgss", "jgss.krb5")
        ]
        super().__init__(directory, settings, flags)
        self.env |= kdc.env

    def request(self, method, path, operation, env=None):
        url = f"http://{LOOPBACK}:{self.port}/webhdfs/v1/{quote(path)}?op={operation}"
        flags = "--disable", "-sS", "--fail-with-body", "--negotiate", "--user", ":"
        done = run("/usr/bin/curl", *flags, "-X", method, url, env=env or self._superuser)
        return json.loads(done.stdout or "{}")

    def owner(self, path):
        return self.request("GET", path, "GETFILESTATUS")["FileStatus"]["owner"]

    def cancel(self, token):
        """Of ann. The NameNode then refuses it as it does one that has expired."""
        env = self._kdc.kinit("ann", self.directory / "ann")
        self.request("PUT", "", f"CANCELDELEGATIONTOKEN&token={token}", env)

    def _ready(self):
        return super()._ready() and self.request("PUT", "", "SETPERMISSION&permission=777") == {}


def tokens_in(requests):
    """The delegation tokens that a Proxy or a Mock has seen, in the order of their first use."""
    targets = " ".join(target for _, target in requests)
    return list(dict.fromkeys(re.findall(r"delegation=([\w-]+)", targets)))


def in_base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def as_an_identity_provider(request):
    """The `answer` of an OpenID provider that signs with the client's secret, so has no keys."""
    keys = f"{request.server.endpoint}/keys"
    request.reply(200, json.dumps({"keys": []} if request.path == "/keys" else {"jwks_uri": keys}))


class OpenIdMinio(Minio):
    """Gives `role` to the bearer of a `web_token`, with a key that expires when the token does."""

    client, secret = "packfs-tests", "the client's secret"
    role = f"arn:minio:iam:::role/{in_base64(hashlib.sha1(client.encode()).digest())}"

    def __init__(self, directory, provider):
        super().__init__(
            directory,
            MINIO_IDENTITY_OPENID_CONFIG_URL=f"{provider.endpoint}/configuration",
            MINIO_IDENTITY_OPENID_CLIENT_ID=self.client,
            MINIO_IDENTITY_OPENID_CLIENT_SECRET=self.secret,
            MINIO_IDENTITY_OPENID_ROLE_POLICY="readwrite",
        )

    def web_token(self, seconds=3600, audience=client):
        claims = {"sub": "ann", "aud": audience, "exp": int(time.time()) + seconds}
        header = {"alg": "HS256", "typ": "JWT", "kid": self.client}
        text = ".".join(in_base64(json.dumps(part).encode()) for part in (header, claims))
        return f"{text}.{in_base64(hmac.digest(self.secret.encode(), text.encode(), 'sha256'))}"

    def _ready(self):
        form = {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15"}
        form |= {"RoleArn": self.role, "WebIdentityToken": self.web_token()}
        return super()._ready() and fetch(self.endpoint, "POST", urlencode(form).encode())
