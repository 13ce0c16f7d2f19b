#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# disturb.sh SWITCH ACTION COMMAND...
# Runs COMMAND as a rank. Rank 1 also runs the shell text ACTION, with the command's process id in
# $pid, once SWITCH has served a row, and fails if the command was over by then.
set -eu

switch=$1 action=$2
shift 2
[ "$RANK" = 1 ] || exec "$@"

PATH=$XG_BUILD:$PATH
"$@" &
pid=$!
until xgather show stats --switch "$switch" --json | grep -q '"cache_hits": *[1-9]'; do
	kill -0 "$pid"
	sleep 0.01
done
kill -0 "$pid"
eval "$action"
wait "$pid"
