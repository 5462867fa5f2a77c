"""A real `paintonce serve`, and an app that calls it with nothing between it and the socket."""

import fcntl
import http.client
import json
import secrets
import sqlite3
import subprocess
import sys
from base64 import b64decode
from contextlib import closing
from io import BytesIO
from typing import NamedTuple

import httpx
from PIL import Image

from paintonce.ipc.apps import ADD_APP, AddApp, digest
from paintonce.testing import until

ONE_AT_A_TIME = {"models": {"gpt-image-2.6-flare": {"max_count": 1}}}


class Serve:
    def __init__(self, daemon, *options):
        self.daemon, self.options, self.port = daemon, options, 0
        self.log = daemon.folder / "serve.stderr"

    def start(self):
        command = [sys.executable, "-P", "-m", "paintonce", "serve", "--port", str(self.port), *self.options]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command, env=self.daemon.environ, stdout=subprocess.PIPE, stderr=log
            )
        with self.process.stdout as pipe:
            self.base_url = pipe.readline().decode().strip()
        assert self.base_url, self.log.read_text()
        self.port = httpx.URL(self.base_url).port
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart_daemon(self):
        # Left alone, `serve` would start one too.
        with (self.daemon.paths.data / "start.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.daemon.restart()

    def add_app(self, name, budget=("100 USD", "100 CNY"), aliases=None):
        token = secrets.token_hex(16)
        request = AddApp(name=name, token_sha256=digest(token), budget=list(budget), aliases=aliases or {})
        self.daemon.client.call(ADD_APP, request)
        return App(self, name, token)

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()


class Answer(NamedTuple):
    status: int
    reason: str
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.status, self.json["error"]["code"]

    @property
    def pictures(self):
        assert self.status == 200, self.body
        return [b64decode(item["b64_json"], validate=True) for item in self.json["data"]]

    @property
    def image(self):
        (picture,) = self.pictures
        return Image.open(BytesIO(picture))


class Sent(http.client.HTTPConnection):
    def answer(self):
        try:
            response = self.getresponse()
            return Answer(response.status, response.reason, response.headers, response.read())
        finally:
            self.close()


class App(NamedTuple):
    serve: Serve
    name: str
    token: str

    def request(self, method, path, body=None, headers=None):
        sent = Sent("127.0.0.1", self.serve.port, timeout=60)
        every = {"Authorization": f"Bearer {self.token}"} | (headers or {})
        sent.request(method, path, body, {name: value for name, value in every.items() if value is not None})
        return sent

    def send(self, prompt="a fox", headers=None, route="generations", **fields):
        body = json.dumps({"model": "painter", "prompt": prompt} | fields)
        return self.request("POST", f"/v1/images/{route}", body, headers)

    def ask(self, *arguments, **options):
        return self.send(*arguments, **options).answer()

    def send_form(self, files, route="edits", **fields):
        data = {"model": "painter", "prompt": "a hat"} | fields
        form = httpx.Request("POST", "/", data=data, files=[(name, ("blob", each)) for name, each in files])
        return self.request(
            "POST", f"/v1/images/{route}", form.read(), {"Content-Type": form.headers["Content-Type"]}
        )

    def get(self, path, **headers):
        return self.request("GET", path.removeprefix(self.serve.base_url[:-3]), None, headers).answer()

    @property
    def jobs(self):
        return self.serve.daemon.client.jobs(client=self.name)


def held(vendor, count, send):
    """Requests that the vendor has charged for and not answered, and what lets it answer."""
    holds = [vendor.hold("submit") for _ in range(count)]
    sent = [send() for _ in holds]
    assert all(hold.reached.wait(60) for hold in holds)
    return sent, lambda: [hold.release() for hold in holds]


def until_waiting(app, count):
    """Until the daemon knows of just that many open connections."""
    query = "SELECT count(*) FROM app_try WHERE app = ? AND is_open"
    with closing(sqlite3.connect(f"file:{app.serve.daemon.paths.database}?mode=ro", uri=True)) as db:
        until(lambda: db.execute(query, (app.name,)).fetchall() == [(count,)])
