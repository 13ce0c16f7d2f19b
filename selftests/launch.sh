#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# launch.sh BUILD DEPS COLLECTION/TEST [ARGUMENT...]
# Runs one test in the environment that tests expect.
set -u

here=$(dirname "$(realpath "$0")")
export XG_BUILD=$1 XG_DEPS=$2
name=$3
shift 3
export PYTHONPATH=$here:$XG_DEPS/kselftest/kselftest PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1
# kselftest's runner preloads stdbuf, which ASan refuses to follow.
unset LD_PRELOAD MAKEFLAGS MAKELEVEL

if [[ $name == *-asan/* ]]; then
	name=${name/-asan/}
	XG_BUILD+=/asan
fi
if [[ $name == netns/* || $name == xdp/* ]] && ((EUID)); then
	echo "1..0 # SKIP needs root"
	exit 4
fi

# A test that expects a program to fail would take a sanitizer's abort for success, so reports go
# to files, and any file fails the test.
reports=$(mktemp -d)
trap 'rm -rf "$reports"' EXIT
chmod 1777 "$reports"
export ASAN_OPTIONS=log_path=$reports/report:handle_abort=1:allocator_may_return_null=1
export UBSAN_OPTIONS=log_path=$reports/report:abort_on_error=1:print_stacktrace=1

case $name in
*_fuzz) "$here/fuzz/run.sh" "$XG_BUILD/fuzz/selftests/$name" ;;
*_test) "$XG_BUILD/selftests/$name" "$@" ;;
*.sh) bash "$here/$name" "$@" ;;
*.py) "${XG_PYTHON:-/usr/bin/python3}" "$here/$name" "$@" ;;
esac
status=$?
if grep -rqE 'ERROR|runtime error' "$reports"; then
	cat "$reports"/*
	exit 1
fi
exit $status
