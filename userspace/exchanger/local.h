/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Stable sorting within one rank, by counting passes. */
#ifndef XG_SORT_LOCAL_H
#define XG_SORT_LOCAL_H

#include <string.h>

#include "arena.h"
#include "simd.h"

#define WIDEST_CACHED_DIGIT 15 /* bits */

struct sorter {
	const struct passes *passes;
	size_t value_bytes;
	const struct simd_sort *simd; /* NULL unless keys_suffice() */
	size_t capacity;	      /* the most records that are sorted within the cache */
	struct records cached;
	uint32_t *counts; /* for a digit of WIDEST_CACHED_DIGIT */
	uint32_t *starts; /* for each level of partitions */
	char *lines;
};

void sorter_init(struct sorter *sorter, const struct passes *passes, const struct simd_sort *simd,
		 size_t value_bytes, struct arena *arena);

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

/* How many bits to partition by, so that the buckets of uniform keys fit in the cache. */
unsigned int local_partition_bits(const struct sorter *sorter, uint64_t count);

/* A counting pass within the cache. Leaves the end of each digit's records in sorter->counts. */
void local_pass(struct sorter *sorter, struct records from, struct records to, size_t count,
		struct digit digit);

/*
 * A counting pass over arrays larger than the cache. Sets the start of each bucket, followed by the
 * end of the last.
 */
void local_partition(struct sorter *sorter, struct records from, struct records to, size_t count,
		     struct digit digit, uint32_t *starts);

/* Sorts keys of a span. Beyond sorter->capacity records, spare must have room for them all. */
void local_sort(struct sorter *sorter, struct records records, struct records spare, size_t count,
		struct span span);

#endif
