/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The cache of rows. It has no clock: a line earns credit by hits, and loses it to rows that keep
 * asking for its place.
 */
#ifndef XG_BPF_CACHE_H
#define XG_BPF_CACHE_H

#include "lock.h"

#define MAX_CREDIT 15
#define PENDING_CREDIT 2 /* extra, so that a line usually outlives the wait for its fill */
#define SKETCH_BUCKET 4	 /* cells in which a row may be counted */
#define SIGHTING_BITS 4
#define STREAM_SIGHTINGS (MAX_CREDIT + PENDING_CREDIT + 1)

/* A row, as the cache knows it. With the address, the proof determines the whole identity. */
struct identity {
	__u64 proof;
	__u32 row;
};

XG_INLINE __u32 set_index(const struct work *work, __u32 row)
{
	return work->job.first_set + xg_set_number(row, work->job.set_count);
}

XG_INLINE struct xg_set *set_of(const struct work *work, __u32 row)
{
	return work->job.set_count ? lookup(&sets, set_index(work, row)) : NULL;
}

/* First ways fill first, so keeping them together lets a small cache's rows share pages. */
XG_INLINE __u32 line_index(const struct work *work, __u32 row, __u32 way)
{
	return xg_line_index(work->job.first_set, work->job.set_count, set_index(work, row), way);
}

/* The index of the row's way, or XG_CACHE_WAYS. */
XG_INLINE __u64 find_way(const struct xg_set *set, struct identity id)
{
	__u64 way;

	for (way = 0; way < XG_CACHE_WAYS; way++)
		if (set->ways[way].proof == id.proof && set->ways[way].row == id.row)
			break;
	return way;
}

XG_INLINE struct xg_way *way_at(struct xg_set *set, __u64 index)
{
	return &set->ways[at_most(index, XG_CACHE_WAYS - 1)];
}

/* What the cache has for a row. A line may change while it is read, so see reading_held(). */
struct reading {
	int state;
	__u32 sequence;
	const struct xg_line *line; /* set only if it is valid */
};

XG_INLINE struct reading begin_reading(const struct xg_line *line, struct identity id)
{
	__u32 sequence = READ_ONCE(line->sequence);

	memory_fence();
	if (sequence % 2 || line->vector.head.proof != id.proof || line->vector.head.row != id.row)
		return (struct reading){ .state = XG_LINE_INVALID };
	return (struct reading){ XG_LINE_VALID, sequence, line };
}

XG_INLINE bool reading_held(const struct reading *reading)
{
	memory_fence();
	return reading->sequence == READ_ONCE(reading->line->sequence);
}

XG_INLINE struct reading cache_read(const struct work *work, __u32 row, __u64 proof)
{
	struct reading absent = { .state = XG_LINE_INVALID };
	struct identity id = { proof, row };
	struct xg_set *set = set_of(work, row);
	const struct xg_line *line;
	struct xg_way *way;
	__u64 index;
	int state;

	if (!set)
		return absent;
	index = find_way(set, id);
	if (index == XG_CACHE_WAYS)
		return absent;
	way = way_at(set, index);
	/* A write takes the set from other CPUs, so there is none until credit can matter. */
	if (way->credit < MAX_CREDIT && way_at(set, work->job.ways - 1)->state != XG_LINE_INVALID)
		way->credit++;
	state = READ_ONCE(way->state);
	if (state != XG_LINE_VALID)
		return (struct reading){ .state = state };
	line = lookup(&lines, line_index(work, row, index));
	return line ? begin_reading(line, id) : absent;
}

/* Leaves a valid line's vector in work->row. */
XG_INLINE bool copy_line(struct work *work, const struct reading *reading)
{
	if (!reading->line)
		return false;
	xg_vector_copy(&work->row.vector, &reading->line->vector);
	return reading_held(reading);
}

/* Counts a miss, and returns how often the row has missed lately. */
XG_INLINE int cache_sight(const struct work *work, __u32 row, __u64 proof)
{
	const __u16 sightings = (1 << SIGHTING_BITS) - 1;
	__u16 fingerprint = proof & ~sightings;
	struct xg_sketch *sketch;
	__u16 *bucket, *weakest;

	if (!work->job.set_count)
		return 0;
	if (work->frame.xg.flags & XG_FLAG_STREAM)
		return STREAM_SIGHTINGS;
	sketch = lookup(&sketches, set_index(work, row));
	if (!sketch)
		return 0;
	bucket = &sketch->cells[proof >> 32 & (XG_SKETCH_CELLS - SKETCH_BUCKET)];
	weakest = bucket;
	for (int i = 0; i < SKETCH_BUCKET; i++) {
		__u16 cell = bucket[i];

		if ((cell & ~sightings) == fingerprint) {
			bucket[i] = cell + ((cell & sightings) != sightings);
			return (cell & sightings) + 1;
		}
		if ((cell & sightings) < (*weakest & sightings))
			weakest = &bucket[i];
	}
	/* Wearing down the weakest count ages the sketch, with no sweep. */
	*weakest = (*weakest & sightings) > 1 ? *weakest - 1 : fingerprint | 1;
	return 1;
}

