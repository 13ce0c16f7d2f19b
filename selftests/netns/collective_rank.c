// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One rank of collectives_test.py: collective_rank [CASE SIZE]... Every input is a function of the
 * rank and the position, so each rank can work out all that it should receive.
 */
#include <errno.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cells.h"
#include "rank.h"
#include "seeded.h"

#define check_refused(call, text) check((call) == -EINVAL && strstr(xg_error(), text))

#define MOST_RANKS 64

static uint64_t noise(uint64_t stream, uint64_t at)
{
	return xg_mix(xg_mix(stream) + at);
}

static void *allocate(size_t bytes)
{
	void *memory = calloc(bytes ?: 1, 1);

	check(memory);
	return memory;
}

static void fill(uint8_t *bytes, size_t count, uint64_t stream)
{
	for (size_t at = 0; at < count; at += 8) {
		uint64_t word = noise(stream, at);

		memcpy(bytes + at, &word, count - at < 8 ? count - at : 8);
	}
}

static bool is_filled(const uint8_t *bytes, size_t count, uint64_t stream)
{
	for (size_t at = 0; at < count; at += 8) {
		uint64_t word = noise(stream, at);

		if (memcmp(bytes + at, &word, count - at < 8 ? count - at : 8) != 0)
			return false;
	}
	return true;
}

static void exchange(size_t (*length)(int from, int to, size_t most), size_t most)
{
	struct iovec send[MOST_RANKS] = {}, receive[MOST_RANKS] = {};

	for (int peer = 0; peer < size; peer++) {
		send[peer] = (struct iovec){ allocate(length(rank, peer, most)),
					     length(rank, peer, most) };
		receive[peer] = (struct iovec){ allocate(length(peer, rank, most)),
						length(peer, rank, most) };
		fill(send[peer].iov_base, send[peer].iov_len, most + (size_t)rank * size + peer);
	}
	check(!xg_alltoallv(job, send, receive));
	for (int peer = 0; peer < size; peer++) {
		check(is_filled(receive[peer].iov_base, receive[peer].iov_len,
				most + (size_t)peer * size + rank));
		free(send[peer].iov_base);
		free(receive[peer].iov_base);
	}
}

static size_t uneven(int from, int to, size_t most)
{
	uint64_t random = noise(most, (uint64_t)from * size + to);

	return random % 4 ? random / 4 % (most + 1) : 0;
}

static size_t one_pair(int from, int to, size_t most)
{
	return from == 0 && to == 1 ? most : 0;
}

static void alltoall(size_t most)
{
	exchange(uneven, most);
}

static size_t at_least(int from, int to, size_t least)
{
	return least + uneven(from, to, least);
}

static void nearly_even(size_t least)
{
	exchange(at_least, least);
}

static void transfer(size_t bytes)
{
	exchange(one_pair, bytes);
}

/* At an odd address, which a byte buffer may have. */
static void allgather(size_t bytes)
{
	uint8_t *in = allocate(bytes), *out = allocate(bytes * size + 1);

	fill(in, bytes, bytes + rank);
	check(!xg_allgather(job, in, bytes, out + 1));
	for (int peer = 0; peer < size; peer++)
		check(is_filled(out + 1 + peer * bytes, bytes, bytes + peer));
	free(in);
	free(out);
}

static void broadcast(size_t bytes)
{
	uint8_t *data = allocate(bytes);
	int root = (int)(bytes % size);

	fill(data, bytes, bytes + rank);
	check(!xg_broadcast(job, data, bytes, root) && is_filled(data, bytes, bytes + root));
	free(data);
}

static void integers(size_t count)
{
	uint64_t *wide = allocate(count * sizeof(*wide));
	uint32_t *narrow = allocate(2 * count * sizeof(*narrow));

	for (size_t i = 0; i < count; i++)
		narrow[i] = wide[i] = noise(count + rank, i);
	check(!xg_allreduce(job, wide, wide, count, XG_INT64));
	check(!xg_allreduce(job, narrow, narrow + count, count, XG_INT32));
	for (size_t i = 0; i < count; i++) {
		uint64_t sum = 0;

		for (int peer = 0; peer < size; peer++)
			sum += noise(count + peer, i);
		check(wide[i] == sum && narrow[count + i] == (uint32_t)sum);
	}
	free(wide);
	free(narrow);
}

