"""Ranged reads of an object of an encrypted store, which is an age file (docs/store-format.md)."""

import hmac
from base64 import b32decode, b64decode

from .objects import Objects
from .program import PackfsError

try:
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF
except ImportError:
    raise PackfsError("an encrypted store needs the package cryptography on executors") from None

START_BYTES, NONCE_BYTES = 238, 16
CHUNK_BYTES = 64 << 10
SEALED_BYTES = CHUNK_BYTES + 16
BECH32_AS_BASE32 = str.maketrans(
    "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
)


def derive(secret: bytes, salt: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt, purpose).derive(secret)


def file_key_of(start: bytes, name: str, identity: str) -> bytes:
    """Raises InvalidTag or ValueError, unless the store's key wrote this object under this name."""
    digits = identity.removeprefix("AGE-SECRET-KEY-1")[:-6]
    secret = b32decode(digits.translate(BECH32_AS_BASE32) + "====")
    _, stanza, wrapped, _, binding, *_ = start.split(b"\n")
    share = b64decode(stanza.removeprefix(b"-> X25519 ") + b"=")
    private = X25519PrivateKey.from_private_bytes(secret)
    shared = private.exchange(X25519PublicKey.from_public_bytes(share))
    salt = share + private.public_key().public_bytes_raw()
    wrapping = ChaCha20Poly1305(derive(shared, salt, b"age-encryption.org/v1/X25519"))
    file_key = wrapping.decrypt(bytes(12), b64decode(wrapped + b"="), None)
    named = file_key + name.rpartition("/")[2].encode()
    expected = hmac.digest(derive(secret, b"", b"packfs/names"), named, "sha256")
    if not hmac.compare_digest(expected, b64decode(binding + b"=")):
        raise InvalidTag
    return file_key


class EncryptedObject:
    """Offsets and `size` count plain bytes."""

    def __init__(self, objects: Objects, name: str, size: int, identity: str) -> None:
        self._objects, self._name = objects, name
        self._last = (size - 1) // CHUNK_BYTES
        self._sealed_size = size + (self._last + 1) * (SEALED_BYTES - CHUNK_BYTES)
        start = objects.read(name, 0, START_BYTES)
        try:
            file_key = file_key_of(start, name, identity)
        except (InvalidTag, ValueError):
            raise self._not_authentic() from None
        self._cipher = ChaCha20Poly1305(derive(file_key, start[-NONCE_BYTES:], b"payload"))

    def read(self, offset: int, count: int) -> bytes:
        chunks = range(offset // CHUNK_BYTES, (offset + count - 1) // CHUNK_BYTES + 1)
        begin = chunks.start * SEALED_BYTES
        end = min(chunks.stop * SEALED_BYTES, self._sealed_size)
        sealed = memoryview(self._objects.read(self._name, START_BYTES + begin, end - begin))
        plain = b"".join(
            self._unseal(index, sealed[index * SEALED_BYTES - begin :][:SEALED_BYTES])
            for index in chunks
        )
        skip = offset % CHUNK_BYTES
        return plain[skip : skip + count]

    def _unseal(self, index: int, chunk: memoryview) -> bytes:
        nonce = index.to_bytes(11, "big") + bytes([index == self._last])
        try:
            return self._cipher.decrypt(nonce, chunk, None)
        except InvalidTag:
            raise self._not_authentic() from None

    def _not_authentic(self) -> PackfsError:
        return PackfsError(
            f"{self._name} is damaged: it is not authentic; run 'packfs check --data'"
        )
