// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather estimate: what xgather and a switch would gain on a model's bags. */
#include "estimate.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/limits.h"
#include "tools/commands.h"

static const char usage[] =
	"Usage: xgather estimate --bags FILE --hosts N [--rate RATE] [OPTION...]\n"
	"Predicts the plan, and what xgather and a switch would gain. Needs no root.\n"
	"For several tables, repeat --bags, each with its --table or its --rows and --dim.\n";

static int choose_topology(struct topology *topology, uint64_t hosts)
{
	static char star[32];
	int err;

	if (!topology->name && !hosts)
		return error_set(-EINVAL, "--hosts or --topology is required; see --help");
	if (!topology->name) {
		snprintf(star, sizeof(star), "star:%" PRIu64, hosts);
		topology->name = star;
	}
	err = topology_parse(topology);
	if (!err && hosts && hosts != (uint64_t)topology->host_count)
		return error_set(-EINVAL, "--hosts is %" PRIu64 ", but %s has %d", hosts,
				 topology->name, topology->host_count);
	if (!err && topology->ipv6 && topology->mtu < FABRIC_MIN_IPV6_MTU)
		return error_set(-EINVAL, "IPv6 needs an MTU of at least %d", FABRIC_MIN_IPV6_MTU);
	return err;
}

static int check_tables(struct estimate *run)
{
	const struct flag_list *tables = &run->inputs.tables;

	run->count = run->inputs.bags.count ?: run->inputs.indices.count;
	if (!run->count)
		return error_set(-EINVAL, "--bags is required; see --help");
	if (tables->count && (run->rows.count || run->dims.count))
		return error_set(-EINVAL, "give either --table, or --rows and --dim");
	run->count = tables->count ?: run->count;
	return table_flags_check(&run->inputs, run->count)
		       ?: table_flags_check_count("rows", &run->rows, run->count, true)
		       ?: table_flags_check_count("dim", &run->dims, run->count, true);
}

static int parse_flags(struct estimate *run, int argc, char **argv)
{
	struct topology *topology = &run->topology;
	const char *rate = NULL;
	uint64_t hosts = 0;
	const struct flag flags[] = {
		TABLE_FLAGS(&run->inputs),
		{ "out", "SUMS.npy", "is ignored", .list = &run->outs },
		{ "rows", "N", "of a table with no file (default up to its highest id)",
		  .list = &run->rows },
		{ "dim", "N", "and its columns (default 64)", .list = &run->dims },
		{ "training", NULL, "follow each lookup with an SGD update",
		  .set = &run->training },
		{ "warm", NULL, "the first half of the bags only warms the caches",
		  .set = &run->warm },
		{ "hosts", "N", "on one switch", .number = &hosts, 1, XG_MAX_RANKS },
		{ "topology", "SHAPE", "or fattree:LEAVESxHOSTS[xSPINES] or mesh:XxYxZ",
		  .text = &topology->name },
		{ "rate", "RATE", "of the hosts' links, as in 25gbit (default: only bytes count)",
		  .text = &rate },
		{ "cores", "N", "of a switch", .number = &topology->cores, 1, 1024 },
		{ "channels", "N", "of a rank, each with a core", .number = &topology->channels, 1,
		  XG_MAX_CHANNELS },
		{ "cache-lines", "N", "of a switch", .number = &topology->cache_lines, 0,
		  FABRIC_MAX_CACHE_LINES },
		{ "mtu", "BYTES", "of every link", .number = &topology->mtu, XG_MIN_MTU,
		  UINT16_MAX },
		{ "ipv6", NULL, "count IPv6 headers", .set = &topology->ipv6 },
		{ "json", NULL, "print one JSON object", .set = &run->json },
		{},
	};
	int err = flags_parse(flags, usage, argc, argv);

	if (!err && rate && !(topology->rate = fabric_parse_rate(rate)))
		return error_set(-EINVAL, "--rate takes a rate such as 100mbit or 25gbit, not '%s'",
				 rate);
	return err ?: check_tables(run) ?: choose_topology(topology, hosts);
}

/* The bags are a sample of a job in which every host works, so each gets some of them. */
static struct scenario scenario_of(const struct estimate *run)
{
	const struct topology *topology = &run->topology;
	uint32_t hosts = topology->host_count;

	return (struct scenario){
		.cluster = { .ranks = hosts,
			     .channels = topology->channels,
			     .mtu = topology->mtu - (topology->ipv6 ? IPV6_EXTRA_BYTES : 0),
			     .rate = topology->rate,
			     .switch_cores = topology->cores,
			     .switch_lines = topology->cache_lines },
		.table_count = run->count,
		.batch = MIN(run->inputs.batch, howmany(run->samples, hosts)),
		.warm = run->warm,
		.training = run->training,
	};
}

static uint64_t cache_bytes(const struct estimate *run)
{
	uint64_t bytes = 0;

	if (run->inputs.host_cache_mb != NO_HOST_CACHE_MB)
		return run->inputs.host_cache_mb * MEGABYTE;
	for (size_t i = 0; i < run->count; i++)
		bytes += planner_table_bytes(&run->tables[i]);
	return bytes / run->topology.host_count;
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
	static const struct xg_table_opts unfixed[FLAG_MOST_REPEATS];
	struct plan_request request = { .scenario = run->scenario,
					.tables = run->tables,
					.opts = setting < SETTING_HOST_CACHE ? unfixed : run->opts,
					.cache_bytes = cache_bytes(run),
					.no_row_cache = setting < SETTING_HOST_CACHE };
	struct cluster *cluster = &request.scenario.cluster;

	request.scenario.per_row = setting == SETTING_PER_ROW;
	if (setting != SETTING_SWITCH) {
		cluster->rate = (uint64_t)cluster_rate(cluster);
		cluster->switch_cores = 0;
	}
	return setting < SETTING_HOST_CACHE ? planner_plan(&request)
					    : plan_as_the_library(run, request);
}

static int estimate(struct estimate *run)
{
	int err = survey_tables(run);

	if (!err)
		run->scenario = scenario_of(run);
	for (int i = 0; i < SETTING_COUNT && !err; i++) {
		run->plans[i] = plan_setting(run, i);
		err = run->plans[i] ? 0 : error_from_errno();
	}
	err = err ?: print_verdict(run);
	for (int i = 0; i < SETTING_COUNT; i++)
		xg_plan_free(run->plans[i]);
	free(run->opts);
	free(run->tables);
	return err;
}

int cmd_estimate(int argc, char **argv)
{
	struct estimate run = { .inputs = TABLE_FLAGS_DEFAULTS, .topology = topology_defaults };
	int status;

	run.topology.name = NULL;
	run.topology.cores = FABRIC_DEFAULT_CORES;
	run.topology.channels = FABRIC_DEFAULT_CHANNELS;
	run.topology.cache_lines = FABRIC_DEFAULT_CACHE_LINES;
	status = parse_flags(&run, argc, argv) ? EXIT_USAGE : !!estimate(&run);
	if (status)
		fprintf(stderr, "xgather estimate: %s\n", xg_error());
	return status;
}
