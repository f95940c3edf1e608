"""Runs `python SCRIPT ARGUMENT...` in the fork server, or as a plain command if there is none."""

import json
import os
import signal
import socket
import sys
from contextlib import suppress

from mome.engine.forking import ADDRESS


def run_in_server(arguments: list[str]) -> int | None:
    """Return the job's exit status, as a shell reports it, or None if the job was not started."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile() as replies:
        try:
            connection.connect(os.environ[ADDRESS])
            socket.send_fds(connection, [b"\n"], [0, 1, 2])
            request = [arguments, os.getcwd(), dict(os.environ)]  # noqa: PTH109
            connection.sendall(json.dumps(request).encode() + b"\n")
            job = int(replies.readline())
        except (KeyError, OSError, ValueError):
            return None

        def pass_on(number: int, _: object) -> None:
            with suppress(ProcessLookupError):
                os.kill(job, number)

        # The job is in our process group, so a terminal's Ctrl-C reaches it directly.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, pass_on)
        status = int(replies.readline() or 1)
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    if (exit_status := run_in_server(sys.argv[1:])) is None:
        os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
    sys.exit(exit_status)
