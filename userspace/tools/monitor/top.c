// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather top: a switch's rates and ratios, interval by interval. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "common/admin/client.h"
#include "common/admin/flags.h"
#include "common/admin/switches.h"
#include "common/command/ticker.h"
#include "common/json/fields.h"
#include "common/json/print.h"
#include "tools/commands.h"

#define CLEAR_SCREEN "\033[H\033[J"

struct top {
	const char *switch_name;
	const char *run_dir;
	uint64_t interval;
	uint64_t count;
	bool json;
};

struct sample {
	struct json_object *stats;
	struct json_object *ports;
	double time;
};

/* One job's or port's counters at both ends of an interval. */
struct change {
	struct json_object *before;
	struct json_object *after;
	double seconds;
};

static int take_sample(struct top *top, const char *name, struct sample *sample)
{
	*sample = (struct sample){ .time = seconds_now() };
	sample->stats = admin_query(top->run_dir, name, "stats");
	if (sample->stats)
		sample->ports = admin_query(top->run_dir, name, "ports");
	return sample->ports ? 0 : error_from_errno();
}

static void free_sample(struct sample *sample)
{
	json_object_put(sample->stats);
	json_object_put(sample->ports);
}

/* A counter that went down was reset, so it counts from 0. */
static double rate(struct change change, const char *counter)
{
	uint64_t before = get_number(change.before, counter);
	uint64_t after = get_number(change.after, counter);

	return (after - (after < before ? 0 : before)) / change.seconds;
}

static void put_rate(struct json_object *row, const char *key, double value)
{
	put_number(row, key, (uint64_t)ceil(value));
}

static void put_ratios(struct json_object *row, struct change change)
{
	double hits = rate(change, "cache_hits"), rows = hits + rate(change, "cache_misses");
	double merged = rate(change, "vectors_merged");

	put_rate(row, "rows_per_s", rows);
	put_ratio(row, "hit_ratio", hits, rows);
	put_ratio(row, "merge_ratio", merged, merged + rate(change, "vectors_emitted"));
}

static double drop_rate(struct change change)
{
	double sum = 0;

	json_object_object_foreach(change.after, counter, value) {
		if (value && !strncmp(counter, "drop_", strlen("drop_")))
			sum += rate(change, counter);
	}
	return sum;
}

static void add_job(struct json_object *rows, const char *name, struct change change)
{
	struct json_object *row = add_row(rows, "job", name);

	put_rate(row, "requests_per_s", rate(change, "requests"));
	put_rate(row, "forwarded_per_s", rate(change, "forwarded"));
	put_rate(row, "drops_per_s", drop_rate(change));
	put_ratios(row, change);
}

static void add_port(struct json_object *rows, struct change change)
{
	struct json_object *row = add_row(rows, "interface", get_text(change.after, "interface"));

	put_text(row, "peer", get_text(change.after, "peer"));
	put_ratio(row, "rx_mbit_per_s", 8 * rate(change, "rx_bytes"), 1e6);
	put_ratio(row, "tx_mbit_per_s", 8 * rate(change, "tx_bytes"), 1e6);
	put_rate(row, "drops_per_s", rate(change, "tx_dropped"));
	put_ratios(row, change);
}

static struct json_object *compare(const struct sample *before, const struct sample *after)
{
	struct json_object *answer = json_object_new_object(), *rows, *port;
	struct json_object *old_jobs = json_object_object_get(before->stats, "jobs");
	struct change change = { json_object_object_get(before->stats, "total"),
				 json_object_object_get(after->stats, "total"),
				 after->time - before->time };

	put_text(answer, "switch", get_text(after->stats, "switch"));
	put_ratio(answer, "seconds", change.seconds, 1);
	put_rate(answer, "passed_per_s", rate(change, "passed"));
	put_rate(answer, "drops_per_s", drop_rate(change));
	rows = put(answer, "jobs", json_object_new_array());
	json_object_object_foreach(json_object_object_get(after->stats, "jobs"), job, counters) {
		change.before = json_object_object_get(old_jobs, job);
		change.after = counters;
		add_job(rows, job, change);
	}
	rows = put(answer, "ports", json_object_new_array());
	for (size_t i = 0; (port = get_row(after->ports, "ports", i)); i++) {
		change.before =
			find_row(before->ports, "ports", "interface", get_text(port, "interface"));
		change.after = port;
		add_port(rows, change);
	}
	return answer;
}

static int watch(struct top *top, const char *name)
{
	const struct timespec pause = { top->interval / 1000, top->interval % 1000 * 1000000 };
	struct sample before, after;
	int err = take_sample(top, name, &before);

	for (uint64_t shown = 0; !err && (!top->count || shown < top->count); shown++) {
		nanosleep(&pause, NULL);
		err = take_sample(top, name, &after);
		if (!err && !top->json)
			fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : shown ? "\n" : "", stdout);
		err = err ?: print_answer(compare(&before, &after), top->json);
		free_sample(&before);
		before = after;
	}
	free_sample(&before);
	return err;
}

int cmd_top(int argc, char **argv)
{
	static const char usage[] =
		"Usage: xgather top [OPTION...]\n"
		"Watch a switch's rates, hits and merges, by job and by port.\n";
	struct top top = { .interval = 1000 };
	const struct flag flags[] = {
		SWITCH_FLAG(&top.switch_name),
		RUN_DIR_FLAG(&top.run_dir),
		{ "interval", "MS", "between two samples", .number = &top.interval, 10, 3600000 },
		{ "count", "N", "stop after N intervals", .number = &top.count, 1, UINT32_MAX },
		{ "json", NULL, "print one JSON object a line", .set = &top.json },
		{},
	};
	int status = EXIT_USAGE;

	if (!flags_parse(flags, usage, argc, argv)) {
		char *name = switches_choose(top.run_dir, top.switch_name);

		status = !name || watch(&top, name);
		free(name);
	}
	if (status)
		fprintf(stderr, "xgather: %s\n", xg_error());
	return status;
}
