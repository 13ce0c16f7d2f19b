// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "exposition.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/admin/client.h"
#include "common/admin/switches.h"
#include "common/files/io.h"
#include "common/json/fields.h"
#include "common/json/text.h"
#include "xg_maps.h"

/* Prometheus keeps the label "job" for itself. */
#define JOB_LABEL "fabric_job"

enum topic {
	STATS,
	PORTS,
	CACHE,
	TOPIC_COUNT
};

static const char *const topic_names[] = { "stats", "ports", "cache" };

static const struct metric {
	enum topic topic;
	const char *field;
	const char *name;
	const char *type;
	const char *help;
} metrics[] = {
// clang-format off
#define JOB_METRIC(id, name, help) { STATS, #name, #name "_total", "counter", help },
#define PORT_METRIC(name, help) { PORTS, #name, "port_" #name "_total", "counter", help },
	XG_COUNTERS(JOB_METRIC)
	XG_PORT_COUNTERS(PORT_METRIC)
	{ PORTS, "attached", "port_attached", "gauge", "whether the port runs the switch" },
	{ CACHE, "lines", "cache_lines", "gauge", "lines that the job has" },
	{ CACHE, "valid", "cache_valid_lines", "gauge", "lines that hold a row" },
	{ CACHE, "pending", "cache_pending_lines", "gauge", "lines that await a row" },
	// clang-format on
};

struct scraped {
	const char *name;
	struct json_object *answers[TOPIC_COUNT];
	bool up;
};

static void write_label(FILE *out, char separator, const char *label, const char *text)
{
	char *valid = text_as_utf8(text);

	fprintf(out, "%c%s=\"", separator, label);
	for (text = valid; text && *text; text++) {
		if (strchr("\\\"\n", *text))
			fputc('\\', out);
		fputc(*text == '\n' ? 'n' : *text, out);
	}
	fputc('"', out);
	free(valid);
}

static void write_sample(FILE *out, const char *metric, const struct scraped *sw, const char *label,
			 const char *text, uint64_t value)
{
	fprintf(out, "xgather_%s", metric);
	write_label(out, '{', "switch", sw->name);
	if (label)
		write_label(out, ',', label, text);
	fprintf(out, "} %" PRIu64 "\n", value);
}

/* What belongs to no job has an empty label, so that the samples add up to the total. */
static void write_job_samples(FILE *out, const struct metric *metric, const struct scraped *sw)
{
	struct json_object *stats = sw->answers[STATS];
	uint64_t rest = get_number(json_object_object_get(stats, "total"), metric->field);

	json_object_object_foreach(json_object_object_get(stats, "jobs"), job, counters) {
		uint64_t value = get_number(counters, metric->field);

		write_sample(out, metric->name, sw, JOB_LABEL, job, value);
		rest -= value;
	}
	write_sample(out, metric->name, sw, JOB_LABEL, "", rest);
}

static void write_row_samples(FILE *out, const struct metric *metric, const struct scraped *sw)
{
	struct json_object *answer = sw->answers[metric->topic], *row;
	bool port = metric->topic == PORTS;

	for (size_t i = 0; (row = get_row(answer, topic_names[metric->topic], i)); i++)
		write_sample(out, metric->name, sw, port ? "interface" : JOB_LABEL,
			     get_text(row, port ? "interface" : "job"),
			     get_number(row, metric->field));
}

static void write_heading(FILE *out, const char *name, const char *type, const char *help)
{
	fprintf(out, "# HELP xgather_%s %s\n# TYPE xgather_%s %s\n", name, help, name, type);
}

static void write_metrics(FILE *out, const struct scraped *switches, int count)
{
	write_heading(out, "up", "gauge", "whether the switch's daemon answered");
	for (int i = 0; i < count; i++)
		write_sample(out, "up", &switches[i], NULL, NULL, switches[i].up);
	for (size_t m = 0; m < sizeof(metrics) / sizeof(*metrics); m++) {
		const struct metric *metric = &metrics[m];

		write_heading(out, metric->name, metric->type, metric->help);
		for (int i = 0; i < count; i++) {
			if (switches[i].up && metric->topic == STATS)
				write_job_samples(out, metric, &switches[i]);
			else if (switches[i].up)
				write_row_samples(out, metric, &switches[i]);
		}
	}
}

static void scrape(const char *run_dir, const char *name, struct scraped *sw)
{
	*sw = (struct scraped){ .name = name, .up = true };
	for (int topic = 0; topic < TOPIC_COUNT && sw->up; topic++) {
		sw->answers[topic] = admin_query(run_dir, name, topic_names[topic]);
		sw->up = sw->answers[topic];
	}
	if (!sw->up)
		fprintf(stderr, "xgather: %s\n", xg_error());
}

int exposition_write(const char *run_dir, FILE *out)
{
	struct scraped *switches;
	struct switch_list list;
	int err;

	err = switches_list(run_dir, &list);
	if (err)
		return err;
	switches = calloc(list.count + 1, sizeof(*switches));
	if (!switches) {
		switches_free(&list);
		return error_no_memory();
	}
	for (int i = 0; i < list.count; i++)
		scrape(run_dir, list.entries[i]->d_name, &switches[i]);
	write_metrics(out, switches, list.count);
	for (int i = 0; i < list.count * TOPIC_COUNT; i++)
		json_object_put(switches[i / TOPIC_COUNT].answers[i % TOPIC_COUNT]);
	free(switches);
	switches_free(&list);
	return fflush(out) || ferror(out)
		       ? error_set(error_from_errno(), "cannot write the metrics: %m")
		       : 0;
}
