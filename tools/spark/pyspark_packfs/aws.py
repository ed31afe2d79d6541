"""Signs requests with the credentials that packfs itself would use."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from botocore import credentials, exceptions
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.client import BaseClient
from botocore.config import Config
from botocore.session import Session

from .login import read_secret
from .program import PackfsError

# The defaults mode "auto", which a profile may set, would ask a metadata address.
STS_CONFIG = Config(defaults_mode="legacy", connect_timeout=10, read_timeout=10)
HARMLESS_ERRORS = (
    PackfsError,
    exceptions.InvalidConfigError,
    exceptions.PartialCredentialsError,
    exceptions.ProfileNotFound,
)


def cause_of(error: Exception) -> str:
    """botocore's errors may repeat a token, or what a credential_process printed."""
    if isinstance(error, exceptions.ClientError):
        return f"STS refuses {error.operation_name}: {error.response['Error'].get('Code')}"
    if isinstance(error, exceptions.CredentialRetrievalError):
        return "the credential_process failed"
    return str(error) if isinstance(error, HARMLESS_ERRORS) else type(error).__name__


@contextmanager
def discreetly() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise PackfsError(
            f"cannot load the S3 credentials of this executor: {cause_of(error)}"
        ) from None


def refuse_to_prompt(_prompt: str) -> str:
    raise PackfsError("the profile has mfa_serial, but nobody can type a code")


class Sources:
    """Those of packfs, in its order. botocore's default chain may ask a metadata address."""

    def __init__(self, region: str, ca_bundle: str | None) -> None:
        self._session = Session()
        self._region = region
        self._ca_bundle = ca_bundle and os.path.expanduser(ca_bundle)

    def load(self, profile: str) -> credentials.Credentials | None:
        role = credentials.AssumeRoleProvider(
            lambda: self._session.full_config,
            self._connect,
            cache={},
            profile_name=profile,
            prompter=refuse_to_prompt,
            profile_provider_builder=self,
        )
        chain = [credentials.EnvProvider(), role, *self.providers(profile)]
        chain.append(self._web_identity(profile, disable_env_vars=False))
        return credentials.CredentialResolver(chain).load_credentials()

    def providers(self, profile_name: str, disable_env_vars: bool = True) -> list[Any]:
        """What a profile has of its own. botocore calls this for a source_profile."""
        file = self._session.get_config_variable
        return [
            self._web_identity(profile_name, disable_env_vars),
            credentials.SharedCredentialProvider(file("credentials_file"), profile_name),
            credentials.ProcessProvider(profile_name, lambda: self._session.full_config),
            credentials.ConfigProvider(file("config_file"), profile_name),
        ]

    def _web_identity(self, profile: str, disable_env_vars: bool) -> credentials.CredentialProvider:
        return credentials.AssumeRoleWithWebIdentityProvider(
            lambda: self._session.full_config,
            self._connect,
            profile,
            disable_env_vars=disable_env_vars,
            token_loader_cls=lambda path: functools.partial(read_secret, path),
        )

    def _connect(self, service: str, config: Config | None = None, **key: str) -> BaseClient:
        config = STS_CONFIG.merge(config or Config())
        return self._session.create_client(
            service, self._region, verify=self._ca_bundle or None, config=config, **key
        )


class Signer:
    """It renews a temporary key before that expires."""

    def __init__(self, region: str) -> None:
        self._region = region
        self._profile = (
            os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or "default"
        )
        with discreetly():
            profile = Session().full_config["profiles"].get(self._profile, {})
        self.ca_bundle: str | None = os.environ.get("AWS_CA_BUNDLE") or profile.get("ca_bundle")
        self._credentials = self._load()

    def sign(self, url: str, headers: dict[str, str]) -> dict[str, str]:
        """All headers for a GET."""
        request = AWSRequest("GET", url, headers)
        S3SigV4Auth(self._key(), "s3", self._region).add_auth(request)
        return dict(request.headers.items())

    def reload(self) -> bool:
        """Whether there are other credentials now."""
        before = self._key()
        self._credentials = self._load()
        return self._key() != before

    def _key(self) -> tuple[str, ...]:
        with discreetly():
            key: tuple[str, ...] = self._credentials.get_frozen_credentials()
        return key

    def _load(self) -> credentials.Credentials:
        with discreetly():
            found = Sources(self._region, self.ca_bundle).load(self._profile)
        if found is None:
            raise PackfsError(
                "this executor has no S3 credentials; give it AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or a profile with keys, a role_arn or a credential_process"
            )
        return found


@functools.cache
def signer_for(region: str) -> Signer:
    """One for all tasks of a process, so that not each of them asks STS."""
    return Signer(region)
