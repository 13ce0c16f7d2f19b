// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "topics.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <string.h>
#include <sys/param.h>

#include "common/json/fields.h"
#include "hot.h"
#include "maps.h"
#include "switch.h"

#define COUNTER_NAME(id, name, help) #name,
const char *const counter_names[] = { XG_COUNTERS(COUNTER_NAME) };

static const char *port_name(const struct xdp_switch *sw, uint16_t port)
{
	return port == XG_NO_PORT ? NULL : sw->config->ports[port].interface;
}

static int put_traffic(const struct xdp_switch *sw, int port, struct json_object *row)
{
	struct xg_port_counters sum;
	int err = sum_over_cpus(sw->bpf->maps.port_counters, port, &sum);

#define PUT(name, help) put_number(row, #name, sum.name);
	XG_PORT_COUNTERS(PUT)
	return err;
}

static int answer_ports(struct xdp_switch *sw, struct json_object *answer)
{
	struct json_object *rows = put(answer, "ports", json_object_new_array());
	int err = 0;

	for (int i = 0; i < sw->config->port_count && !err; i++) {
		const struct fabric_port *port = &sw->config->ports[i];
		struct json_object *row = add_row(rows, "interface", port->interface);

		put_text(row, "peer",
			 port->to_host ? sw->fabric->hosts[port->peer].name
				       : sw->fabric->switches[port->peer].name);
		put(row, "attached", json_object_new_boolean(switch_runs_on(sw, i)));
		err = put_traffic(sw, i, row);
	}
	return err;
}

typedef int describe_job_fn(const struct xdp_switch *sw, int job, struct json_object *rows);

static int describe_jobs(const struct xdp_switch *sw, describe_job_fn *describe,
			 struct json_object *into)
{
	int err = 0;

	for (int job = 0; job < sw->fabric->job_count && !err; job++)
		if (sw->jobs[job].rank_count)
			err = describe(sw, job, into);
	return err;
}

static int describe_job(const struct xdp_switch *sw, int index, struct json_object *rows)
{
	const struct fabric_job *job = &sw->fabric->jobs[index];
	struct json_object *row = add_row(rows, "job", job->name);

	put_number(row, "key", job->key);
	put_number(row, "udp_port", job->udp_port);
	put_number(row, "channels", job->channels);
	put_number(row, "ranks", job->rank_count);
	put_number(row, "share", job->share);
	return 0;
}

static struct json_object *add_rank_row(const struct xdp_switch *sw, int index, uint32_t rank,
					struct json_object *rows)
{
	const struct fabric_job *job = &sw->fabric->jobs[index];
	struct json_object *row = add_row(rows, "job", job->name);

	put_number(row, "rank", rank);
	put_text(row, "host", sw->fabric->hosts[job->hosts[rank]].name);
	return row;
}

static int describe_routes(const struct xdp_switch *sw, int job, struct json_object *rows)
{
	for (uint32_t rank = 0; rank < sw->jobs[job].rank_count; rank++) {
		const struct xg_member *member = &sw->members[sw->jobs[job].first_member + rank];
		struct json_object *row = add_rank_row(sw, job, rank, rows);

		put_text(row, "address",
			 fabric_address(sw->fabric, sw->fabric->jobs[job].hosts[rank],
					(char[INET6_ADDRSTRLEN]){}));
		put_text(row, "out", port_name(sw, member->out_port));
		put_text(row, "back", port_name(sw, member->back_port));
	}
	return 0;
}

static int describe_cache(const struct xdp_switch *sw, int job, struct json_object *rows)
{
	struct json_object *row = add_row(rows, "job", sw->fabric->jobs[job].name);
	const struct xg_job_config *config = &sw->jobs[job];
	const struct xg_set *sets = map_view(sw->bpf->maps.sets);
	uint64_t in_state[XG_LINE_VALID + 1] = {};

	if (!sets)
		return error_from_errno();
	for (uint32_t i = config->first_set; i < config->first_set + config->set_count; i++) {
		for (int way = 0; way < XG_CACHE_WAYS; way++) {
			uint8_t state = __atomic_load_n(&sets[i].ways[way].state, __ATOMIC_RELAXED);

			if (state <= XG_LINE_VALID)
				in_state[state]++;
		}
	}
	map_unview(sw->bpf->maps.sets, sets);
	put_number(row, "lines", (uint64_t)config->set_count * config->ways);
	put_number(row, "valid", in_state[XG_LINE_VALID]);
	put_number(row, "pending", in_state[XG_LINE_PENDING]);
	put_number(row, "overdue", in_state[XG_LINE_OVERDUE]);
	return 0;
}

