// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The all-to-all, in waves. A wave carries the next few buckets of every rank's share. While the
 * calling thread exchanges one wave, the others sort the wave before it and encode the one after.
 */
#include <sys/param.h>

#include "common/limits.h"
#include "sort.h"

/* Four waves are held at a time, so this many keep them within a quarter of a share. */
#define MAX_WAVES 16
/* A smaller wave would not be worth its round trips. */
#define WAVE_BYTES (1 << 20)
#define MESSAGE_BYTES (16 << 10)
#define MODEST_SHARE_BYTES (16 << 20)
/* Slow links are kept busiest by waves that are short enough to be sent unasked. */
#define MAX_SLOW_WAVES 32
#define SLOW_MESSAGE_BYTES (50 << 10)
#define MESSAGES_OF_A_SLOW_WAVE 8

/* Consecutive buckets. */
struct range {
	size_t first;
	size_t end;
};

/* The work beside one wave's exchange. */
struct stage {
	const struct sort *sort;
	struct range own;     /* all of this rank's buckets */
	struct range arrived; /* the ones to sort */
};

static size_t wave_bytes(const struct sort *sort, uint64_t share)
{
	return howmany(share, sort->waves) * record_bytes(sort);
}

static unsigned int count_waves(const struct sort *sort)
{
	size_t share = sort->largest_share, ranks = sort->ranks;
	size_t waves = share * record_bytes(sort) / MAX(WAVE_BYTES, ranks * MESSAGE_BYTES);
	size_t key_bits =
		MIN(bit_width(sort->span.extent / share) + 2, 8 * sort->passes->key_bytes);
	size_t encoded = share * key_bits / 8 + share * sort->opts.value_bytes;

	if (ranks == 1)
		return 1;
	waves = MIN(MAX(waves, 1), MAX_WAVES);
	if (!is_slow_link(sort->link_rate))
		return waves;
	return MAX(waves,
		   MIN(howmany(encoded, MIN(ranks, MESSAGES_OF_A_SLOW_WAVE) * SLOW_MESSAGE_BYTES),
		       MAX_SLOW_WAVES));
}

void exchange_reserve(struct sort *sort)
{
	size_t count = sort->opts.count, own_buckets = buckets_bound(sort, count, 2);
	size_t buckets = buckets_bound(sort, sort->total, sort->ranks);
	struct arena *arena = &sort->arena;

	sort->waves = count_waves(sort);
	sort->counts_out = arena_take(arena, buckets, sizeof(*sort->counts_out));
	sort->counts_in = arena_take(arena, own_buckets * sort->ranks, sizeof(*sort->counts_in));
	sort->send = arena_take(arena, sort->ranks, sizeof(*sort->send));
	sort->receive = arena_take(arena, sort->ranks, sizeof(*sort->receive));
	sort->outgoing = arena_take(arena, buckets + sort->ranks, sizeof(*sort->outgoing));
	sort->incoming = arena_take(arena, own_buckets * sort->ranks, sizeof(*sort->incoming));
	for (unsigned int i = 0; i < MIN(sort->waves, 2); i++) {
		size_t most_out = count + sort->ranks * MIN(sort->border_limit, count);
		size_t most_in = howmany(count, sort->waves) + 2 * sort->sorters->capacity;

		sort->outboxes[i] =
			arena_take(arena, sort->ranks > 1 ? most_out : 0, record_bytes(sort));
		sort->inboxes[i] =
			arena_take(arena, sort->ranks > 1 ? most_in : 0, record_bytes(sort));
	}
}

