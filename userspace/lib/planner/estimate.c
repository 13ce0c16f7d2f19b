// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "estimate.h"

#include <math.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/limits.h"

int estimate_allocate(struct estimate *run, size_t count)
{
	run->count = count;
	run->opts = calloc(count, sizeof(*run->opts));
	run->tables = calloc(count, sizeof(*run->tables));
	return run->opts && run->tables ? 0 : error_no_memory();
}

void estimate_free(struct estimate *run)
{
	for (int i = 0; i < SETTING_COUNT; i++)
		xg_plan_free(run->plans[i]);
	free(run->opts);
	free(run->tables);
}

void estimate_take_table(struct estimate *run, size_t index, const struct tally *tally)
{
	struct xg_table_opts *opts = &run->opts[index];
	struct demand *demand = &run->tables[index].demand;

	table_model_assume(&run->tables[index], opts, 0);
	if (tally) {
		tally_describe(tally, demand);
		opts->bag_length = (float)demand->mean_length;
	}
	run->samples = (uint64_t)demand->bags;
	run->ids += llround(demand->bags * demand->mean_length);
}

/* The bags are a sample of a job in which every host works, so each gets some of them. */
static struct scenario scenario_of(const struct estimate *run)
{
	return (struct scenario){
		.cluster = run->cluster,
		.table_count = run->count,
		.batch = MIN(run->batch, howmany(run->samples, run->cluster.ranks)),
		.warm = run->warm,
		.training = run->training,
	};
}

static uint64_t cache_bytes(const struct estimate *run)
{
	uint64_t bytes = 0;

	if (run->host_cache_bytes)
		return *run->host_cache_bytes;
	for (size_t i = 0; i < run->count; i++)
		bytes += planner_table_bytes(&run->tables[i]);
	return bytes / run->cluster.ranks;
}

/* The library plans before it has seen a bag. Its plan is then costed with the real ones. */
static struct xg_plan *plan_as_the_library(const struct estimate *run, struct plan_request request)
{
	struct table_model *assumed = calloc(run->count, sizeof(*assumed));
	struct xg_table_opts *fixed = calloc(run->count, sizeof(*fixed));
	struct xg_plan *blind = NULL, *plan = NULL;

	if (assumed && fixed) {
		for (size_t i = 0; i < run->count; i++)
			table_model_assume(&assumed[i], &request.opts[i],
					   run->warm ? 0 : run->samples);
		request.tables = assumed;
		blind = planner_plan(&request);
	} else {
		error_null(error_no_memory());
	}
	if (blind) {
		for (size_t i = 0; i < run->count; i++)
			fixed[i].layout = xg_plan_layout(blind, i);
		request.tables = run->tables;
		request.opts = fixed;
		plan = planner_plan(&request);
	}
	xg_plan_free(blind);
	free(assumed);
	free(fixed);
	return plan;
}

/* The layouts that the user has fixed are xgather's. The baselines have their own. */
static struct xg_plan *plan_setting(const struct estimate *run, enum setting setting)
{
	static struct xg_table_opts unfixed[XG_MAX_TABLES];
	struct plan_request request = { .scenario = run->scenario,
					.tables = run->tables,
					.opts = setting < SETTING_HOST_CACHE ? unfixed : run->opts,
					.cache_bytes = cache_bytes(run),
					.no_row_cache = setting < SETTING_HOST_CACHE };
	struct cluster *cluster = &request.scenario.cluster;

	request.scenario.per_row = setting == SETTING_PER_ROW;
	if (setting == SETTING_AMPLE_SWITCH)
		cluster->switch_cores = UINT32_MAX;
	if (setting < SETTING_SWITCH) {
		cluster->rate = (uint64_t)cluster_rate(cluster);
		cluster->switch_cores = 0;
	}
	return setting < SETTING_HOST_CACHE ? planner_plan(&request)
					    : plan_as_the_library(run, request);
}

struct json_object *estimate_answer(struct estimate *run)
{
	run->scenario = scenario_of(run);
	for (int i = 0; i < SETTING_COUNT; i++) {
		run->plans[i] = plan_setting(run, i);
		if (!run->plans[i])
			return NULL;
	}
	return estimate_verdict(run);
}
