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

	receive[0] = (struct iovec){ data, rank == 1 };
	check_refused(xg_alltoallv(job, send, receive), "disagree on the lengths");
	check_refused(xg_allreduce(job, data, data, 1 + (rank == 1), XG_INT64),
		      "disagree on the count");
	check_refused(xg_allreduce(job, data, data, 1, rank == 1 ? XG_INT32 : XG_FLOAT32),
		      "count or type");
	check_refused(xg_allgather(job, rank == 1 ? NULL : data, 8, data), "NULL on rank 1");
	check_refused(xg_broadcast(job, data, 8, rank), "size or root");
	check_refused(xg_broadcast(job, data, 8, size), "there is no rank");
	integers(count);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(size_t count);
	} cases[] = {
		{ "alltoall", alltoall },   { "transfer", transfer }, { "allgather", allgather },
		{ "broadcast", broadcast }, { "integers", integers }, { "floats", floats },
		{ "barriers", barriers },   { "refusals", refusals },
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
