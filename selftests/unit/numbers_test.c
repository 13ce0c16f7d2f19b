// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The accuracy promise, through the owner's encoder, the switch's adder and the requester's
 * decoder. */
#include <float.h>
#include <sys/param.h>

#include "kselftest_harness.h"
#include "lib/table/table.h"
#include "seeded.h"

#define ROWS 200
#define DIM 127 /* a dense segment, and a wide one of odd width */
#define TRIALS 300
#define PROMISE 2e-5

static float cells[ROWS][DIM];
static uint64_t state = 1;

/* Rows and columns each differ in size by up to 2^spread. */
static struct xg_table *random_table(enum xg_precision precision, int spread)
{
	struct xg_table_opts opts = {
		.rows = ROWS, .dim = DIM, .precision = precision, .shard = *cells
	};
	struct xg_table *table = table_new(&opts, ROWS, 0, 1);
	int offset = (int)seeded_below(&state, 240 - 2 * spread) - 130;
	int exponents[DIM];

	for (int j = 0; j < DIM; j++)
		exponents[j] = offset + (int)seeded_below(&state, spread + 1);
	for (int row = 0; row < ROWS; row++) {
		int exponent = (int)seeded_below(&state, spread + 1);

		for (int j = 0; j < DIM; j++)
			cells[row][j] = seeded_below(&state, 8)
						? (float)ldexp(2 * seeded_fraction(&state) - 1,
							       exponent + exponents[j])
						: 0;
	}
	table_measure(table);
	for (int j = 0; j < DIM; j++) {
		struct column_tally tally = {};

		column_tally_add(&tally, table_summarise(table, j), precision);
		table_set_exponent(table, j, column_exponent(&tally, precision));
	}
	return table;
}

/* Pools the rows in random pieces, and adds those as switches would, in a random tree. */
static void sum_in_network(struct segment segment, const float *const *rows, uint32_t count,
			   float *out)
{
	struct xg_vector pieces[XG_SLOT_ROWS] = {}, sent;
	const float *parts[XG_SLOT_ROWS];
	struct pooled pooled;
	uint32_t made = 0;

	for (uint32_t i = 0; i < count; i++)
		parts[i] = rows[i] + (size_t)segment.index * SEGMENT_LANES;
	for (uint32_t at = 0; at < count; at += pieces[made++].head.count) {
		pieces[made].head.count =
			seeded_below(&state, 4) ? 1 : 1 + seeded_below(&state, count - at);
		pooled_clear(&pooled, segment);
		pooled_add_rows(&pooled, segment, parts + at, pieces[made].head.count);
		pooled_encode(&pooled, segment, &pieces[made]);
		sent = pieces[made];
		if (xg_is_dense(&sent.head))
			xg_vector_widen(&pieces[made], &sent);
	}
	while (--made)
		xg_vector_add(&pieces[seeded_below(&state, made)], &pieces[made]);
	sent = *pieces;
	if (sent.head.flags & XG_RECORD_ROUNDED)
		xg_vector_narrow(&sent, pieces, xg_narrowing_of(pieces).shift);
	pooled_clear(&pooled, segment);
	pooled_add_vector(&pooled, segment, &sent);
	pooled_write(&pooled, segment, 1, out + (size_t)segment.index * SEGMENT_LANES);
}

static void sum_bag(const struct xg_table *table, const float *const *rows, uint32_t count,
		    float *out)
{
	for (uint32_t index = 0; index < table->segments; index++)
		sum_in_network((struct segment){ .table = table, .index = index }, rows, count,
			       out);
}

static uint32_t random_bag(const float **rows)
{
	uint32_t count = seeded_below(&state, 2) ? XG_SLOT_ROWS : 1 + seeded_below(&state, 8);

	for (uint32_t i = 0; i < count; i++)
		rows[i] = cells[seeded_below(&state, ROWS)];
	return count;
}

static double typical_magnitude(int column)
{
	double logs = 0;
	int count = 0;

	for (int row = 0; row < ROWS; row++) {
		logs += cells[row][column] != 0 ? log(fabs((double)cells[row][column])) : 0;
		count += cells[row][column] != 0;
	}
	return count ? exp(logs / count) : 1;
}

