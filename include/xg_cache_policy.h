/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which rows a cache keeps.
 *
 * The policy needs no clock. A cached row earns credit from its hits. A row that is not cached has
 * its recent misses counted in a sketch, and takes the weakest way of its set once it has more
 * misses than that way has credit. So a scan, whose rows miss once each, evicts nothing in use.
 */
#ifndef XG_CACHE_POLICY_H
#define XG_CACHE_POLICY_H

#include "xg_compiler.h"
#include "xg_maps.h"

#define XG_MAX_CREDIT 15
#define XG_PENDING_CREDIT 2   /* extra, so that a line usually outlives the wait for its fill */
#define XG_STREAM_CREDIT 0xff /* marks a way that earns none */
#define XG_SKETCH_BUCKET 4    /* cells in which a row may be counted */
#define XG_MISS_BITS 4	      /* of a cell; the rest is a fingerprint */

/* A row that fills a line leaves its owner's sum and costs a vector, so it must look popular. */
#define XG_MISSES_TO_FILL 3

/* What a row of a STREAM request counts as: enough to take any way. */
#define XG_STREAM_MISSES (XG_MAX_CREDIT + XG_PENDING_CREDIT + 1)

/* Ways that a newcomer takes before any that holds another row, the first being the best. */
enum xg_free_way {
	XG_WAY_SAME_PROOF = -3,
	XG_WAY_SAME_ROW, /* of an older version; taking it keeps a row from having two ways */
	XG_WAY_UNUSED,
};

/* Fibonacci hashing spreads a range of rows evenly. Versions of a row share a set. */
XG_INLINE __u32 xg_set_number(__u32 row, __u32 set_count)
{
	return (__u64)(row * 0x9e3779b1U) * set_count >> 32;
}

XG_INLINE struct xg_way *xg_way_at(struct xg_set *set, __u64 index)
{
	return &set->ways[xg_at_most(index, XG_CACHE_WAYS - 1)];
}

/* The index of the row's way, or XG_CACHE_WAYS. The proof covers the run, table and version. */
XG_INLINE __u64 xg_find_way(const struct xg_set *set, __u32 row, __u64 proof)
{
	__u64 way;

	for (way = 0; way < XG_CACHE_WAYS; way++)
		if (set->ways[way].proof == proof && set->ways[way].row == row)
			break;
	return way;
}

/* The same for a proof from the row's owner, whose upper half depends on the row's epoch. */
XG_INLINE __u64 xg_find_way_at_any_epoch(const struct xg_set *set, __u32 row, __u32 proof)
{
	__u64 way;

	for (way = 0; way < XG_CACHE_WAYS; way++)
		if ((__u32)set->ways[way].proof == proof && set->ways[way].row == row)
			break;
	return way;
}

XG_INLINE int xg_way_credit(const struct xg_way *way)
{
	return way->credit == XG_STREAM_CREDIT ? 0 : way->credit;
}

/* Writing to a set takes it out of other CPUs' caches, so hits earn nothing until it is full. */
XG_INLINE void xg_credit_hit(struct xg_set *set, __u32 ways, struct xg_way *way)
{
	if (way->credit < XG_MAX_CREDIT && xg_way_at(set, ways - 1)->state != XG_LINE_INVALID)
		way->credit++;
}

/* Returns how often the row has missed lately, this time included. */
XG_INLINE int xg_count_miss(struct xg_sketch *sketch, __u64 proof)
{
	const __u16 misses = (1 << XG_MISS_BITS) - 1;
	__u16 *bucket = &sketch->cells[proof >> 32 & (XG_SKETCH_CELLS - XG_SKETCH_BUCKET)];
	__u16 fingerprint = proof & ~misses, *weakest = bucket;

	for (int i = 0; i < XG_SKETCH_BUCKET; i++) {
		__u16 cell = bucket[i];

		if ((cell & ~misses) == fingerprint) {
			bucket[i] = cell + ((cell & misses) != misses);
			return (cell & misses) + 1;
		}
		if ((cell & misses) < (*weakest & misses))
			weakest = &bucket[i];
	}
	/* Each new row takes one off the weakest count, so old counts fade without a sweep. */
	*weakest = (*weakest & misses) > 1 ? *weakest - 1 : fingerprint | 1;
	return 1;
}

/* The misses that the newcomer must exceed to take this way, or an enum xg_free_way. */
XG_INLINE int xg_way_price(const struct xg_way *way, const struct xg_way *newcomer)
{
	if (way->proof == newcomer->proof)
		return XG_WAY_SAME_PROOF;
	if (way->state == XG_LINE_INVALID || way->run != newcomer->run)
		return XG_WAY_UNUSED;
	if (way->row == newcomer->row)
		return XG_WAY_SAME_ROW;
	return xg_way_credit(way) + (way->state == XG_LINE_PENDING ? XG_PENDING_CREDIT : 0);
}

enum xg_admission {
	XG_REFUSED,
	XG_ADMITTED,
	XG_ADMITTED_BY_EVICTION,
};

/* Gives a row that has missed so often a way, if it deserves one. This sets its credit. */
XG_INLINE enum xg_admission xg_admit_row(struct xg_set *set, __u32 ways, struct xg_way newcomer,
					 int misses)
{
	int lowest = XG_STREAM_MISSES, stream = misses == XG_STREAM_MISSES;
	struct xg_way *victim = set->ways;

	for (__u32 i = 0; i < XG_CACHE_WAYS && i < ways; i++) {
		int price = xg_way_price(&set->ways[i], &newcomer);

		if (price < lowest) {
			lowest = price;
			victim = &set->ways[i];
		}
	}
	/* A stream's rows reuse a set's weakest way, but never before it has been filled. */
	if (stream && lowest >= 0 && victim->state == XG_LINE_PENDING)
		return XG_REFUSED;
	if (misses <= lowest) {
		/* A row that keeps missing wears down the credit of one way, chosen at random. */
		victim = xg_way_at(set, ((__u32)(newcomer.proof >> 40) + misses) % ways);
		if (misses > 1 && xg_way_credit(victim))
			victim->credit--;
		return XG_REFUSED;
	}
	newcomer.credit = misses < XG_MAX_CREDIT ? misses : XG_MAX_CREDIT;
	if (stream)
		newcomer.credit = XG_STREAM_CREDIT;
	*victim = newcomer;
	return lowest >= 0 ? XG_ADMITTED_BY_EVICTION : XG_ADMITTED;
}

#endif
