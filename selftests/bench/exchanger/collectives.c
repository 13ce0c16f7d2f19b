// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Times an all-reduce and an all-to-all, and checks every result. */
#include "collectives.h"

#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/ticker.h"
#include "xg_wire.h"

#define FLOATS (1 << 20)
#define PAIR_WORDS (1 << 17) /* of 8 bytes */

static int rank, ranks;

static double start_clock(void)
{
	barrier();
	return seconds_now();
}

static double stop_clock(double start)
{
	barrier();
	return seconds_now() - start;
}

static uint64_t noise(uint64_t round, uint64_t from, uint64_t index)
{
	return xg_mix(round << 56 | from << 40 | index);
}

/* From -1 to 1. */
static float addend(int round, int from, size_t index)
{
	return (int32_t)noise(round, from, index) * 0x1p-31F;
}

static double time_all_reduce(int round)
{
	static float in[FLOATS], out[FLOATS];
	double seconds;

	for (size_t i = 0; i < FLOATS; i++)
		out[i] = in[i] = addend(round, rank, i);
	seconds = start_clock();
	all_reduce(in, out, FLOATS);
	seconds = stop_clock(seconds);
	for (size_t i = 0; i < FLOATS; i++) {
		double sum = 0;

		for (int from = 0; from < ranks; from++)
			sum += addend(round, from, i);
		if (!(fabs(out[i] - sum) <= 1e-6 * ranks))
			errx(EXIT_FAILURE, "sum %zu is %g, not %g", i, out[i], sum);
	}
	return seconds;
}

static double time_all_to_all(int round)
{
	size_t words = (size_t)ranks * PAIR_WORDS;
	uint64_t *in = malloc(2 * words * sizeof(*in)), *out;
	double seconds;

	if (!in)
		err(EXIT_FAILURE, "allocating buffers");
	out = in + words;
	for (size_t i = 0; i < words; i++)
		out[i] = ~(in[i] = noise(round, rank, i));
	seconds = start_clock();
	all_to_all((char *)in, (char *)out, PAIR_WORDS * sizeof(*in));
	seconds = stop_clock(seconds);
	for (size_t i = 0; i < words; i++)
		if (out[i] != noise(round, i / PAIR_WORDS, rank * PAIR_WORDS + i % PAIR_WORDS))
			errx(EXIT_FAILURE, "word %zu of the all-to-all is wrong", i);
	free(in);
	return seconds;
}

/* The second of two calls, so that windows have opened. */
static double warm(double (*time_call)(int round))
{
	time_call(0);
	return time_call(1);
}

int main(void)
{
	double reduce, exchange;

	join(&rank, &ranks);
	reduce = warm(time_all_reduce);
	exchange = warm(time_all_to_all);
	/* GB/s of one rank's vector, and of what it sends to the others. */
	if (!rank)
		printf("{ \"allreduce\": %g, \"alltoallv\": %g }\n",
		       FLOATS * sizeof(float) / reduce / 1e9,
		       (ranks - 1.0) * PAIR_WORDS * sizeof(uint64_t) / exchange / 1e9);
	leave();
	return EXIT_SUCCESS;
}
