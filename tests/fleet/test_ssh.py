"""--ssh, against an sshd that the test starts on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from fleet.rig import NOISY, judged, sockets_of, until

from pyexegesis.fleet.clusters import shell_line
from pyexegesis.fleet.supervisor import PACKAGE


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    """The --ssh-command for it. `trusted` has its key in known_hosts; `unknown` and `changed` do not."""
    folder = tmp_path_factory.mktemp("ssh")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
    )
    (folder / "known").write_text(
        f"trusted {(folder / 'host.pub').read_text()}changed {(folder / 'user.pub').read_text()}"
    )
    (folder / "config").write_text(
        "".join(f"Host {name}\nHostKeyAlias {name}\n" for name in ("trusted", "unknown", "changed"))
        + f"Host *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {folder}/user\nIdentityAgent none\n"
        + f"UserKnownHostsFile {folder}/known\nGlobalKnownHostsFile /dev/null\nStrictHostKeyChecking no\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # it will not start as root without it
    server = psutil.Popen(["/usr/sbin/sshd", "-D", "-f", folder / "sshd_config", "-E", folder / "log"])
    try:
        until(lambda: sockets_of([server]))
        yield f"ssh -F {folder}/config"
    finally:
        server.terminate()
        server.wait()


@pytest.mark.timing
def test_only_a_host_whose_key_is_known_gets_credentials_and_work(cli, sshd, add, tmp_path):
    python = tmp_path / "the site's python"
    python.write_text(
        f'#!/bin/sh\necho "$@" >> {tmp_path}/seen; env >> {tmp_path}/seen\n'
        f'PYTHONPATH={PACKAGE.parent} exec {sys.executable} "$@"'
    )
    python.chmod(0o755)
    done = judged(
        cli,
        *("validate", "--ssh", "unknown,changed,trusted", "--ssh-command", sshd, "--python", python),
        *("--opcode", add, "--mode", "latency", "--db", tmp_path / "history.db"),
        errors=1,
    )
    [record] = done.records
    assert record["details"]["machine"] == "trusted"
    assert NOISY in done.stderr or round(record["value"]) == 1
    for name in ("unknown", "changed"):
        assert f"{name}: Host key verification failed" in done.stderr
    assert "for want of a usable worker from changed, unknown" in done.stderr
    seen = (tmp_path / "seen").read_text()
    assert seen.count("fleet worker") == 1 and "BEGIN" not in seen


def test_a_host_without_python_is_reported_and_does_not_hang_the_run(cli, sshd, tmp_path):
    arguments = "--ssh", "trusted", "--ssh-command", sshd, "--python", "/no/python", "--wait", 200
    done = cli("fleet", "validate", *arguments, "--db", tmp_path / "history.db", expect=3)
    assert "/no/python" in done.stderr and "no worker came" in done.stderr


def test_the_remote_command_is_quoted_but_may_be_in_the_users_home():
    assert shell_line(["~/my env/python", "a;b"]) == "exec ~/'my env/python' 'a;b'"
