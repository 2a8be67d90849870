"""The operator's X.509 certificate, whose key signs OpenDSR's answers and callbacks."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import structlog
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA, EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from app.config.settings import PREFIX, Settings
from app.errors import InvalidInputError

log = structlog.get_logger()

_CERTIFICATE = f"{PREFIX}OPENDSR_CERTIFICATE"
_KEY = f"{PREFIX}OPENDSR_KEY"


@dataclass(frozen=True)
class Certificate:
    # With its intermediates.
    pem: bytes
    key: RSAPrivateKey | EllipticCurvePrivateKey

    def sign(self, body: bytes) -> bytes:
        if isinstance(self.key, RSAPrivateKey):
            return self.key.sign(body, PKCS1v15(), SHA256())
        return self.key.sign(body, ECDSA(SHA256()))


def load_certificate(settings: Settings) -> Certificate | None:
    if settings.opendsr_certificate is None or settings.opendsr_key is None:
        return None
    chain, key = _read_chain(settings.opendsr_certificate), _read_key(settings.opendsr_key)
    if chain[0].public_key() != key.public_key():
        raise InvalidInputError(
            f"{_KEY} is not the key of the first certificate in {_CERTIFICATE}."
        )
    if chain[0].not_valid_after_utc < datetime.now(UTC):
        # No refusal, because erasures must go on.
        log.warning("the OpenDSR certificate has expired, so controllers may reject its signatures")
    # Written anew, because the file may hold the private key too.
    return Certificate(b"".join(link.public_bytes(Encoding.PEM) for link in chain), key)


def _read_chain(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(path.read_bytes())
    except ValueError:
        raise InvalidInputError(f"{_CERTIFICATE}: {path} holds no certificate in PEM.") from None


def _read_key(path: Path) -> RSAPrivateKey | EllipticCurvePrivateKey:
    try:
        key = load_pem_private_key(path.read_bytes(), password=None)
    except TypeError:
        raise InvalidInputError(f"{_KEY}: {path} has a password. Give it decrypted.") from None
    except (ValueError, UnsupportedAlgorithm):
        raise InvalidInputError(f"{_KEY}: {path} holds no private key in PEM.") from None
    if not isinstance(key, RSAPrivateKey | EllipticCurvePrivateKey):
        raise InvalidInputError(f"{_KEY}: OpenDSR needs an RSA or an ECDSA key.")
    return key
