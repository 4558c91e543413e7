"""A TCP port forwarder, such as a container's port mapping."""

import contextlib
import socket
import threading


class Forwarder:
    """Listens on `port` at once. `target` may be set later, after a server was told to advertise `port`."""

    host = "127.0.0.1"

    def __init__(self, target=None):
        self.target = target
        self.connections = 0
        self.bytes_to_server = 0
        self._listener = socket.create_server((self.host, 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = [self._listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        for end in self._sockets:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    server = socket.create_connection((self.host, self.target))
                except OSError:
                    client.close()
                    continue
                self.connections += 1
                self._sockets += [client, server]
                for source, sink in [(client, server), (server, client)]:
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=(source, sink, sink is server), daemon=True).start()

    def _copy(self, source, sink, to_server):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                if to_server:
                    self.bytes_to_server += len(chunk)
                sink.sendall(chunk)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)
