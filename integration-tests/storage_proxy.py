"""A loopback proxy in front of MinIO, through which a test acts at an exact point of a statement."""

import http.client
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from probes import eventually


class Exchange(BaseHTTPRequestHandler):
    """One request. A policy ends it with `relay`, `refuse`, `cut` or `hang_up`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def step(self):
        """The step of a statement that this request is."""
        path = self.path.partition("?")[0]
        if "/_delta_log/" in path:
            return "commit" if self.command == "PUT" and path.endswith(".json") else "log"
        if path.endswith(".parquet"):
            return "read" if self.command in {"GET", "HEAD"} else "write"
        return "log"

    def forward(self):
        """Pass the request to the store, and return its status, headers and body."""
        with closing(http.client.HTTPConnection(self.server.store, timeout=60)) as store:
            # The signature covers the headers, `Host` among them.
            store.request(self.command, self.path, self.body or None, dict(self.headers))
            reply = store.getresponse()
            return reply.status, reply.getheaders(), reply.read()

    def relay(self):
        self.reply(*self.forward())

    def refuse(self, status=http.HTTPStatus.SERVICE_UNAVAILABLE):
        self.reply(status, [], b"")

    def cut(self):
        """Relay the reply's head and half of its body."""
        status, headers, body = self.forward()
        self.reply(status, headers, body, sent=len(body) // 2)
        self.hang_up()

    def hang_up(self):
        self.close_connection = True

    def reply(self, status, headers, body, sent=None):
        headers = {name.lower(): value for name, value in headers if name.lower() != "transfer-encoding"}
        self.send_response_only(status)
        for name, value in ({"content-length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:sent])

    def serve(self):
        length = int(self.headers.get("content-length", 0))
        self.body = self.rfile.read(length)
        if len(self.body) < length:
            return self.hang_up()
        self.server.open.add(self)
        try:
            self.server.policy(self)
        finally:
            self.server.open.remove(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def handle(self):
        try:
            super().handle()
        except ConnectionError:
            self.hang_up()


class StorageProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.address = f"127.0.0.1:{self.server_port}"
        self.store, self.policy, self.open = store, Exchange.relay, set()

    @contextmanager
    def acting(self, policy):
        """Hand every request to `policy`. After the block, none is still on its way to the store."""
        self.policy = policy
        try:
            yield
        finally:
            self.policy = Exchange.relay
            eventually(lambda: not self.open, "the store's replies")


@contextmanager
def storage_proxy(store):
    with StorageProxy(store) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
