// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_plan(). Rank 0 plans for all, so no difference between hosts can make their plans differ. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/hash.h"
#include "common/options.h"
#include "job.h"
#include "lib/planner/planner.h"
#include "lib/table/costs.h"

struct planning {
	struct xg_job *job;
	struct xg_plan_opts opts;
	size_t count;
	struct xg_table_opts *tables;
	struct table_model *models;
	uint64_t digest; /* of the tables' shapes and of the layouts that are fixed */
	struct xg_plan *plan;
};

static int take_table(struct planning *planning, size_t index, const struct xg_table_opts *given)
{
	struct xg_table_opts *opts = &planning->tables[index];
	struct layout layout;
	int err = OPTIONS_COPY(opts, given, shard)
			  ?: table_check_options(opts, planning->job->config.size, &layout);

	if (err)
		return error_set(err, "table %zu: %s", index, xg_error());
	planning->digest = hash_text(xg_mix(xg_mix(planning->digest + opts->rows) + opts->dim),
				     opts->layout ? layout_text(&layout).text : "");
	layout_destroy(&layout);
	table_model_assume(&planning->models[index], opts, planning->opts.samples);
	return 0;
}

static int take_arguments(struct planning *planning, const struct xg_table_opts *tables,
			  const struct xg_plan_opts *opts)
{
	size_t count = planning->count;
	int err = opts ? OPTIONS_COPY(&planning->opts, opts, memory_bytes) : 0;

	if (err)
		return err;
	if (count > XG_MAX_TABLES)
		return error_set(-EINVAL, "a job may have %d tables, not %zu", XG_MAX_TABLES,
				 count);
	if (count && !tables)
		return error_set(-EINVAL, "the array of tables is NULL");
	planning->tables = calloc(count + 1, sizeof(*planning->tables));
	planning->models = calloc(count + 1, sizeof(*planning->models));
	if (!planning->tables || !planning->models)
		return error_no_memory();
	/* The caller's structs may be older or newer than the library's. */
	for (size_t i = 0; i < count && !err; i++)
		err = take_table(planning, i,
				 (const void *)((const char *)tables + i * tables->size));
	return err;
}

/* Collective. err is any earlier error. */
static int compare_arguments(const struct call *call, const struct planning *planning, int err)
{
	struct operation *op =
		agreement_new("the shapes or fixed layouts of the tables to plan", err, xg_error());

	if (op && !err)
		operation_describe(op, "%zu tables (%016" PRIx64 ")", planning->count,
				   planning->digest);
	return job_run(call->job, call->name, op) ?: err;
}

/* Collective: what the rank with the smallest host cache can spare for these tables. */
static int find_cache_bytes(const struct planning *planning, uint64_t *least)
{
	struct xg_job *job = planning->job;
	uint64_t bytes = 0, spare[XG_MAX_RANKS];
	int err;

	for (size_t i = 0; i < planning->count; i++)
		bytes += planner_table_bytes(&planning->models[i]);
	*least = catalog_cache_bytes(&job->crew.engine->catalog, bytes);
	err = xg_allgather(job, least, sizeof(*least), spare);
	for (int rank = 0; rank < job->config.size && !err; rank++)
		*least = min(*least, spare[rank]);
	return err;
}

static int make_plan(struct planning *planning, uint64_t cache_bytes)
{
	const struct job_config *config = &planning->job->config;
	const struct xg_plan_opts *opts = &planning->opts;
	const struct plan_request request = {
		.scenario = { .cluster = costs_cluster(config),
			      .table_count = planning->count,
			      .batch = opts->batch ?: USUAL_BATCH,
			      .warm = !opts->samples,
			      .training = opts->training,
			      .whole_gradients = opts->rule == XG_RULE_ROWWISE_ADAGRAD,
			      .per_row = config->per_row },
		.tables = planning->models,
		.opts = planning->tables,
		.memory_bytes = opts->memory_bytes,
		.cache_bytes = cache_bytes,
	};

	planning->plan =
		config->rank ? plan_new(planning->count, config->size) : planner_plan(&request);
	return planning->plan ? 0 : error_from_errno();
}

/* Collective. err is this rank's error in making the plan. */
static int share_plan(const struct call *call, const struct planning *planning, int err)
{
	struct xg_plan *plan = planning->plan;

	err = job_run(call->job, call->name, agreement_new(NULL, err, xg_error())) ?: err;
	if (err)
		return err;
	free(plan->text);
	plan->text = NULL;
	err = xg_broadcast(call->job, plan, plan_bytes(plan->table_count, plan->ranks), 0);
	if (err)
		return err;
	for (size_t i = 0; i < plan->table_count; i++)
		plan->tables[i].layout.owners = plan_owners(plan, i);
	return plan_describe(plan, planning->models);
}

int xg_plan(struct xg_job *job, const struct xg_table_opts *tables, size_t count,
	    const struct xg_plan_opts *opts, struct xg_plan **plan)
{
	struct planning planning = { .job = job, .count = count };
	uint64_t cache_bytes = 0;
	struct call call;
	int err = call_begin_collective(&call, job, "xg_plan()");

	err = err ?: compare_arguments(&call, &planning, take_arguments(&planning, tables, opts));
	err = err ?: find_cache_bytes(&planning, &cache_bytes);
	err = err ?: share_plan(&call, &planning, make_plan(&planning, cache_bytes));
	*plan = err ? NULL : planning.plan;
	if (err)
		xg_plan_free(planning.plan);
	free(planning.tables);
	free(planning.models);
	return call_end(&call, err);
}

const struct xg_layout *xg_plan_layout(const struct xg_plan *plan, size_t table)
{
	return table < plan->table_count ? &plan->tables[table].layout : NULL;
}

const char *xg_plan_text(const struct xg_plan *plan)
{
	return plan->text;
}
