// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The all-to-all. Records are encoded from their buckets into the caller's arrays, and sent from
 * there to the other ranks' spare arrays. Each rank then decodes and sorts them into the caller's
 * arrays.
 */
#include <sys/param.h>

#include "sort.h"

static bool can_merge(const struct sort *sort)
{
	return sort->sorter.simd && sort->ranks <= MAX_RUNS;
}

static size_t run_bytes(const struct sorter *sorter)
{
	return (SHORT_RUN + block_capacity(sorter)) * sorter->passes->key_bytes;
}

void exchange_reserve(struct sort *sort)
{
	size_t count = sort->opts.count, buckets = digit_values(sort->digit);
	size_t full_blocks = count / block_capacity(&sort->sorter);
	struct arena *arena = &sort->arena;

	sort->transfers_out = arena_take(arena, sort->ranks, sizeof(struct transfer));
	sort->transfers_in = arena_take(arena, sort->ranks, sizeof(struct transfer));
	sort->send = arena_take(arena, sort->ranks, sizeof(struct iovec));
	sort->receive = arena_take(arena, sort->ranks, sizeof(struct iovec));
	sort->inboxes = arena_take(arena, sort->ranks, sizeof(struct inbox));
	sort->blocks_out =
		arena_take(arena, full_blocks + buckets + sort->ranks, sizeof(struct block));
	sort->blocks_in = arena_take(arena, MIN(full_blocks + buckets * sort->ranks, count),
				     sizeof(struct block));
	if (can_merge(sort))
		sort->run_keys = arena_take(arena, sort->ranks, run_bytes(&sort->sorter));
}

/* Moves past a block's body and values, and prefetches as many bytes of the next block. */
static void skip_block(const struct sorter *sorter, struct records *coded,
		       const struct block *block)
{
	size_t bytes = block_bytes(sorter, block);

	coded->keys += bytes;
	coded->values += block->count * sorter->value_bytes;
	for (size_t at = 0; at < bytes; at += CACHE_LINE)
		__builtin_prefetch(coded->keys + at, 0, 2);
}

static void encode_transfers(struct sort *sort)
{
	struct sorter *sorter = &sort->sorter;
	struct block *block = sort->blocks_out;
	struct records coded = sort->records;
	size_t at = 0, bucket = 0;

	for (unsigned int rank = 0; rank < sort->ranks; rank++) {
		struct transfer *transfer = &sort->transfers_out[rank];
		size_t end = sort->splitters[rank + 1].first;

		transfer->records = end - at;
		for (; at < end; at += block++->count) {
			while (sort->starts[bucket + 1] <= at)
				bucket++;
			*block = (struct block){ .base = sort->span.base,
						 .bucket = bucket,
						 .plain = rank == sort->rank };
			block->count = MIN(MIN(end, sort->starts[bucket + 1]) - at,
					   block_capacity(sorter));
			block_encode(sorter, block, records_at(sorter, sort->bucketed, at), coded);
			skip_block(sorter, &coded, block);
			transfer->blocks++;
			transfer->body_bytes += block_bytes(sorter, block);
		}
	}
}

enum part {
	SIZES,
	HEADERS,
	BODIES,
	VALUES,
};

/* The ranks' parts lie end to end. */
static void lay_out(const struct sort *sort, enum part part, const struct transfer *transfers,
		    char *memory, struct iovec *pieces)
{
	for (unsigned int rank = 0; rank < sort->ranks; rank++) {
		const size_t bytes[] = {
			[SIZES] = sizeof(struct transfer),
			[HEADERS] = transfers[rank].blocks * sizeof(struct block),
			[BODIES] = transfers[rank].body_bytes,
			[VALUES] = transfers[rank].records * sort->opts.value_bytes,
		};

		pieces[rank] = (struct iovec){ memory, bytes[part] };
		memory += bytes[part];
	}
}

static int exchange_part(struct sort *sort, enum part part, void *out, void *in)
{
	lay_out(sort, part, sort->transfers_out, out, sort->send);
	lay_out(sort, part, sort->transfers_in, in, sort->receive);
	return xg_alltoallv(sort->job, sort->send, sort->receive);
}

