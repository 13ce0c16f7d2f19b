/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Scratch memory in one mapping. A page costs nothing until it is touched. */
#ifndef XG_SORT_ARENA_H
#define XG_SORT_ARENA_H

#include <stddef.h>

#define CACHE_LINE 64

/*
 * It is used in two passes. The first takes everything from an unmapped arena, which only adds up
 * the sizes. After arena_map(), the second takes the same again and gets real memory.
 */
struct arena {
	char *memory;
	size_t size;
	size_t used;
};

/* Zeroed, and aligned to a cache line. */
void *arena_take(struct arena *arena, size_t count, size_t size);

/* For memory that will all be used: it spares most of the page faults. */
void arena_prepare(void *start, size_t bytes);
/* Gives back the whole pages in a range that is no longer needed. */
void arena_release(void *start, size_t bytes);

int arena_map(struct arena *arena);
void arena_free(struct arena *arena);

#endif
