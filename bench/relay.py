"""A loopback TCP relay, through which traffic is delayed or counted from outside the engine."""

import socket
from collections.abc import Callable
from contextlib import suppress
from threading import Thread

Tap = Callable[[bytes], None]


def relay(listener: socket.socket, port: int, taps: Callable[[int], tuple[Tap, Tap]]) -> None:
    """Pass each of `listener`'s connections on to `port`.

    `taps` gets a client's port, and gives the functions that see its bytes and the server's first.
    """

    def pump(source: socket.socket, sink: socket.socket, tap: Tap) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(2**18):
                tap(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def serve(client: socket.socket, client_port: int) -> None:
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as server:
            outward, back = taps(client_port)
            Thread(target=pump, args=(client, server, outward), daemon=True).start()
            pump(server, client, back)

    while True:
        client, (_, client_port) = listener.accept()
        Thread(target=serve, args=(client, client_port), daemon=True).start()


def port_of(address: str) -> int:
    return int(address.rpartition(":")[2])
