// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Any file is either refused in one line, or a fabric in which every switch reaches every host. */
#include <assert.h>
#include <string.h>

#include "common/fabric/routes.h"

static void check_route(const struct fabric *fabric, const struct routes *routes, int sw, int host)
{
	for (int hops = 0; hops < fabric->switch_count; hops++) {
		int port = routes_out_port(routes, sw, host);
		const struct fabric_port *link;

		assert(port >= 0 && port < fabric->switches[sw].port_count);
		assert(!routes_retraced(routes, sw, host) ||
		       routes_may_enter(routes, sw, routes_back_port(routes, sw, host), host));
		link = &fabric->switches[sw].ports[port];
		if (link->to_host) {
			assert(link->peer == host);
			return;
		}
		assert(fabric->switches[link->peer].ports[link->peer_port].peer == sw);
		sw = link->peer;
	}
	assert(!"the route loops");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	FILE *file = fmemopen((void *)data, size, "r");
	struct fabric *fabric = fabric_read(file, "input");
	struct routes *routes;

	fclose(file);
	if (!fabric) {
		assert(!strncmp(xg_error(), "input:", strlen("input:")) &&
		       !strchr(xg_error(), '\n'));
		return 0;
	}
	routes = routes_compute(fabric);
	for (int sw = 0; sw < fabric->switch_count; sw++)
		for (int host = 0; host < fabric->host_count; host++)
			check_route(fabric, routes, sw, host);
	for (const struct fabric_job *job = fabric->jobs;
	     job && job < fabric->jobs + fabric->job_count; job++)
		for (int rank = 0; rank < job->rank_count; rank++)
			assert(job->hosts[rank] >= 0 && job->hosts[rank] < fabric->host_count);
	routes_free(routes);
	fabric_free(fabric);
	return 0;
}
