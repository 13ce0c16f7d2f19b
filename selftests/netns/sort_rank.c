// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_sort() as the command never calls it: uneven shares, many sorts in a job, and bad options. */
#include <errno.h>
#include <string.h>

#include "rank.h"
#include "seeded.h"
#include "xgather_sort.h"

#define MOST_KEYS 30000 /* a rank */
#define MOST_RANKS 8

#define check_fails(opts, code, text) \
	check(xg_sort(job, opts) == (code) && strstr(xg_error(), text))

/* Every rank knows the whole input. */
static struct pair {
	int64_t key;
	uint32_t position;
} pairs[MOST_RANKS * MOST_KEYS];
static int64_t keys[MOST_KEYS];
static uint32_t values[MOST_KEYS];

static int compare(const void *left, const void *right)
{
	const struct pair *a = left, *b = right;

	if (a->key != b->key)
		return a->key < b->key ? -1 : 1;
	return a->position < b->position ? -1 : 1;
}

/* Around zero, and heaped there in every other trial. Returns how many there are on all ranks. */
static size_t draw_keys(uint64_t seed, size_t *first, size_t *count)
{
	uint64_t random = seed;
	size_t total = 0;

	for (int peer = 0; peer < size; peer++) {
		size_t share = seeded_chance(&random, 0.3)
				       ? 0
				       : pow(MOST_KEYS, sqrt(seeded_fraction(&random)));

		if (peer == rank) {
			*first = total;
			*count = share;
		}
		total += share;
	}
	for (size_t i = 0; i < total; i++) {
		unsigned int shift = seed % 64;

		if (seed % 2)
			shift += seeded_below(&random, 64 - shift);
		pairs[i] = (struct pair){ (int64_t)seeded_next(&random) >> shift, i };
	}
	return total;
}

static void sort_uneven_shares(uint64_t seed)
{
	struct xg_sort_opts opts = { .size = sizeof(opts), .key_type = XG_KEY_INT64 };
	size_t first = 0, total = draw_keys(seed, &first, &opts.count);

	opts.value_bytes = seed % 3 ? 0 : sizeof(*values);
	opts.keys = opts.count ? keys : NULL;
	opts.values = opts.count && opts.value_bytes ? values : NULL;
	for (size_t i = 0; i < opts.count; i++) {
		keys[i] = pairs[first + i].key;
		values[i] = first + i;
	}
	check(!xg_sort(job, &opts));
	qsort(pairs, total, sizeof(*pairs), compare);
	for (size_t i = 0; i < opts.count; i++) {
		check(keys[i] == pairs[first + i].key);
		check(!opts.values || values[i] == pairs[first + i].position);
	}
}

/* Only rank 1 is wrong, but every rank hears why and keeps its keys. */
static void refuse_bad_options(void)
{
	float floats[] = { 2, -1, 0.5f };
	const struct xg_sort_opts good = { sizeof(good), XG_KEY_FLOAT32, 0, 3, floats };
	const struct {
		struct xg_sort_opts opts;
		const char *cause;
	} cases[] = {
		{ { 0 }, "size field" },
		{ { sizeof(good), 6, 0, 3, floats }, "not a key type" },
		{ { sizeof(good), XG_KEY_INT32, 0, 3, floats }, "rank 1 has int32" },
		{ { sizeof(good), XG_KEY_FLOAT32, 8, 3, floats }, "only integer keys" },
		{ { sizeof(good), XG_KEY_FLOAT32, 0, 1UL << 32, floats }, "the limit is" },
		{ { sizeof(good), XG_KEY_FLOAT32, 0, 3, NULL }, "keys is NULL" },
		{ { sizeof(good), XG_KEY_FLOAT32, 0, 1, (char *)floats + 1 }, "not aligned" },
		{ { sizeof(good), XG_KEY_FLOAT32, 0, 3, floats, NULL, 4 }, "both values and" },
		{ { sizeof(good), XG_KEY_FLOAT32, 0, 3, floats, values, 4 }, "rank 1 of 4" },
		{ { sizeof(good), XG_KEY_FLOAT32, 0, 3, floats, values, 65537 }, "65536" },
	};

	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		check_fails(rank == 1 ? &cases[i].opts : &good, -EINVAL, cases[i].cause);
		check(floats[0] == 2 && floats[1] == -1 && floats[2] == 0.5f);
	}
	check_fails(rank == 1 ? NULL : &good, -EINVAL, "size field");
}

static void refuse_a_key(void)
{
	int64_t two[] = { 3, rank == 1 ? INT64_MIN : 0 };
	struct xg_sort_opts opts = { sizeof(opts), XG_KEY_INT64, 2, 2, two };

	check_fails(&opts, -ERANGE, "index 3: key -9223372036854775808 is outside 2 key bits");
	check(two[0] == 3);
}

int main(void)
{
	join();
	check(size > 1 && size <= MOST_RANKS);
	refuse_bad_options();
	refuse_a_key();
	for (int seed = 0; seed < 128; seed++)
		sort_uneven_shares(seed);
	check(!xg_leave(job));
	return 0;
}
