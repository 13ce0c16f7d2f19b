// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The planner's choices where one is clearly best, and its limits on random models. */
#include "kselftest_harness.h"
#include "lib/planner/planner.h"
#include "lib/table/table.h"
#include "seeded.h"

#define MOST_TABLES 200
#define MILLION 1000000
#define SLOW_LINKS 100000000

static struct xg_table_opts opts[MOST_TABLES];
static struct table_model models[MOST_TABLES];
static struct plan_request request;
static struct xg_plan *plan;
static uint64_t samples;

static void begin(uint32_t ranks, uint32_t switch_cores, uint64_t rate)
{
	request = (struct plan_request){
		.scenario = { { ranks, 1, 1500, rate, switch_cores, 4 * MILLION },
			      .batch = 128,
			      .warm = true },
		.tables = models,
		.opts = opts,
	};
}

static struct xg_table_opts *add(uint64_t rows, uint32_t dim, float bag_length)
{
	struct xg_table_opts *table = &opts[request.scenario.table_count++];

	*table = (struct xg_table_opts){ .rows = rows, .dim = dim, .bag_length = bag_length };
	request.cache_bytes += rows * dim * sizeof(float) / request.scenario.cluster.ranks;
	return table;
}

static bool make_plan(void)
{
	for (uint32_t i = 0; i < request.scenario.table_count; i++)
		table_model_assume(&models[i], &opts[i], samples);
	xg_plan_free(plan);
	plan = planner_plan(&request);
	return plan;
}

static bool has_shape(uint32_t table, uint32_t row_groups, uint32_t column_groups, bool switched)
{
	struct shape shape = plan->tables[table].shape;

	return !shape.copied && shape.row_groups == row_groups &&
	       shape.column_groups == column_groups && shape.switched == switched;
}

TEST(a_large_table_goes_through_a_switch_that_can_keep_up)
{
	const uint64_t rates[] = { 0, SLOW_LINKS };

	for (int i = 0; i < ARRAY_SIZE(rates); i++) {
		begin(16, 8, rates[i]);
		add(4 * MILLION, 64, 16);
		request.cache_bytes /= 2;
		ASSERT_TRUE(make_plan());
		EXPECT_TRUE(has_shape(0, 16, 1, true));
	}
	EXPECT_STREQ("Table 0 (4000000 x 64, bags of 16): split by rows on ranks 0-15, through the "
		     "switch\nThe fullest rank holds 64 MB.\n",
		     plan->text);
	request.scenario.cluster.rate = UINT64_C(100000000000);
	ASSERT_TRUE(make_plan());
	EXPECT_FALSE(plan->tables[0].shape.switched);
}

TEST(a_job_too_short_to_warm_the_switch_goes_direct)
{
	begin(16, 8, SLOW_LINKS);
	add(35000, 64, 23);
	ASSERT_TRUE(make_plan());
	EXPECT_TRUE(plan->tables[0].shape.switched);
	samples = 7000;
	request.scenario.warm = false;
	ASSERT_TRUE(make_plan());
	EXPECT_FALSE(plan->tables[0].shape.switched);
}

TEST(without_a_switch_long_bags_split_columns_and_single_ids_split_rows)
{
	begin(16, 0, SLOW_LINKS);
	add(4 * MILLION, 64, 16);
	ASSERT_TRUE(make_plan());
	EXPECT_LE(8, plan->tables[0].shape.column_groups);
	opts->bag_length = 1;
	ASSERT_TRUE(make_plan());
	EXPECT_LE(8, plan->tables[0].shape.row_groups);
}

TEST(spare_memory_buys_a_replica_that_halves_the_peers)
{
	begin(8, 0, UINT64_C(10000000000));
	add(4 * MILLION, 64, 16);
	ASSERT_TRUE(make_plan());
	EXPECT_EQ(2, plan->tables[0].shape.replicas);
	EXPECT_EQ(4, shape_shards(plan->tables[0].shape));
	EXPECT_NE(NULL,
		  strstr(plan->text, "in 2 replicas on ranks 0-7, direct\n"
				     "The fullest rank holds 256 MB, of which 128 MB is copies"));
	request.cache_bytes--;
	ASSERT_TRUE(make_plan());
	EXPECT_EQ(1, plan->tables[0].shape.replicas);
}

TEST(many_like_tables_stay_whole_and_spread_evenly)
{
	int owned[8] = {};

	begin(8, 0, SLOW_LINKS);
	for (int i = 0; i < 32; i++)
		add(MILLION, 64, 20);
	request.cache_bytes = 0;
	ASSERT_TRUE(make_plan());
	for (int i = 0; i < 32; i++) {
		EXPECT_TRUE(has_shape(i, 1, 1, false));
		owned[plan->tables[i].layout.owners[0]]++;
	}
	for (int rank = 0; rank < 8; rank++)
		EXPECT_EQ(4, owned[rank]);
}

