// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The report of a run. docs/lab.md describes its keys. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/files/output.h"
#include "common/json/fields.h"
#include "meters.h"
#include "process.h"

static const char *const fault_names[] = {
	[FAULT_LOSS] = "lost",
	[FAULT_DUPLICATE] = "duplicated",
	[FAULT_REORDER] = "reordered",
	[FAULT_CORRUPT] = "corrupted",
};

/* Finds the object under a key, or adds it. */
static struct json_object *child(struct json_object *parent, const char *key)
{
	return json_object_object_get(parent, key)
		       ?: put(parent, key, lab_need(json_object_new_object()));
}

static void add(struct json_object *object, const char *key, uint64_t count)
{
	put_number(object, key, get_number(object, key) + count);
}

void report_add_counts(struct json_object *sums, struct json_object *counts)
{
	if (!json_object_is_type(counts, json_type_object))
		return;
	json_object_object_foreach(counts, key, value) {
		if (json_object_is_type(value, json_type_int))
			add(sums, key, json_object_get_uint64(value));
		else if (json_object_is_type(value, json_type_object))
			report_add_counts(child(sums, key), value);
	}
}

static void add_switches(const struct lab *lab, struct json_object *report)
{
	struct json_object *total = child(report, "switch_total");

#define ADD_ZERO(id, name, help) add(total, #name, 0);
	XG_COUNTERS(ADD_ZERO)
	for (int i = 0; i < lab->fabric->switch_count; i++) {
		const struct fabric_switch *config = &lab->fabric->switches[i];
		struct json_object *sw = child(child(report, "switches"), config->name);
		struct json_object *counters = lab->switches[i].counters;

		put_text(sw, "mode", fabric_mode_name(config->mode));
		report_add_counts(sw, json_object_object_get(counters, "total"));
		report_add_counts(child(sw, "jobs"), json_object_object_get(counters, "jobs"));
		report_add_counts(total, json_object_object_get(counters, "total"));
	}
}

static void add_job(const char *name, struct json_object *sums)
{
	char path[PATH_MAX], *line = NULL;
	size_t size = 0;
	FILE *file;

	snprintf(path, sizeof(path), LAB_STATS_FORMAT, name);
	file = fopen(path, "re");
	/* A command that doesn't use the library leaves no file. */
	if (!file && errno == ENOENT)
		return;
	if (!file)
		lab_die("%s: %m", path);
	while (getline(&line, &size, file) > 0) {
		struct json_object *stats = json_tokener_parse(line);

		if (!json_object_is_type(stats, json_type_object))
			lab_die("%s has a line that is not a JSON object", path);
		json_object_object_del(stats, "rank");
		json_object_object_del(stats, "size");
		report_add_counts(sums, stats);
		json_object_put(stats);
	}
	free(line);
	fclose(file);
}

static void add_hosts(const struct lab *lab, struct json_object *report)
{
	for (int i = 0; i < lab->fabric->job_count; i++) {
		struct json_object *job = child(child(report, "jobs"), lab->fabric->jobs[i].name);

		add_job(lab->fabric->jobs[i].name, job);
		report_add_counts(child(report, "host_total"), job);
	}
}

static void add_faults(const struct lab *lab, int end, struct json_object *sums)
{
	struct fault_counts counts = faults_count(lab, end);

	add(sums, "frames", counts.frames);
	for (int kind = 0; kind < FAULT_KINDS; kind++)
		add(sums, fault_names[kind], counts.injected[kind]);
}

static struct json_object *describe_link(const struct lab *lab, const struct meter *meters, int end)
{
	struct json_object *link = lab_need(json_object_new_object());
	char name[2 * FABRIC_NAME_SIZE];

	snprintf(name, sizeof(name), "%s-%s", lab->ends[end].node, lab->ends[end + 1].node);
	put_text(link, "name", name);
	add(link, "tx_bytes", meters[end].bytes);
	add(link, "rx_bytes", meters[end + 1].bytes);
	add(link, "tx_frames", meters[end].frames);
	add(link, "rx_frames", meters[end + 1].frames);
	add(link, "tx_drops", meters[end].drops);
	add(link, "rx_drops", meters[end + 1].drops);
	if (lab->options.faulty) {
		add_faults(lab, end, child(link, "tx_faults"));
		add_faults(lab, end + 1, child(link, "rx_faults"));
	}
	return link;
}

