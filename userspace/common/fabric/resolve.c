// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Turns the names in a fabric file into indexes, and checks its sections against each other. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "draft.h"

#define fail(draft, at, ...) fabric_fail(&(draft)->source, (at)->line, __VA_ARGS__)

/* Hosts and switches share one set of names, since a port's peer may be either. */
static int compare_names(const void *left, const void *right)
{
	const struct section *a = left, *b = right;

	return (a->kind == SECTION_JOB) - (b->kind == SECTION_JOB) ?: strcmp(a->name, b->name);
}

static int compare_sections(const void *left, const void *right)
{
	const struct section *a = left, *b = right;

	return compare_names(a, b) ?: a->line - b->line;
}

static int sort_sections(struct draft *draft)
{
	qsort(draft->sections, draft->section_count, sizeof(*draft->sections), compare_sections);
	for (int i = 1; i < draft->section_count; i++) {
		const struct section *section = &draft->sections[i];

		if (!compare_names(section - 1, section))
			return fail(draft, section, "%s is already defined on line %d",
				    *section->name ? section->name : "[fabric]", section[-1].line);
	}
	return 0;
}

static const struct section *find_node(const struct draft *draft, const char *name)
{
	struct section key = { .kind = SECTION_HOST };

	strcpy(key.name, name);
	return bsearch(&key, draft->sections, draft->section_count, sizeof(key), compare_names);
}

static int resolve_port(struct draft *draft, const struct reference *reference)
{
	struct fabric *fabric = draft->fabric;
	struct fabric_port *port = &fabric->switches[reference->index].ports[reference->position];
	const struct section *peer = find_node(draft, reference->name);
	struct fabric_host *host;

	if (!peer)
		return fail(draft, reference, "no host or switch is named %s", reference->name);
	port->to_host = peer->kind == SECTION_HOST;
	port->peer = peer->index;
	port->peer_port = -1;
	if (!port->to_host && port->peer == reference->index)
		return fail(draft, reference, "switch %s is linked to itself", peer->name);
	if (!port->to_host)
		return 0;
	host = &fabric->hosts[peer->index];
	if (host->switch_index >= 0)
		return fail(draft, reference, "host %s is already on a port of switch %s",
			    host->name, fabric->switches[host->switch_index].name);
	host->switch_index = reference->index;
	host->port = reference->position;
	return 0;
}

static int resolve_rank(struct draft *draft, const struct reference *reference)
{
	struct fabric_job *job = &draft->fabric->jobs[reference->index];
	const struct section *host = find_node(draft, reference->name);

	if (!host || host->kind != SECTION_HOST)
		return fail(draft, reference, "no host is named %s", reference->name);
	job->local_ranks = job->local_ranks ?: calloc(job->rank_count, sizeof(*job->local_ranks));
	if (!job->local_ranks)
		return fabric_no_memory(&draft->source);
	for (int rank = 0; rank < reference->position; rank++)
		job->local_ranks[reference->position] += job->hosts[rank] == host->index;
	job->hosts[reference->position] = host->index;
	return 0;
}

/* Several links between two switches pair up in the order in which each lists them. */
static int pair_port(struct draft *draft, const struct reference *reference)
{
	struct fabric_switch *sw = &draft->fabric->switches[reference->index], *peer;
	struct fabric_port *port = &sw->ports[reference->position];

	if (port->to_host || port->peer_port >= 0)
		return 0;
	peer = &draft->fabric->switches[port->peer];
	for (int i = 0; i < peer->port_count; i++) {
		struct fabric_port *end = &peer->ports[i];

		if (!end->to_host && end->peer == reference->index && end->peer_port < 0) {
			end->peer_port = reference->position;
			port->peer_port = i;
			return 0;
		}
	}
	return fail(draft, reference, "switch %s lists no port for this link from %s", peer->name,
		    sw->name);
}

/* A socket is bound to an address and a UDP port, so one host's jobs need a port each. */
static int check_udp_port(struct draft *draft, const struct reference *reference, uint64_t *jobs_on)
{
	const struct fabric_job *jobs = draft->fabric->jobs, *job = &jobs[reference->index];
	int host = job->hosts[reference->position];

	for (int i = 0; i < reference->index; i++)
		if (jobs_on[host] >> i & 1 && jobs[i].udp_port == job->udp_port)
			return fail(draft, reference,
				    "jobs %s and %s share host %s, so their udp_port must differ",
				    jobs[i].name, job->name, reference->name);
	jobs_on[host] |= 1ULL << reference->index;
	return 0;
}