static int describe_reduce(const struct xdp_switch *sw, int job, struct json_object *rows)
{
	for (uint32_t rank = 0; rank < sw->jobs[job].rank_count; rank++) {
		const struct xg_member *member = &sw->members[sw->jobs[job].first_member + rank];
		uint64_t open = 0, parked = 0, pages = 0;
		struct json_object *row;

		if (!member->page_count)
			continue;
		for (uint32_t channel = 0; channel < sw->jobs[job].channels; channel++) {
			struct xg_requester requester;
			int err = map_lookup(sw->bpf->maps.requesters, member->requester + channel,
					     &requester);

			if (err)
				return err;
			open += MAX(requester.open_entries, 0);
			parked += requester.parked_requests;
			pages += requester.page_in - requester.page_out + !!requester.page_used;
		}
		row = add_rank_row(sw, job, rank, rows);
		put_number(row, "slots", member->slot_count);
		put_number(row, "open", open);
		put_number(row, "parked_requests", parked);
		put_number(row, "queued_pages", pages);
	}
	return 0;
}

static void put_counters(struct json_object *object, const char *key,
			 const struct xg_counters *counters)
{
	struct json_object *values = put(object, key, json_object_new_object());

	for (int i = 0; i < XG_COUNTER_COUNT; i++)
		put_number(values, counter_names[i], counters->value[i]);
}

/* Each job's counters are read once, so that the total is their sum even while frames flow. */
static int answer_stats(struct xdp_switch *sw, struct json_object *answer)
{
	struct json_object *jobs = json_object_new_object();
	struct xg_counters total, counters;
	char adder[SWITCH_ADDER_SIZE];
	int err = switch_read_counters(sw, XG_MAX_JOBS, &total);

	for (int job = 0; job < sw->fabric->job_count && !err; job++) {
		if (!sw->jobs[job].rank_count)
			continue;
		err = switch_read_counters(sw, job, &counters);
		for (int i = 0; i < XG_COUNTER_COUNT; i++)
			total.value[i] += counters.value[i];
		put_counters(jobs, sw->fabric->jobs[job].name, &counters);
	}
	put_text(answer, "adder", switch_adder(sw, adder));
	put(answer, "counts_driver_drops", json_object_new_boolean(sw->counts_driver_drops));
	put_counters(answer, "total", &total);
	put(answer, "jobs", jobs);
	return err;
}

static int answer_flush(struct xdp_switch *sw, struct json_object *answer)
{
	put(answer, "flushed", json_object_new_boolean(true));
	return switch_wipe(sw);
}

/* A topic has its own function, or is a table to which each job adds rows. */
static const struct topic {
	const char *name;
	int (*answer)(struct xdp_switch *sw, struct json_object *answer);
	describe_job_fn *describe;
} topics[] = {
	{ "ports", .answer = answer_ports },
	{ "jobs", .describe = describe_job },
	{ "routes", .describe = describe_routes },
	{ "cache", .describe = describe_cache },
	{ "reduce", .describe = describe_reduce },
	{ "stats", .answer = answer_stats },
	{ "hot", .describe = describe_hot_rows },
	{ "flush", .answer = answer_flush },
	{},
};

static struct json_object *refuse(const char *cause)
{
	struct json_object *answer = json_object_new_object();

	put_text(answer, "error", cause);
	return answer;
}

struct json_object *topics_answer(struct xdp_switch *sw, const char *name)
{
	const struct topic *topic = topics;
	struct json_object *answer;
	int err;

	while (topic->name && strcmp(topic->name, name))
		topic++;
	if (!topic->name)
		return refuse("no such topic");
	answer = json_object_new_object();
	put_text(answer, "switch", sw->config->name);
	if (topic->answer)
		err = topic->answer(sw, answer);
	else
		err = describe_jobs(sw, topic->describe,
				    put(answer, name, json_object_new_array()));
	if (!err)
		return answer;
	json_object_put(answer);
	return refuse(strerror(-err));
}
