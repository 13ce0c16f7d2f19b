#!/usr/bin/python3
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
"""Follows docs/deployment.md, block by block, with a namespace for each box."""

import contextlib
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np

import ktap
from oracle import Oracle, read_bags
from programs import BUILD, run

SOURCE = Path(__file__).resolve().parents[2]
GUIDE = (SOURCE / "docs/deployment.md").read_text()

# Each box has its own files under its name, and the unit's daemon is a child of the test.
STAND_INS = r"""
export XGATHER_RUN_DIR=$HOSTNAME/run XGATHER_FABRIC=$HOSTNAME/etc/xgather/fabric.ini
mkdir -p "$HOSTNAME/etc/default"
systemctl() {
    if [ "$1" = disable ]; then
        kill "$(cat "$HOSTNAME/pid")"
        while [ -e "$XGATHER_RUN_DIR/$HOSTNAME.sock" ]; do sleep 0.05; done
        return
    fi
    [ ! -e "$HOSTNAME/etc/default/xgatherd" ] || . "$HOSTNAME/etc/default/xgatherd"
    xgatherd --config "$XGATHER_FABRIC" $XGATHERD_OPTIONS >"$HOSTNAME/log" 2>&1 &
    echo $! >"$HOSTNAME/pid"
    until xgather show jobs >/dev/null 2>&1; do kill -0 $!; sleep 0.05; done
}
"""


def namespace(box):
    return f"xgtest-{os.getpid()}-{box}"


def remove(box):
    for pid in run("ip", "netns", "pids", namespace(box)).split():
        os.kill(int(pid), 9)
    run("ip", "netns", "delete", namespace(box))


def run_block(block, boxes):
    """Run it on all of its boxes at once, and return what they print."""
    names = re.match(r"# On (.*)", block)[1]
    names = {"every host": [box for box in boxes if box[0] == "h"],
             "every switch": [box for box in boxes if box[0] != "h"]}.get(names, names.split())
    shells = [subprocess.Popen(
        ["ip", "netns", "exec", namespace(box), "timeout", "60", "bash", "-ec",
         STAND_INS + block.replace("/etc/", f"{box}/etc/")],
        env={**os.environ, "HOSTNAME": box, "PATH": f"{BUILD}:{os.environ['PATH']}"},
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) for box in names]
    output = "".join(shell.communicate()[0] for shell in shells)
    assert not any(shell.returncode for shell in shells), (block, output)
    return output


def follow(section, cables):
    sections = {part.split("\n")[0]: part for part in GUIDE.split("\n## ")}
    blocks = re.findall(r"```sh\n(.*?)```", sections[section] + sections["Checking"], re.DOTALL)
    boxes = sorted({box for cable in cables for box in cable[::2]})
    with contextlib.ExitStack() as stack:
        for box in boxes:
            run("ip", "netns", "add", namespace(box))
            stack.callback(remove, box)
        # With equal indexes at its ends, a veth's carrier would come a second late.
        for index, (near, near_name, far, far_name) in enumerate(cables):
            run("ip", "link", "add", near_name, "netns", namespace(near), "index", 100 + index,
                "type", "veth", "peer", far_name, "netns", namespace(far), "index", 200 + index)
        output = "".join(run_block(block, boxes) for block in blocks)
        assert not any("xdp" in run("ip", "-n", namespace(box), "link") for box in boxes)
    found = json.loads(re.search(r"^\{.*", output, re.MULTILINE)[0])["acceleration"]
    assert found["accelerated"] and found["cached"] == found["merged"] == found["peers"], found
    Oracle(np.load("table.npy"), *read_bags("bags.txt"), "sum", "auto").check(np.load("sums.npy"))


def test_one_switch():
    follow("One switch", [("sw0", f"eth{n + 1}", f"h{n}", "eth0") for n in range(2)])


def test_fat_tree():
    hosts = [(f"leaf{n // 2}", f"eth{n % 2 + 1}", f"h{n}", "eth0") for n in range(4)]
    spines = [(f"leaf{leaf}", f"eth{spine + 3}", f"spine{spine}", f"eth{leaf + 1}")
              for leaf in range(2) for spine in range(2)]
    follow("A fat tree", hosts + spines)


ktap.run_tests(globals())
