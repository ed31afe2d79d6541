"""Signs requests with the credentials that packfs itself would use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from botocore import credentials
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.session import Session

from .locations import PackfsError


@contextmanager
def discreetly() -> Iterator[None]:
    """botocore's errors may repeat what a credential_process printed."""
    try:
        yield
    except Exception as error:
        raise PackfsError(
            f"cannot load the S3 credentials of this executor: {type(error).__name__}"
        ) from None


class Signer:
    """It has no botocore client or default chain, since those may ask a metadata address."""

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
            session = Session()
            file = session.get_config_variable
            providers = [
                credentials.EnvProvider(),
                credentials.SharedCredentialProvider(file("credentials_file"), self._profile),
                credentials.ProcessProvider(self._profile, lambda: session.full_config),
                credentials.ConfigProvider(file("config_file"), self._profile),
            ]
            found = credentials.CredentialResolver(providers).load_credentials()
        if found is None:
            raise PackfsError(
                "this executor has no S3 credentials; give it AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or a profile with keys or a credential_process"
            )
        return found