static void open_inboxes(struct sort *sort)
{
	struct inbox inbox = { .end = sort->blocks_in, .records = sort->spare };

	for (unsigned int rank = 0; rank < sort->ranks; rank++) {
		const struct transfer *transfer = &sort->transfers_in[rank];

		inbox.next = inbox.end;
		inbox.end += transfer->blocks;
		sort->inboxes[rank] = inbox;
		inbox.records.keys += transfer->body_bytes;
		inbox.records.values += transfer->records * sort->opts.value_bytes;
	}
}

/* Returns how many records the block had. */
static size_t decode_next(struct sorter *sorter, struct inbox *inbox, struct records to)
{
	const struct block *block = inbox->next++;

	block_decode(sorter, block, inbox->records, to);
	skip_block(sorter, &inbox->records, block);
	return block->count;
}

/* In order of rank, which keeps the sort stable. Returns how many records there were. */
static size_t decode_bucket(struct sort *sort, size_t bucket, struct records to)
{
	struct sorter *sorter = &sort->sorter;
	size_t count = 0;

	for (struct inbox *inbox = sort->inboxes; inbox < sort->inboxes + sort->ranks; inbox++)
		while (inbox->next < inbox->end && inbox->next->bucket == bucket)
			count += decode_next(sorter, inbox, records_at(sorter, to, count));
	return count;
}

/*
 * A small bucket is sorted at once, while it is in the cache. A large one needs the spare array,
 * which holds undecoded blocks until the first loop ends.
 */
static void sort_buckets(struct sort *sort)
{
	struct sorter *sorter = &sort->sorter;
	uint32_t *starts = sort->starts;

	for (size_t bucket = 0; bucket < digit_values(sort->digit); bucket++) {
		struct records records = records_at(sorter, sort->records, starts[bucket]);
		size_t count = decode_bucket(sort, bucket, records);

		starts[bucket + 1] = starts[bucket] + count;
		if (count <= sorter->capacity)
			local_sort(sorter, records, sort->spare, count, sort->span);
	}
	for (size_t bucket = 0; bucket < digit_values(sort->digit); bucket++)
		if (starts[bucket + 1] - starts[bucket] > sorter->capacity)
			local_sort(sorter, records_at(sorter, sort->records, starts[bucket]),
				   sort->spare, starts[bucket + 1] - starts[bucket], sort->span);
}

static void refill(struct sort *sort, unsigned int rank, struct run *run)
{
	struct sorter *sorter = &sort->sorter;
	struct inbox *inbox = &sort->inboxes[rank];
	struct records room = { sort->run_keys + rank * run_bytes(sorter), sort->records.values };

	if (run->count > SHORT_RUN || !run->continues)
		return;
	run->keys = memmove(room.keys, run->keys, run->count * sorter->passes->key_bytes);
	while (run->count <= SHORT_RUN && inbox->next < inbox->end)
		run->count += decode_next(sorter, inbox, records_at(sorter, room, run->count));
	run->continues = inbox->next < inbox->end;
}

/* Each rank's keys arrive sorted, and are decoded a block at a time as the merge needs them. */
static void merge_runs(struct sort *sort)
{
	struct sorter *sorter = &sort->sorter;
	struct run runs[MAX_RUNS];

	for (unsigned int rank = 0; rank < sort->ranks; rank++)
		runs[rank] = (struct run){ .keys = sort->run_keys, .continues = true };
	for (size_t done = 0; done < sort->opts.count;) {
		for (unsigned int rank = 0; rank < sort->ranks; rank++)
			refill(sort, rank, &runs[rank]);
		done += sorter->simd->merge(runs, sort->ranks, sort->span.base,
					    records_at(sorter, sort->records, done).keys);
	}
}

int exchange_records(struct sort *sort)
{
	int err;

	encode_transfers(sort);
	err = exchange_part(sort, SIZES, sort->transfers_out, sort->transfers_in);
	err = err ?: exchange_part(sort, HEADERS, sort->blocks_out, sort->blocks_in);
	err = err ?: exchange_part(sort, BODIES, sort->records.keys, sort->spare.keys);
	if (!err && sort->opts.value_bytes)
		err = exchange_part(sort, VALUES, sort->records.values, sort->spare.values);
	if (err)
		return err;
	open_inboxes(sort);
	if (can_merge(sort))
		merge_runs(sort);
	else
		sort_buckets(sort);
	return 0;
}
