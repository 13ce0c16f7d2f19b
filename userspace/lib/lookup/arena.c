// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdlib.h>
#include <string.h>

#include "arena.h"
#include "lib/net/units.h"

#define ALIGNMENT 16
#define LEAST_BLOCK_BYTES (16 << 10)
#define MOST_KEPT_BYTES (4 << 20)

struct arena_block {
	struct arena_block *older;
	size_t bytes;
	_Alignas(ALIGNMENT) char data[];
};

static bool add_block(struct bump_arena *arena, size_t bytes)
{
	struct arena_block *block = malloc(sizeof(*block) + bytes);

	if (!block)
		return false;
	*block = (struct arena_block){ arena->blocks, bytes };
	arena->blocks = block;
	arena->next = block->data;
	arena->room = bytes;
	return true;
}

void *bump_take(struct bump_arena *arena, size_t count, size_t size)
{
	size_t bytes;

	if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4)
		return NULL;
	bytes = (bytes / ALIGNMENT + 1) * ALIGNMENT;
	if (bytes > arena->room &&
	    !add_block(arena, max(bytes, clamp(arena->taken, LEAST_BLOCK_BYTES, MOST_KEPT_BYTES))))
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
	if (add_block(arena, bytes))
		explicit_bzero(arena->next, bytes);
}

void bump_empty(struct bump_arena *arena)
{
	struct arena_block *block = arena->blocks;
	size_t wanted = min(arena->taken + arena->taken / 4, MOST_KEPT_BYTES);

	if (!block)
		return;
	if (block->older || block->bytes > MOST_KEPT_BYTES) {
		bump_free(arena);
		add_block(arena, wanted);
		return;
	}
	*arena = (struct bump_arena){ block, block->data, block->bytes, 0 };
}

void bump_free(struct bump_arena *arena)
{
	for (struct arena_block *block = arena->blocks, *older; block; block = older) {
		older = block->older;
		free(block);
	}
	*arena = (struct bump_arena){};
}
