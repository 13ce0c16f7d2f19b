# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Counts the cases in run_kselftest.sh's output, which itself succeeds whatever they did.
# Only a user who is not root may skip any.

function count(line, name) {
	if (line ~ /^ok / && toupper(line) !~ /# *SKIP/) {
		passed++
	} else if (line ~ /^ok / && !root) {
		skipped++
	} else {
		failed++
		print "FAILED: " name line
	}
}

/^# selftests: / {
	program = $3 " " $4 ": "
	cases = 0
	failed_before = failed
}

/^# (not )?ok [0-9]/ {
	cases++
	count(substr($0, 3), program)
}

# A program's own result counts when its cases don't account for it.
/^(not )?ok [0-9]/ && (!cases || (/^not |# SKIP/ && failed == failed_before)) {
	count($0, "")
}

END {
	if (skipped)
		print skipped " skipped: run as root to include them"
	print passed + 0 " passed, " failed + 0 " failed"
	exit failed || !passed
}
