// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather as a contender, through the library's public calls alone. */
#include "job.h"
#include "publisher.h"

static const struct inputs *inputs;
static bool publishes;
static struct xg_bags lookups[MAX_TABLES];

/* The planner is told no more than the peers' is. */
static void create_planned_tables(void)
{
	const uint64_t samples = inputs->timed_steps * inputs->batch * ranks;
	const struct xg_plan_opts plan_opts = { .size = sizeof(plan_opts),
						.training = inputs->training,
						.batch = inputs->batch,
						.samples = inputs->warm_steps ? 0 : samples };
	const struct xg_layout switched = { .size = sizeof(switched), .route = XG_ROUTE_SWITCHED };
	struct xg_table_opts opts[MAX_TABLES];
	struct xg_plan *plan;

	for (size_t table = 0; table < inputs->table_count; table++)
		opts[table] = (struct xg_table_opts){
			.size = sizeof(*opts),
			.rows = inputs->tables[table].rows,
			.dim = inputs->dim,
			.precision = inputs->precision,
			.layout = getenv("BENCH_SWITCHED") ? &switched : NULL,
			.bag_length = (float)inputs->tables[table].mean_length,
		};
	must(xg_plan(job, opts, inputs->table_count, &plan_opts, &plan));
	for (size_t table = 0; table < inputs->table_count; table++) {
		struct xg_shard own = { .size = sizeof(own) };

		opts[table].layout = xg_plan_layout(plan, table);
		must(xg_table_shard(job, &opts[table], (int)rank, &own));
		opts[table].shard = reserve(own.rows, own.row_bytes);
		fill_cells(inputs,
			   &(struct piece){ table, own.first_row, own.row_step, own.rows,
					    own.first_column, own.columns },
			   opts[table].shard);
		must(xg_table_create(job, &opts[table], &lookups[table].table));
	}
	xg_plan_free(plan);
}

void create_tables(const struct inputs *workload, const char *plan)
{
	(void)plan;
	inputs = workload;
	publishes = !rank && getenv("BENCH_PUBLISH");
	for (size_t table = 0; table < inputs->table_count; table++) {
		lookups[table] = (struct xg_bags){ .size = sizeof(*lookups), .mode = inputs->mode };
		lookups[table].out_stride = inputs->table_count * inputs->dim;
		if (inputs->weighted)
			lookups[table].weights =
				reserve(inputs->tables[table].most_ids, sizeof(float));
	}
	create_planned_tables();
}

static void set_weights(const struct bags *bags, float *weights)
{
	for (size_t bag = 0; bag < bags->count; bag++)
		for (int32_t i = bags->offsets[bag]; i < bags->offsets[bag + 1]; i++)
			weights[i] = weight_at(i - bags->offsets[bag]);
}

void forward(const struct bags *bags, float *sums)
{
	if (publishes)
		publisher_follow(inputs, lookups->table, bags);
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
	struct xg_table_step steps[MAX_TABLES];

	for (size_t table = 0; table < inputs->table_count; table++) {
		lookups[table].gradient = gradient + table * inputs->dim;
		steps[table] = (struct xg_table_step){ sizeof(*steps), lookups[table].table,
						       &lookups[table], 1, &sgd };
	}
	must(xg_update_tables(job, steps, inputs->table_count));
}

/* The tables last until the job ends, since other ranks may still be reading them. */
uint64_t destroy_tables(void)
{
	struct xg_stats stats = { .size = sizeof(stats) };

	if (publishes)
		publisher_stop();
	xg_get_stats(job, &stats);
	/* A switch's line for a replaced row is meant to fail. */
	if (stats.proof_failures && !getenv("BENCH_PUBLISH"))
		errx(EXIT_FAILURE, "proofs failed on a clean fabric");
	return stats.retries + stats.refetches;
}
