// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "lib/net/units.h"
#include "row_cache.h"

#define PAID_AT_A_TIME 16 /* lines */
#define EVICTION_TRIES 4
#define ARENA_TAG_BITS 10

static bool charge(struct row_cache *cache, uint64_t bytes)
{
	struct cache_budget *budget = cache->budget;

	if (budget->used + bytes > budget->limit)
		return false;
	if (atomic_fetch_add(&budget->used, bytes) + bytes > budget->limit) {
		budget->used -= bytes;
		return false;
	}
	cache->bytes += bytes;
	return true;
}

static size_t line_bytes(const struct row_cache *cache)
{
	return cache->lines.row_bytes + sizeof(*cache->tag_of_line);
}

/* Pages are only touched as lines come into use, so the mapping itself costs nothing. */
static bool map_memory(struct row_cache *cache, size_t tag_count)
{
	size_t lines_bytes = (cache->most_lines * cache->lines.row_bytes + 15) / 16 * 16;
	char *memory;

	cache->mapped_bytes = lines_bytes + tag_count * sizeof(*cache->tags) +
			      cache->most_lines * sizeof(*cache->tag_of_line);
	memory = mmap(NULL, cache->mapped_bytes, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		return false;
	cache->lines.cells = memory;
	cache->tags = (struct cache_tag *)(memory + lines_bytes);
	cache->tag_of_line = (uint32_t *)(cache->tags + tag_count);
	return true;
}

static size_t tag_count(const struct row_cache *cache)
{
	return (struct cache_tag *)cache->tag_of_line - cache->tags;
}

struct row_cache *row_cache_new(struct cache_budget *budget, uint64_t rows, uint32_t dim,
				uint64_t share)
{
	uint64_t lines =
		min(share / (dim * sizeof(float) + 2 * sizeof(struct cache_tag)), 1U << 30);
	struct row_cache *cache = lines ? malloc(sizeof(*cache)) : NULL;
	uint64_t tags;

	if (!cache)
		return NULL;
	*cache = (struct row_cache){
		.budget = budget,
		.era = 1,
		.tag_bits = 64 - __builtin_clzll(lines),
		.lines = { .row_bytes = dim * sizeof(float), .columns = dim },
	};
	tags = min(rows, 1ULL << cache->tag_bits);
	cache->tag_for_each_row = tags == rows;
	cache->most_lines = min(tags, MOST_SHARES * lines);
	if (charge(cache, tags * sizeof(*cache->tags)) && map_memory(cache, tags))
		return cache;
	row_cache_free(cache);
	return NULL;
}

void row_cache_free(struct row_cache *cache)
{
	if (!cache)
		return;
	if (cache->tags)
		munmap((void *)cache->lines.cells, cache->mapped_bytes);
	cache->budget->used -= cache->bytes;
	free(cache);
}

struct row_cache *row_cache_in_arena(struct bump_arena *arena, uint32_t lines, uint32_t dim)
{
	struct row_cache *cache = bump_take(arena, 1, sizeof(*cache));

	if (!cache)
		return NULL;
	*cache = (struct row_cache){
		.era = 1,
		.tag_bits = ARENA_TAG_BITS,
		.tags = bump_take_zeros(arena, 1 << ARENA_TAG_BITS, sizeof(*cache->tags)),
		.lines = { .cells = bump_take(arena, lines, dim * sizeof(float)),
			   .row_bytes = dim * sizeof(float),
			   .columns = dim },
		.tag_of_line = bump_take(arena, lines, sizeof(*cache->tag_of_line)),
		.paid_lines = lines,
		.most_lines = lines,
	};
	return cache->tags && cache->lines.cells && cache->tag_of_line ? cache : NULL;
}

void row_cache_follow(struct row_cache *cache, uint64_t version)
{
	if (cache->version == version)
		return;
	cache->version = version;
	cache->line_count = cache->hand = 0;
	if (++cache->era)
		return;
	memset(cache->tags, 0, tag_count(cache) * sizeof(*cache->tags));
	cache->era = 1;
}

/* Each time that a row is in a newcomer's way, it loses half its credit. */
static bool yields(struct cache_tag *tag)
{
	if (tag->state >= LINE_FILLING)
		return false;
	tag->credit /= 2;
	return !tag->state || tag->credit < FILL_POINTS / 2;
}

static uint32_t find_line(struct row_cache *cache)
{
	uint32_t more = min(PAID_AT_A_TIME, cache->most_lines - cache->paid_lines);

	if (more && cache->line_count == cache->paid_lines &&
	    charge(cache, more * line_bytes(cache)))
		cache->paid_lines += more;
	if (cache->line_count < cache->paid_lines)
		return cache->line_count++;
	for (int tries = 0; cache->line_count && tries < EVICTION_TRIES; tries++) {
		uint32_t line = cache->hand++ % cache->line_count;
		struct cache_tag *victim = &cache->tags[cache->tag_of_line[line]];

		if (!yields(victim))
			continue;
		victim->line = 0;
		victim->state = LINE_ABSENT;
		return line;
	}
	return NO_LINE;
}

bool row_cache_admit(struct row_cache *cache, struct cache_tag *tag, uint8_t batch)
{
	uint32_t line = !yields(tag) ? NO_LINE : tag->line ? tag->line - 1 : find_line(cache);

	if (line == NO_LINE) {
		tag->points = 0;
		return false;
	}
	cache->tag_of_line[line] = tag - cache->tags;
	*tag = (struct cache_tag){ .row = tag->candidate,
				   .line = line + 1,
				   .credit = tag->points,
				   .state = LINE_FILLING + batch,
				   .era = cache->era };
	return true;
}

void row_cache_drop(struct row_cache *cache, uint32_t row)
{
	struct cache_tag *tag = row_cache_tag(cache, row);

	if (tag->row == row && tag->state == LINE_VALID)
		tag->state = LINE_ABSENT;
}
