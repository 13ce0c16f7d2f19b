// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The peer of xgather sort, with its file handling and timed region: uint64 keys, or uint32 keys
 * and perhaps 4-byte values. It is told that the keys are uniform below 2^BITS, so it needs no
 * splitters.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "common/files/slice.h"
#include "job.h"
#include "vqsort.h"

#define COUNT_COPIES 4
#define FEW_KEYS 1024

struct run {
	bool wide; /* the keys have 64 bits */
	unsigned int bits;
	unsigned int arrays;
	struct slice slices[2]; /* the keys and the values */
	uint64_t total;
};

/* Zeroed. Only the pages that are touched cost anything. */
static void *map(size_t size)
{
	void *data = mmap(NULL, size + 1, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (data == MAP_FAILED)
		err(EXIT_FAILURE, "mapping %zu bytes", size);
	if (size > 8 << 20)
		madvise(data, size, MADV_HUGEPAGE);
	return data;
}

/* Room for what a uniform input sends a rank, in rows. */
static size_t room(size_t mean)
{
	return mean + mean / 8 + FEW_KEYS;
}

/* Leaves room to receive into the input's own pages. */
static void load(struct run *run, struct slice *slice, const char *path)
{
	must(slice_open(slice, path, rank, ranks));
	if (slice->row_bytes != (run->wide ? 8 : 4) || slice->npy.shape[0] > INT32_MAX / 2 + 1)
		errx(EXIT_FAILURE, "%s: needs at most 2^30 items, as wide as the keys", path);
	slice->data = map(room(slice->rows) * slice->row_bytes);
	while (must(slice_load_more(slice)))
		;
	run->total = slice->npy.shape[0];
}

/* One pass, into a region for each rank. A pair is a key above its value. */
static void partition(const struct run *run, void *out, size_t region, int *counts, int *starts)
{
	const uint32_t *keys = (void *)run->slices[0].data, *values = (void *)run->slices[1].data;
	const uint64_t *wide_keys = (void *)keys, parts = ranks, bits = run->bits,
		       count = run->slices[0].rows;
	size_t next[MAX_RANKS];

	for (size_t to = 0; to < ranks; to++)
		next[to] = starts[to] = to * region;
	if (run->wide)
		for (size_t i = 0; i < count; i++)
			((uint64_t *)out)[next[(wide_keys[i] >> 32) * parts >> 32]++] =
				wide_keys[i];
	else if (values)
		for (size_t i = 0; i < count; i++)
			((uint64_t *)out)[next[keys[i] * parts >> bits]++] =
				(uint64_t)keys[i] << 32 | values[i];
	else
		for (size_t i = 0; i < count; i++)
			((uint32_t *)out)[next[keys[i] * parts >> bits]++] = keys[i];
	for (size_t to = 0; to < ranks; to++) {
		counts[to] = next[to] - starts[to];
		if ((size_t)counts[to] > region)
			errx(EXIT_FAILURE, "the keys are not uniform");
	}
}

/* Returns how many items arrive. */
static size_t exchange_items(const struct run *run, void *in, MPI_Datatype type)
{
	int counts[MAX_RANKS], starts[MAX_RANKS], in_counts[MAX_RANKS], in_starts[MAX_RANKS];
	size_t rows = run->slices[0].rows, region = room(rows / ranks), count = 0;
	void *out = map((ranks * region + rows) * run->arrays * run->slices[0].row_bytes);

	partition(run, out, region, counts, starts);
	MPI_Alltoall(counts, 1, MPI_INT, in_counts, 1, MPI_INT, MPI_COMM_WORLD);
	for (unsigned int from = 0; from < ranks; count += in_counts[from++])
		in_starts[from] = count;
	if (count > room(rows))
		errx(EXIT_FAILURE, "the keys are not uniform");
	MPI_Alltoallv(out, counts, starts, type, in, in_counts, in_starts, type, MPI_COMM_WORLD);
	return count;
}

static void sort_keys(struct run *run)
{
	struct slice *keys = &run->slices[0];

	if (ranks > 1)
		keys->rows =
			exchange_items(run, keys->data, run->wide ? MPI_UINT64_T : MPI_UINT32_T);
	if (run->wide)
		vqsort_64((uint64_t *)keys->data, keys->rows);
	else
		vqsort_32((uint32_t *)keys->data, keys->rows);
}

/* Equal keys end in the order of their values, which is stable if those are positions. */
static void sort_pairs(struct run *run)
{
	uint32_t *keys = (void *)run->slices[0].data, *values = (void *)run->slices[1].data;
	uint64_t *pairs = map(room(run->slices[0].rows) * sizeof(*pairs));
	size_t count = exchange_items(run, pairs, MPI_UINT64_T);

	vqsort_64(pairs, count);
	for (size_t i = 0; i < count; i++) {
		keys[i] = pairs[i] >> 32;
		values[i] = pairs[i];
	}
	run->slices[0].rows = run->slices[1].rows = count;
}

static void sort_by_counts(struct run *run)
{
	const struct slice *slice = &run->slices[0];
	size_t range = 1UL << run->bits, copies = range <= FEW_KEYS ? COUNT_COPIES : 1;
	uint32_t *keys = (void *)slice->data, *counts = map(copies * range * sizeof(*counts));
	uint64_t first = slice->first, end = first + slice->rows, at = 0;

	/* With few counts, copies of them keep an increment from waiting for the one before. */
	for (size_t i = 0; i < end - first; i++)
		counts[(i & (copies - 1)) * range + keys[i]]++;
	for (size_t i = range; i < copies * range; i++)
		counts[i % range] += counts[i];
	MPI_Allreduce(MPI_IN_PLACE, counts, range, MPI_UINT32_T, MPI_SUM, MPI_COMM_WORLD);
	for (size_t key = 0; at < end; at += counts[key++])
		for (uint64_t i = MAX(at, first), stop = MIN(at + counts[key], end); i < stop; i++)
			keys[i - first] = key;
}

static void store(struct slice *slice, const char *path)
{
	struct output output;
	uint64_t rows = slice->rows, id = MPI_Wtime() * 1e9;

	MPI_Scan(&rows, &slice->first, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
	slice->first -= rows;
	MPI_Bcast(&id, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	must(output_name(&output, path, id));
	if (!rank)
		must(slice_create_output(slice, &output));
	barrier();
	if (rank)
		must(output_attach(&output));
	must(slice_write(slice, &output));
	barrier();
	if (!rank)
		must(output_commit(&output));
}

int main(int argc, char **argv)
{
	struct run run = { .arrays = (argc - 3) / 2 };
	bool counting = argc == 5 && !strcmp(argv[1], "counts");
	double seconds;

	if ((argc != 5 && argc != 7) || (!counting && strcmp(argv[1], "exchange")))
		errx(2, "usage: counts|exchange BITS KEYS.npy SORTED.npy [VALUES.npy OUT.npy]");
	run.bits = atoi(argv[2]);
	run.wide = run.bits == 64;
	join();
	/* exchanger.py hides AVX-512 from xgather through this variable. */
	vqsort_choose_target(!getenv("GLIBC_TUNABLES"));
	for (unsigned int array = 0; array < run.arrays; array++)
		load(&run, &run.slices[array], argv[3 + 2 * array]);

	barrier();
	seconds = -MPI_Wtime();
	(counting ? sort_by_counts : run.arrays == 2 ? sort_pairs : sort_keys)(&run);
	barrier();
	seconds += MPI_Wtime();

	for (unsigned int array = 0; array < run.arrays; array++)
		store(&run.slices[array], argv[4 + 2 * array]);
	if (!rank)
		printf("{ \"gb_per_s\": %g }\n",
		       run.total * run.slices[0].row_bytes / seconds / 1e9);
	leave();
	return EXIT_SUCCESS;
}
