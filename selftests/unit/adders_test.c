// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The kernel module's adders, compiled for user space: each one that this CPU can run. */
#include <kselftest_harness.h>

#include "floats.h"
#include "native_adders.h"

#define PAIRS 8000000

/* Processors differ in which NaN they pass on. */
static bool same_lane(const struct xg_record *head, uint32_t a, uint32_t b)
{
	return a == b ||
	       (head->flags & XG_RECORD_FLOATS && isnan(float_of(a)) && isnan(float_of(b)));
}

static bool all_give(struct xg_vector a, const struct xg_vector *b,
		     const struct xg_vector *expected)
{
	for (const struct native_adder *adder = native_adders(); adder->name; adder++) {
		struct xg_vector sum = a;

		adder->add(&sum, &b, 1);
		if (memcmp((const char *)&sum.head, (const char *)&expected->head,
			   sizeof(sum.head)) != 0)
			return false;
		for (int j = 0; j < 2 * a.head.words; j++) {
			if (same_lane(&sum.head, sum.lanes[j], expected->lanes[j]))
				continue;
			printf("# %s: %08x + %08x gave %08x, not %08x\n", adder->name, a.lanes[j],
			       b->lanes[j], sum.lanes[j], expected->lanes[j]);
			return false;
		}
	}
	return true;
}

TEST(floats_match_the_cpu_bit_for_bit)
{
	for (uint64_t pair = 0, words = 1; pair < PAIRS; words = words % XG_VECTOR_WORDS + 1) {
		struct xg_vector a = { { .proof = pair, .count = 1, .words = words } };
		struct xg_vector b = { { .proof = 7, .count = 2, .words = words } };
		struct xg_vector sum = { { .proof = pair + 7, .count = 3, .words = words } };

		a.head.flags = b.head.flags = sum.head.flags = XG_RECORD_FLOATS;
		for (uint64_t j = 0; j < 2 * words; j++) {
			float_pair(pair++, &a.lanes[j], &b.lanes[j]);
			sum.lanes[j] = bits_of(float_of(a.lanes[j]) + float_of(b.lanes[j]));
		}
		ASSERT_TRUE(all_give(a, &b, &sum));
	}
}

TEST(integers_add_as_wrapping_words)
{
	uint64_t state = 2;

	for (int words = 1; words <= XG_VECTOR_WORDS; words++) {
		struct xg_vector a = { { .count = 1, .words = words } }, b = a, sum = a;

		sum.head.count = 2;
		for (int i = 0; i < words; i++) {
			((xg_word *)a.lanes)[i] = seeded_next(&state);
			((xg_word *)b.lanes)[i] = seeded_next(&state);
			((xg_word *)sum.lanes)[i] =
				((xg_word *)a.lanes)[i] + ((xg_word *)b.lanes)[i];
		}
		ASSERT_TRUE(all_give(a, &b, &sum));
	}
}

TEST_HARNESS_MAIN