/* Columns and blocks differ widely in size. */
static double unit_at(size_t at)
{
	return ldexp(1, (int)(at % 64) - (int)(at / 64 % 40));
}

static float term_of(int peer, size_t at)
{
	if (at % 5000 == 77 && (size_t)peer == at % size)
		return at % 3 ? INFINITY : NAN;
	return (float)((ldexp((double)(noise(peer, at) >> 11), -52) - 1) * unit_at(at));
}

static void floats(size_t count)
{
	float *data = allocate(count * sizeof(*data));

	for (size_t i = 0; i < count; i++)
		data[i] = term_of(rank, i);
	check(!xg_allreduce(job, data, data, count, XG_FLOAT32));
	for (size_t i = 0; i < count; i++) {
		struct true_sum truth = {};

		for (int peer = 0; peer < size; peer++)
			true_sum_add(&truth, term_of(peer, i));
		check(keeps_promise(&truth, data[i]));
	}
	free(data);
}

/* Whole numbers, so small that every type holds them and their sums exactly. */
static double small_term(int peer, size_t at, enum xg_type type)
{
	if (at % 97 == 5 && (size_t)peer == at % size && type != XG_INT32 && type != XG_INT64)
		return NAN;
	return (double)(noise(peer, at) % 7) - 3;
}

static size_t width_of(enum xg_type type)
{
	return type == XG_BFLOAT16 ? 2 : type == XG_FLOAT32 || type == XG_INT32 ? 4 : 8;
}

static void put(char *array, size_t at, enum xg_type type, double value)
{
	union {
		float single;
		double twice;
		int32_t narrow;
		int64_t wide;
		char bytes[8];
	} as = { .twice = value };

	if (type == XG_INT32)
		as.narrow = (int32_t)value;
	else if (type == XG_INT64)
		as.wide = (int64_t)value;
	else if (type != XG_FLOAT64)
		as.single = (float)value;
	memcpy(array + at * width_of(type), as.bytes + (type == XG_BFLOAT16 ? 2 : 0),
	       width_of(type));
}

static double reduced(size_t at, enum xg_type type, enum xg_operator operation)
{
	double result = small_term(0, at, type);

	for (int peer = 1; peer < size && !isnan(result); peer++) {
		double term = small_term(peer, at, type);

		if (operation == XG_SUM || isnan(term))
			result += term;
		else
			result = (operation == XG_MAX ? fmax : fmin)(result, term);
	}
	return result;
}

/* Returns the sum of the sizes. */
static size_t draw_sizes(size_t most, size_t *sizes, size_t *before)
{
	size_t total = 0;

	for (int peer = 0; peer < size; peer++) {
		if (peer == rank)
			*before = total;
		total += sizes[peer] = uneven(peer, 0, most);
	}
	return total;
}

static void reduce(size_t most, enum xg_type type, enum xg_operator operation)
{
	size_t counts[MOST_RANKS] = {}, before = 0, total = draw_sizes(most, counts, &before);
	size_t width = width_of(type);
	char *data = allocate(total * width), *expected = allocate(total * width);
	char *part = allocate(counts[rank] * width);

	for (size_t at = 0; at < total; at++) {
		put(data, at, type, small_term(rank, at, type));
		put(expected, at, type, reduced(at, type, operation));
	}
	check(!xg_reduce_scatter(job, data, counts[rank] ? part : NULL, counts, type, operation));
	check(!memcmp(part, expected + before * width, counts[rank] * width));
	check(!xg_allreduce_with(job, data, data, total, type, operation));
	check(!memcmp(data, expected, total * width));
	free(data);
	free(expected);
	free(part);
}

static void reductions(size_t most)
{
	for (enum xg_type type = 0; type <= XG_BFLOAT16; type++)
		for (enum xg_operator operation = 0; operation <= XG_MIN; operation++)
			reduce(most, type, operation);
}

