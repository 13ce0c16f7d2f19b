// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather estimate: what xgather and a switch would gain on a model's bags. */
#include "command.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/json/fields.h"
#include "common/json/print.h"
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

static int check_tables(struct question *run)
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

static int parse_flags(struct question *run, int argc, char **argv)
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
		{ "shared-cores", "N", "that all the hosts have between them, as in the lab",
		  .number = &run->shared_cores, 1, XG_MAX_RANKS * XG_MAX_CHANNELS },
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

static int print_estimate(const struct question *run, struct json_object *answer)
{
	struct json_object *figures;

	if (run->json) {
		put_text(answer, "topology", run->topology.name);
		for (size_t i = 0; i < run->count; i++)
			put_text(get_row(answer, "tables", i), "bags",
				 table_flags_bags_path(&run->inputs, i));
		return print_answer(answer, true);
	}
	printf("%s\n%s", get_text(answer, "plan"), get_text(answer, "verdict"));
	figures = json_object_new_object();
	put(figures, "settings", json_object_get(json_object_object_get(answer, "settings")));
	json_object_put(answer);
	return print_answer(figures, false);
}

static int estimate(struct question *run)
{
	const struct topology *topology = &run->topology;
	uint64_t host_cache_bytes = run->inputs.host_cache_mb * MEGABYTE;
	struct json_object *answer;
	int err;

	run->estimate = (struct estimate){
		.cluster = { .ranks = topology->host_count,
			     .channels = topology->channels,
			     .mtu = topology->mtu - (topology->ipv6 ? IPV6_EXTRA_BYTES : 0),
			     .rate = topology->rate,
			     .switch_cores = topology->cores,
			     .switch_lines = topology->cache_lines,
			     .rank_cores = (double)run->shared_cores / topology->host_count },
		.several_switches = topology->switch_count > 1,
		.batch = run->inputs.batch,
		.warm = run->warm,
		.training = run->training,
		.host_cache_bytes =
			run->inputs.host_cache_mb == NO_HOST_CACHE_MB ? NULL : &host_cache_bytes,
	};
	err = estimate_allocate(&run->estimate, run->count) ?: survey_tables(run);
	if (!err) {
		answer = estimate_answer(&run->estimate);
		err = answer ? print_estimate(run, answer) : error_from_errno();
	}
	estimate_free(&run->estimate);
	run->estimate = (struct estimate){};
	return err;
}

int cmd_estimate(int argc, char **argv)
{
	struct question run = { .inputs = TABLE_FLAGS_DEFAULTS, .topology = topology_defaults };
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
