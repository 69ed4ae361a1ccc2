"""HTTP servers within the test's own process: a stub, and a proxy that misbehaves on request."""

import http.client
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Call(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]
    body: bytes

    def json(self):
        return json.loads(self.body)


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    headers: tuple[tuple[str, str], ...] = ()


def json_reply(value, status=200):
    return Reply(status, json.dumps(value).encode(), (("Content-Type", "application/json"),))


def error_reply(status, reason, message):
    """Answer as Google's JSON APIs do."""
    errors = [{"reason": reason, "message": message}]
    return json_reply({"error": {"code": status, "message": message, "errors": errors}}, status)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        call = Call(self.command, self.path, dict(self.headers), body)
        self.server.calls.append(call)
        reply = self.server.answer(call)
        if reply is None:
            self.close_connection = True
            return
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            if name.lower() not in ("connection", "content-length", "transfer-encoding"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond


class Stub(ThreadingHTTPServer):
    """Answers each call with `answer(call)`, or hangs up if that is None."""

    request_queue_size = 128

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answer = answer
        self.calls = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        # Clients hang up and are killed all the time here.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class Proxy(Stub):
    """Passes calls on to a server, until a test sets `answer` to something else."""

    def __init__(self, server):
        super().__init__(self.forward)
        self._address = server.address

    def forward(self, call):
        connection = http.client.HTTPConnection(self._address, timeout=60)
        try:
            connection.request(call.method, call.path, call.body, call.headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.read(), tuple(reply.getheaders()))
        finally:
            connection.close()

    def lose_reply(self, call):
        self.forward(call)

    def script(self, method, *answers):
        """Give the next calls of one method these answers: each a Reply, or a function."""
        waiting = list(answers)

        def answer(call):
            chosen = waiting.pop(0) if waiting and call.method == method else self.forward
            return chosen(call) if callable(chosen) else chosen

        self.answer = answer
