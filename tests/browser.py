"""Headless Chromium on a file:// page, driven over the DevTools pipe. It resolves no host and opens no port."""

import base64
import io
import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

_FLAGS = (
    "--headless --remote-debugging-pipe --no-sandbox --no-first-run --disable-dev-shm-usage --disable-extensions "
    "--disable-background-networking --disable-component-update --no-proxy-server --use-angle=swiftshader "
    "--enable-unsafe-swiftshader"
)


class Page:
    def __init__(self, process):
        self.process, self.session, self.events, self.unread = process, {}, [], b""
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Network", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=1000, height=700, deviceScaleFactor=1, mobile=False)

    def _next(self):
        while b"\0" not in self.unread:
            chunk = self.process.stdout.read1()
            assert chunk, "the browser ended"
            self.unread += chunk
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.process.stdin.write(
            json.dumps({"id": 1, "method": method, "params": params} | self.session).encode() + b"\0"
        )
        self.process.stdin.flush()
        while "id" not in (reply := self._next()):
            pass
        assert "result" in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self._next()

    def value(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)[
            "result"
        ].get("value")

    def drag(self, start, end):
        for kind, (x, y) in (("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def screenshot(self):
        self.value("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return np.asarray(
            Image.open(io.BytesIO(base64.b64decode(self.call("Page.captureScreenshot")["data"]))).convert("RGB")
        )


@contextmanager
def browser(profile):
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if program is None:
        pytest.skip("neither chromium nor google-chrome is installed")
    command = [program, *_FLAGS.split(), "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={profile}"]
    # Chromium reads commands from descriptor 3 and answers on 4. The time limit turns a hang into a failure.
    shell = ["sh", "-c", 'exec timeout 600 "$@" 3<&0 4>&1 </dev/null >&2', "sh", *command]
    environment = os.environ | {f"DBUS_{bus}_BUS_ADDRESS": "disabled:" for bus in ("SYSTEM", "SESSION")}
    with subprocess.Popen(shell, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Page(process)
        finally:
            process.terminate()
