/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One channel's cache of a table's hot rows, on the host that asks for them.
 *
 * Fetching a row on its own costs more than any one use of it saves. So each use of a row that is
 * absent earns it some points, and it is fetched once they would have paid for that.
 */
#ifndef XG_ROW_CACHE_H
#define XG_ROW_CACHE_H

#include "common/bump_arena.h"
#include "pool.h"

#define FILL_POINTS 128 /* stand for the cost of fetching a row */
#define MOST_SHARES 4	/* of the budget that a busy table may take, if the others leave them */
#define NO_LINE UINT32_MAX

/* The bytes that all the caches of a rank may take, and do. */
struct cache_budget {
	uint64_t limit;
	_Atomic uint64_t used;
};

enum line_state {
	LINE_ABSENT,
	LINE_VALID,
	LINE_FILLING, /* a batch is fetching it, and the state is this plus the batch's number */
};

/* A row has one place among the tags. It may share that with one row that wants to replace it. */
struct cache_tag {
	uint32_t row;
	uint32_t line; /* one more than its number, or 0 */
	uint32_t candidate;
	uint8_t points; /* of the candidate */
	uint8_t credit; /* of the row, in points */
	uint8_t state;
	uint8_t era; /* the tag is void unless this is the cache's */
};

struct row_cache {
	struct cache_budget *budget;
	uint64_t bytes; /* charged to the budget */
	uint64_t version;
	uint8_t era;
	uint32_t tag_bits;
	bool tag_for_each_row;
	struct cache_tag *tags;
	struct rows lines;
	uint32_t *tag_of_line;
	uint32_t line_count; /* in use */
	uint32_t paid_lines;
	uint32_t most_lines;
	uint32_t hand; /* the next line to consider for eviction */
	size_t mapped_bytes;
};

/* `share` is the bytes that it can expect. Returns NULL if there is no room or no memory for it. */
struct row_cache *row_cache_new(struct cache_budget *budget, uint64_t rows, uint32_t dim,
				uint64_t share);
void row_cache_free(struct row_cache *cache);
/* A small cache that no budget pays for. It lasts until the arena is emptied. */
struct row_cache *row_cache_in_arena(struct bump_arena *arena, uint32_t lines, uint32_t dim);

/* Forgets every row, unless the table still has this version. No line may be filling. */
void row_cache_follow(struct row_cache *cache, uint64_t version);

static inline struct cache_tag *row_cache_tag(const struct row_cache *cache, uint32_t row)
{
	return &cache->tags[cache->tag_for_each_row ? row
						    : row * 0x9e3779b1U >> (32 - cache->tag_bits)];
}

/* Notes one use of a row. Call it for all the ids of a batch before deciding on any. */
static inline void row_cache_sight(struct row_cache *cache, uint32_t row, uint32_t points)
{
	struct cache_tag *tag = row_cache_tag(cache, row);

	if (tag->era != cache->era)
		*tag = (struct cache_tag){ .era = cache->era };
	if (tag->state && tag->row == row) {
		tag->credit = tag->credit + points < UINT8_MAX ? tag->credit + points : UINT8_MAX;
	} else if (tag->candidate == row) {
		tag->points = tag->points + points < UINT8_MAX ? tag->points + points : UINT8_MAX;
	} else if (tag->points > points) {
		tag->points -= points;
	} else {
		tag->candidate = row;
		tag->points = points;
	}
}

/* Gives the tag's candidate a line, which the batch then fills. Returns whether it could. */
bool row_cache_admit(struct row_cache *cache, struct cache_tag *tag, uint8_t batch);

static inline float *row_cache_line(const struct row_cache *cache, const struct cache_tag *tag)
{
	return (float *)rows_at(&cache->lines, tag->line - 1);
}

/* Drops a row that has been replaced. One that is filling is dropped by its batch. */
void row_cache_drop(struct row_cache *cache, uint32_t row);

#endif
