#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# try-installed.sh PREFIX
# As root, in an empty directory: runs a lookup and the README's example with the installed files alone.
set -euo pipefail

[ "$(command -v xgather)" = "$1/bin/xgather" ]
xgather generate --table table.npy --bags bags.txt --rows 2000 --count 2000
xgather lookup --table table.npy --bags bags.txt --precision fixed --out alone.npy
xgather lab run --topology star:3 -- \
	xgather lookup --table table.npy --bags bags.txt --precision fixed --out sums.npy --json |
	grep '"accelerated":true'
cmp alone.npy sums.npy

awk '/^```/ && inside { exit } inside; /^```c$/ { inside = 1 }' "$1/share/doc/xgather/README.md" >example.c
# shellcheck disable=SC2046 # each flag is a word
{
	cc -Wall -Werror -o example example.c $(pkg-config --cflags --libs xgather)
	cc -o example-static example.c \
		$(pkg-config --static --cflags --libs xgather | sed 's/-lxgather/-l:libxgather.a/')
}
[ "$(./example-static)" = 42 ]
[ "$(xgather lab run --topology star:3 -- ./example | xargs)" = "42 42 42" ]
