"""On PYTHONPATH, this makes every Python process note and refuse its use of the network."""

import os
import sys

_ALLOWED = os.environ.get("OFFLINE_ALLOWS", "").split()
_HOST = {
    "socket.connect": lambda _, address: address[0] if isinstance(address, tuple) else None,
    "socket.sendto": lambda _, address: address[0] if isinstance(address, tuple) else None,
    "socket.getaddrinfo": lambda host, *_: host,
    "socket.gethostbyname": lambda host: host,
}


def _note(line):
    with open(os.environ["OFFLINE_LOG"], "a", encoding="utf-8") as log:
        log.write(f"{line}\n")


def _audit(event, arguments):
    if event in _HOST and (host := _HOST[event](*arguments)) and host not in _ALLOWED:
        _note(f"{event} {host}")
        raise OSError("this test allows no network")


sys.addaudithook(_audit)
_note("watching")
