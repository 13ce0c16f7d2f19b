/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Stable sorting of as many records as fit in the cache. */
#ifndef XG_SORT_LOCAL_H
#define XG_SORT_LOCAL_H

#include <string.h>

#include "arena.h"
#include "passes.h"

#define WIDEST_CACHED_DIGIT 15 /* bits */

/* One thread's scratch space. */
struct sorter {
	const struct passes *passes;
	size_t value_bytes;
	size_t capacity; /* the most records that are sorted within the cache */
	struct records cached;
	struct records gathered; /* free for the sorter's user */
	uint32_t *counts;	 /* at least `capacity` */
	char *lines;
};

void sorter_init(struct sorter *sorter, const struct passes *passes, size_t value_bytes,
		 struct arena *arena);

static inline struct records records_at(const struct sorter *sorter, struct records records,
					size_t index)
{
	return (struct records){ records.keys + index * sorter->passes->key_bytes,
				 records.values + index * sorter->value_bytes };
}

static inline void records_copy(const struct sorter *sorter, struct records to, struct records from,
				size_t count)
{
	if (to.keys == from.keys)
		return;
	memmove(to.keys, from.keys, count * sorter->passes->key_bytes);
	if (sorter->value_bytes)
		memcpy(to.values, from.values, count * sorter->value_bytes);
}

/* Whether equal keys are interchangeable: they have no values, and the same bits. */
static inline bool keys_suffice(const struct sorter *sorter)
{
	return !sorter->value_bytes && !sorter->passes->ties;
}

/* Sets a count for each value of the digit. */
void local_count(const struct sorter *sorter, const void *keys, size_t count, struct digit digit,
		 uint32_t *counts);

/* A counting pass within the cache. Leaves the end of each digit's records in `ends`. */
void local_pass(const struct sorter *sorter, struct records from, struct records to, size_t count,
		struct digit digit, uint32_t *ends);

/* Up to sorter->capacity records, with no key below base. from and to may be the same. */
void local_sort(const struct sorter *sorter, struct records from, struct records to, size_t count,
		uint64_t base);

#endif
