"""Running a script in one of our pages: in Chromium, or in Firefox with BROWSER=firefox-esr."""

import base64
import hashlib
import json
import os
import re
import signal
import subprocess
import threading
from urllib.parse import unquote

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


def browser_command(profile, width):
    program = os.environ.get("BROWSER", "")
    if "firefox" not in program:
        return [*CHROMIUM, f"--user-data-dir={profile}", f"--window-size={width},900"]
    profile.mkdir(exist_ok=True)
    lines = [
        f"user_pref({json.dumps(name)}, {json.dumps(on)});\n" for name, on in FIREFOX_PREFERENCES.items()
    ]
    (profile / "user.js").write_text("".join(lines))
    return [
        program,
        "--headless",
        "--no-remote",
        "--profile",
        profile,
        "--width",
        str(width),
        "--height",
        "900",
    ]


def in_page(path, script, address="", width=1400):
    """What the async `script` returns. It runs after the page's own, whose policy gains its hash."""
    script = (
        f"{HELPERS}addEventListener('load', () => setTimeout(() => (async () => {{{script}}})()"
        ".then((value) => say({ value }), (error) => say({ error: `${error} ${error.stack}` }))));"
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = path.read_text().replace("script-src ", f"script-src 'sha256-{digest}' ", 1)
    scripted = path.with_name("scripted.html")
    scripted.write_text(f"{page}<script>{script}</script>")
    command = [*browser_command(path.parent / "profile", width), scripted.as_uri() + address]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as browser:
        timer = threading.Timer(TIMEOUT, os.killpg, [browser.pid, signal.SIGKILL])
        timer.start()
        message = next(
            (line for line in browser.stdout if re.search(r"CONSOLE|RESULT|scripted\.html", line)), ""
        )
        timer.cancel()
        os.killpg(browser.pid, signal.SIGKILL)
    found = re.search(r"RESULT ([\w+/=]+) END", message)
    assert found, message
    result = json.loads(unquote(base64.b64decode(found[1]).decode()))
    assert "error" not in result, result["error"]
    return result.get("value")
