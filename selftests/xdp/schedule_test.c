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
#include "simjob.h"

static struct simnet net;
static struct simjob_totals totals;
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

static void run_job(struct weather weather)
{
	simjob_run(&net, weather, seed, &totals);
	for (int rank = 0; rank < net.size; rank++)
		require(!net.hosts[rank].rank.engine->workers->requester->switched->busy_slots,
			"a slot is left in use");
}

static void require_empty_tables(const struct xdp_switch *sw)
{
	static struct xg_requester requester;
	struct xg_set set;

	for (int rank = 0; rank < net.size; rank++) {
		if (!sw->members[rank].page_count)
			continue;
		rig_read_requester(sw, 0, rank, 0, &requester);
		if (requester.nonce != net.hosts[0].rank.engine->workers->channel.nonce)
			continue;
		require(!requester.open_entries && !requester.parked_requests &&
				!requester.page_used && requester.page_in == requester.page_out,
			"%s has work left for rank %d", sw->config->name, rank);
	}
	for (uint32_t i = 0; i < sw->set_count; i++) {
		bpf_map_lookup_elem(bpf_map__fd(sw->bpf->maps.sets), &i, &set);
		for (int way = 0; way < XG_CACHE_WAYS; way++)
			require(set.ways[way].state != XG_LINE_PENDING ||
					set.ways[way].run !=
						(uint16_t)net.hosts[0]
							.rank.engine->workers->channel.nonce,
				"%s has a line pending", sw->config->name);
	}
}

static uint64_t switch_total(enum xg_counter counter)
{
	uint64_t total = 0;

	for (int i = 0; i < net.rig->fabric->switch_count; i++)
		total += rig_count(net.rig->switches[i], 0, counter);
	return total;
}

/*
 * Two things cause retries with no fault. A row that is replaced under a lookup fails its proof.
 * And these links have no rate, so where a page holds one vector, a burst can fill a switch's
 * outbox.
 */
static uint64_t causes_of_retries(void)
{
	return totals.calls[CALL_PUBLISH] +
	       (net.rig->fabric->mtu == XG_MIN_MTU ? switch_total(XG_COUNT_DROP_OUTBOX) : 0);
}

/* Whatever the last job stranded, a calm one after it needs no retry and leaves nothing behind. */
static void run_calm_job(void)
{
	uint64_t retries = totals.stats.retries, causes;

	net.weather = (struct weather){};
	while (simnet_step(&net))
		;
	causes = causes_of_retries();
	run_job((struct weather){});
	while (simnet_step(&net))
		;
	require(totals.stats.retries == retries || causes_of_retries() > causes,
		"%lu retries on perfect links", totals.stats.retries - retries);
	for (int i = 0; i < net.rig->fabric->switch_count; i++)
		require_empty_tables(net.rig->switches[i]);
}

static double sometimes(double most)
{
	return below(3) ? most * seeded_fraction(&net.random) : 0;
}

static bool has_seen_enough(void)
{
	for (int call = 0; call < CALL_KINDS; call++)
		if (!totals.calls[call])
			return false;
	return totals.stats.bags >= setting("XG_BAGS", 30000);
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
	for (seed = setting("XG_SEED", 1); !has_seen_enough(); seed++) {
		net.random = seed;
		/* Two in a row, so that the second meets the first one's late frames. */
		for (int job = 0; job < 2; job++)
			run_job((struct weather){ sometimes(0.1), sometimes(0.1), sometimes(0.2),
						  sometimes(0.05), sometimes(0.002) });
		run_calm_job();
	}
	TH_LOG("%lu bags, %lu retries, %lu proof failures, %lu refetches, %lu wipes",
	       totals.stats.bags, totals.stats.retries, totals.stats.proof_failures,
	       totals.stats.refetches, net.wipes);
	EXPECT_GT(totals.stats.retries, 0);
	EXPECT_GT(totals.stats.host_cache_hits, 0);
	EXPECT_GT(totals.stats.proof_failures, 0);
	EXPECT_GT(net.wipes, 0);
	EXPECT_GT(switch_total(XG_COUNT_CACHE_HITS), 0);
	EXPECT_GT(switch_total(XG_COUNT_PENDING_HITS), 0);
	EXPECT_GT(switch_total(XG_COUNT_VECTORS_MERGED), 0);
	EXPECT_GT(switch_total(XG_COUNT_DROP_CHECKSUM), 0);
	simnet_free(&net);
	rig_close(net.rig);
}

TEST_HARNESS_MAIN
