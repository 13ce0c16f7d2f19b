# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Programs that tests run, linked as a user's would be.

$(O)/resave: $(O)/selftests/clients/resave.o $(O)/libxgather.a
	$(LINK)

test-programs: $(O)/resave
SANITIZED_SCRIPTS += netns/save_test.py
