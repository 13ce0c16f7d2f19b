// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Random jobs, on random schedules of delay, loss, duplication, corruption, pauses and wipes,
 * through real switches. $XG_BAGS is the least number of bags for each fabric, and $XG_SEED the
 * first seed.
 */
#include <bpf/bpf.h>

#include "common/topology/topology.h"
#include "kselftest_harness.h"
#include "lib/lookup/requester.h"
#include "seeded.h"
#include "simnet.h"

#define ROWS 600
#define MOST_DIM 130
#define MOST_BAGS 96
#define MOST_IDS (MOST_BAGS * 300)
#define BATCHES 3
#define LONGEST_RUN (600 * SECOND)

struct batch {
	struct xg_request *request;
	struct xg_bags bags;
	int left;
	int64_t offsets[MOST_BAGS + 1];
	int64_t ids[MOST_IDS];
	float out[MOST_BAGS * MOST_DIM];
};

/* Cells are small whole numbers times a power of two, so every sum has one right answer. */
static float cells[ROWS][MOST_DIM];
static float shards[SIMNET_RANKS][ROWS * MOST_DIM];
static struct batch batches[SIMNET_RANKS];
static struct simnet net;
static struct xg_stats totals;
static uint64_t seed;

#define require(condition, format, ...)                                                    \
	do {                                                                               \
		if (!(condition))                                                          \
			ksft_exit_fail_msg("seed %lu: " format "\n", seed, ##__VA_ARGS__); \
	} while (0)

static uint32_t below(uint32_t limit)
{
	return seeded_below(&net.random, limit);
}

static uint64_t setting(const char *variable, uint64_t otherwise)
{
	const char *text = getenv(variable);

	return text ? strtoull(text, NULL, 10) : otherwise;
}

static void step(uint64_t started)
{
	require(simnet_step(&net), "nothing is left to happen, but the job isn't done");
	require(net.now - started < LONGEST_RUN, "the job doesn't end");
	for (int rank = 0; rank < net.size; rank++)
		require(!net.hosts[rank].engine->failure, "%s", net.hosts[rank].engine->cause);
}

static void settle(void)
{
	uint64_t started = net.now;

	for (int rank = 0; rank < net.size; rank++)
		while (life_busy(net.hosts[rank].engine->life))
			step(started);
}

static void make_table(void)
{
	static const uint32_t dims[] = { 1, 7, 64, 64, 64, MOST_DIM };
	struct xg_table_opts opts = { .rows = ROWS, .dim = dims[below(6)], .precision = below(2) };
	uint64_t largest[MOST_DIM] = {};

	for (int row = 0; row < ROWS; row++) {
		int exponent = (int)below(5);
		float *shard_row = &shards[row % net.size][(size_t)(row / net.size) * opts.dim];

		for (uint32_t j = 0; j < opts.dim; j++)
			cells[row][j] =
				ldexpf((float)below(255) - 127, exponent + (int)(j % 9) * 7);
		if (!below(200))
			cells[row][below(opts.dim)] = below(2) ? INFINITY : NAN;
		memcpy(shard_row, cells[row], opts.dim * sizeof(float));
	}
	for (int rank = 0; rank < net.size; rank++) {
		struct engine *engine = net.hosts[rank].engine;

		opts.shard = shards[rank];
		engine_add_table(engine, table_new(&opts, shard_rows(ROWS, rank, net.size), 0,
						   engine->nonce));
		table_measure(engine->tables[0]);
		for (uint32_t j = 0; opts.precision && j < opts.dim; j++)
			largest[j] = later(largest[j], engine->tables[0]->columns[j].exponent);
	}
	for (int rank = 0; rank < net.size; rank++)
		for (uint32_t j = 0; opts.precision && j < opts.dim; j++)
			table_scale_column(net.hosts[rank].engine->tables[0], j, (int)largest[j]);
}

static void start_batch(int rank)
{
	struct engine *engine = net.hosts[rank].engine;
	struct batch *batch = &batches[rank];
	size_t count = below(MOST_BAGS + 1), ids = 0;
	int err;

	for (size_t bag = 0; bag < count; bag++) {
		for (uint32_t left = below(below(40) ? 16 : 300); left; left--)
			batch->ids[ids++] = (int64_t)(pow(seeded_fraction(&net.random), 3) * ROWS);
		batch->offsets[bag + 1] = (int64_t)ids;
	}
	batch->bags = (struct xg_bags){
		.size = sizeof(batch->bags),
		.table = engine->tables[0],
		.mode = below(8) ? below(2) : XG_MODE_MAX,
		.count = count,
		.offsets = batch->offsets,
		.ids = batch->ids,
		.id_count = ids,
		.out = batch->out,
	};
	memset(batch->out, 0x55, sizeof(batch->out));
	err = request_prepare(engine, &batch->bags, 1, &batch->request);
	require(!err, "%s", xg_error());
	requester_submit(engine->requester, batch->request);
	simnet_kick(&net, rank);
}

static float expected(const struct xg_bags *bags, size_t bag, uint32_t column)
{
	int64_t first = bags->offsets[bag], count = bags->offsets[bag + 1] - first;
	double sum = 0, largest = -INFINITY;

	for (int64_t i = 0; i < count; i++) {
		float cell = cells[bags->ids[first + i]][column];

		sum += cell;
		largest = cell > largest || isnan(cell) ? cell : largest;
	}
	if (!count || bags->mode == XG_MODE_SUM)
		return (float)sum;
	return (float)(bags->mode == XG_MODE_MAX ? largest : sum / (double)count);
}

static void check_batch(const struct xg_bags *bags)
{
	for (size_t bag = 0; bag < bags->count; bag++) {
		for (uint32_t j = 0; j < bags->table->dim; j++) {
			float got = bags->out[bag * bags->table->dim + j],
			      want = expected(bags, bag, j);

			require(got == want || (isnan(got) && isnan(want)),
				"bag %zu, column %u is %a, not %a", bag, j, got, want);
		}
	}
}

/* Returns whether the rank has more to do. */
static bool tend(int rank, bool pauses)
{
	struct batch *batch = &batches[rank];

	while (!batch->request || request_done(batch->request)) {
		request_close(batch->request);
		if (batch->request)
			check_batch(&batch->bags);
		batch->request = NULL;
		if (!batch->left)
			return false;
		batch->left--;
		start_batch(rank);
		if (pauses && !below(20))
			net.hosts[rank].paused_until = net.now + below(2 * SECOND);
	}
	return true;
}

static void run_job(struct weather weather)
{
	static const struct life_data nothing;
	uint64_t started = net.now;
	bool busy = true;

	net.weather = weather;
	simnet_start(&net);
	settle();
	make_table();
	for (int rank = 0; rank < net.size; rank++)
		batches[rank].left = BATCHES;
	while (busy) {
		busy = false;
		for (int rank = 0; rank < net.size; rank++)
			busy |= tend(rank, weather.delay > 0);
		if (busy)
			step(started);
	}
	for (int rank = 0; rank < net.size; rank++) {
		const struct xg_stats *stats = &net.hosts[rank].engine->stats;

		totals.bags += stats->bags;
		totals.retries += stats->retries;
		totals.proof_failures += stats->proof_failures;
		totals.refetches += stats->refetches;
		require(!net.hosts[rank].engine->requester->busy_slots, "a slot is left in use");
		net.hosts[rank].engine->now = net.now;
		life_call(net.hosts[rank].engine->life, CALL_LEAVE, &nothing);
		simnet_kick(&net, rank);
	}
	settle();
}

static void require_empty_tables(const struct xdp_switch *sw)
{
	static struct xg_requester requester;
	struct xg_set set;

	for (int rank = 0; rank < net.size; rank++) {
		if (!sw->members[rank].page_count)
			continue;
		rig_read_requester(sw, 0, rank, &requester);
		if (requester.nonce != net.hosts[0].engine->nonce)
			continue;
		require(!requester.open_entries && !requester.parked_requests &&
				!requester.page_used && requester.page_in == requester.page_out,
			"%s has work left for rank %d", sw->config->name, rank);
	}
	for (uint32_t i = 0; i < sw->set_count; i++) {
		bpf_map_lookup_elem(bpf_map__fd(sw->bpf->maps.sets), &i, &set);
		for (int way = 0; way < XG_CACHE_WAYS; way++)
			require(set.ways[way].state != XG_LINE_PENDING ||
					set.ways[way].run != (uint16_t)net.hosts[0].engine->nonce,
				"%s has a line pending", sw->config->name);
	}
}

/* Whatever the last job stranded, a calm one after it needs no retry and leaves nothing behind. */
static void run_calm_job(void)
{
	struct xg_stats earlier_totals = totals;

	net.weather = (struct weather){};
	while (simnet_step(&net))
		;
	run_job((struct weather){});
	while (simnet_step(&net))
		;
	require(totals.retries == earlier_totals.retries, "%lu retries on perfect links",
		totals.retries - earlier_totals.retries);
	for (int i = 0; i < net.rig->fabric->switch_count; i++)
		require_empty_tables(net.rig->switches[i]);
}

static double sometimes(double most)
{
	return below(3) ? most * seeded_fraction(&net.random) : 0;
}

static uint64_t switch_total(enum xg_counter counter)
{
	uint64_t total = 0;

	for (int i = 0; i < net.rig->fabric->switch_count; i++)
		total += rig_count(net.rig->switches[i], 0, counter);
	return total;
}

FIXTURE(schedules){};

FIXTURE_VARIANT(schedules)
{
	const char *topology;
	uint32_t cache_lines;
	uint32_t slots;
	uint32_t mtu;
};

FIXTURE_VARIANT_ADD(schedules, star){ "star:5", 4096, XG_SLOTS, 1500 };
FIXTURE_VARIANT_ADD(schedules, fat_tree){ "fattree:3x2x2", 256, XG_SLOTS, XG_MAX_PACKET };
FIXTURE_VARIANT_ADD(schedules, mesh){ "mesh:3x2x1", 1024, 64, 1500 };
FIXTURE_VARIANT_ADD(schedules, tiny_tables){ "fattree:2x2x1", 3, 2, XG_MIN_MTU };

FIXTURE_SETUP(schedules)
{
	struct topology topology = {
		.name = variant->topology,
		.plain = "",
		.cache_lines = variant->cache_lines,
		.slots = variant->slots,
		.transit_slots = variant->slots,
		.mtu = variant->mtu,
		.jobs = 1,
	};
	char *text;
	size_t bytes;
	FILE *file = open_memstream(&text, &bytes);

	ASSERT_EQ(0, topology_parse(&topology));
	topology_write(&topology, file);
	fclose(file);
	net = (struct simnet){ .rig = rig_open(text), .now = SECOND };
	free(text);
}

FIXTURE_TEARDOWN(schedules)
{
}

TEST_F_TIMEOUT(schedules, give_right_sums_and_leave_empty_tables, 3600)
{
	for (seed = setting("XG_SEED", 1); totals.bags < setting("XG_BAGS", 12000); seed++) {
		net.random = seed;
		/* Two in a row, so that the second meets the first one's late frames. */
		for (int job = 0; job < 2; job++)
			run_job((struct weather){ sometimes(0.1), sometimes(0.1), sometimes(0.2),
						  sometimes(0.05), sometimes(0.002) });
		run_calm_job();
	}
	TH_LOG("%lu bags, %lu retries, %lu proof failures, %lu refetches, %lu wipes", totals.bags,
	       totals.retries, totals.proof_failures, totals.refetches, net.wipes);
	EXPECT_GT(totals.retries, 0);
	EXPECT_GT(totals.proof_failures, 0);
	EXPECT_GT(net.wipes, 0);
	EXPECT_GT(switch_total(XG_COUNT_CACHE_HITS), 0);
	EXPECT_GT(switch_total(XG_COUNT_PENDING_HITS), 0);
	EXPECT_GT(switch_total(XG_COUNT_VECTORS_MERGED), 0);
	EXPECT_GT(switch_total(XG_COUNT_DROP_CHECKSUM), 0);
	simnet_free(&net);
	rig_close(net.rig);
}

TEST_HARNESS_MAIN
