// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The kernel module's adders, compiled for user space: each one that this CPU can run. */
#include <kselftest_harness.h>

#include "floats.h"
#include "native_adders.h"

#define PAIRS 8000000

static bool all_give(struct xg_vector a, const struct xg_vector *b,
		     const struct xg_vector *expected)
{
	for (const struct native_adder *adder = native_adders(); adder->name; adder++) {
		struct xg_vector sum = a;

		adder->add(&sum, b);
		if (!memcmp(&sum, expected, xg_record_bytes(a.head.words)))
			continue;
		printf("# the %s adder is wrong\n", adder->name);
		for (int j = 0; j < 2 * a.head.words; j++)
			if (sum.lanes[j] != expected->lanes[j])
				printf("# %08x + %08x gave %08x, not %08x\n", a.lanes[j],
				       b->lanes[j], sum.lanes[j], expected->lanes[j]);
		return false;
	}
	return true;
}

TEST(floats_match_the_cpu_bit_for_bit)
{
	for (uint64_t pair = 0, words = 1; pair < PAIRS; words = words % XG_VECTOR_WORDS + 1) {
		struct xg_vector a = { { .proof = pair, .count = 1, .words = words } };
		struct xg_vector b = { { .proof = 7, .count = 2, .words = words } };
		struct xg_vector sum = { { .proof = pair + 7, .count = 3, .words = words } };

		float_vectors(pair, &a, &b, &sum);
		ASSERT_TRUE(all_give(a, &b, &sum));
		pair += 2 * words;
	}
}

static struct xg_vector random_block(uint64_t *state, int words, int exponent)
{
	struct xg_vector vector = { { .proof = seeded_next(state),
				      .count = 1 + seeded_below(state, XG_SLOT_ROWS / 2),
				      .exponent = exponent,
				      .words = words } };

	for (int lane = 0; lane < 2 * words; lane++)
		vector.lanes[lane] = seeded_next(state);
	return vector;
}

TEST(blocks_match_the_switch_at_every_width_and_shift)
{
	uint64_t state = 1;

	for (int words = 1; words <= XG_VECTOR_WORDS; words++) {
		for (int exponent = -70; exponent <= 70; exponent++) {
			struct xg_vector a = random_block(&state, words, 0), sum = a;
			struct xg_vector b = random_block(&state, words, exponent);

			xg_vector_add(&sum, &b);
			ASSERT_TRUE(all_give(a, &b, &sum));
		}
	}
}

TEST(equal_exponents_add_as_wrapping_words)
{
	uint64_t state = 2;

	for (int words = 1; words <= XG_VECTOR_WORDS; words++) {
		struct xg_vector a = random_block(&state, words, 5), sum = a;
		struct xg_vector b = random_block(&state, words, 5);

		xg_head_add(&sum.head, &b.head);
		for (int i = 0; i < words; i++)
			((xg_word *)sum.lanes)[i] += ((xg_word *)b.lanes)[i];
		ASSERT_TRUE(all_give(a, &b, &sum));
	}
}

TEST_HARNESS_MAIN
