// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "arena.h"

#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/error.h"

/* Below this, rounding up to a huge page would be a large part of the whole. */
#define HUGE_PAGES_FROM (8 << 20)

void *arena_take(struct arena *arena, size_t count, size_t size)
{
	char *start = arena->memory ? arena->memory + arena->used : NULL;

	/* The gap lets AddressSanitizer see an overrun. */
	arena->used += roundup(count * size, CACHE_LINE) + CACHE_LINE;
	if (start)
		ASAN_UNPOISON_MEMORY_REGION(start, count * size);
	return start;
}

int arena_map(struct arena *arena)
{
	void *memory =
		mmap(NULL, arena->used, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return error_set(-ENOMEM, "out of memory for %zu MB of scratch space",
				 arena->used >> 20);
	*arena = (struct arena){ .memory = memory, .size = arena->used };
	if (arena->size >= HUGE_PAGES_FROM)
		madvise(memory, arena->size, MADV_HUGEPAGE);
	ASAN_POISON_MEMORY_REGION(memory, arena->size);
	return 0;
}

void arena_free(struct arena *arena)
{
	if (arena->memory) {
		ASAN_UNPOISON_MEMORY_REGION(arena->memory, arena->size);
		munmap(arena->memory, arena->size);
	}
	*arena = (struct arena){};
}
