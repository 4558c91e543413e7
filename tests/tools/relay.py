"""Stands between a command and a server, and passes for a server that is not Orrery."""

import http.client
import http.server
import threading
import urllib.parse


class Relay(http.server.ThreadingHTTPServer):
    """`interfere(method, path, headers)` may return a status and headers, which are then the answer."""

    request_queue_size = 64

    def __init__(self, url, interfere=lambda *_: None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port, self.interfere = urllib.parse.urlsplit(url).port, interfere
        self.url = f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = (404, {}) if self.path == "/ready" else self.server.interfere(self.command, self.path, self.headers)
        if answer:
            return self.answer(*answer, b'{"message": "interference"}')
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=60)
        upstream.request(self.command, self.path, body, dict(self.headers))
        reply = upstream.getresponse()
        self.answer(reply.status, {name.lower(): value for name, value in reply.getheaders()}, reply.read())
        upstream.close()

    do_GET = do_POST = do_PUT = do_DELETE = relay

    def answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in (headers | {"content-length": len(body), "connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