/* How many buckets start before a position in the output. */
static size_t buckets_before(const struct sort *sort, uint64_t position)
{
	size_t low = 0, high = sort->bucket_count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (sort->buckets[middle].position < position)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static size_t first_bucket(const struct sort *sort, unsigned int rank, unsigned int wave)
{
	uint64_t start = sort->borders[rank], share = sort->surveys[rank].count;

	if (!share)
		return 0;
	if (!wave)
		return buckets_before(sort, start + 1) - 1;
	return buckets_before(sort, start + howmany(share * wave, sort->waves));
}

static struct range buckets_of(const struct sort *sort, unsigned int rank, unsigned int wave,
			       unsigned int waves)
{
	return (struct range){ first_bucket(sort, rank, wave),
			       first_bucket(sort, rank, wave + waves) };
}

static struct block block_out(const struct bucket *bucket)
{
	return (struct block){ bucket->span, bucket->count };
}

static struct block block_in(const struct stage *stage, unsigned int rank, size_t bucket)
{
	size_t cell = rank * (stage->own.end - stage->own.first) + bucket - stage->own.first;

	return (struct block){ stage->sort->buckets[bucket].span, stage->sort->counts_in[cell] };
}

/* A few counts travel with a meeting, which takes far fewer frames than an all-to-all. */
static int gather_counts(struct sort *sort, struct range own)
{
	uint32_t all[MOST_MEETING_BYTES / sizeof(uint32_t)];
	size_t count = own.end - own.first;
	int err = xg_allgather(sort->job, sort->counts_out, sort->bucket_count * sizeof(*all), all);

	for (unsigned int rank = 0; !err && rank < sort->ranks; rank++)
		memcpy(sort->counts_in + rank * count, all + rank * sort->bucket_count + own.first,
		       count * sizeof(*all));
	return err;
}

/* The size of every block follows from its count, so each rank then knows all that it will get. */
static int exchange_counts(struct sort *sort, struct range own)
{
	size_t count = own.end - own.first;

	for (size_t i = 0; i < sort->bucket_count; i++)
		sort->counts_out[i] = sort->buckets[i].count;
	if (sort->ranks * sort->bucket_count * sizeof(uint32_t) <= MOST_MEETING_BYTES)
		return gather_counts(sort, own);
	for (unsigned int rank = 0; rank < sort->ranks; rank++) {
		struct range range = buckets_of(sort, rank, 0, sort->waves);

		sort->send[rank] = (struct iovec){ sort->counts_out + range.first,
						   (range.end - range.first) * sizeof(uint32_t) };
		sort->receive[rank] =
			(struct iovec){ sort->counts_in + rank * count, count * sizeof(uint32_t) };
	}
	return xg_alltoallv(sort->job, sort->send, sort->receive);
}

static bool is_within(const struct sort *sort, const struct bucket *bucket, unsigned int rank)
{
	return bucket->position >= sort->borders[rank] &&
	       bucket->position + bucket->size <= sort->borders[rank + 1];
}

/* Beside a modest share, the boxes would weigh on the peak, so the first waves make room. */
static bool makes_room(const struct sort *sort, unsigned int wave)
{
	return wave < sort->waves / 4 &&
	       sort->opts.count * record_bytes(sort) <= MODEST_SHARE_BYTES;
}

/* Sets the messages to send, and lists their blocks if `blocks` is given. Returns how many. */
static size_t lay_out_outbox(const struct sort *sort, unsigned int wave, struct outgoing *blocks)
{
	uint8_t *outbox = sort->outboxes[wave % 2], *body = outbox;
	size_t count = 0;

	for (unsigned int rank = 0; rank < sort->ranks; rank++) {
		struct range range = buckets_of(sort, rank, wave, rank != sort->rank);
		uint8_t *message = body;

		for (size_t i = range.first; i < range.end; i++) {
			const struct bucket *bucket = &sort->buckets[i];
			/* A rank's keys may crowd into one wave. Its outbox then takes their
			 * memory. */
			bool is_crowded =
				makes_room(sort, wave) ||
				(size_t)(body - outbox) > wave_bytes(sort, sort->opts.count);

			if (blocks && bucket->count)
				blocks[count++] = (struct outgoing){
					bucket, body, is_crowded && is_within(sort, bucket, rank)
				};
			body += block_bytes(sort->sorters, block_out(bucket));
		}
		sort->send[rank] = (struct iovec){ message, body - message };
	}
	return count;
}

/* Sets the messages to receive, and lists their blocks if `bodies` is given. */
static void lay_out_inbox(const struct stage *stage, unsigned int wave, const uint8_t **bodies)
{
	const struct sort *sort = stage->sort;
	struct range range = buckets_of(sort, sort->rank, wave, 1);
	uint8_t *body = sort->inboxes[wave % 2];

	for (unsigned int rank = 0; rank < sort->ranks; rank++) {
		uint8_t *message = body;

		for (size_t i = range.first; rank != sort->rank && i < range.end; i++) {
			if (bodies)
				bodies[(i - range.first) * sort->ranks + rank] = body;
			body += block_bytes(sort->sorters, block_in(stage, rank, i));
		}
		sort->receive[rank] = (struct iovec){ message, body - message };
	}
}

static void encode(const struct sort *sort, const struct sorter *sorter,
		   const struct outgoing *block)
{
	struct records records = spare_at(sort, block->bucket->first);

	block_encode(sorter, block_out(block->bucket), records, block->body);
	if (!block->frees_records)
		return;
	arena_release(records.keys, (size_t)block->bucket->count * sort->passes->key_bytes);
	arena_release(records.values, block->bucket->count * sorter->value_bytes);
}

/* In order of rank, which keeps the sort stable. */
static struct records gather(const struct stage *stage, const struct sorter *sorter, size_t index)
{
	const struct sort *sort = stage->sort;
	const struct bucket *bucket = &sort->buckets[index];
	const uint8_t **bodies = sort->incoming + (index - stage->arrived.first) * sort->ranks;
	struct records to = sorter->gathered, own = spare_at(sort, bucket->first);

	if (bucket->count == bucket->size)
		return own;
	for (unsigned int rank = 0; rank < sort->ranks; rank++) {
		struct block block = block_in(stage, rank, index);

		if (rank == sort->rank)
			records_copy(sorter, to, own, block.count);
		else
			block_decode(sorter, block, bodies[rank], to);
		to = records_at(sorter, to, block.count);
	}
	return sorter->gathered;
}

/* Every rank that shares a bucket sorts all of it, and keeps its own part. */
static void sort_bucket(const struct stage *stage, const struct sorter *sorter, size_t index)
{
	const struct sort *sort = stage->sort;
	const struct bucket *bucket = &sort->buckets[index];
	uint64_t first = MAX(bucket->position, sort->borders[sort->rank]);
	uint64_t end = MIN(bucket->position + bucket->size, sort->borders[sort->rank + 1]);
	struct records kept = caller_at(sort, first - sort->borders[sort->rank]);
	bool is_whole = is_within(sort, bucket, sort->rank);

	local_sort(sorter, gather(stage, sorter, index), is_whole ? kept : sorter->gathered,
		   bucket->size, bucket->span.base);
	if (!is_whole)
		records_copy(sorter, kept,
			     records_at(sorter, sorter->gathered, first - bucket->position),
			     end - first);
}

/* The long tasks come first, so that the threads finish together. */
static void run_task(void *context, size_t task, unsigned int thread)
{
	const struct stage *stage = context;
	const struct sort *sort = stage->sort;
	size_t buckets = stage->arrived.end - stage->arrived.first;

	if (task < buckets)
		sort_bucket(stage, &sort->sorters[thread], stage->arrived.first + task);
	else
		encode(sort, &sort->sorters[thread], &sort->outgoing[task - buckets]);
}

/* Encodes wave `number`, exchanges the one before, and sorts the one before that. */
static int run_stage(const struct sort *sort, struct range own, unsigned int number)
{
	struct stage stage = { .sort = sort, .own = own };
	struct team team = { .run = run_task, .context = &stage };
	int err;

	if (number < sort->waves)
		team.tasks = lay_out_outbox(sort, number, sort->outgoing);
	if (number >= 2) {
		stage.arrived = buckets_of(sort, sort->rank, number - 2, 1);
		lay_out_inbox(&stage, number - 2, sort->incoming);
		team.tasks += stage.arrived.end - stage.arrived.first;
	}
	if (!number || number > sort->waves) {
		team_run(sort->threads, team.tasks, run_task, &stage);
		return 0;
	}
	team_start(&team, sort->threads);
	lay_out_outbox(sort, number - 1, NULL);
	lay_out_inbox(&stage, number - 1, NULL);
	err = xg_alltoallv(sort->job, sort->send, sort->receive);
	team_finish(&team);
	return err;
}

int exchange_records(struct sort *sort)
{
	struct range own = buckets_of(sort, sort->rank, 0, sort->waves);
	int err = exchange_counts(sort, own);

	for (unsigned int stage = 0; !err && stage < sort->waves + 2; stage++)
		err = run_stage(sort, own, stage);
	return err;
}
