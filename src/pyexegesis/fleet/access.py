"""Where a scheduler is, and what it takes to get in. Whoever gets in can run code on every worker."""

import datetime
import ipaddress
import json
import socket
import ssl
from typing import TYPE_CHECKING, NamedTuple, Self
from urllib.parse import urlsplit

from pyexegesis.core.files import MIB, StrPath, read_text
from pyexegesis.errors import InputError

if TYPE_CHECKING:
    from distributed import Security

LOOPBACK = "127.0.0.1"
# Stands for an address where the address and the credentials come as one line of JSON.
FROM_STDIN, FROM_ENVIRONMENT = "-", "env"
VARIABLE = "PYEXEGESIS_FLEET_ACCESS"
_DASK_PORT = 8786
# A certificate starts early, for hosts whose clocks are slow, and outlasts any queue.
_VALID_BEFORE, _VALID_AFTER = datetime.timedelta(days=1), datetime.timedelta(days=60)


class Credentials(NamedTuple):
    """PEM text. Both ends of a connection must show a certificate that `authority` vouches for."""

    authority: str
    certificate: str
    key: str | None  # None when it follows the certificate

    @classmethod
    def fresh(cls) -> Self:
        """Dask's `Security.temporary` starts at this second, which a host with a slow clock rejects."""
        from cryptography import x509
        from cryptography.hazmat.primitives import hashes, serialization
        from cryptography.hazmat.primitives.asymmetric import ec

        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "pyexegesis fleet")])
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - _VALID_BEFORE, now + _VALID_AFTER
        )
        pem = serialization.Encoding.PEM
        certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem).decode()
        secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return cls(certificate, certificate, secret.decode())

    @classmethod
    def read(cls, authority: StrPath | None, certificate: StrPath | None, key: StrPath | None) -> Self | None:
        if authority is certificate is key is None:
            return None
        if authority is None or certificate is None:
            raise InputError("TLS takes both --tls-ca-file and --tls-cert, and --tls-key if the key is apart")

        def pem(path: StrPath) -> str:
            text = read_text(path, MIB)
            if "-----BEGIN " not in text:
                raise InputError(f"{path}: not a PEM file, which is how TLS takes certificates and keys")
            return text + "\n"

        credentials = cls(pem(authority), pem(certificate), None if key is None else pem(key))
        if "ENCRYPTED" in (credentials.key or credentials.certificate):
            raise InputError(f"{key or certificate}: the key has a passphrase; give one without")
        try:
            credentials.security().get_connection_args("client")
        except (ssl.SSLError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot use {authority}, {certificate} and {key or 'the key in it'} for TLS: {error}"
            ) from error
        return credentials

    def security(self) -> "Security":
        from distributed import Security

        own = {
            f"tls_{role}_{part}": text
            for role in ("client", "scheduler", "worker")
            for part, text in (("cert", self.certificate), ("key", self.key))
        }
        return Security(require_encryption=True, tls_ca_file=self.authority, **own)

    def __repr__(self) -> str:
        return "<Credentials>"


class Access(NamedTuple):
    address: str
    credentials: Credentials | None
    launch: str = ""  # names one start of `fleet worker`, so that the client knows which have come

    @classmethod
    def checked(cls, address: str, credentials: Credentials | None) -> Self:
        """From `[tls://|tcp://]HOST[:PORT]`. No name is looked up, so only a literal counts as loopback."""
        scheme, _, place = address.strip().rpartition("://")
        scheme = scheme.lower() or ("tls" if credentials else "tcp")
        host, port = split_place(place, "the scheduler's address")
        if scheme not in ("tls", "tcp"):
            raise InputError(f"a scheduler's address is tls://HOST:PORT, not {address[:80]!r}")
        if scheme == "tls" and not credentials:
            raise InputError(f"{address} needs your cluster's --tls-ca-file, --tls-cert and --tls-key")
        if scheme == "tcp" and credentials:
            raise InputError(f"{address} is plain TCP, which would ignore your certificates; write tls://")
        if scheme == "tcp" and not is_loopback(host):
            raise InputError(
                f"plain TCP to {host} is refused, as anyone on the way could run code on the workers; "
                "use tls:// with --tls-ca-file, --tls-cert and --tls-key"
            )
        return cls(join_address(scheme, host, port or _DASK_PORT), credentials)

    def security(self) -> "Security":
        from distributed import Security

        return self.credentials.security() if self.credentials else Security(require_encryption=False)

    def as_line(self) -> str:
        return json.dumps(self) + "\n"

    @classmethod
    def from_line(cls, line: str | bytes) -> Self:
        try:
            address, credentials, launch = json.loads(line)
            return cls.checked(address, Credentials(*credentials))._replace(launch=launch)
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError("no scheduler's address and credentials came from `fleet validate`") from error


def split_place(place: str, what: str) -> tuple[str, int]:
    """`HOST[:PORT]`, with 0 for no port."""
    try:
        parts = urlsplit(f"//{place}")
        if parts.hostname and not parts.username and parts.path in ("", "/"):
            return parts.hostname, parts.port or 0
    except ValueError:
        pass
    raise InputError(f"{what} must be HOST or HOST:PORT, not {place[:80]!r}")


def join_address(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def own_address_towards(host: str) -> str:
    """This host's address on the route to another. Connecting a datagram socket sends nothing."""
    found = socket.getaddrinfo(host, _DASK_PORT, type=socket.SOCK_DGRAM)
    family, kind, _, _, peer = min(found, key=lambda each: each[0] != socket.AF_INET)
    with socket.socket(family, kind) as probe:
        probe.connect(peer)
        return str(probe.getsockname()[0])
