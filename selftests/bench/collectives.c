// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Times collective calls, and checks every result. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/command/ticker.h"
#include "contender.h"
#include "xg_wire.h"

static void *allocate(size_t count, size_t size)
{
	return touch(reserve(count, size), count * size);
}

static double start_clock(void)
{
	barrier();
	return seconds_now();
}

static double stop_clock(double start)
{
	double seconds;

	barrier();
	seconds = seconds_now() - start;
	/* Keeps the checks off the cores until rank 0 has read the clock. */
	barrier();
	return seconds;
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

static double time_all_reduce(int round, size_t bytes)
{
	size_t count = bytes / sizeof(float);
	float *in = allocate(2, bytes), *out = in + count;
	double seconds;

	for (size_t i = 0; i < count; i++)
		in[i] = addend(round, rank, i);
	seconds = start_clock();
	all_reduce(in, out, count);
	seconds = stop_clock(seconds);
	for (size_t i = 0; i < count; i++) {
		double sum = 0, magnitudes = 0;

		for (unsigned int from = 0; from < ranks; from++) {
			sum += addend(round, from, i);
			magnitudes += fabsf(addend(round, from, i));
		}
		if (!(fabs(out[i] - sum) <= MAX(ranks, 8) * 0x1p-24 * magnitudes))
			errx(EXIT_FAILURE, "sum %zu is %g, not %g", i, out[i], sum);
	}
	release(in);
	return seconds;
}

static char *own_noise(int round, size_t bytes)
{
	uint64_t *words = allocate(1, bytes);

	for (size_t i = 0; i < bytes / sizeof(*words); i++)
		words[i] = noise(round, rank, i);
	return (char *)words;
}

/* Checks that data has a part from each of some ranks, which began at that byte of its noise. */
static void check_parts(const char *data, int round, int senders, size_t bytes, size_t first)
{
	const uint64_t *word = (const uint64_t *)data;

	for (int from = 0; from < senders; from++)
		for (size_t at = first; at < first + bytes; at += sizeof(*word))
			if (*word++ != noise(round, from, at / sizeof(*word)))
				errx(EXIT_FAILURE, "byte %zu from rank %d is wrong", at, from);
}

static double time_all_to_all(int round, size_t bytes)
{
	char *in = own_noise(round, ranks * bytes), *out = allocate(ranks, bytes);
	double seconds = start_clock();

	all_to_all(in, out, bytes);
	seconds = stop_clock(seconds);
	check_parts(out, round, ranks, bytes, rank * bytes);
	release(in);
	release(out);
	return seconds;
}

static double time_all_gather(int round, size_t bytes)
{
	char *in = own_noise(round, bytes), *out = allocate(ranks, bytes);
	double seconds = start_clock();

	all_gather(in, out, bytes);
	seconds = stop_clock(seconds);
	check_parts(out, round, ranks, bytes, 0);
	release(in);
	release(out);
	return seconds;
}

static double time_broadcast(int round, size_t bytes)
{
	char *data = own_noise(round, bytes);
	double seconds = start_clock();

	broadcast(data, bytes);
	seconds = stop_clock(seconds);
	check_parts(data, round, 1, bytes, 0);
	release(data);
	return seconds;
}

static const struct call {
	const char *name;
	double (*time)(int round, size_t bytes);
} calls[] = {
	{ "allreduce", time_all_reduce },
	{ "alltoallv", time_all_to_all },
	{ "allgather", time_all_gather },
	{ "broadcast", time_broadcast },
};

static const struct call *find_call(const char *name)
{
	for (size_t i = 0; i < sizeof(calls) / sizeof(*calls); i++)
		if (!strcmp(calls[i].name, name))
			return &calls[i];
	errx(2, "'%s' is not a collective call", name);
}

/* BYTES are those of a rank's vector, or in an all-to-all of a pair's. Prints seconds, a line each.
 */
int main(int argc, char **argv)
{
	if (argc < 3 || argc % 2 == 0)
		errx(2, "usage: {allreduce|alltoallv|allgather|broadcast BYTES}...");
	join();
	for (int i = 1; i < argc; i += 2) {
		const struct call *call = find_call(argv[i]);
		size_t bytes = roundup(strtoul(argv[i + 1], NULL, 10), sizeof(uint64_t));
		double seconds;

		/* The second of two calls counts, so that windows have opened. */
		call->time(0, bytes);
		seconds = call->time(1, bytes);
		if (!rank)
			printf("%g\n", seconds);
	}
	leave();
	return EXIT_SUCCESS;
}