/* Sightings that a newcomer must exceed to take this way. */
XG_INLINE int resistance(const struct xg_way *way, __u32 row, __u16 run)
{
	if (way->state == XG_LINE_INVALID || way->run != run)
		return -1;
	/* The same row, overdue or of an older version. Using its way avoids a double. */
	if (way->row == row)
		return -2;
	return (way->credit == XG_STREAM_CREDIT ? 0 : way->credit) +
	       (way->state == XG_LINE_PENDING ? PENDING_CREDIT : 0);
}

/*
 * Makes a line pending for the row, if it deserves one. A scan, seen once, evicts nothing in use.
 */
VERIFIED_ALONE int cache_reserve(const struct work *work, __u32 row, __u64 proof, int sightings)
{
	struct xg_set *set = work ? set_of(work, row) : NULL;
	int lowest = MAX_CREDIT + PENDING_CREDIT + 1;
	bool stream = sightings == STREAM_SIGHTINGS;
	struct xg_way *victim;
	__u16 run;

	if (!set || !sightings)
		return false;
	run = work->frame.xg.nonce;
	victim = set->ways;
	for (__u32 i = 0; i < XG_CACHE_WAYS && i < work->job.ways; i++) {
		int held = set->ways[i].proof == proof ? -3 : resistance(&set->ways[i], row, run);

		if (held < lowest) {
			lowest = held;
			victim = &set->ways[i];
		}
	}
	/* A stream takes the weakest way of a set, and its later rows then take that one again. */
	if (stream && lowest >= 0 && victim->state == XG_LINE_PENDING)
		return false;
	if (sightings <= lowest) {
		victim = way_at(set, ((__u32)(proof >> 40) + sightings) % work->job.ways);
		if (sightings > 1 && victim->credit && victim->credit != XG_STREAM_CREDIT)
			victim->credit--;
		return false;
	}
	if (lowest >= 0)
		count(work, XG_COUNT_CACHE_EVICTIONS);
	*victim = (struct xg_way){ proof, row, run, XG_LINE_PENDING,
				   sightings < MAX_CREDIT ? sightings : MAX_CREDIT };
	if (stream)
		victim->credit = XG_STREAM_CREDIT;
	return true;
}

/* Only a line that asked for the row takes it. */
VERIFIED_ALONE int cache_fill(const struct work *work, const struct xg_vector *vector)
{
	struct xg_set *set = work && vector ? set_of(work, vector->head.row) : NULL;
	struct xg_line *line;
	struct xg_way *way;
	__u32 sequence;
	__u64 index;

	if (!set)
		return 0;
	index = find_way(set, (struct identity){ vector->head.proof, vector->head.row });
	way = way_at(set, index);
	if (index == XG_CACHE_WAYS || way->state == XG_LINE_INVALID ||
	    way->state == XG_LINE_VALID) {
		count(work, XG_COUNT_FILLS_REFUSED);
		return 0;
	}
	line = lookup(&lines, line_index(work, vector->head.row, index));
	if (!line)
		return 0;
	sequence = READ_ONCE(line->sequence) & ~1U;
	if (__sync_val_compare_and_swap(&line->sequence, sequence, sequence + 1) != sequence)
		return 0;
	xg_vector_copy(&line->vector, vector);
	memory_fence();
	line->sequence = sequence + 2;
	memory_fence();
	way->state = XG_LINE_VALID;
	count(work, XG_COUNT_CACHE_FILLS);
	return 0;
}

/* Moves the row's line to another state, if it is in the one expected. */
VERIFIED_ALONE int cache_demote(const struct work *work, __u32 row, __u64 proof, int from, int to)
{
	struct xg_set *set = work ? set_of(work, row) : NULL;
	__u64 index;

	if (!set)
		return false;
	index = find_way(set, (struct identity){ proof, row });
	if (index == XG_CACHE_WAYS || way_at(set, index)->state != from)
		return false;
	way_at(set, index)->state = to;
	return true;
}

#endif
