# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# shellcheck shell=bash
# Shell tests source this, define functions named test_*, and end with `run_tests "$@"`.
# Each case runs under `set -e` in a subshell, in an empty directory of its own.

XG_SOURCE=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
XG_BUILD=$(realpath -m "${XG_BUILD:-$XG_SOURCE/build}")
XG_DEPS=$(realpath -m "${XG_DEPS:-$XG_SOURCE/.deps}")
PATH=$XG_BUILD:$PATH:/usr/sbin:/sbin
export XG_SOURCE XG_BUILD XG_DEPS PATH
SLOW_SECONDS=5

# shellcheck source=/dev/null
source "$XG_DEPS/kselftest/kselftest/ktap_helpers.sh"

require_root() {
	if ((EUID)); then
		ktap_skip_all "needs root"
		exit "$KSFT_SKIP"
	fi
}

fail() {
	echo "$*" >&2
	exit "$KSFT_FAIL"
}

# assert_eq EXPECTED ACTUAL [WHAT]
assert_eq() {
	[ "$1" = "$2" ] || fail "${3:-value}: expected '$1', got '$2'"
}

# assert_match REGEX TEXT
assert_match() {
	grep -qE -- "$1" <<<"$2" || fail "expected /$1/ in: $2"
}

# assert_json FILE JQ_CONDITION
assert_json() {
	[ "$(jq "$2" "$1")" = true ] || fail "expected $2 of: $(jq -c . "$1")"
}

# assert_error REGEX COMMAND...: it must fail, without crashing, and give the cause just once.
assert_error() {
	local pattern=$1 message status=0

	shift
	message=$("$@" 2>&1 >/dev/null) || status=$?
	((status > 0 && status < 124)) || fail "$* ended with status $status: $message"
	[ "$(grep -cE -- "$pattern" <<<"$message")" = 1 ] ||
		fail "$*: expected /$pattern/ once in: $message"
}

# wait_until SECONDS COMMAND...
wait_until() {
	local deadline=$((SECONDS + $1))

	shift
	until "$@"; do
		((SECONDS <= deadline)) || fail "gave up waiting for: $*"
		sleep 0.05
	done
}

# defer COMMAND...: runs it when the case ends, the latest first.
defer() {
	deferred=("$(printf '%q ' "$@")" "${deferred[@]}")
}

# make_netns VARIABLE: makes a namespace that ends with the case, and stores its name.
make_netns() {
	printf -v "$1" 'xgtest-%s-%s' "$BASHPID" "$RANDOM"
	ip netns add "${!1}"
	defer ip netns delete "${!1}"
	ip -n "${!1}" link set lo up
}

run_deferred() {
	local command

	for command in "${deferred[@]}"; do
		eval "$command" 2>/dev/null || true
	done
}

run_case() (
	deferred=()
	trap run_deferred EXIT
	trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
	set -eEu -o pipefail
	directory=$(mktemp -d)
	defer rm -rf "$directory"
	cd "$directory"
	"$1"
)

list_cases() {
	sed -n 's/^\(test_[a-zA-Z0-9_]*\)().*/\1/p' "$0"
}

# run_tests [CASE...]: by default all of them, in the order of their definition.
run_tests() {
	local cases=("$@") name log status started

	if [ $# -eq 0 ]; then
		mapfile -t cases < <(list_cases)
	fi
	# Where its status is tested, a case would run with `set -e` silently off.
	set +e
	log=$(mktemp)
	ktap_print_header
	ktap_set_plan ${#cases[@]}
	for name in "${cases[@]}"; do
		started=$SECONDS
		run_case "$name" >"$log" 2>&1
		status=$?
		((SECONDS - started < SLOW_SECONDS)) || ktap_print_msg "${name#test_} took $((SECONDS - started)) s"
		if ((status == 0)); then
			ktap_test_pass "${name#test_}"
		else
			sed 's/^/# /' "$log"
			ktap_test_fail "${name#test_}"
		fi
	done
	rm -f "$log"
	ktap_finished
}
