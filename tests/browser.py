"""Running a script in one of our pages, in Chromium."""

import base64
import hashlib
import json
import os
import re
import subprocess
from urllib.parse import unquote

CHROMIUM = [
    *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"),
    *["--no-sandbox"] * (os.geteuid() == 0),
]
HELPERS = """
const texts = (selector) => [...document.querySelectorAll(selector)].map((each) => each.textContent);
const opcodes = () => texts("#values .body .line > :first-child");
const type = (id, value) => { byId(id).value = value; byId(id).dispatchEvent(new Event("input")); };
const click = (selector, label) =>
  [...document.querySelectorAll(selector)].find((each) => each.textContent.startsWith(label)).click();
"""


def in_page(path, script):
    """What `script` returns in the page. It runs after the page's own, whose policy gains its hash."""
    script = (
        f"{HELPERS}console.log('RESULT ' + btoa(encodeURIComponent(JSON.stringify((() => {{{script}}})()))));"
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = path.read_text().replace("script-src ", f"script-src 'sha256-{digest}' ", 1)
    path.write_text(f"{page}<script>{script}</script>")
    command = [
        *CHROMIUM,
        f"--user-data-dir={path.parent / 'profile'}",
        "--dump-dom",
        path.as_uri(),
    ]
    log = subprocess.run(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, timeout=120
    ).stderr
    (message,) = re.findall(r"CONSOLE.*", log)
    assert "RESULT" in message, message
    return json.loads(unquote(base64.b64decode(re.search(r"RESULT ([\w+/=]+)", message)[1]).decode()))
