"""Running a script in one of our pages, in Chromium or in Firefox."""

import base64
import hashlib
import json
import os
import re
import signal
import subprocess
import threading
from urllib.parse import unquote

import pytest

in_each_browser = pytest.mark.parametrize("browser", ["chromium", "firefox"])
CHROMIUM = [
    *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
    *["--no-sandbox"] * (os.geteuid() == 0),
]
FIREFOX_PREFERENCES = {
    "devtools.console.stdout.content": True,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}
TIMEOUT = 120  # seconds
HELPERS = """
const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent);
const opcodes = () => texts("#values .body .line > :first-child");
const type = (id, value) => { byId(id).value = value; byId(id).dispatchEvent(new Event("input")); };
const click = (selector, label) =>
  [...document.querySelectorAll(selector)].find((each) => each.textContent.startsWith(label)).click();
const press = (id, key) => byId(id).dispatchEvent(new KeyboardEvent("keydown", { key }));
const back = () => new Promise((done) => { addEventListener("hashchange", done); history.back(); });
const say = (result) => console.log("RESULT " + btoa(encodeURIComponent(JSON.stringify(result))) + " END");
"""


def browser_command(browser, profile):
    if browser == "chromium":
        return [*CHROMIUM, f"--user-data-dir={profile}", "--window-size=1600,900"]
    profile.mkdir(exist_ok=True)
    lines = [
        f"user_pref({json.dumps(name)}, {json.dumps(on)});\n" for name, on in FIREFOX_PREFERENCES.items()
    ]
    (profile / "user.js").write_text("".join(lines))
    return ["firefox-esr", "--headless", "--no-remote", "--profile", profile, "--width=1600", "--height=900"]


def digest(script):
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def in_page(path, script, address="", width=None, browser="chromium"):
    """What the async `script` returns. It is added to the page's own, and to its hash in the policy."""
    before, own, after = re.fullmatch(
        r'(.*<script type="module">)(.*)(</script>.*)', path.read_text(), re.S
    ).groups()
    both = (
        f"{own}{{{HELPERS}setTimeout(() => (async () => {{{script}}})()"
        ".then((value) => say({ value }), (error) => say({ error: `${error} ${error.stack}` })));}"
    )
    scripted = path.with_name("scripted.html")
    scripted.write_text(before.replace(digest(own), digest(both), 1) + both + after)
    address = scripted.as_uri() + address
    if width:  # no browser's window is as narrow as a phone's
        frame = path.with_name("frame.html")
        frame.write_text(f'<iframe src="{address}" width="{width}" height="800"></iframe>')
        address = frame.as_uri()
    command = [*browser_command(browser, path.parent / browser), address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        timer = threading.Timer(TIMEOUT, os.killpg, [process.pid, signal.SIGKILL])
        timer.start()
        message = next(
            (line for line in process.stdout if re.search(r"CONSOLE|RESULT|scripted\.html", line)), ""
        )
        timer.cancel()
        os.killpg(process.pid, signal.SIGKILL)
    found = re.search(r"RESULT ([\w+/=]+) END", message)
    assert found, message
    result = json.loads(unquote(base64.b64decode(found[1]).decode()))
    assert "error" not in result, result["error"]
    return result.get("value")
