# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""The gain that bytes alone predict, for more hosts than the lab can time.

xgather's bytes are those of xgather estimate, and the peer's those of its planner.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import harness
import planner
from harness import Table, format_number
from programs import XGATHER, run
from workloads import GENERATED, bags_of, inputs_of

HOSTS = 4, 8, 16, 32, 64, 128, 256

# By hosts and contender: bytes on the busiest link, for each of a host's bags.
Samples = dict[str, dict[str, float]]


def collect(args: argparse.Namespace, scratch: Path) -> Samples:
    (_, ids, offsets), = bags_of(GENERATED)
    (scratch / "bags").write_text("".join(" ".join(map(str, bag)) + "\n"
                                          for bag in np.split(ids, offsets[1:-1])))
    samples = {}
    for hosts in HOSTS:
        answer = json.loads(run(XGATHER, "estimate", "--bags", scratch / "bags", "--hosts", hosts,
                                "--layout", "rows,switched", "--json"))
        switched = answer["settings"][-1]["busiest_link_bytes"] * hosts / answer["bags"]
        peer = planner.plans(inputs_of(GENERATED._replace(hosts=hosts)))[0]
        samples[str(hosts)] = {"switched": switched, "mpi": peer.link_bytes}
    return samples


def tables(samples: Samples) -> list[Table]:
    return [[["Hosts", *samples[str(HOSTS[0])]],
             *([hosts, *map(format_number, row.values())] for hosts, row in samples.items())]]


if __name__ == "__main__":
    harness.main(harness.new_parser(__doc__).parse_args(), collect, tables)
