#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Run as every rank of a lab: exchanges a checked TCP stream with every other rank."""

import os
import random
import socket
import threading
import time

RANK = int(os.environ["RANK"])
PEERS = [rank for rank in range(int(os.environ["WORLD_SIZE"])) if rank != RANK]
PORT = 5001
STREAM_BYTES = 100_000


def stream_of(rank: int) -> bytes:
    return random.Random(rank).randbytes(STREAM_BYTES)


def serve(server: socket.socket) -> None:
    for _ in PEERS:
        with server.accept()[0] as client:
            client.sendall(stream_of(RANK))


def fetch(peer: int) -> bytes:
    while True:
        try:
            with socket.create_connection((f"10.0.0.{peer + 1}", PORT)) as server:
                return server.makefile("rb").read(STREAM_BYTES)
        except ConnectionRefusedError:
            time.sleep(0.02)


socket.setdefaulttimeout(30)
threading.Thread(target=serve, args=(socket.create_server(("", PORT)),)).start()
for other in PEERS:
    assert fetch(other) == stream_of(other), f"the stream from rank {other} differs"
