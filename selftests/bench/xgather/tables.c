// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather as a contender, through the library's public calls alone. */
#include "job.h"

static const struct inputs *inputs;
static struct xg_bags lookups[MAX_TABLES];

/*
 * The library may be told all that the peers' planner is: each table's rows and mean_length, and
 * the inputs' dim, batch, training and cache_bytes. fill_cells() makes any piece of a table.
 */
static void create_sharded_tables(void)
{
	for (size_t table = 0; table < inputs->table_count; table++) {
		uint64_t rows = inputs->tables[table].rows;
		struct piece own = { table, rank, ranks, xg_shard_rows(job, rows), 0, inputs->dim };
		struct xg_table_opts opts = {
			.size = sizeof(opts),
			.rows = rows,
			.dim = inputs->dim,
			.precision = inputs->precision,
			.shard = reserve(own.rows * own.columns, sizeof(float)),
		};

		fill_cells(inputs, &own, opts.shard);
		must(xg_table_create(job, &opts, &lookups[table].table));
	}
}

void create_tables(const struct inputs *workload, const char *plan)
{
	(void)plan;
	inputs = workload;
	for (size_t table = 0; table < inputs->table_count; table++) {
		lookups[table] = (struct xg_bags){ .size = sizeof(*lookups), .mode = inputs->mode };
		lookups[table].out_stride = inputs->table_count * inputs->dim;
		if (inputs->weighted)
			lookups[table].weights =
				reserve(inputs->tables[table].most_ids, sizeof(float));
	}
	create_sharded_tables();
}

static void set_weights(const struct bags *bags, float *weights)
{
	for (size_t bag = 0; bag < bags->count; bag++)
		for (int32_t i = bags->offsets[bag]; i < bags->offsets[bag + 1]; i++)
			weights[i] = weight_at(i - bags->offsets[bag]);
}

void forward(const struct bags *bags, float *sums)
{
	for (size_t table = 0; table < inputs->table_count; table++, bags++) {
		struct xg_bags *lookup = &lookups[table];

		lookup->count = bags->count;
		lookup->offsets32 = bags->offsets;
		lookup->ids32 = bags->ids;
		lookup->id_count = bags->offsets[bags->count];
		lookup->out = sums + table * inputs->dim;
		if (inputs->weighted)
			set_weights(bags, (float *)lookup->weights);
	}
	must(xg_lookup(job, lookups, inputs->table_count));
}

void backward(const float *gradient)
{
	const struct xg_optimiser sgd = { .size = sizeof(sgd), .rate = LEARNING_RATE };

	for (size_t table = 0; table < inputs->table_count; table++) {
		lookups[table].gradient = gradient + table * inputs->dim;
		must(xg_update(job, lookups[table].table, &lookups[table], 1, &sgd));
	}
}

/* The tables last until the job ends, since other ranks may still be reading them. */
uint64_t destroy_tables(void)
{
	struct xg_stats stats = { .size = sizeof(stats) };

	xg_get_stats(job, &stats);
	if (stats.proof_failures)
		errx(EXIT_FAILURE, "proofs failed on a clean fabric");
	return stats.retries + stats.refetches;
}
