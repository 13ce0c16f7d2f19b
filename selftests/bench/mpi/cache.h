/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A host's cache of rows. It keeps the rows that were used most often, in sets of eight. Only the
 * tags are here; the caller keeps each line's cells.
 */
#ifndef XG_BENCH_CACHE_H
#define XG_BENCH_CACHE_H

#include "bench/inputs/inputs.h"

#define WAYS 8
#define NO_LINE UINT32_MAX

struct cache {
	struct cache_set {
		uint32_t tags[WAYS]; /* a row plus one */
		uint32_t uses[WAYS];
	} *sets;
	uint32_t set_count;
	uint8_t *past_uses; /* of each row of the table, while it is not cached */
};

static inline struct cache cache_create(size_t lines, size_t rows)
{
	size_t bytes = lines / WAYS * sizeof(struct cache_set);

	if (!bytes)
		return (struct cache){};
	return (struct cache){ touch(reserve(bytes, 1), bytes), lines / WAYS,
			       touch(reserve(rows, 1), rows) };
}

static inline void cache_destroy(struct cache *cache)
{
	release(cache->sets);
	release(cache->past_uses);
}

static inline struct cache_set *cache_set_of(const struct cache *cache, uint32_t row)
{
	return &cache->sets[(uint64_t)(row * 0x9e3779b1) * cache->set_count >> 32];
}

static inline void cache_prefetch(const struct cache *cache, uint32_t row)
{
	__builtin_prefetch(cache_set_of(cache, row));
	__builtin_prefetch(&cache->past_uses[row]);
}

/* Counts some uses of a row, and returns its line if it has one. */
static inline uint32_t cache_find(struct cache *cache, uint32_t row, uint32_t uses)
{
	struct cache_set *set = cache_set_of(cache, row);
	unsigned int matches = 0;

	for (int way = 0; way < WAYS; way++)
		matches |= (set->tags[way] == row + 1) << way;
	if (!matches) {
		cache->past_uses[row] = MIN(cache->past_uses[row] + uses, UINT8_MAX);
		return NO_LINE;
	}
	set->uses[__builtin_ctz(matches)] += uses;
	return (set - cache->sets) * WAYS + __builtin_ctz(matches);
}

/* Gives a line to a row that has had enough uses, and more than the one that it would evict. */
static inline uint32_t cache_admit(struct cache *cache, uint32_t row, uint32_t enough_uses)
{
	struct cache_set *set = cache_set_of(cache, row);
	uint32_t uses = cache->past_uses[row];
	int victim = 0;

	if (uses < enough_uses)
		return NO_LINE;
	for (int way = 1; way < WAYS; way++)
		victim = set->uses[way] < set->uses[victim] ? way : victim;
	if (uses <= set->uses[victim])
		return NO_LINE;
	if (set->tags[victim])
		cache->past_uses[set->tags[victim] - 1] = set->uses[victim];
	set->tags[victim] = row + 1;
	set->uses[victim] = uses;
	return (set - cache->sets) * WAYS + victim;
}

#endif
