"""Serves the built-in remote GPU over TCP."""

import argparse
import functools
import os
import socketserver
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from harness.builtin import wire


class _Server(socketserver.ForkingTCPServer):
    """A process for each session, since generators and kernel switches are process-wide."""

    allow_reuse_address = True
    block_on_close = False
    request_queue_size = 64

    serve_client: Callable[[Any], None]

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.socket.close()
        # A connection that only checks the port, and one that ends, are no errors.
        with suppress(wire.HungUpError, ConnectionResetError):
            self.serve_client(request)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Clients must present HARNESS_VGPU_TOKEN.")
    parser.add_argument("--device", required=True)
    parser.add_argument("--bind", default="127.0.0.1")
    parser.add_argument("--port", type=int, required=True)
    arguments = parser.parse_args()
    token = os.environ.get("HARNESS_VGPU_TOKEN")
    if not token:
        parser.error("set HARNESS_VGPU_TOKEN to a secret that clients will present")
    try:
        server = _Server((arguments.bind, arguments.port), socketserver.BaseRequestHandler)
    except (OSError, OverflowError) as error:
        parser.exit(
            2, f"cannot listen on {arguments.bind}:{arguments.port} ({error}); choose another --bind or --port\n"
        )
    with server, suppress(KeyboardInterrupt):
        # Only now, so that a client which waits for the port can import torch at the same time.
        from harness.builtin.admission import serve_client

        server.serve_client = functools.partial(serve_client, device=arguments.device, token=token)
        print("Serving {} on {}:{}".format(arguments.device, *server.server_address), flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