TEST(small_tables_are_copied_unless_every_rank_would_get_many_gradients)
{
	begin(16, 0, SLOW_LINKS);
	add(4 * MILLION, 64, 4);
	add(20000, 64, 4);
	add(3, 64, 1);
	ASSERT_TRUE(make_plan());
	EXPECT_TRUE(plan->tables[1].shape.copied && plan->tables[2].shape.copied);
	request.scenario.training = true;
	ASSERT_TRUE(make_plan());
	EXPECT_TRUE(!plan->tables[1].shape.copied && plan->tables[2].shape.copied);
	request.cache_bytes = 0;
	ASSERT_TRUE(make_plan());
	EXPECT_EQ(0, plan->copied_bytes);
}

TEST(a_fixed_layout_is_kept_and_the_others_avoid_its_owners)
{
	const struct xg_layout fixed = { sizeof(fixed), .row_groups = 2,
					 .owners = (int[]){ 3, 1 } };

	begin(4, 0, SLOW_LINKS);
	add(MILLION, 64, 8);
	add(MILLION, 64, 8)->layout = &fixed;
	ASSERT_TRUE(make_plan());
	EXPECT_NE(NULL, strstr(plan->text, "split by columns on ranks 0,2, direct\nTable 1"));
	EXPECT_NE(NULL, strstr(plan->text, "split by rows on ranks 3,1, direct\nThe"));
}

TEST(too_little_memory_is_named)
{
	begin(4, 0, 0);
	add(MILLION, 100, 8);
	request.memory_bytes = 100 * MILLION;
	EXPECT_TRUE(make_plan());
	request.memory_bytes = 90 * MILLION;
	EXPECT_FALSE(make_plan());
	EXPECT_STREQ(
		"no plan fits: the tables need 100 MB on a rank, but each of the 4 has 90 MB for them",
		xg_error());
}

static uint64_t up_to_bits(uint64_t *seed, uint32_t bits)
{
	return seeded_below(seed, 1U << seeded_below(seed, bits + 1));
}

/* Returns the bytes with which every table fits in rows over all the ranks. */
static uint64_t random_model(uint64_t *seed, uint32_t ranks, uint32_t tables)
{
	uint64_t even = 0;

	begin(ranks, seeded_below(seed, 3), up_to_bits(seed, 12) * 10 * MILLION);
	request.scenario.training = seeded_chance(seed, 0.5);
	request.scenario.whole_gradients = seeded_chance(seed, 0.5);
	request.scenario.batch = 1 + up_to_bits(seed, 16);
	for (uint32_t i = 0; i < tables; i++) {
		struct xg_table_opts *table = add(up_to_bits(seed, 26), 1 + up_to_bits(seed, 10),
						  (float)up_to_bits(seed, 12) / 4);

		table->storage = seeded_below(seed, XG_STORAGE_INT8 + 1);
		table->precision = seeded_below(seed, XG_PRECISION_HALF + 1);
		even += howmany(table->rows, ranks) * cells_row_bytes(table->storage, table->dim);
	}
	return even;
}

/* By the library's own account of each layout. Returns UINT64_MAX if it refuses one. */
static uint64_t bytes_of_fullest_rank(uint64_t *copied)
{
	uint64_t bytes[XG_MAX_RANKS] = {}, most = 0;

	for (uint32_t i = 0; i < plan->table_count; i++) {
		struct xg_table_opts table = opts[i];
		struct layout layout;

		table.layout = &plan->tables[i].layout;
		if (table_check_options(&table, plan->ranks, &layout))
			return UINT64_MAX;
		for (uint32_t rank = 0; rank < plan->ranks; rank++) {
			struct xg_shard shard = layout_shard(
				&layout, layout_place_of(&layout, rank), table.storage);

			bytes[rank] += shard.rows * shard.row_bytes;
			most = MAX(most, bytes[rank]);
		}
		*copied += layout_copy_bytes(planner_table_bytes(&models[i]), layout.copied,
					     layout.replicas, plan->ranks);
		layout_destroy(&layout);
	}
	return most;
}

TEST(random_models_get_valid_plans_within_their_memory)
{
	const uint32_t many_divisors[] = { 720, 840, 960, 1008, XG_MAX_RANKS };
	uint64_t seed = 1;

	for (int trial = 0; trial < 300; trial++) {
		uint32_t ranks = trial < ARRAY_SIZE(many_divisors) ? many_divisors[trial]
								   : 1 + up_to_bits(&seed, 6);
		uint64_t even =
			random_model(&seed, ranks, trial % 100 == 99 ? MOST_TABLES : trial % 9);
		uint64_t copied = 0;

		request.memory_bytes = trial % 2 ? even + even / (1 + up_to_bits(&seed, 8)) : 0;
		ASSERT_TRUE(make_plan())
		TH_LOG("trial %d: %s", trial, xg_error());
		ASSERT_GE(plan->most_bytes, bytes_of_fullest_rank(&copied));
		ASSERT_LE(copied, request.cache_bytes);
		ASSERT_LE(plan->most_bytes, request.memory_bytes ?: even + even / 4 + copied);
		ASSERT_TRUE(isfinite(times_total(plan->times)));
	}
}

TEST_HARNESS_MAIN
