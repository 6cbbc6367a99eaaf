"""A test product's server: `echo_server.py HOST PORT`. It dies when it is sent "!"."""

import os
import socket
import socketserver
import sys


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := self.request.recv(1 << 16):
            if data.startswith(b"!"):
                print("the card fell off the bus", flush=True)
                os._exit(3)
            self.request.sendall(data)


if __name__ == "__main__":
    socketserver.ThreadingTCPServer((sys.argv[1], int(sys.argv[2])), Echo).serve_forever()
