// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The accuracy promise, through the arithmetic of owners, switches and the requester. */
#include "../../bpf/accumulator.h"
#include "cells.h"
#include "kselftest_harness.h"
#include "lib/table/table.h"

#define ROWS 200
#define DIM 127 /* a full segment, and one of odd width */
#define TRIALS 300
#define SWITCHES 3 /* on a row's way */

static float cells[ROWS][DIM];
static uint64_t state = 1;

static void agree_on_scales(struct xg_table *table)
{
	uint16_t exponents[DIM];

	if (!table->scales)
		return;
	table_measure(table);
	scales_propose(table->scales, exponents);
	scales_adopt(table->scales, exponents);
}

static struct xg_table *random_table(enum xg_precision precision, enum cell_kind kind)
{
	static const struct job_config config = { .size = 1 };
	struct xg_table_opts opts = {
		.rows = ROWS, .dim = DIM, .precision = precision, .shard = *cells
	};
	struct xg_table *table;

	if (table_new(&config, &opts, 0, 1, &table))
		abort();
	for (int row = 0; row < ROWS; row++)
		seeded_row(&state, kind, cells[row], DIM);
	agree_on_scales(table);
	return table;
}

/* Adds the others to the first, as a switch does. */
static void merge(struct xg_vector *vectors, uint32_t count)
{
	static struct xg_accumulator accumulator;
	uint32_t words = vectors->head.words;

	if (count == 1 || !(vectors->head.flags & XG_RECORD_FLOATS)) {
		for (uint32_t i = 1; i < count; i++)
			xg_add_words(vectors, &vectors[i]);
		return;
	}
	accumulator_clear(&accumulator, words);
	for (uint32_t i = 0; i < count; i++) {
		accumulator_add(&accumulator, vectors[i].lanes, words);
		vectors->head.count += i ? vectors[i].head.count : 0;
	}
	accumulator_round(&accumulator, vectors->lanes, words);
}

static void pool_piece(struct xg_vector *piece, const struct pooling *pooling, const uint32_t *rows)
{
	uint32_t count = piece->head.count;

	piece->head.flags = record_format(pooling->type);
	piece->head.words = xg_record_words(pooling->lanes, piece->head.flags);
	pool_entries(pooling, (struct entries){ 1, &count, rows, NULL }, piece->lanes);
	if (pooling->type == LANES_UNITS)
		units_to_words(piece->lanes, 2 * piece->head.words);
}

/* Pools the rows in random pieces, and adds those in a random tree of switches. */
static void sum_in_network(const struct pooling *pooling, const uint32_t *rows, uint32_t count,
			   struct target *target)
{
	struct xg_vector pieces[XG_SLOT_ROWS] = {};
	uint32_t made = 0;

	for (uint32_t at = 0; at < count; at += pieces[made++].head.count) {
		pieces[made].head.count =
			seeded_below(&state, 4) ? 1 : 1 + seeded_below(&state, count - at);
		pool_piece(&pieces[made], pooling, rows + at);
	}
	for (int level = 0; level < SWITCHES; level++) {
		uint32_t kept = 0;

		for (uint32_t at = 0, group; at < made; at += group) {
			group = 1 + seeded_below(&state, seeded_below(&state, made - at) + 1);
			merge(&pieces[at], group);
			pieces[kept++] = pieces[at];
		}
		made = kept;
	}
	for (struct xg_vector *piece = pieces; piece < pieces + made; piece++) {
		if (pooling->type == LANES_UNITS)
			units_from_words(piece->lanes, 2 * piece->head.words);
		sums_add(&target, 1, pooling->type, pooling->first, pooling->lanes, piece->lanes);
	}
}

