// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "driver.h"

char error[ERROR_SIZE];

int check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", error);
	return result;
}

void *allocate(size_t count, size_t size)
{
	void *data = reallocarray(NULL, MAX(count, 1), size);

	if (!data)
		err(EXIT_FAILURE, "allocating %zu items", count);
	/* Zeroed by hand, so that the pages are there before the clock starts. */
	explicit_bzero(data, count * size);
	return data;
}

void load_shard(struct shard *shard, const char *path, unsigned int rank, unsigned int ranks)
{
	check(shard_open(shard, path, rank, ranks, error));
	while (check(shard_load_more(shard, error)))
		;
}

uint64_t load_bags(const struct shard *shard, const char *path, struct spool *spool)
{
	struct bag_reader *reader = bags_open_text(path, shard->table_rows, error);
	uint64_t bags;

	check(reader ? 0 : -1);
	*spool = (struct spool){ .deal = { BATCH_SIZE, shard->rank, shard->ranks } };
	while (check(spool_fill(spool, reader, error)))
		;
	bags = reader->bags;
	reader->close(reader);
	return bags;
}

void print_rate(const char *scheme, uint64_t bags, double seconds)
{
	printf("{ \"scheme\": \"%s\", \"bags_per_s\": %.1f }\n", scheme, bags / seconds);
}

static double seconds_after_barrier(const struct trainer *trainer)
{
	struct timespec now;

	trainer->barrier(trainer->context);
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec * 1e-9;
}

/* A bag's loss is |sum|^2 / (2 x length), so a wrong or stale sum shows in the final table. */
static void turn_into_gradient(float *sums, const struct batch *batch, size_t dim)
{
	for (size_t bag = 0; bag < batch->count; bag++) {
		float share = 1.0f / MAX(batch->offsets[bag + 1] - batch->offsets[bag], 1);

		for (size_t j = 0; j < dim; j++)
			sums[bag * dim + j] *= share;
	}
}

static void dump_shard(const struct shard *shard, const char *out)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s.%u", out, shard->rank);
	file = fopen(path, "w");
	if (!file ||
	    fwrite(shard->values, shard->dim * sizeof(float), shard->rows, file) != shard->rows ||
	    fclose(file))
		err(EXIT_FAILURE, "%s", path);
}

void train(const struct trainer *trainer, const char *bags_path, const char *out)
{
	const struct shard *shard = trainer->shard;
	float *sums = allocate(BATCH_SIZE, shard->dim * sizeof(*sums));
	struct spool spool;
	uint64_t bags = load_bags(shard, bags_path, &spool);
	double start = seconds_after_barrier(trainer), end;

	for (uint64_t steps = deal_rounds(&spool.deal, bags); steps; steps--) {
		struct batch batch;

		check(spool_next(&spool, &batch, error));
		trainer->forward(trainer->context, &batch, sums);
		turn_into_gradient(sums, &batch, shard->dim);
		trainer->backward(trainer->context, &batch, sums);
	}
	end = seconds_after_barrier(trainer);
	/* Keeps the writing of files off the cores until rank 0 has read the clock. */
	trainer->barrier(trainer->context);
	if (!shard->rank)
		print_rate(trainer->name, bags, end - start);
	dump_shard(shard, out);
	spool_free(&spool);
	free(sums);
}
