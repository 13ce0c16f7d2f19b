#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Prints xgather estimate's bytes on the busiest link, as a multiple of the lab's."""

import argparse
import json
import tempfile
from pathlib import Path

from programs import XGATHER, busiest_link, lookup_command, run, run_lab


def busiest(topology: str, options: list[object], command: list[object]) -> int:
    return busiest_link(run_lab(topology, options, command))


def compare(bags: str, topology: str, dim: int, batch: int, cache_lines: int,
            *flags: str) -> dict[str, float]:
    fabric: list[object] = ["--cache-lines", cache_lines, *flags]
    answer = json.loads(run(XGATHER, "estimate", "--bags", bags, "--topology", topology,
                            "--dim", dim, "--batch", batch, *fabric, "--json"))
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory, "table.npy")
        rows = max(map(int, Path(bags).read_text().split())) + 1
        run(XGATHER, "generate", "--table", table, "--rows", rows, "--dim", dim)
        lookup = lookup_command(table, bags, Path(directory, "sums.npy"), "--batch", batch)
        lookup = ["env", "XGATHER_HOST_CACHE=0", *lookup]
        # With offloads, the lab would count one set of headers for many frames.
        options = [*fabric, "--offload", "off", "--nominal-rate", "none"]
        measured = {
            "per-row": busiest(topology, [*options, "--switch", "bridge"], [*lookup, "--per-row"]),
            "no-switch": busiest(topology, [*options, "--switch", "bridge"], lookup),
            "switch": busiest(topology, options, lookup),
        }
    return {row["setting"]: row["busiest_link_bytes"] / measured[row["setting"]]
            for row in answer["settings"] if row["setting"] in measured}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bags", nargs="+")
    parser.add_argument("--topology", default="star:16")
    parser.add_argument("--dim", type=int, default=64)
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--cache-lines", type=int, default=65536)
    args = parser.parse_args()
    for bags in args.bags:
        ratios = compare(bags, args.topology, args.dim, args.batch, args.cache_lines)
        print(Path(bags).stem, *(f"{name} {ratio:.2f}" for name, ratio in ratios.items()), sep="\t")


if __name__ == "__main__":
    main()
