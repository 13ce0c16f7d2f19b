# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Run as both ranks of a lab: rank 1 writes to flows.json where and when many flows arrived."""

import json
import os
import socket
import struct
import subprocess
import time
from pathlib import Path

FLOWS, FRAMES, PORT = 64, 3, 5000
TIME = struct.Struct("d")


def flow_socket(flow: int, peer: str) -> socket.socket:
    sock = socket.socket(type=socket.SOCK_DGRAM)
    sock.settimeout(60)
    sock.bind(("", PORT + flow))
    sock.connect((peer, PORT + flow))
    return sock


def send() -> None:
    while not Path("ready").exists():
        time.sleep(0.002)
    for sock in [flow_socket(flow, "10.0.0.2") for flow in range(FLOWS)] * FRAMES:
        sock.send(TIME.pack(time.monotonic()))
        sock.recv(1)


def frames_by_queue() -> list[int]:
    text = subprocess.check_output(["ethtool", "-S", "eth0"], text=True)
    return [int(line.split()[1]) for line in text.splitlines() if "_xdp_packets:" in line]


def receive() -> None:
    """Each flow has a connected socket, since only those learn which CPU received a frame."""
    places: list[set[tuple[int, int]]] = [set() for _ in range(FLOWS)]
    seconds: list[list[float]] = [[] for _ in range(FLOWS)]
    sockets = [flow_socket(flow, "10.0.0.1") for flow in range(FLOWS)]
    before = frames_by_queue()
    Path("ready").touch()
    for flow, sock in [*enumerate(sockets)] * FRAMES:
        sent, = TIME.unpack(sock.recv(TIME.size))
        seconds[flow].append(time.monotonic() - sent)
        after = frames_by_queue()
        queue, = (queue for queue, count in enumerate(after) if count != before[queue])
        places[flow].add((queue, sock.getsockopt(socket.SOL_SOCKET, socket.SO_INCOMING_CPU)))
        before = after
        sock.send(b".")
    Path("flows.json").write_text(json.dumps([{"places": list(some), "least_seconds": min(times)}
                                              for some, times in zip(places, seconds)]))


if __name__ == "__main__":
    receive() if int(os.environ["RANK"]) else send()
