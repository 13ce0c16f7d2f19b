// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bump_arena.h"

#define ALIGNMENT 16
#define LEAST_BLOCK_BYTES (16 << 10)
#define MOST_KEPT_BYTES (8 << 20)

struct arena_block {
	struct arena_block *older;
	size_t bytes;
	_Alignas(ALIGNMENT) char data[];
};

static struct arena_block *pop(struct arena_block **list)
{
	struct arena_block *block = *list;

	*list = block->older;
	return block;
}

static void push(struct arena_block **list, struct arena_block *block)
{
	block->older = *list;
	*list = block;
}

/* One use is much like the last, so the spare blocks come in the order in which they suit. */
static bool add_block(struct bump_arena *arena, size_t least, size_t wanted)
{
	struct arena_block *block;

	while (arena->spare && arena->spare->bytes < least)
		free(pop(&arena->spare));
	if (arena->spare) {
		block = pop(&arena->spare);
	} else {
		block = malloc(sizeof(*block) + wanted);
		if (!block)
			return false;
		block->bytes = wanted;
	}
	push(&arena->blocks, block);
	arena->next = block->data;
	arena->room = block->bytes;
	return true;
}

void *bump_take(struct bump_arena *arena, size_t count, size_t size)
{
	size_t usual = MIN(MAX(arena->taken, LEAST_BLOCK_BYTES), MOST_KEPT_BYTES / 4), bytes;

	if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
		return NULL;
	bytes = (bytes / ALIGNMENT + 1) * ALIGNMENT;
	if (bytes > arena->room && !add_block(arena, bytes, MAX(bytes + bytes / 4, usual)))
		return NULL;
	arena->next += bytes;
	arena->room -= bytes;
	arena->taken += bytes;
	return arena->next - bytes;
}

void *bump_take_zeros(struct bump_arena *arena, size_t count, size_t size)
{
	void *memory = bump_take(arena, count, size);

	return memory ? memset(memory, 0, count * size) : NULL;
}

void bump_prepare(struct bump_arena *arena, size_t bytes)
{
	if (add_block(arena, bytes, bytes))
		explicit_bzero(arena->next, bytes);
}

static void free_blocks(struct arena_block **list)
{
	while (*list)
		free(pop(list));
}

void bump_empty(struct bump_arena *arena)
{
	struct arena_block **rest = &arena->spare;
	size_t kept = 0;

	while (arena->blocks)
		push(&arena->spare, pop(&arena->blocks));
	while (*rest && (kept += (*rest)->bytes) <= MOST_KEPT_BYTES)
		rest = &(*rest)->older;
	free_blocks(rest);
	*arena = (struct bump_arena){ .spare = arena->spare };
}

void bump_free(struct bump_arena *arena)
{
	free_blocks(&arena->blocks);
	free_blocks(&arena->spare);
	*arena = (struct bump_arena){};
}
