"""No stranger gets in. Every socket tried here is one that the test itself has opened."""

import socket
import ssl
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from fleet.rig import CORE_WAIT, running_rig, sockets_of, until
from hypothesis import given
from hypothesis import strategies as st

from pyexegesis.errors import InputError, MeasurementError
from pyexegesis.fleet.access import Access, Credentials, join_address
from pyexegesis.fleet.clusters import Existing, Local, own_scheduler, read_hosts

OURS, STRANGERS = Credentials.fresh(), Credentials.fresh()


def first_bytes(place, context=None, sent=b""):
    """What the server says before it hangs up. Dask greets whoever it has let in."""
    with (
        socket.create_connection(place, timeout=30) as plain,
        suppress(ssl.SSLError, ConnectionError),
        context.wrap_socket(plain) if context else plain as stream,
    ):
        stream.sendall(sent)
        return stream.recv(4096)
    return b""


def context_of(credentials):
    """It trusts any server, so that it is the server that decides."""
    if credentials:
        context = credentials.security().get_connection_args("client")["ssl_context"]
    else:
        context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@pytest.mark.timing
def test_every_socket_of_a_local_cluster_is_on_loopback_and_turns_strangers_away():
    me = psutil.Process()
    elders = set(me.children(recursive=True))
    before = sockets_of([me])
    with Local(1).connect(print) as connection:
        client = connection.client
        [worker] = until(lambda: client.scheduler_info(n_workers=-1)["workers"], CORE_WAIT)
        family = set(me.children(recursive=True)) - elders
        listening = sockets_of([me, *family]) - before
        assert {join_address("tls", *each) for each in listening} == {client.scheduler.address, worker}
        assert {each.ip for each in listening} == {"127.0.0.1"}
        assert not sockets_of(family, psutil.CONN_NONE), "a datagram socket"
        assert not [each for process in family for each in process.net_connections("unix") if each.laddr]

        security = client.security
        own = Credentials(security.tls_ca_file, security.tls_client_cert, security.tls_client_key)
        for place in listening:
            assert b"pickle-protocol" in first_bytes(place, context_of(own))
            assert first_bytes(place, context_of(None)) == b""
            assert first_bytes(place, context_of(STRANGERS)) == b""
            for plain in (b"GET /health HTTP/1.0\r\n\r\n", bytes(64)):
                assert first_bytes(place, sent=plain)[:1] in (b"", b"\x15"), "more than a TLS alert"

        secret = own.key.splitlines()[1]
        for process in family:
            assert secret not in repr([process.cmdline(), process.environ()])


def test_a_client_or_worker_with_other_credentials_is_told_so(tmp_path):
    with running_rig(tmp_path) as rig:
        access = rig.access
        stranger = Existing(access._replace(credentials=STRANGERS))
        with pytest.raises(MeasurementError, match="refuses these credentials"), stranger.connect(print):
            pass
        rig.access = stranger.access
        rig.start("stranger")
        assert rig.exit_code("stranger") == 3 and not rig.present()


def test_scratch_directories_are_private_and_nothing_is_imported_from_them(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = list(sys.path)
    with running_rig(tmp_path) as rig:
        rig.add(only={})
        assert sys.path == before
        [paths] = rig.client.run(lambda: __import__("sys").path).values()
        assert not [each for each in paths if tmp_path in Path(each).parents]
        assert [each.stat().st_mode & 0o777 for each in tmp_path.iterdir()] == [0o700] * 2
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("listen", ["0.0.0.0", "[::]:1", "0", "a b:c"])
def test_a_scheduler_never_listens_on_every_address(listen, monkeypatch):
    monkeypatch.setattr("distributed.SpecCluster", lambda **_: pytest.fail("it would have listened"))
    with pytest.raises(InputError, match="--listen"), own_scheduler(listen):
        pass


# Access.checked only reads text, so nothing is sent to these names.
@pytest.mark.parametrize(
    ("text", "credentials", "address"),
    [
        ("tcp://127.0.0.1:99", None, "tcp://127.0.0.1:99"),
        ("localhost", None, "tcp://localhost:8786"),
        ("TCP://[::1]:99/", None, "tcp://[::1]:99"),
        ("head.invalid:99", OURS, "tls://head.invalid:99"),
    ],
)
def test_addresses(text, credentials, address):
    assert Access.checked(text, credentials).address == address


@pytest.mark.parametrize(
    ("text", "credentials", "message"),
    [
        ("tcp://head.invalid:99", None, "plain TCP to head.invalid is refused"),
        ("head.invalid", None, "plain TCP"),
        ("127.0.0.1.invalid:99", None, "plain TCP"),
        ("localhost@head.invalid:99", None, "must be HOST"),
        ("ws://127.0.0.1:99", None, "tls://HOST:PORT"),
        ("tls://127.0.0.1:99", None, "--tls-ca-file"),
        ("tcp://127.0.0.1:99", OURS, "would ignore your certificates"),
        ("127.0.0.1:99999", None, "must be HOST"),
    ],
)
def test_refused_addresses(text, credentials, message):
    with pytest.raises(InputError, match=message):
        Access.checked(text, credentials)


@given(st.text("tcpls:/[]@.#?%\\ \n0127aocht", max_size=24))
def test_any_address_is_loopback_or_refused(text):
    with suppress(InputError):
        assert Access.checked(text, None).address.startswith(("tcp://127.", "tcp://localhost:", "tcp://[::1"))


def test_certificate_files(tmp_path):
    def read(authority, certificate, key):
        for name, text in (("ca", authority), ("cert", certificate), ("key", key)):
            (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + (text or "").replace("\n", "\r\n").encode())
        return Credentials.read(tmp_path / "ca", tmp_path / "cert", key and tmp_path / "key")

    assert read(*OURS).key.strip() == OURS.key.strip()
    assert read(OURS.authority, OURS.certificate + OURS.key, None).key is None
    with pytest.raises(InputError, match="cannot use"):
        read(OURS.authority, OURS.certificate, STRANGERS.key)
    with pytest.raises(InputError, match="ca: not a PEM file"):
        read("hello", OURS.certificate, OURS.key)
    assert "PRIVATE" not in repr(Access("tls://localhost:1", OURS))


def test_host_lists(tmp_path):
    file = tmp_path / "hosts"
    file.write_bytes(b"\xef\xbb\xbf# rack 1\r\nzen-a  # new\r\n\r\nme@zen-b, spr\r\n")
    assert read_hosts([f"@{file}", "arm,zen-a"]) == ["zen-a", "me@zen-b", "spr", "arm"]
    file.write_text("zen-a\n-oProxyCommand=x\n")
    with pytest.raises(InputError, match="hosts:2: '-oProxyCommand=x' is not HOST"):
        read_hosts([f"@{file}"])
    assert read_hosts(["me@[fe80::1%eth0]"]) == ["me@[fe80::1%eth0]"]
    for inventory in ("[workers]\nzen-a", "[all:vars]", "node[1-4]", "zen-a slots=4"):
        file.write_text(inventory)
        with pytest.raises(InputError, match=r"hosts:1: .* list each host"):
            read_hosts([f"@{file}"])
    with pytest.raises(InputError, match="names 0 hosts"):
        read_hosts([","])
