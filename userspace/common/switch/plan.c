// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Divides a switch's tables among the jobs and ranks that cross it. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "machine.h"
#include "switch.h"

/* One response may complete a whole window of sums. This holds them all, at the usual MTU. */
#define LOCAL_PAGES 256
#define TRANSIT_PAGES 128

/* A job crosses a switch if any of its traffic can arrive there. */
static bool job_crosses(const struct xdp_switch *sw, const struct fabric_job *job)
{
	const struct fabric *fabric = sw->fabric;

	for (int from = 0; from < job->rank_count; from++) {
		for (int to = 0; to < job->rank_count; to++) {
			int at = fabric->hosts[job->hosts[from]].switch_index;

			while (at != sw->index) {
				int out = routes_out_port(sw->routes, at, job->hosts[to]);
				const struct fabric_port *port = &fabric->switches[at].ports[out];

				if (port->to_host)
					break;
				at = port->peer;
			}
			if (at == sw->index)
				return true;
		}
	}
	return false;
}

static void plan_routes(const struct xdp_switch *sw, int host, struct xg_member *member)
{
	int back_port = routes_back_port(sw->routes, sw->index, host);

	memcpy(member->address6, &sw->fabric->hosts[host].address6, sizeof(member->address6));
	member->out_port = routes_out_port(sw->routes, sw->index, host);
	member->back_port = back_port < 0 ? XG_NO_PORT : back_port;
	member->local = sw->fabric->hosts[host].switch_index == sw->index;
	for (int port = 0; port < sw->config->port_count; port++)
		if (routes_may_enter(sw->routes, sw->index, port, host))
			member->entry_ports[port / 64] |= 1ULL << port % 64;
}

static void plan_requester(struct xdp_switch *sw, int host, uint32_t channels,
			   struct xg_member *member)
{
	const struct fabric_switch *config = sw->config;

	if (config->mode == FABRIC_MODE_FORWARD || member->back_port == XG_NO_PORT ||
	    !routes_retraced(sw->routes, sw->index, host))
		return;
	member->requester = sw->requester_count;
	sw->requester_count += channels;
	member->first_entry = sw->entry_count;
	if (config->mode != FABRIC_MODE_CACHE)
		member->slot_count = member->local ? config->slots : config->transit_slots;
	sw->entry_count += channels * member->slot_count;
	member->first_page = sw->page_count;
	member->page_count = member->local ? LOCAL_PAGES : TRANSIT_PAGES;
	/* Small pages hold fewer vectors. */
	for (uint32_t mtu = sw->fabric->mtu; mtu < 1500; mtu *= 2)
		member->page_count *= 2;
	sw->page_count += channels * member->page_count;
}

static void plan_cache(struct xdp_switch *sw, uint64_t lines, struct xg_job_config *job)
{
	if (sw->config->mode != FABRIC_MODE_FULL && sw->config->mode != FABRIC_MODE_CACHE)
		return;
	job->ways = lines < XG_CACHE_WAYS ? lines : XG_CACHE_WAYS;
	job->first_set = sw->set_count;
	job->set_count = lines ? lines / job->ways : 0;
	sw->set_count += job->set_count;
}

int switch_plan(struct xdp_switch *sw)
{
	const struct fabric *fabric = sw->fabric;
	uint64_t memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
	uint64_t lines = machine_cache_lines(sw->config, memory), shares = 0;

	for (int j = 0; j < fabric->job_count; j++) {
		if (!job_crosses(sw, &fabric->jobs[j]))
			continue;
		sw->jobs[j].index = j;
		sw->jobs[j].first_member = sw->member_count;
		sw->jobs[j].rank_count = fabric->jobs[j].rank_count;
		sw->jobs[j].channels = fabric->jobs[j].channels;
		sw->jobs[j].udp_port = fabric->jobs[j].udp_port;
		sw->jobs[j].udp_port_count = fabric->jobs[j].udp_port_count;
		sw->member_count += fabric->jobs[j].rank_count;
		shares += fabric->jobs[j].share;
	}
	sw->members = calloc(sw->member_count + 1, sizeof(*sw->members));
	if (!sw->members)
		return -ENOMEM;
	for (int j = 0; j < fabric->job_count; j++) {
		const struct fabric_job *job = &fabric->jobs[j];
		struct xg_member *members = &sw->members[sw->jobs[j].first_member];

		if (!sw->jobs[j].rank_count || !shares)
			continue;
		plan_cache(sw, lines * job->share / shares, &sw->jobs[j]);
		for (int rank = 0; rank < job->rank_count; rank++) {
			plan_routes(sw, job->hosts[rank], &members[rank]);
			plan_requester(sw, job->hosts[rank], job->channels, &members[rank]);
			members[rank].udp_port = fabric_rank_port(fabric, job, rank, 0);
		}
	}
	return 0;
}