static uint64_t bytes_sent(const struct lab *lab, const struct meter *meters, int switch_index)
{
	uint64_t bytes = 0;

	for (int port = 0; port < lab->fabric->switches[switch_index].port_count; port++)
		bytes += meters[lab->switches[switch_index].ends[port]].bytes;
	return bytes;
}

/*
 * The links that vectors crossed, for each row that a rank asked of another. A switch that only
 * forwards counts no vectors, so its bytes are converted at the rate seen on the hosts' links.
 */
static double mean_hops(const struct lab *lab, const struct meter *meters,
			struct json_object *report)
{
	struct json_object *hosts = child(report, "host_total");
	double rows = get_number(hosts, "remote_rows"),
	       crossings = get_number(hosts, "vectors_out");
	double host_vectors = crossings + get_number(hosts, "vectors_in"), host_bytes = 0;

	for (int end = 0; end < 2 * lab->fabric->host_count; end++)
		host_bytes += meters[end].bytes;
	if (!host_bytes)
		return 0;
	/* Other traffic goes from host to host, so over two host links. */
	if (!rows)
		return 2 * get_number(report, "link_bytes") / host_bytes;
	for (int i = 0; i < lab->fabric->switch_count; i++) {
		struct json_object *sw =
			child(child(report, "switches"), lab->fabric->switches[i].name);

		crossings += get_number(sw, "responses")
				     ? get_number(sw, "vectors_emitted")
				     : bytes_sent(lab, meters, i) * host_vectors / host_bytes;
	}
	return crossings / rows;
}

static bool in_upper_half(const struct lab *lab, int end)
{
	const struct topology *topology = &lab->options.topology;
	int index = lab->ends[end].switch_index;

	return index < 0 ? topology_host_in_upper_half(topology, end / 2)
			 : topology_switch_in_upper_half(topology, index);
}

static void add_traffic(const struct lab *lab, const struct meter *meters,
			struct json_object *report)
{
	uint64_t all = 0, across = 0;

	for (int end = 0; end < lab->end_count; end++) {
		all += meters[end].bytes;
		if (in_upper_half(lab, end) != in_upper_half(lab, end ^ 1))
			across += meters[end].bytes;
		add(report, "queue_drops", meters[end].drops);
		add_faults(lab, end, child(report, "faults"));
	}
	add(report, "link_bytes", all);
	add(report, "bisection_bytes", across);
	put(report, "mean_hops", json_object_new_double(mean_hops(lab, meters, report)));
}

static void compose(const struct lab *lab, struct json_object *report)
{
	static const char *const headlines[][2] = {
		{ "switch_total", "cache_hits" },
		{ "switch_total", "vectors_merged" },
		{ "host_total", "proof_failures" },
		{ "host_total", "retries" },
	};
	struct json_object *links;
	struct meter *meters = meters_read(lab);

	put_text(report, "topology", lab->options.topology.name);
	add_hosts(lab, report);
	add_switches(lab, report);
	add_traffic(lab, meters, report);
	for (size_t i = 0; i < sizeof(headlines) / sizeof(*headlines); i++)
		add(report, headlines[i][1],
		    get_number(child(report, headlines[i][0]), headlines[i][1]));
	links = put(report, "links", json_object_new_array());
	for (int end = 0; end < lab->end_count; end += 2)
		if (json_object_array_add(links, describe_link(lab, meters, end)))
			lab_die("out of memory");
	free(meters);
}

/* Without text, only finds out whether it could. */
static void save(const char *path, const char *text)
{
	size_t length = text ? strlen(text) : 0;
	struct output output;
	bool failed = output_name(&output, path, lab_now_ns()) || output_create(&output, 0);

	if (text && !failed)
		failed = output_write(&output, text, length, 0) ||
			 output_write(&output, "\n", 1, length) || output_close(&output) ||
			 output_commit(&output);
	output_discard(&output);
	if (failed)
		lab_die("%s", xg_error());
}

void report_check_path(const char *path)
{
	save(path, NULL);
}

void report_write(const struct lab *lab, struct json_object *report)
{
	const int layout = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED;

	compose(lab, report);
	save(lab->options.report, lab_need((char *)json_object_to_json_string_ext(report, layout)));
}
