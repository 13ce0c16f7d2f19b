# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause

RANK_PROGRAMS := $(patsubst %.c,$(O)/%,$(wildcard selftests/netns/*_rank.c))

$(RANK_PROGRAMS): %: %.o $(O)/libxgather.a
	$(LINK)

$(O)/selftests/netns/layouts_rank: $(O)/userspace/lib/table/cells.o

test-programs: $(RANK_PROGRAMS)
SANITIZED_SCRIPTS += netns/collectives_test.py netns/layouts_test.py

# threads_test.py also runs its ranks under ThreadSanitizer.
ifndef SANITIZE
.PHONY: tsan-ranks
test-programs: tsan-ranks
tsan-ranks:
	+@$(SUBMAKE) O=$(O)/tsan SANITIZE=thread SKELETONS= \
		$(addprefix $(O)/tsan/selftests/netns/,threads_rank layouts_rank)
endif
