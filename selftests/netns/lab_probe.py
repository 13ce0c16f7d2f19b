#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Run as every rank of a lab: sends numbered datagrams, and writes what came to RANK.json."""

import argparse
import itertools
import json
import os
import pathlib
import socket
import struct
import threading
import time

RANK = int(os.environ["RANK"])
WORLD_SIZE = int(os.environ["WORLD_SIZE"])
XGATHER_PORT, OTHER_PORT = 4792, 5000
SO_RCVBUFFORCE = 33
OPCODE_PING = 0xD4
BODY = struct.Struct("<II1432x")  # fills a frame of MTU 1500
BODY_OFFSET = 24
QUIET_SECONDS = 0.25


def fold(total: int) -> int:
    total = (total & 0xFFFFFFFF) + (total >> 32)
    return (total + (total >> 32)) & 0xFFFFFFFF


def datagram(source: int, destination: int, number: int) -> bytes:
    """A checksummed frame that a switch redirects in XDP, if it is sent to the job's port."""
    data = struct.pack(">BxHII", OPCODE_PING, 1, destination, 0)
    data += struct.pack("<BxHQ", 3, source, 1) + BODY.pack(source, number)
    running = list(itertools.accumulate(memoryview(data).cast("I")))
    weighted = fold(sum(running))
    return data + struct.pack("<II", weighted, fold(running[-1] + weighted) ^ 0xFFFFFFFF)


def all_reached(stage: str) -> bool:
    return all(os.path.exists(f"{stage}.{rank}") for rank in range(WORLD_SIZE))


def send(sock: socket.socket, port: int, frames: list[tuple[int, bytes]]) -> None:
    for index, (destination, data) in enumerate(frames):
        sock.sendto(data, (f"10.0.0.{destination + 1}", port))
        # A veth's ring is short, and drops what overflows it.
        if index % 16 == 15:
            time.sleep(0.0005)
    pathlib.Path(f"sent.{RANK}").touch()


def receive(sock: socket.socket) -> list[tuple[float, bytes]]:
    arrivals = []
    sock.settimeout(QUIET_SECONDS)
    while True:
        finished = all_reached("sent")
        try:
            while True:
                data = sock.recv(2048)
                arrivals.append((time.monotonic(), data))
        except TimeoutError:
            if finished:
                return arrivals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["xgather", "other"])
    parser.add_argument("count", type=int, help="datagrams in each flow")
    parser.add_argument("flows", nargs="+", help="SOURCE:DESTINATION")
    args = parser.parse_args()
    port = XGATHER_PORT if args.kind == "xgather" else OTHER_PORT
    peers = [int(flow.split(":")[1]) for flow in args.flows if flow.startswith(f"{RANK}:")]
    frames = [(peer, datagram(RANK, peer, n)) for n in range(args.count) for peer in peers]

    inbox, outbox = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    inbox.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 64 << 20)
    # A switch checks the source port too. Of two sockets on a port, the more specific receives.
    for sock, address in (inbox, f"10.0.0.{RANK + 1}"), (outbox, ""):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind((address, port))
    pathlib.Path(f"ready.{RANK}").touch()
    while not all_reached("ready"):
        time.sleep(0.002)
    start = time.monotonic()
    threading.Thread(target=send, args=(outbox, port, frames)).start()
    arrivals = receive(inbox)

    intact = []
    for _, data in arrivals:
        source, number = BODY.unpack_from(data.ljust(BODY_OFFSET + BODY.size), BODY_OFFSET)
        if source < WORLD_SIZE and data == datagram(source, RANK, number):
            intact.append(number)
    pathlib.Path(f"{RANK}.json").write_text(json.dumps({
        "start": start,
        "end": arrivals[-1][0] if arrivals else 0,
        "numbers": intact,
        "damaged": len(arrivals) - len(intact),
    }))


if __name__ == "__main__":
    main()
