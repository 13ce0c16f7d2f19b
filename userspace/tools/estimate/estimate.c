// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather estimate: what a switch would save on a file of bags. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "common/command/flags.h"
#include "common/json/fields.h"
#include "common/json/print.h"
#include "common/limits.h"
#include "common/topology/topology.h"
#include "lib/model/model.h"
#include "tools/commands.h"
#include "xg_wire.h"
#include "xgather.h"

static const char usage[] =
	"Usage: xgather estimate --bags FILE --hosts N [OPTION...]\n"
	"Predicts the bytes on the busiest link, with and without a switch. Needs no root.\n";

static const char *const setting_names[SETTING_COUNT] = { "per-row", "no-switch", "host-cache",
							  "switch" };

struct estimate {
	const char *path;
	uint64_t hosts;
	uint64_t dim;
	uint64_t batch;
	bool json;
	char star[32];
	struct topology topology;
	uint64_t bags;
	struct model_result result;
};

static int choose_topology(struct estimate *run)
{
	struct topology *topology = &run->topology;
	int err;

	if (!topology->name && !run->hosts)
		return error_set(-EINVAL, "--hosts or --topology is required; see --help");
	if (!topology->name) {
		snprintf(run->star, sizeof(run->star), "star:%" PRIu64, run->hosts);
		topology->name = run->star;
	}
	err = topology_parse(topology);
	if (!err && run->hosts && run->hosts != (uint64_t)topology->host_count)
		return error_set(-EINVAL, "--hosts is %" PRIu64 ", but %s has %d", run->hosts,
				 topology->name, topology->host_count);
	return err;
}

static int parse_flags(struct estimate *run, int argc, char **argv)
{
	const struct flag flags[] = {
		{ "bags", "FILE", "a bag of row ids a line", .text = &run->path },
		{ "hosts", "N", "on one switch", .number = &run->hosts, 1, XG_MAX_RANKS },
		{ "topology", "SHAPE", "or fattree:LEAVESxHOSTS[xSPINES] or mesh:XxYxZ",
		  .text = &run->topology.name },
		{ "dim", "N", "columns of the table", .number = &run->dim, 1, XG_MAX_DIM },
		{ "batch", "N", "bags a rank looks up at once", .number = &run->batch, 1, 1 << 24 },
		{ "cache-lines", "N", "of each cache", .number = &run->topology.cache_lines, 0,
		  FABRIC_MAX_CACHE_LINES },
		{ "mtu", "BYTES", "of every link", .number = &run->topology.mtu, XG_MIN_MTU,
		  UINT16_MAX },
		{ "ipv6", NULL, "count IPv6 headers", .set = &run->topology.ipv6 },
		{ "json", NULL, "print one JSON object", .set = &run->json },
		{},
	};
	int err;

	err = flags_parse(flags, usage, argc, argv);
	if (err)
		return err;
	return run->path ? choose_topology(run)
			 : error_set(-EINVAL, "--bags is required; see --help");
}

static int replay(struct estimate *run, const struct fabric *fabric)
{
	struct bag_reader *reader = bags_open_text(run->path, max_table_rows(run->dim));
	int err;

	if (!reader)
		return error_from_errno();
	err = model_replay(fabric, run->dim, run->batch, reader, &run->result);
	run->bags = reader->bags;
	reader->close(reader);
	return err;
}

static struct json_object *describe(const struct estimate *run)
{
	double baseline = run->result.totals[SETTING_NO_SWITCH].busiest_link;
	struct json_object *answer = json_object_new_object(), *rows = json_object_new_array();

	put_text(answer, "topology", run->topology.name);
	put_number(answer, "bags", run->bags);
	put_number(answer, "ids", run->result.ids);
	put_number(answer, "dim", run->dim);
	put_number(answer, "batch", run->batch);
	put_number(answer, "cache_lines", run->topology.cache_lines);
	put(answer, "settings", rows);
	for (int i = 0; i < SETTING_COUNT; i++) {
		struct traffic_totals totals = run->result.totals[i];
		struct json_object *row = add_row(rows, "setting", setting_names[i]);

		put_number(row, "busiest_link_bytes", llround(totals.busiest_link));
		put_number(row, "all_link_bytes", llround(totals.all_links));
		put_ratio(row, "hit_ratio", totals.cache_hits, totals.remote_rows);
		put_ratio(row, "gain", baseline, totals.busiest_link);
	}
	return answer;
}

static int estimate(struct estimate *run)
{
	struct fabric *fabric = topology_fabric(&run->topology);
	int err = fabric ? replay(run, fabric) : error_from_errno();

	fabric_free(fabric);
	return err ?: print_answer(describe(run), run->json);
}

int cmd_estimate(int argc, char **argv)
{
	struct estimate run = { .dim = 64, .batch = 128, .topology = topology_defaults };
	int status;

	run.topology.name = NULL;
	status = parse_flags(&run, argc, argv) ? EXIT_USAGE : !!estimate(&run);
	if (status)
		fprintf(stderr, "xgather estimate: %s\n", xg_error());
	return status;
}
