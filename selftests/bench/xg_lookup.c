// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Looks up a file of bags through the library's public calls. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#define MOST_IDS (1 << 20) /* in a batch with weights or with several tables */
#define MOST_TABLES 64

static struct xg_table *tables[MOST_TABLES];
static size_t table_count;

static void forward(void *context, const struct batch *batch, float *sums)
{
	struct model *model = context;

	model_set_batch(model, batch, sums);
	must(xg_lookup(model->job, &model->bags, 1));
}

static void check_room(const struct batch *batch)
{
	if (batch->offsets[batch->count] > MOST_IDS)
		errx(EXIT_FAILURE, "a batch has over %d ids", MOST_IDS);
}

/* wide.py has the same weights. */
static void forward_weighted(void *context, const struct batch *batch, float *sums)
{
	static float weights[MOST_IDS];
	struct model *model = context;

	check_room(batch);
	for (size_t bag = 0; bag < batch->count; bag++)
		for (int64_t i = batch->offsets[bag]; i < batch->offsets[bag + 1]; i++)
			weights[i] = 1 + (i - batch->offsets[bag]) / 16.0f;
	model->bags.weights = weights;
	forward(model, batch, sums);
}

/* The file's rows, and each batch's bags, are those of the tables in turn, in equal parts. */
static void forward_tables(void *context, const struct batch *batch, float *sums)
{
	static int64_t ids[MOST_IDS], offsets[MOST_IDS + MOST_TABLES];
	struct model *model = context;
	size_t count = batch->count / table_count, rows = model->shard.table_rows / table_count;
	struct xg_bags lookups[MOST_TABLES];

	check_room(batch);
	for (size_t table = 0; table < table_count; table++) {
		const int64_t *edges = batch->offsets + table * count;
		struct batch part = { count, offsets + table * (count + 1), ids + edges[0] };

		for (size_t bag = 0; bag <= count; bag++)
			offsets[table * (count + 1) + bag] = edges[bag] - edges[0];
		for (int64_t i = edges[0]; i < edges[count]; i++)
			ids[i] = batch->ids[i] - table * rows;
		model_set_batch(model, &part, sums + table * count * model->shard.dim);
		lookups[table] = model->bags;
		lookups[table].table = tables[table];
	}
	must(xg_lookup(model->job, lookups, table_count));
}

static int choose(const char *word, const char *const *words)
{
	for (int i = 0; words[i]; i++)
		if (!strcmp(word, words[i]))
			return i;
	errx(2, "'%s' is not a choice", word);
}

int main(int argc, char **argv)
{
	static const char *const modes[] = { "sum", "mean", "max", "weighted", NULL };
	static const char *const precisions[] = { "auto", "fixed", "ieee", NULL };
	struct model model;
	struct contender contender = { "c", &model.shard, &model, model_barrier, forward, NULL };
	size_t batch_size = argc == 8 ? atol(argv[4]) : 0, rows;

	table_count = argc == 8 ? atol(argv[7]) : 0;
	if (!batch_size || batch_size > MOST_IDS || !table_count || table_count > MOST_TABLES)
		errx(2, "usage: TABLE.npy BAGS SUMS.npy BATCH MODE|weighted PRECISION TABLES");
	model_start(&model, argv[1], false);
	rows = model.shard.table_rows / table_count;
	for (size_t i = 0; i < table_count; i++)
		tables[i] = model_table(&model, i * rows, rows, choose(argv[6], precisions));
	model.bags.table = tables[0];
	if (choose(argv[5], modes) > XG_MODE_MAX)
		contender.forward = forward_weighted;
	else
		model.bags.mode = choose(argv[5], modes);
	if (table_count > 1)
		contender.forward = forward_tables;
	look_up(&contender, argv[2], batch_size, argv[3]);
	model_end(&model);
	return EXIT_SUCCESS;
}
