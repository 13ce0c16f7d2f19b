#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""A second client, made of scapy and docs/protocol.md, against a switch attached to veth ports."""

import contextlib
import json
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

from scapy.fields import (ByteField, FieldListField, IntField, LEIntField, LELongField,
                          LEShortField, ShortField)
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.packet import Packet

import ktap
from programs import BUILD, XGATHER, run

RANKS, JOB_KEY, UDP_PORT, NONCE, TABLE = 3, 0x8123, 4792, 0xFEEDFACE12345678, 2
GET_REDUCE, RESPONSE, ACK, ETH_P_IP = 0xC0, 0xC1, 2, 0x0800
FLOATS = 4


class Header(Packet):
    fields_desc = [ByteField("opcode", 0), ByteField("reserved", 0), ShortField("pkey", JOB_KEY),
                   IntField("destination", 0), IntField("psn", 0), ByteField("version", 3),
                   ByteField("flags", 0), LEShortField("source", 0), LELongField("nonce", NONCE)]

    def post_build(self, pkt, pay):
        a = b = 0
        for word, in struct.iter_unpack("<I", pkt + pay):
            a += word
            b += a
        return pkt + pay + struct.pack("<II", fold(b), fold(a + fold(b)) ^ 0xFFFFFFFF)


class RequestHead(Packet):
    fields_desc = [LEShortField("generation", 600), LEShortField("reserved", 0)]


class Section(Packet):
    fields_desc = [LELongField("key", 0), LEIntField("base", 0), LEIntField("stride", RANKS),
                   LEShortField("table", TABLE), LEShortField("segment", 0),
                   LEShortField("item_count", 1), ByteField("item_bytes", 4), ByteField("words", 0),
                   LEIntField("item", 0)]


class Record(Packet):
    fields_desc = [LELongField("proof", 0), LEShortField("slot", 0), LEShortField("generation", 0),
                   ByteField("count", 0), ByteField("words", 0), ByteField("flags", 0),
                   ByteField("kind_and_fill", 0),
                   FieldListField("lanes", [], LEIntField("lane", 0))]


def fold(x):
    while x >> 32:
        x = (x >> 32) + x % 2**32
    return x


def mix(x):
    x %= 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


KEY = mix(NONCE + mix(TABLE << 16))


def address(row):
    return (mix(TABLE) + row) % 2**32


def frame(source, destination, message):
    message.source, message.destination = source, destination
    return bytes(Ether(src=f"02:00:00:00:00:0{source}", dst=f"02:00:00:00:00:0{destination}") /
                 IP(src=f"10.0.0.{source + 1}", dst=f"10.0.0.{destination + 1}") /
                 UDP(sport=UDP_PORT, dport=UDP_PORT) / message)


def request(rank, row, sequence, slot, total, fill=0):
    section = Section(key=KEY, base=address(row % RANKS),
                      item=row // RANKS << 20 | fill << 17 | total << 10 | slot)
    return frame(rank, row % RANKS,
                 Header(opcode=GET_REDUCE, psn=sequence) / RequestHead() / section)


def response(owner, rank, *records):
    return frame(owner, rank, Header(opcode=RESPONSE) / b"".join(map(bytes, records)))


def vector(rows, slot, values, fill=0):
    record = Record(proof=sum(mix(KEY + address(row)) for row in rows) % 2**64, slot=slot,
                    generation=600, count=len(rows), words=len(values) // 2, flags=FLOATS,
                    kind_and_fill=fill << 4,
                    lanes=[struct.unpack("<I", struct.pack("<f", value))[0] for value in values])
    return record / struct.pack("<I", address(rows[0])) if fill else record


def ack(owner, sequence):
    return Record(proof=sequence, slot=owner, kind_and_fill=ACK)


def make_host(rank):
    run("ip", "link", "add", f"p{rank}", "up", "type", "veth", "peer", f"h{rank}")
    run("ip", "link", "set", f"h{rank}", "up")
    run("ethtool", "-K", f"h{rank}", "gro", "on")
    host = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    host.bind((f"h{rank}", ETH_P_IP))
    host.settimeout(10)
    return host


@contextlib.contextmanager
def running_switch():
    Path("fabric.ini").write_text("\n".join([
        "[switch top]\ncache_lines = 1024", *(f"port = p{rank} h{rank}" for rank in range(RANKS)),
        *(f"[host h{rank}]\naddress = 10.0.0.{rank + 1}" for rank in range(RANKS)),
        f"[job job]\nkey = {JOB_KEY}\nhosts = h0 h1 h2\n"]))
    command = [BUILD / "xgatherd", "--config", "fabric.ini", "--run-dir", "."]
    with subprocess.Popen(command) as daemon:
        try:
            while not Path("top.sock").exists():
                assert daemon.poll() is None
                time.sleep(0.02)
            yield
        finally:
            daemon.terminate()


def show(topic):
    return json.loads(run(XGATHER, "show", topic, "--json", "--run-dir", "."))


def test_merge_then_hit_then_flush():
    hosts = [make_host(rank) for rank in range(RANKS)]

    def expect(rank, expected):
        seen = hosts[rank].recv(4096)
        assert seen == expected, f"\nexpected {expected.hex()}\nseen     {seen.hex()}"

    with running_switch():
        # Rank 0 sums rows 4 and 5. The switch asks for each to come back on its own.
        for sequence, row in enumerate([4, 5]):
            hosts[0].send(request(0, row, sequence, slot=300, total=2))
            expect(row % RANKS, request(0, row, sequence, slot=300, total=2, fill=1))
        assert show("cache")["cache"][0]["pending"] == 2
        assert show("reduce")["reduce"][0]["open"] == 1
        hosts[1].send(response(1, 0, vector([4], 300, [5, -0.0], fill=1), ack(1, 0)))
        hosts[2].send(response(2, 0, vector([5], 300, [0.25, 7e-40], fill=1), ack(2, 1)))
        expect(0, response(2, 0, ack(1, 0), vector([4, 5], 300, [5.25, 7e-40]), ack(2, 1)))

        hosts[2].send(request(2, 4, 9, slot=1, total=1))
        expect(2, response(1, 2, vector([4], 1, [5, -0.0]), ack(1, 9)))
        total = show("stats")["total"]
        assert (total["vectors_merged"], total["cache_fills"], total["cache_hits"]) == (1, 2, 1)
        assert [port["tx_frames"] for port in show("ports")["ports"]] == [1, 1, 2]
        assert show("cache")["cache"][0]["valid"] == 2

        run(XGATHER, "flush", "--run-dir", ".")
        hosts[2].send(request(2, 4, 10, slot=2, total=1))
        expect(1, request(2, 4, 10, slot=2, total=1, fill=1))


if "XG_OWN_NETNS" not in os.environ:
    os.environ.update(XG_OWN_NETNS="1", PATH=os.environ["PATH"] + ":/usr/sbin")
    os.execvp("unshare", ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh",
                          sys.executable, *sys.argv])
ktap.run_tests(globals())
