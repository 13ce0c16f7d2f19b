/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Memory that is taken piece by piece and given back all at once. Zeros are an empty arena. */
#ifndef XG_BUMP_ARENA_H
#define XG_BUMP_ARENA_H

#include <stdbool.h>
#include <stddef.h>

struct bump_arena {
	struct arena_block *blocks;
	struct arena_block *spare;
	char *next;
	size_t room;
	size_t taken; /* since it was last emptied */
};

/* Returns NULL if there is no memory. The memory is not cleared. */
void *bump_take(struct bump_arena *arena, size_t count, size_t size);
void *bump_take_zeros(struct bump_arena *arena, size_t count, size_t size);
/* Gives an empty arena this much memory, if it can be had, and takes its page faults now. */
void bump_prepare(struct bump_arena *arena, size_t bytes);
/* Keeps a modest amount of the memory, so that the next use takes no page faults. */
void bump_empty(struct bump_arena *arena);
void bump_free(struct bump_arena *arena);

#endif
