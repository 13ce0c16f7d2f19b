#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Prints xgather estimate's bytes on the busiest link, as a multiple of the lab's."""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Sequence

from programs import XGATHER, lookup_command, measure, run

# The lab's switch and the lookup's options, for the settings that the lab can run.
SETTINGS: dict[str, tuple[str, list[str]]] = {
    "per-row": ("bridge", ["--per-row"]), "host-cache": ("bridge", []), "switch": ("full", [])}
RATE = "100mbit"


def compare(bags: str, hosts: int, dim: int, options: Sequence[object] = (),
            fabric: Sequence[object] = ()) -> dict[str, float]:
    """Both lists go to the estimate, the first also to the lookup, and the second to the lab."""
    fabric = ["--cache-lines", 1 << 18, *fabric]
    with tempfile.TemporaryDirectory() as directory:
        table, none = Path(directory, "table.npy"), Path(directory, "none")
        rows = max(map(int, Path(bags).read_text().split())) + 1
        run(XGATHER, "generate", "--table", table, "--rows", rows, "--dim", dim)
        none.touch()
        answer = json.loads(run(XGATHER, "estimate", "--table", table, "--bags", bags, "--hosts",
                                hosts, "--rate", RATE, "--channels", 1, "--cores", os.cpu_count(),
                                *options, *fabric, "--json"))
        ratios = {}
        for row in answer["settings"]:
            if row["setting"] not in SETTINGS:
                continue
            switch, more = SETTINGS[row["setting"]]
            # With offloads, the lab would count one set of headers for many frames.
            lab = [*fabric, "--switch", switch, "--offload", "off", "--nominal-rate", RATE]
            out = Path(directory, "sums.npy")
            whole, idle = (measure(hosts, lab, lookup_command(table, file, out, *options, *more))
                           for file in (bags, none))
            # The run with no bags has only the job's start and end, and the loading of the table.
            ratios[row["setting"]] = row["busiest_link_bytes"] / max(
                link[way] - idle_link[way] for link, idle_link in zip(whole["links"], idle["links"])
                for way in ("tx_bytes", "rx_bytes"))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bags", nargs="+")
    parser.add_argument("--hosts", type=int, default=16)
    parser.add_argument("--dim", type=int, default=64)
    parser.add_argument("--batch", type=int, default=128)
    args = parser.parse_args()
    for bags in args.bags:
        ratios = compare(bags, args.hosts, args.dim, ["--batch", args.batch])
        print(Path(bags).stem, *(f"{name} {ratio:.2f}" for name, ratio in ratios.items()), sep="\t")


if __name__ == "__main__":
    main()