/* How many UDP ports a job may use on a host, before those of the next job or the last of all. */
static uint32_t ports_free(const struct fabric *fabric, const struct fabric_job *job, uint64_t jobs)
{
	uint32_t end = UINT16_MAX + 1;

	for (int i = 0; i < fabric->job_count; i++)
		if (jobs >> i & 1 && fabric->jobs[i].udp_port > job->udp_port)
			end = MIN(end, fabric->jobs[i].udp_port);
	return end - job->udp_port;
}

/* A job that doesn't say how many channels it has gets as many as fit, up to the default. */
static int give_out_ports(struct draft *draft, const struct section *section,
			  const uint64_t *jobs_on)
{
	struct fabric_job *job = &draft->fabric->jobs[section->index];
	uint32_t channels = job->channels ?: FABRIC_DEFAULT_CHANNELS, most_ranks = 0;

	for (int rank = 0; rank < job->rank_count; rank++) {
		uint32_t room = ports_free(draft->fabric, job, jobs_on[job->hosts[rank]]);
		uint32_t ranks = job->local_ranks[rank] + 1, needed = ranks * (job->channels ?: 1);

		if (needed > room)
			return fail(
				draft, section,
				"job %s needs %u UDP ports from %u on host %s, but only %u are free",
				job->name, needed, job->udp_port,
				draft->fabric->hosts[job->hosts[rank]].name, room);
		channels = MIN(channels, room / ranks);
		most_ranks = MAX(most_ranks, ranks);
	}
	job->channels = channels;
	job->udp_port_count = most_ranks * channels;
	return 0;
}

static int resolve_references(struct draft *draft)
{
	const struct reference *end = draft->references + draft->reference_count, *at;
	uint64_t *jobs_on = calloc(draft->fabric->host_count, sizeof(*jobs_on));
	int status = 0;

	if (!jobs_on)
		return fabric_no_memory(&draft->source);
	for (at = draft->references; at < end && !status; at++)
		status = (at->kind == SECTION_JOB ? resolve_rank : resolve_port)(draft, at);
	for (at = draft->references; at < end && !status; at++)
		status = at->kind == SECTION_JOB ? check_udp_port(draft, at, jobs_on)
						 : pair_port(draft, at);
	for (int i = 0; i < draft->section_count && !status; i++)
		if (draft->sections[i].kind == SECTION_JOB)
			status = give_out_ports(draft, &draft->sections[i], jobs_on);
	free(jobs_on);
	return status;
}

static int check_host(struct draft *draft, const struct section *section)
{
	const struct fabric_host *hosts = draft->fabric->hosts, *host = &hosts[section->index];

	if (host->switch_index < 0)
		return fail(draft, section, "host %s is on no switch's port", host->name);
	if (draft->fabric->ipv6 && draft->fabric->mtu < FABRIC_MIN_IPV6_MTU)
		return fail(draft, section, "IPv6 needs an mtu of at least %d",
			    FABRIC_MIN_IPV6_MTU);
	for (int i = 0; i < section->index; i++)
		if (IN6_ARE_ADDR_EQUAL(&hosts[i].address6, &host->address6))
			return fail(draft, section, "hosts %s and %s have the same address",
				    hosts[i].name, host->name);
	return 0;
}

static int check_job(struct draft *draft, const struct section *section)
{
	const struct fabric_job *jobs = draft->fabric->jobs, *job = &jobs[section->index];

	for (int i = 0; i < section->index; i++)
		if (jobs[i].key == job->key)
			return fail(draft, section, "jobs %s and %s have the same key",
				    jobs[i].name, job->name);
	return 0;
}

static int check_sections(struct draft *draft)
{
	uint16_t distance[FABRIC_MAX_SWITCHES];

	fabric_distances(draft->fabric, 0, distance);
	for (int i = 0; i < draft->section_count; i++) {
		const struct section *section = &draft->sections[i];

		if (section->kind == SECTION_HOST && check_host(draft, section))
			return -EINVAL;
		if (section->kind == SECTION_JOB && check_job(draft, section))
			return -EINVAL;
		if (section->kind == SECTION_SWITCH && distance[section->index] == FABRIC_NO_PATH)
			return fail(draft, section, "no path joins switch %s to switch %s",
				    section->name, draft->fabric->switches[0].name);
	}
	return 0;
}

int fabric_resolve(struct draft *draft)
{
	if (!draft->fabric->switch_count)
		return fabric_fail(&draft->source, 0, "no [switch NAME] section");
	if (!draft->fabric->host_count)
		return fabric_fail(&draft->source, 0, "no [host NAME] section");
	return sort_sections(draft) ?: resolve_references(draft) ?: check_sections(draft);
}
