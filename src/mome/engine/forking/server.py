"""Imports the libraries once, and then forks a process for each job that a client asks for.

A job gets its client's streams, folder and variables. It is killed if its client dies.
"""

import gc
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from mome.engine.forking import ADDRESS

_LIBRARIES = (
    *("torch", "torch.utils.tensorboard", "llvmlite.binding", "PIL.Image", "pydantic.main"),
    *("filelock", "psutil", "ruamel.yaml", "safetensors.torch"),
)
_STOPS = (signal.SIGINT, signal.SIGTERM)


class Request(NamedTuple):
    arguments: list[str]
    folder: str
    variables: dict[str, str]
    streams: list[int]


@contextmanager
def serving(variables: Mapping[str, str], modules: Sequence[str] = ()) -> Iterator[None]:
    """Offer a server to the commands that start in the block, if this system can run one.

    It imports `modules` besides the usual libraries, which all read `variables` as they load.
    """
    # Only we may enter the folder. macOS's own libraries do not survive a fork.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        address = os.path.join(folder, "jobs")  # noqa: PTH118
        if sys.platform != "linux" or len(os.fsencode(address)) > 100:  # A socket's path is short.
            yield
            return
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-P", "-m", __name__, str(listener.fileno()), *modules]
        options = {"pass_fds": [listener.fileno()], "env": {**os.environ, **variables}}
        with subprocess.Popen(command, stdin=subprocess.PIPE, **options):  # type: ignore[call-overload]
            listener.close()
            os.environ[ADDRESS] = address
            try:
                yield
            finally:
                del os.environ[ADDRESS]


def _installed() -> list[int]:
    files = (Path(str(sys.modules[name].__file__)) for name in _LIBRARIES)
    return [file.stat().st_ctime_ns for file in files]


@cache
def _import_libraries() -> list[int]:
    gc.disable()
    for name in (*_LIBRARIES, *sys.argv[2:]):
        import_module(name)
    gc.freeze()  # A collection in a job would otherwise copy every page that holds an object.
    gc.enable()
    return _installed()


def _receive(connection: socket.socket) -> Request:
    _, streams, _, _ = socket.recv_fds(connection, 1, 3)
    with connection.makefile() as lines:
        arguments, folder, variables = json.loads(lines.readline())
    return Request(arguments, folder, variables, streams)


def _serve(listener: socket.socket) -> Request | None:
    """Return a request in each job's process. In the server, return once the build has ended."""
    clients: dict[int, socket.socket] = {}
    ended, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    build = [sys.stdin]  # The engine's end of this pipe closes when it exits or is killed.
    while build or clients:
        ready = select.select([listener, ended, *build, *clients.values()], [], [])[0]
        build = [pipe for pipe in build if pipe not in ready]
        if ended in ready:
            ended.recv(4096)
        for job, connection in list(clients.items()):
            if connection in ready:  # A client says nothing more, so it has died.
                os.kill(job, signal.SIGKILL)
            done, status = os.waitpid(job, 0 if connection in ready else os.WNOHANG)
            if done:
                with clients.pop(job), suppress(OSError):
                    connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(status))
        if listener not in ready:
            continue
        connection = listener.accept()[0]
        try:
            request = _receive(connection)
            # After an upgrade, the job's key names other versions than those that are loaded here.
            job = os.fork() if _import_libraries() == _installed() else -1
        except (ImportError, OSError, ValueError):
            connection.close()
            continue
        if job == 0:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (listener, ended, wake, connection, *clients.values()):
                inherited.close()
            return request
        for stream in request.streams:
            os.close(stream)
        if job < 0:
            connection.close()
            continue
        clients[job] = connection
        with suppress(OSError):
            connection.sendall(b"%d\n" % job)
    return None


def _become(request: Request) -> None:
    """Give this process the state in which `python SCRIPT` would have started."""
    for number, stream in enumerate(request.streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(request.folder)
    os.environ.clear()
    os.environ.update(request.variables)
    tempfile.tempdir = None
    sys.argv = request.arguments
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    for name in [name for name in sys.modules if name.partition(".")[0] == "mome"]:
        del sys.modules[name]
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].default_generator.seed()


def _run(script: Path) -> None:
    """Run a script as the main module, which multiprocessing knows under a second name."""
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
    main.__file__ = str(script)
    exec(compile(script.read_bytes(), script, "exec"), vars(main))


if __name__ == "__main__":
    # The server outlasts a stop, so that its jobs can save their checkpoints and be waited for.
    _handlers = {number: signal.signal(number, signal.SIG_IGN) for number in _STOPS}
    if _request := _serve(socket.socket(fileno=int(sys.argv[1]))):
        _become(_request)
        for _number, _handler in _handlers.items():
            signal.signal(_number, _handler)
        _run(Path(sys.argv[0]).absolute())
