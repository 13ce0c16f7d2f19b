#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The Wireshark dissector, on what rank 0 of a lab sends and receives."""

import json
from collections import Counter
from pathlib import Path

from scapy.layers.inet import IP, UDP
from scapy.utils import rdpcap, wrpcap

import ktap
from lookups import LOOKUP, random_bags, random_table, write_inputs
from programs import run, run_lab

DISSECTOR = Path(__file__).resolve().parents[2] / "userspace/tools/wireshark/xgather.lua"

# The last datagram, to the discard port, shows when dumpcap has written the rest.
CAPTURE = """
[ "$RANK" = 0 ] || exec "$@"
dumpcap -q -i eth0 -B 16 -P -w - >capture.pcap 2>dumpcap.log &
mark() {
    until grep -qa "$1" capture.pcap; do echo "$1" >/dev/udp/10.0.0.2/9; sleep 0.1; done
}
mark capture-begins
XGATHER_HOST_CACHE=0 XGATHER_STATS_FILE=stats.json "$@"
mark capture-ends
kill $!
"""


def capture(*options):
    write_inputs(random_table(500, 70), random_bags(300, 500))
    run_lab("star:3", options, ["timeout", 60, "bash", "-c", CAPTURE, "bash", *LOOKUP, "--json",
                                "--barrier"])
    return json.loads(Path("stats.json").read_text())


def values(*fields, path="capture.pcap", where="xgather"):
    """For each field, its values in all datagrams."""
    output = run("tshark", "-r", path, "-X", f"lua_script:{DISSECTOR}", "-Y", where, "-T", "json",
                 *(word for field in fields for word in ("-e", field)))
    layers = [packet["_source"]["layers"] for packet in json.loads(output)]
    return [[value for layer in layers for value in layer.get(field, [])] for field in fields]


def assert_matches(stats):
    sources, opcodes, errors = values("xgather.source", "xgather.opcode", "_ws.expert.message")
    assert not errors, Counter(errors)
    assert sources.count("0") == stats["frames_out"], (Counter(sources), stats)
    assert {"0xc0", "0xc1", "0xd0", "0xd2", "0xe2", "0xe3"} <= set(opcodes), set(opcodes)
    addresses, = values("xgather.item.address", where="xgather.source == 0")
    assert len(addresses) >= stats["remote_rows"] > 0
    # Table 0 starts at address 0, and has two segments a row.
    assert {int(address) // 2 % 3 for address in addresses} == {1, 2}
    counts, words, floats, merging, arrived = values(
        "xgather.record.count", "xgather.record.words", "xgather.record.floats",
        "xgather.trace.merging", "xgather.arrival.count", where="xgather.destination == 0")
    assert sum(map(int, counts)) >= stats["remote_rows"]
    assert set(words) == {"0", "3", "32"} and set(merging) == {"1"}
    assert [flag == "1" for flag in floats] == [count != "0" for count in words]
    # The switch has added the other two ranks' arrivals.
    assert "2" in arrived, arrived


def test_frames_that_offloads_joined():
    assert_matches(capture())
    assert values("frame.number", where="count(xgather.opcode) > 1")[0]


def test_the_direct_route():
    stats = capture("--switch", "bridge")
    asked, pieces, errors = values("xgather.ask.serial", "xgather.ask.piece_count",
                                   "_ws.expert.message", where="xgather.source == 0")
    answered, = values("xgather.answer.serial", where="xgather.destination == 0")
    assert stats["remote_rows"] > 0 and not errors, (stats, errors)
    assert set(asked) == set(answered) and set(pieces) == {"1"}, (asked, answered, pieces)


def test_wire_frames_and_damaged_ones():
    assert_matches(capture("--offload", "off", "--nominal-rate", "none"))
    # One that rank 0 sent, since GRO may have joined those that it received.
    request = next(packet for packet in rdpcap("capture.pcap")
                   if UDP in packet and packet.load[0] == 0xc0 and len(packet.load) > 60
                   and packet[IP].src == "10.0.0.1")
    loads = [request.load[:40] + bytes([request.load[40] ^ 1]) + request.load[41:],
             request.load[:-4], request.load[:10], b"\xc2" + request.load[1:]]
    del request[UDP].len, request[IP].len
    damaged = [request.copy() for _ in loads]
    for packet, load in zip(damaged, loads):
        packet.load = load
    wrpcap("damaged.pcap", damaged)
    found = [values("frame.number", path="damaged.pcap", where=where)[0]
             for where in ("xgather.bad_seal", "xgather.malformed", "_ws.lua.error")]
    assert found == [["1", "2", "4"], ["2", "3", "4"], []], found


ktap.run_tests(globals())
