// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather estimate: what a switch would save on a file of bags. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "common/control/answer.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/print.h"
#include "tools/lab/lab.h"
#include "traffic_model.h"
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
	struct lab_options lab;
	struct fabric *fabric;
	struct routes *routes;
	struct traffic_model *models[SETTING_COUNT];
	uint64_t bags;
	uint64_t ids;
};

static int choose_topology(struct estimate *run)
{
	struct lab_options *lab = &run->lab;
	int err;

	if (!lab->topology_text && !run->hosts)
		return error_set(-EINVAL, "--hosts or --topology is required; see --help");
	if (!lab->topology_text) {
		snprintf(run->star, sizeof(run->star), "star:%" PRIu64, run->hosts);
		lab->topology_text = run->star;
	}
	err = topology_parse(&lab->topology, lab->topology_text);
	if (err)
		return err;
	if (run->hosts && run->hosts != (uint64_t)lab->topology.host_count)
		return error_set(-EINVAL, "--hosts is %" PRIu64 ", but %s has %d", run->hosts,
				 lab->topology_text, lab->topology.host_count);
	return 0;
}

static int parse_flags(struct estimate *run, int argc, char **argv)
{
	const struct flag flags[] = {
		{ "bags", "FILE", "a bag of row ids a line", .text = &run->path },
		{ "hosts", "N", "on one switch", .number = &run->hosts, 1, XG_MAX_RANKS },
		{ "topology", "SHAPE", "or fattree:LEAVESxHOSTS[xSPINES] or mesh:XxYxZ",
		  .text = &run->lab.topology_text },
		{ "dim", "N", "columns of the table", .number = &run->dim, 1, XG_MAX_DIM },
		{ "batch", "N", "bags a rank looks up at once", .number = &run->batch, 1, 1 << 24 },
		{ "cache-lines", "N", "of each cache", .number = &run->lab.cache_lines, 0,
		  FABRIC_MAX_CACHE_LINES },
		{ "mtu", "BYTES", "of every link", .number = &run->lab.mtu, XG_MIN_MTU,
		  UINT16_MAX },
		{ "ipv6", NULL, "count IPv6 headers", .set = &run->lab.ipv6 },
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

/* The fabric is the one that the lab would build. */
static int make_models(struct estimate *run)
{
	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	if (file) {
		topology_write(&run->lab, file);
		file = fclose(file) ? NULL : fmemopen(text, size, "r");
	}
	if (file) {
		run->fabric = fabric_read(file, run->lab.topology_text);
		fclose(file);
	}
	free(text);
	if (file && !run->fabric)
		return -EINVAL;
	run->routes = run->fabric ? routes_compute(run->fabric) : NULL;
	for (int i = 0; i < SETTING_COUNT; i++) {
		if (run->routes)
			run->models[i] = traffic_model_new(run->fabric, run->routes, run->dim, i);
		if (!run->models[i])
			return error_set(-ENOMEM, "out of memory; try fewer --cache-lines");
	}
	return 0;
}

static int replay(struct estimate *run)
{
	uint64_t most_rows = traffic_model_most_rows(run->dim);
	struct bag_reader *reader = bags_open_text(run->path, most_rows);
	struct bag_list batch = {};
	ssize_t count = 1;

	if (!reader)
		return error_from_errno();
	for (int rank = 0; count > 0; rank = (rank + 1) % run->fabric->host_count) {
		batch.offsets.count = batch.ids.count = 0;
		count = words_push(&batch.offsets, 0) ?: reader->read(reader, run->batch, &batch);
		for (int i = 0; count > 0 && i < SETTING_COUNT; i++)
			count = traffic_model_look_up(run->models[i], rank, &batch) ?: count;
		run->ids += batch.ids.count;
	}
	run->bags = reader->bags;
	reader->close(reader);
	free(batch.offsets.at);
	free(batch.ids.at);
	return (int)count;
}

static struct json_object *describe(const struct estimate *run)
{
	double baseline = traffic_model_totals(run->models[SETTING_NO_SWITCH]).busiest_link;
	struct json_object *answer = json_object_new_object(), *rows = json_object_new_array();

	put_text(answer, "topology", run->lab.topology_text);
	put_number(answer, "bags", run->bags);
	put_number(answer, "ids", run->ids);
	put_number(answer, "dim", run->dim);
	put_number(answer, "batch", run->batch);
	put_number(answer, "cache_lines", run->lab.cache_lines);
	put(answer, "settings", rows);
	for (int i = 0; i < SETTING_COUNT; i++) {
		struct traffic_totals totals = traffic_model_totals(run->models[i]);
		struct json_object *row = add_row(rows, "setting", setting_names[i]);

		put_number(row, "busiest_link_bytes", llround(totals.busiest_link));
		put_number(row, "all_link_bytes", llround(totals.all_links));
		put_ratio(row, "hit_ratio", totals.cache_hits, totals.remote_rows);
		put_ratio(row, "gain", baseline, totals.busiest_link);
	}
	return answer;
}

int cmd_estimate(int argc, char **argv)
{
	struct estimate run = { .dim = 64, .batch = 128, .lab = options_defaults };
	int status;

	run.lab.topology_text = NULL;
	status = parse_flags(&run, argc, argv) ? EXIT_USAGE
					       : make_models(&run) || replay(&run) ||
							 print_answer(describe(&run), run.json);
	if (status)
		fprintf(stderr, "xgather estimate: %s\n", xg_error());

	for (int i = 0; i < SETTING_COUNT; i++)
		traffic_model_free(run.models[i]);
	routes_free(run.routes);
	fabric_free(run.fabric);
	return status;
}