/* Rounding after each addition would leave the sum at 256. */
static void rounding(size_t count)
{
	char *data = allocate(2 * count), expected[2];

	for (size_t at = 0; at < count; at++)
		put(data, at, XG_BFLOAT16, rank ? 1 : 256);
	put(expected, 0, XG_BFLOAT16, 258);
	check(size == 3 && !xg_allreduce(job, data, data, count, XG_BFLOAT16));
	for (size_t at = 0; at < count; at++)
		check(!memcmp(data + 2 * at, expected, 2));
	free(data);
}

static void allgatherv(size_t most)
{
	size_t sizes[MOST_RANKS] = {}, before = 0, total = draw_sizes(most, sizes, &before), at = 0;
	uint8_t *out = allocate(total);

	fill(out + before, sizes[rank], rank);
	check(!xg_allgatherv(job, sizes[rank] ? out + before : NULL, sizes, out));
	for (int peer = 0; peer < size; at += sizes[peer++])
		check(is_filled(out + at, sizes[peer], peer));
	free(out);
}

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

/* The lab's hosts share a clock, by which nobody may leave a barrier before all have entered it. */
static void barriers(size_t count)
{
	int64_t *entered = calloc(count * (size + 1), sizeof(*entered));
	int64_t *left = entered + count * size;

	check(entered);
	for (size_t i = 0; i < count; i++) {
		if (i % size == (size_t)rank)
			usleep(200);
		entered[rank * count + i] = now();
		check(!xg_barrier(job));
		left[i] = now();
	}
	check(!xg_allgather(job, entered + rank * count, count * sizeof(*entered), entered));
	for (size_t i = 0; i < count * size; i++)
		check(entered[i] <= left[i % count]);
	free(entered);
}

static void refusals(size_t count)
{
	struct iovec send[MOST_RANKS] = {}, receive[MOST_RANKS] = {};
	int64_t data[MOST_RANKS + 2] = {};
	size_t sizes[MOST_RANKS] = { rank == 1, rank != 1 };

	receive[0] = (struct iovec){ data, rank == 1 };
	check_refused(xg_alltoallv(job, send, receive), "disagree on the lengths");
	check_refused(xg_allreduce(job, data, data, 1 + (rank == 1), XG_INT64),
		      "disagree on the count");
	check_refused(xg_allreduce(job, data, data, 1, rank == 1 ? XG_INT32 : XG_FLOAT32),
		      "count or type");
	check_refused(xg_allgather(job, rank == 1 ? NULL : data, 8, data), "NULL on rank 1");
	check_refused(xg_broadcast(job, data, 8, rank), "size or root");
	check_refused(xg_broadcast(job, data, 8, size), "there is no rank");
	check_refused(xg_allreduce_with(job, data, data, 1, XG_INT64, rank == 1), "its operator");
	check_refused(xg_allreduce_with(job, data, data, 1, XG_INT64, 3), "no operator 3");
	check_refused(xg_allreduce(job, data, data, SIZE_MAX, XG_INT64), "the limit is");
	check_refused(xg_reduce_scatter(job, data, data, sizes, XG_INT64, XG_SUM), "on the count");
	check_refused(xg_reduce_scatter(job, data, data, NULL, XG_INT64, XG_SUM), "counts is NULL");
	check_refused(xg_allgatherv(job, data, sizes, data), "disagree on the sizes");
	check_refused(xg_allgatherv(job, data, NULL, data), "sizes is NULL");
	integers(count);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(size_t count);
	} cases[] = {
		{ "alltoall", alltoall },     { "transfer", transfer },
		{ "allgather", allgather },   { "broadcast", broadcast },
		{ "integers", integers },     { "floats", floats },
		{ "barriers", barriers },     { "refusals", refusals },
		{ "reductions", reductions }, { "rounding", rounding },
		{ "allgatherv", allgatherv }, { "nearly_even", nearly_even },
	};

	join();
	for (int arg = 1; arg + 1 < argc; arg += 2) {
		size_t i = 0;

		while (strcmp(cases[i].name, argv[arg]) != 0)
			check(++i < sizeof(cases) / sizeof(*cases));
		cases[i].run(strtoull(argv[arg + 1], NULL, 10));
	}
	check(!xg_leave(job));
	return 0;
}