static void sum_bag(const struct xg_table *table, const uint32_t *rows, uint32_t count, float *out)
{
	enum lane_type type = table_lanes(table, false);
	int64_t units[DIM];
	struct target target = { .sum = table->scales ? (void *)units : out };

	sum_clear(target.sum, type, DIM);
	for (uint32_t segment = 0; segment < row_segments(DIM); segment++) {
		struct pooling pooling = table_pooling(table, type, segment * SEGMENT_COLUMNS,
						       table_segment_lanes(table, segment));

		sum_in_network(&pooling, rows, count, &target);
	}
	for (int j = 0; table->scales && j < DIM; j++)
		out[j] = (float)((double)units[j] * table->scales->unscale[j]);
}

static uint32_t random_bag(uint32_t *rows)
{
	uint32_t count = seeded_below(&state, 2) ? XG_SLOT_ROWS : 1 + seeded_below(&state, 8);

	for (uint32_t i = 0; i < count; i++)
		rows[i] = seeded_below(&state, ROWS);
	return count;
}

TEST(auto_keeps_the_promise_on_every_kind_of_table)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		struct xg_table *table = random_table(XG_PRECISION_AUTO, trial % KIND_COUNT);
		uint32_t rows[XG_SLOT_ROWS];
		uint32_t count = random_bag(rows);
		float out[DIM];

		sum_bag(table, rows, count, out);
		for (int j = 0; j < DIM; j++) {
			struct true_sum truth = {};

			for (uint32_t i = 0; i < count; i++)
				true_sum_add(&truth, cells[rows[i]][j]);
			ASSERT_TRUE(keeps_promise(&truth, out[j]));
			ASSERT_TRUE(count > 1 || bits_of(out[j]) == bits_of(cells[rows[0]][j]));
		}
		table_free(table);
	}
}

TEST(fixed_ignores_the_order_of_adding)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		struct xg_table *table = random_table(XG_PRECISION_FIXED, trial % KIND_COUNT);
		uint32_t rows[XG_SLOT_ROWS];
		uint32_t count = random_bag(rows), first[DIM], second[DIM];

		sum_bag(table, rows, count, (float *)first);
		sum_bag(table, rows, count, (float *)second);
		ASSERT_EQ(0, memcmp(first, second, sizeof(first)));
		table_free(table);
	}
}

TEST(the_largest_fixed_cells_do_not_carry_between_lanes)
{
	struct xg_table *table = random_table(XG_PRECISION_FIXED, KIND_ONE_HOT);
	uint32_t rows[XG_SLOT_ROWS];
	float out[DIM];

	memset(cells, 0, sizeof(cells));
	for (int j = 0; j < DIM; j++)
		cells[0][j] = nextafterf(j % 3 ? 2 : -2, 0);
	agree_on_scales(table);
	memset(rows, 0, sizeof(rows));
	sum_bag(table, rows, XG_SLOT_ROWS, out);
	for (int j = 0; j < DIM; j++)
		EXPECT_EQ(bits_of(cells[0][j] * XG_SLOT_ROWS), bits_of(out[j]));
	table_free(table);
}

TEST(the_checksum_catches_every_pair_of_flipped_bits)
{
	enum {
		WORDS = 24
	};
	uint32_t words[WORDS];
	struct xg_checksum intact = {};

	for (int i = 0; i < WORDS; i++)
		words[i] = seeded_next(&state);
	/* The pair (0, 0) comes first, and flips nothing. */
	for (int first = 0; first < WORDS * 32; first++) {
		for (int second = 0; second < first + !first; second++) {
			struct xg_fletcher sums = {};
			struct xg_checksum checksum;

			for (int i = 0; i < WORDS; i++)
				xg_fletcher_add(
					&sums, words[i] ^
						       (uint32_t)(i == first / 32) << first % 32 ^
						       (uint32_t)(i == second / 32) << second % 32);
			checksum = xg_checksum_of(&sums);
			if (!first)
				intact = checksum;
			else
				ASSERT_NE(0, memcmp(&checksum, &intact, sizeof(checksum)));
		}
	}
}

TEST_HARNESS_MAIN
