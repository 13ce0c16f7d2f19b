# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""tcp_flow.py ALGORITHM FILE COMMAND...: runs a rank, beside a TCP flow from host 1 to host 0.

Host 0 writes to FILE the bytes a second that arrived in the middle half of the run.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

ADDRESS = "10.0.0.1", 5001
CHUNK = 1 << 16
TCP_CONGESTION = 13  # which Debian's mypy does not know


def send(algorithm: str) -> None:
    with socket.socket() as flow, contextlib.suppress(ConnectionError):
        flow.setsockopt(socket.IPPROTO_TCP, TCP_CONGESTION, algorithm.encode())
        while flow.connect_ex(ADDRESS):
            time.sleep(0.01)
        while True:
            flow.sendall(bytes(CHUNK))


def receive(arrivals: list[tuple[float, int]]) -> None:
    with socket.create_server(ADDRESS) as server, server.accept()[0] as flow:
        while data := flow.recv(CHUNK):
            arrivals.append((time.monotonic(), len(data)))


def main() -> None:
    algorithm, path, *command = sys.argv[1:]
    rank = int(os.environ["RANK"])
    arrivals: list[tuple[float, int]] = []
    if rank == 0:
        threading.Thread(target=receive, args=(arrivals,), daemon=True).start()
    if rank == 1:
        threading.Thread(target=send, args=(algorithm,), daemon=True).start()
    start = time.monotonic()
    subprocess.run(command, check=True)
    quarter = (time.monotonic() - start) / 4
    if rank == 0:
        total = sum(count for at, count in arrivals if quarter <= at - start < 3 * quarter)
        Path(path).write_text(str(total / (2 * quarter)))


if __name__ == "__main__":
    main()