TEST(auto_keeps_the_promise_at_any_spread)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		struct xg_table *table = random_table(XG_PRECISION_AUTO, trial % 100);
		const float *rows[XG_SLOT_ROWS];
		uint32_t count = random_bag(rows);
		double typical[DIM], sums[DIM] = {}, sizes = 0;
		float out[DIM];

		for (int j = 0; j < DIM; j++)
			typical[j] = typical_magnitude(j);
		for (uint32_t i = 0; i < count; i++) {
			double size = 0;

			for (int j = 0; j < DIM; j++) {
				size = fmax(size, fabsf(rows[i][j]) / typical[j]);
				sums[j] += rows[i][j];
			}
			sizes += size;
		}
		sum_bag(table, rows, count, out);
		for (int j = 0; j < DIM; j++)
			ASSERT_TRUE(fabs(out[j] - sums[j]) <= PROMISE * typical[j] * sizes);
		table_free(table);
	}
}

TEST(fixed_ignores_the_order_of_adding)
{
	for (int trial = 0; trial < TRIALS; trial++) {
		struct xg_table *table = random_table(XG_PRECISION_FIXED, trial % 30);
		const float *rows[XG_SLOT_ROWS];
		uint32_t count = random_bag(rows), first[DIM], second[DIM];

		sum_bag(table, rows, count, (float *)first);
		sum_bag(table, rows, count, (float *)second);
		ASSERT_EQ(0, memcmp(first, second, sizeof(first)));
		table_free(table);
	}
}

TEST(the_largest_mantissas_do_not_carry_between_lanes)
{
	struct xg_vector row = { .head = { .count = 1, .words = 1 },
				 .lanes = { 2 << XG_MANTISSA_BITS, 0 } };
	struct xg_vector sum = row;

	while (sum.head.count < XG_SLOT_ROWS)
		xg_vector_add(&sum, &row);
	EXPECT_EQ(XG_SLOT_ROWS * (2U << XG_MANTISSA_BITS), sum.lanes[0]);
	EXPECT_EQ(0, sum.lanes[1]);
}

/* At every size, with the lanes at the very ends of it too. */
TEST(narrowing_is_off_by_half_a_unit_and_exact_when_it_says_so)
{
	for (int trial = 0; trial < 20 * TRIALS; trial++) {
		struct xg_vector wide = { .head = { .count = 2 +
							     seeded_below(&state, XG_SLOT_ROWS - 1),
						    .words = XG_VECTOR_WORDS } },
				 dense, back;
		int64_t bias = (int64_t)wide.head.count << XG_MANTISSA_BITS;
		int64_t most = MIN(bias, 1LL << (20 + trial % 12)),
			step = 1 << seeded_below(&state, 10);
		struct xg_narrowing narrowing;
		bool exact = true;

		for (int j = 0; j < SEGMENT_LANES; j++) {
			int64_t inset = seeded_below(&state, trial % 5 ? most : 300) / step * step;

			wide.lanes[j] =
				bias + (seeded_below(&state, 2) ? most - inset : inset - most);
		}
		narrowing = xg_narrowing_of(&wide);
		xg_vector_narrow(&dense, &wide, narrowing.shift);
		xg_vector_widen(&back, &dense);
		ASSERT_TRUE(narrowing.shift == XG_SPARE_BITS ||
			    most >= 1LL << (XG_FIELD_BITS - 2 + narrowing.shift));
		for (int j = 0; j < SEGMENT_LANES; j++) {
			int64_t value = back.lanes[j] - bias, unit = 1LL << narrowing.shift;
			int64_t error =
				llabs(value * (1 << back.head.exponent) - (wide.lanes[j] - bias));
			bool held = value >> XG_SPARE_BITS == XG_FIELD_BIAS - 1;

			ASSERT_LE(error, held ? unit - 1 : unit / 2);
			exact &= !error;
		}
		ASSERT_EQ(exact, !narrowing.rounds);
	}
}

TEST(the_seal_catches_every_pair_of_flipped_bits)
{
	enum {
		WORDS = 24
	};
	uint32_t words[WORDS];
	struct xg_seal intact = {};

	for (int i = 0; i < WORDS; i++)
		words[i] = seeded_next(&state);
	/* The pair (0, 0) comes first, and flips nothing. */
	for (int first = 0; first < WORDS * 32; first++) {
		for (int second = 0; second < first + !first; second++) {
			struct xg_sums sums = {};
			struct xg_seal seal;

			for (int i = 0; i < WORDS; i++)
				xg_sums_add(&sums,
					    words[i] ^ (uint32_t)(i == first / 32) << first % 32 ^
						    (uint32_t)(i == second / 32) << second % 32);
			seal = xg_seal_of(&sums);
			if (!first)
				intact = seal;
			else
				ASSERT_NE(0, memcmp(&seal, &intact, sizeof(seal)));
		}
	}
}

TEST_HARNESS_MAIN
