// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "arena.h"

#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* A smaller range holds few whole huge pages, if any. */
#define HUGE_PAGES_FROM (4 << 20)

void *arena_take(struct arena *arena, size_t count, size_t size)
{
	char *start = arena->memory ? arena->memory + arena->used : NULL;

	/* The gap lets AddressSanitizer see an overrun. */
	arena->used += roundup(count * size, CACHE_LINE) + CACHE_LINE;
	if (start)
		ASAN_UNPOISON_MEMORY_REGION(start, count * size);
	return start;
}

static void advise(char *start, size_t bytes, int advice)
{
	size_t page = getpagesize(), skipped = -(uintptr_t)start % page;

	if (bytes >= skipped + page)
		madvise(start + skipped, (bytes - skipped) / page * page, advice);
}

void arena_prepare(void *start, size_t bytes)
{
	advise(start, bytes, bytes < HUGE_PAGES_FROM ? MADV_POPULATE_WRITE : MADV_HUGEPAGE);
}

void arena_release(void *start, size_t bytes)
{
	advise(start, bytes, MADV_DONTNEED);
}

int arena_map(struct arena *arena)
{
	void *memory =
		mmap(NULL, arena->used, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return -ENOMEM;
	*arena = (struct arena){ .memory = memory, .size = arena->used };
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
