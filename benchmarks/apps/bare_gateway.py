"""The least that a gateway with paintonce's guarantee can cost: a bare loop, with no queue, checks or rule for repeats.

Each request has a connection of its own, and its intent is synced before it is sent. The picture is hashed and synced,
and then recorded, before the vendor's reply is passed on unchanged.
"""

import hashlib
import http.client
import os
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pybase64

from benchmarks.apps.files import write_durably
from paintonce.ipc.allocator import reuse_freed_memory


class Gateway(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        asked = self.rfile.read(int(self.headers["Content-Length"]))
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")}
        connection = http.client.HTTPSConnection(vendor.netloc, context=trust)
        connection.connect()
        record(asked)
        connection.request("POST", vendor.path + self.path, asked, headers)
        reply = connection.getresponse().read()
        connection.close()
        start = reply.index(b'"', reply.index(b'"b64_json"') + 10) + 1
        image = pybase64.b64decode(memoryview(reply)[start : reply.index(b'"', start)], validate=True)
        write_durably(Path(name := hashlib.sha256(image).hexdigest()), image)
        record(name.encode())
        self.send_response_only(200)
        self.send_header("Content-Length", len(reply))
        self.end_headers()
        self.wfile.write(reply)


def record(line):
    os.write(journal, line + b"\n")
    os.fdatasync(journal)


if __name__ == "__main__":
    vendor, trust = urlsplit(sys.argv[1]), ssl.create_default_context(cafile=sys.argv[2])
    journal = os.open("journal", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    reuse_freed_memory()
    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        print(server.server_port, flush=True)
        server.serve_forever()
