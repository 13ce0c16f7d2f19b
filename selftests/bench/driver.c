// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <err.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/command/ticker.h"
#include "common/files/sums.h"
#include "driver.h"

int check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", xg_error());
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
	check(shard_open(shard, path, rank, ranks));
	while (check(shard_load_more(shard)))
		;
}

/* Returns how many bags all the ranks have. */
static uint64_t load_bags(const struct shard *shard, const char *path, size_t batch_size,
			  struct spool *spool)
{
	struct bag_reader *reader = bags_open_text(path, shard->table_rows);
	uint64_t bags;

	check(reader ? 0 : -1);
	*spool = (struct spool){ .deal = { batch_size, shard->rank, shard->ranks } };
	while (check(spool_fill(spool, reader)))
		;
	bags = reader->bags;
	reader->close(reader);
	return bags;
}

static void print_rate(const char *scheme, uint64_t bags, double seconds)
{
	printf("{ \"scheme\": \"%s\", \"bags_per_s\": %.1f }\n", scheme, bags / seconds);
}

static double seconds_after_barrier(const struct contender *contender)
{
	contender->barrier(contender->context);
	return seconds_now();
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

static void dump(const char *out, unsigned int rank, const void *data, size_t bytes)
{
	char path[PATH_MAX];
	FILE *file;

	snprintf(path, sizeof(path), "%s.%u", out, rank);
	file = fopen(path, "w");
	if (!file || fwrite(data, 1, bytes, file) != bytes || fclose(file))
		err(EXIT_FAILURE, "%s", path);
}

static void open_sums(const struct contender *contender, struct sums *sums,
		      const struct spool *spool, uint64_t bags, const char *out)
{
	const struct shard *shard = contender->shard;

	check(output_name(&sums->output, out, 0));
	if (!shard->rank)
		check(sums_open(sums, spool, bags, shard->dim));
	contender->barrier(contender->context);
	if (shard->rank)
		check(sums_open(sums, spool, bags, shard->dim));
}

static void commit_sums(const struct contender *contender, struct sums *sums)
{
	check(sums_close(sums));
	contender->barrier(contender->context);
	if (!contender->shard->rank)
		check(output_commit(&sums->output));
	contender->barrier(contender->context);
	sums_free(sums);
}

/* Returns the seconds that the call took. */
static double look_up_batch(const struct contender *contender, struct spool *spool,
			    struct sums *sums)
{
	struct batch batch;
	double start;
	float *out;

	check(spool_next(spool, &batch));
	out = sums_next(sums, batch.count);
	check(out ? 0 : -1);
	start = seconds_now();
	contender->forward(contender->context, &batch, out);
	return seconds_now() - start;
}

void look_up(const struct contender *contender, const char *bags_path, size_t batch_size,
	     const char *out)
{
	struct sums sums = {};
	struct spool spool;
	uint64_t bags = load_bags(contender->shard, bags_path, batch_size, &spool);
	uint64_t rounds = deal_rounds(&spool.deal, bags);
	double *latencies = allocate(rounds, sizeof(*latencies)), start, end;

	open_sums(contender, &sums, &spool, bags, out);
	start = seconds_after_barrier(contender);
	for (uint64_t round = 0; round < rounds; round++)
		latencies[round] = look_up_batch(contender, &spool, &sums);
	end = seconds_after_barrier(contender);
	commit_sums(contender, &sums);
	if (!spool.deal.rank)
		print_rate(contender->name, bags, end - start);
	dump(out, spool.deal.rank, latencies, rounds * sizeof(*latencies));
	spool_free(&spool);
	free(latencies);
}

void train(const struct contender *contender, const char *bags_path, const char *out)
{
	const struct shard *shard = contender->shard;
	float *sums = allocate(BATCH_SIZE, shard->dim * sizeof(*sums));
	struct spool spool;
	uint64_t bags = load_bags(shard, bags_path, BATCH_SIZE, &spool);
	double start = seconds_after_barrier(contender), end;

	for (uint64_t steps = deal_rounds(&spool.deal, bags); steps; steps--) {
		struct batch batch;

		check(spool_next(&spool, &batch));
		contender->forward(contender->context, &batch, sums);
		turn_into_gradient(sums, &batch, shard->dim);
		contender->backward(contender->context, &batch, sums);
	}
	end = seconds_after_barrier(contender);
	/* Keeps the writing of files off the cores until rank 0 has read the clock. */
	contender->barrier(contender->context);
	if (!shard->rank)
		print_rate(contender->name, bags, end - start);
	dump(out, shard->rank, shard->values, shard->rows * shard->dim * sizeof(float));
	spool_free(&spool);
	free(sums);
}
