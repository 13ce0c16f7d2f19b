# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

$(DEPS)/prometheus/promtool:
	$(call short,FETCH,$(@D))selftests/tools/fetch.sh prometheus $(@D)

test-programs: $(DEPS)/prometheus/promtool

SANITIZED_SCRIPTS += netns/doctor_test.sh netns/estimate_test.py netns/monitor_test.py
