// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <err.h>
#include <math.h>

#include "lib/collective/collectives.h"
#include "lib/train/publication.h"
#include "lib/train/revision.h"
#include "seeded.h"
#include "simjob.h"

#define ROWS 600
#define MOST_DIM 130
#define MOST_BAGS 96
#define MOST_IDS (MOST_BAGS * 300)
#define ROUNDS 3 /* each a lookup and then a collective call */
#define NEW_ROWS 20
#define MOST_WORDS 3000
#define LONGEST_RUN (600 * SECOND)

#define require(condition, format, ...)                                        \
	do {                                                                   \
		if (!(condition))                                              \
			errx(1, "seed %lu: " format, job.seed, ##__VA_ARGS__); \
	} while (0)

struct bag_batch {
	struct xg_bags bags;
	int64_t offsets[MOST_BAGS + 1];
	int64_t ids[MOST_IDS];
	float gradient[MOST_BAGS * MOST_DIM];
	float out[MOST_BAGS * MOST_DIM];
};

enum stage {
	JOINING,
	CREATING,
	LOOKING_UP,
	PUBLISHING,
	CALLING,
	LEAVING,
	DONE,
};

struct rank {
	enum stage stage;
	int round;
	struct xg_table_opts opts;
	struct xg_table *table;
	struct xg_table_step step;
	struct xg_request *request;
	float shard[ROWS * MOST_DIM];
	struct bag_batch batch;
	int64_t new_ids[NEW_ROWS];
	float new_rows[NEW_ROWS * MOST_DIM];
	uint64_t in[MOST_WORDS];
	uint64_t out[SIMNET_RANKS * MOST_WORDS];
	struct iovec send[SIMNET_RANKS];
	struct iovec receive[SIMNET_RANKS];
};

static struct {
	struct simnet *net;
	uint64_t seed;
	uint64_t stream; /* every input is a function of this, the round and the rank */
	uint32_t dim;
	enum xg_precision precision;
	struct xg_layout layout;
	int owners[SIMNET_RANKS];
	enum simjob_call calls[ROUNDS];
	size_t words[ROUNDS];
	/* The table in each round. Cells are whole numbers of a unit, so a sum has one answer. */
	float cells[ROUNDS + 1][ROWS][MOST_DIM];
	struct rank ranks[SIMNET_RANKS];
} job;

static uint64_t stream_of(int round, int rank)
{
	return xg_mix(job.stream + (uint64_t)round * SIMNET_RANKS + rank);
}

static float in_units(uint64_t *random, uint32_t most, uint32_t column)
{
	return ldexpf((float)seeded_below(random, 2 * most + 1) - (float)most,
		      (int)(column % 9) * 7);
}

static void make_batch(struct bag_batch *batch, int round, int rank)
{
	uint64_t random = stream_of(round, rank);
	size_t count = seeded_below(&random, MOST_BAGS + 1), ids = 0;

	for (size_t bag = 0; bag < count; bag++) {
		uint32_t length = seeded_below(&random, seeded_below(&random, 40) ? 16 : 300);

		while (length--)
			batch->ids[ids++] = (int64_t)(pow(seeded_fraction(&random), 3) * ROWS);
		batch->offsets[bag + 1] = (int64_t)ids;
		for (uint32_t j = 0; j < job.dim; j++)
			batch->gradient[bag * job.dim + j] = in_units(&random, 1, j);
	}
	batch->bags = (struct xg_bags){
		.size = sizeof(batch->bags),
		.mode = seeded_below(&random, 8) ? seeded_below(&random, 2) : XG_MODE_MAX,
		.count = count,
		.offsets = batch->offsets,
		.ids = batch->ids,
		.id_count = ids,
		.out = batch->out,
		.gradient = batch->gradient,
	};
}

static void make_new_rows(struct rank *into, int round, int rank)
{
	uint64_t random = stream_of(round, rank);

	for (size_t i = 0; i < NEW_ROWS; i++) {
		into->new_ids[i] = seeded_below(&random, ROWS / 10);
		for (uint32_t j = 0; j < job.dim; j++)
			into->new_rows[i * job.dim + j] = in_units(&random, 127, j);
	}
}

static bool publishes(int round, int rank)
{
	return job.calls[round] == CALL_PUBLISH && rank == round % job.net->size;
}

static void change_cells(float (*cells)[MOST_DIM], int round, int rank)
{
	struct rank *scratch = &job.ranks[0];
	const struct bag_batch *batch = &scratch->batch;

	if (job.calls[round] == CALL_REPLACE || publishes(round, rank)) {
		make_new_rows(scratch, round, rank);
		for (size_t i = 0; i < NEW_ROWS; i++)
			memcpy(cells[scratch->new_ids[i]], &scratch->new_rows[i * job.dim],
			       job.dim * sizeof(float));
	}
	if (job.calls[round] != CALL_UPDATE)
		return;
	make_batch(&scratch->batch, round, rank);
	for (size_t bag = 0; bag < batch->bags.count; bag++)
		for (int64_t at = batch->offsets[bag]; at < batch->offsets[bag + 1]; at++)
			for (uint32_t j = 0; j < job.dim; j++)
				cells[batch->ids[at]][j] -= batch->gradient[bag * job.dim + j];
}

/* Half of the tables take the switched route. */
static void choose_layout(uint64_t *random)
{
	uint32_t size = job.net->size, turn = seeded_below(random, size);
	struct xg_layout *layout = &job.layout;

	*layout = (struct xg_layout){ .size = sizeof(*layout),
				      .owners = job.owners,
				      .column_groups = 1 };
	layout->route = seeded_below(random, 2) ? XG_ROUTE_SWITCHED : XG_ROUTE_DIRECT;
	if (layout->route == XG_ROUTE_DIRECT) {
		layout->copied = !seeded_below(random, 6);
		layout->column_groups += seeded_below(random, min(size, job.dim));
	}
	layout->row_groups = size / layout->column_groups;
	if (seeded_below(random, 2))
		layout->row_groups -= seeded_below(random, layout->row_groups);
	layout->replicas =
		1 + seeded_below(random, size / layout->row_groups / layout->column_groups);
	for (uint32_t i = 0; i < size; i++)
		job.owners[i] = (int)((i + turn) % size);
}

static void plan_job(uint64_t *random)
{
	static const uint32_t dims[] = { 1, 7, 64, 64, 64, MOST_DIM };

	job.stream = seeded_next(random);
	job.dim = dims[seeded_below(random, 6)];
	job.precision = seeded_below(random, 2);
	choose_layout(random);
	for (int row = 0; row < ROWS; row++) {
		int exponent = (int)seeded_below(random, 5);

		for (uint32_t j = 0; j < job.dim; j++)
			job.cells[0][row][j] = ldexpf(in_units(random, 127, j), exponent);
		if (!seeded_below(random, 200))
			job.cells[0][row][seeded_below(random, job.dim)] =
				seeded_below(random, 2) ? INFINITY : NAN;
	}
	for (int round = 0; round < ROUNDS; round++) {
		job.calls[round] =
			seeded_below(random, 3) ? seeded_below(random, CALL_KINDS) : CALL_UPDATE;
		job.words[round] = seeded_below(random, seeded_below(random, 3) ? MOST_WORDS : 20);
		if (job.calls[round] == CALL_PUBLISH && job.precision == XG_PRECISION_FIXED)
			job.calls[round] = CALL_REPLACE;
		memcpy(job.cells[round + 1], job.cells[round], sizeof(*job.cells));
		for (int rank = 0; rank < job.net->size; rank++)
			change_cells(job.cells[round + 1], round, rank);
	}
}

static float expected(const struct xg_bags *bags, int round, size_t bag, uint32_t column)
{
	int64_t first = bags->offsets[bag], count = bags->offsets[bag + 1] - first;
	double sum = 0, largest = -INFINITY;

	for (int64_t i = 0; i < count; i++) {
		float cell = job.cells[round][bags->ids[first + i]][column];

		sum += cell;
		largest = cell > largest || isnan(cell) ? cell : largest;
	}
	if (!count || bags->mode == XG_MODE_SUM)
		return (float)sum;
	return (float)(bags->mode == XG_MODE_MAX ? largest : sum / (double)count);
}

static bool is_right(const struct xg_bags *bags, int round, size_t bag)
{
	for (uint32_t j = 0; j < job.dim; j++) {
		float got = bags->out[bag * job.dim + j], want = expected(bags, round, bag, j);

		if (got != want && !(isnan(got) && isnan(want)))
			return false;
	}
	return true;
}

/* During a publication, a bag has all old rows or all new ones. */
static void check_lookup(const struct rank *rank)
{
	const struct xg_bags *bags = &rank->batch.bags;

	for (size_t bag = 0; bag < bags->count; bag++)
		require(is_right(bags, rank->round, bag) ||
				(job.calls[rank->round] == CALL_PUBLISH &&
				 is_right(bags, rank->round + 1, bag)),
			"bag %zu of round %d is wrong", bag, rank->round);
}

static uint64_t word_of(int round, int rank, size_t at)
{
	return xg_mix(stream_of(round, rank) + at);
}

/* In the all-to-all, a rank sends each peer a start of its words. */
static size_t words_between(int round, int from, int to)
{
	return xg_mix(stream_of(round, from) - to - 1) % (job.words[round] + 1);
}

static struct operation *make_call(struct rank *rank, int own)
{
	static const struct xg_optimiser sgd = { .size = sizeof(sgd), .rate = 1 };
	size_t words = job.words[rank->round];

	for (size_t at = 0; at < words; at++)
		rank->out[at] = rank->in[at] = word_of(rank->round, own, at);
	for (int peer = 0; peer < job.net->size; peer++) {
		rank->send[peer] =
			(struct iovec){ rank->in, 8 * words_between(rank->round, own, peer) };
		rank->receive[peer] = (struct iovec){ rank->out + peer * words,
						      8 * words_between(rank->round, peer, own) };
	}
	switch (job.calls[rank->round]) {
	case CALL_UPDATE:
		rank->batch.bags.mode = XG_MODE_SUM;
		rank->step = (struct xg_table_step){ sizeof(rank->step), rank->table,
						     &rank->batch.bags, 1, &sgd };
		return update_new(&rank->step, 1);
	case CALL_PUBLISH:
		return barrier_new(NULL);
	case CALL_REPLACE:
		return replace_new(rank->table, rank->new_ids, rank->new_rows, NEW_ROWS);
	case CALL_ALLREDUCE:
		return allreduce_new(rank->out, rank->out, words, XG_INT64);
	case CALL_ALLGATHER:
		return allgather_new(rank->in, 8 * words, rank->out);
	case CALL_BROADCAST:
		return broadcast_new(rank->out, 8 * words, 1);
	default:
		return alltoall_new(rank->send, rank->receive);
	}
}

static void check_call(const struct rank *rank)
{
	enum simjob_call call = job.calls[rank->round];
	size_t words = job.words[rank->round];

	for (size_t at = 0; at < words; at++) {
		uint64_t sum = 0;

		for (int peer = 0; peer < job.net->size; peer++) {
			uint64_t word = word_of(rank->round, peer, at);

			sum += word;
			if (call == CALL_ALLGATHER ||
			    (call == CALL_ALLTOALL && 8 * at < rank->receive[peer].iov_len))
				require(rank->out[peer * words + at] == word,
					"word %zu of rank %d is wrong", at, peer);
		}
		require(call != CALL_ALLREDUCE || rank->out[at] == sum, "sum %zu is wrong", at);
		require(call != CALL_BROADCAST || rank->out[at] == word_of(rank->round, 1, at),
			"word %zu of the broadcast is wrong", at);
	}
}

static struct operation *make_table(struct rank *rank, int own)
{
	struct xg_shard shard;
	struct layout layout;

	require(!layout_init(&layout, &job.layout, ROWS, job.dim, job.net->size), "%s", xg_error());
	shard = layout_shard(&layout, layout_place_of(&layout, own), XG_STORAGE_FLOAT32);
	layout_destroy(&layout);
	for (size_t i = 0; i < shard.rows; i++)
		memcpy(&rank->shard[i * shard.columns],
		       &job.cells[0][shard.first_row + i * shard.row_step][shard.first_column],
		       shard.row_bytes);
	rank->opts = (struct xg_table_opts){ .size = sizeof(rank->opts),
					     .rows = ROWS,
					     .dim = job.dim,
					     .precision = job.precision,
					     .layout = &job.layout,
					     .shard = rank->shard };
	return create_table_new(&rank->opts, &rank->table);
}

static void start_lookup(struct rank *rank, struct simnet_host *host)
{
	struct engine *engine = host->rank.engine;
	int err;

	make_batch(&rank->batch, rank->round, host->rank.config.rank);
	rank->batch.bags.table = rank->table;
	memset(rank->batch.out, 0x55, sizeof(rank->batch.out));
	err = request_prepare(&engine->catalog, &rank->batch.bags, 1, false, &rank->request);
	require(!err, "%s", xg_error());
	simulated_submit(&host->rank, rank->request);
	simulated_tick(&host->rank, job.net->now);
	rank->stage = LOOKING_UP;
}

static void start_call(struct rank *rank, struct simnet_host *host, enum stage stage,
		       struct operation *op)
{
	simulated_call(&host->rank, "a call", op, job.net->now);
	rank->stage = stage;
}

/* Checks the result of the stage that has just ended, and starts the next. */
static void next_stage(struct rank *rank, struct simnet_host *host)
{
	int own = host->rank.config.rank;

	require(!host->rank.result, "%s", host->rank.error);
	if (rank->stage == JOINING) {
		start_call(rank, host, CREATING, make_table(rank, own));
	} else if (rank->stage == LOOKING_UP) {
		request_free(rank->request);
		rank->request = NULL;
		check_lookup(rank);
		make_new_rows(rank, rank->round, own);
		rank->stage = PUBLISHING;
		if (publishes(rank->round, own))
			start_call(
				rank, host, PUBLISHING,
				publish_new(rank->table, rank->new_ids, rank->new_rows, NEW_ROWS));
	} else if (rank->stage == PUBLISHING) {
		start_call(rank, host, CALLING, make_call(rank, own));
	} else if (rank->stage == LEAVING) {
		membership_leave(host->rank.engine->membership);
		rank->stage = DONE;
	} else {
		if (rank->stage == CALLING)
			check_call(rank);
		rank->round += rank->stage == CALLING;
		if (rank->round < ROUNDS)
			start_lookup(rank, host);
		else
			start_call(rank, host, LEAVING, leave_new());
	}
}

/* Returns whether the rank has more to do. */
static bool tend(struct rank *rank, struct simnet_host *host)
{
	const struct channel *channel = &host->rank.engine->workers->channel;
	struct simnet *net = job.net;

	while (rank->stage != DONE && channel->nonce && !host->rank.op &&
	       (!rank->request || request_done(rank->request))) {
		next_stage(rank, host);
		/* After the last meeting, the other ranks stay for only a second. */
		if (net->weather.delay > 0 && rank->stage < LEAVING &&
		    !seeded_below(&net->random, 30))
			host->paused_until = net->now + seeded_below(&net->random, 2 * SECOND);
	}
	require(rank->stage == DONE || !channel->failure, "%s", channel->cause);
	return rank->stage != DONE;
}

void simjob_run(struct simnet *net, struct weather weather, uint64_t seed,
		struct simjob_totals *totals)
{
	uint64_t started = net->now;
	bool busy = true;

	net->weather = weather;
	simnet_start(net);
	job.net = net;
	job.seed = seed;
	plan_job(&net->random);
	for (int rank = 0; rank < net->size; rank++) {
		job.ranks[rank].stage = JOINING;
		job.ranks[rank].round = 0;
	}
	while (busy) {
		require(simnet_step(net), "nothing is left to happen, but the job isn't done");
		require(net->now - started < LONGEST_RUN, "the job doesn't end");
		busy = false;
		for (int rank = 0; rank < net->size; rank++)
			busy |= tend(&job.ranks[rank], &net->hosts[rank]);
	}
	for (int rank = 0; rank < net->size; rank++) {
		const struct xg_stats *stats =
			&net->hosts[rank].rank.engine->workers->channel.stats;

		totals->stats.bags += stats->bags;
		totals->stats.host_cache_hits += stats->host_cache_hits;
		totals->stats.retries += stats->retries;
		totals->stats.proof_failures += stats->proof_failures;
		totals->stats.refetches += stats->refetches;
	}
	for (int round = 0; round < ROUNDS; round++)
		totals->calls[job.calls[round]]++;
}
