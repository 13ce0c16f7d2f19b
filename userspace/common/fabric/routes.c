// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A leaf is a switch with hosts. All hosts of a leaf have the same routes, so the tables are
 * indexed by a leaf and a switch.
 */
#include <assert.h>
#include <stdlib.h>

#include "routes.h"
#include "xg_maps.h"

#define NO_PORT (-1)

struct routes {
	const struct fabric *fabric;
	bool any_plain;
	bool is_leaf[FABRIC_MAX_SWITCHES];
	/* Each is indexed by cell(). */
	uint16_t *distance;
	int16_t *out;
	int16_t *back;
};

static size_t cell(const struct routes *routes, int leaf, int sw)
{
	return (size_t)leaf * routes->fabric->switch_count + sw;
}

static const struct fabric_port *port_of(const struct routes *routes, int sw, int port)
{
	return &routes->fabric->switches[sw].ports[port];
}

static bool leads_closer(const struct routes *routes, int leaf, int sw, int port)
{
	const struct fabric_port *link = port_of(routes, sw, port);

	return !link->to_host && routes->distance[cell(routes, leaf, link->peer)] <
					 routes->distance[cell(routes, leaf, sw)];
}

/*
 * Taking the lowest port gives the shortest path that comes first in dictionary order. Every part
 * of such a path is also first, so the paths form trees in both directions. When all the choices
 * are spines, `turn` picks one instead, to spread the load.
 */
static int choose_port(const struct routes *routes, int leaf, int sw, int turn)
{
	int choices[XG_MAX_PORTS], count = 0;

	for (int port = 0; port < routes->fabric->switches[sw].port_count; port++) {
		if (!leads_closer(routes, leaf, sw, port))
			continue;
		if (routes->is_leaf[port_of(routes, sw, port)->peer])
			turn = 0;
		choices[count++] = port;
	}
	return count ? choices[turn % count] : NO_PORT;
}

/* Returns false if the paths from this leaf enter some switch by two ports. */
static bool trace_requests(struct routes *routes, int from)
{
	int count = routes->fabric->switch_count;
	int16_t *back = &routes->back[cell(routes, from, 0)];

	for (int sw = 0; sw < count; sw++)
		back[sw] = NO_PORT;
	for (int to = 0; to < count; to++) {
		for (int sw = from; routes->is_leaf[to] && sw != to;) {
			const struct fabric_port *link =
				port_of(routes, sw, routes->out[cell(routes, to, sw)]);

			sw = link->peer;
			if (back[sw] != NO_PORT && back[sw] != link->peer_port)
				return false;
			back[sw] = link->peer_port;
		}
	}
	return true;
}

static bool fill_tables(struct routes *routes, bool spread)
{
	int count = routes->fabric->switch_count, turn = 0;

	for (int leaf = 0; leaf < count; leaf++) {
		if (!routes->is_leaf[leaf])
			continue;
		for (int sw = 0; sw < count; sw++)
			routes->out[cell(routes, leaf, sw)] = choose_port(routes, leaf, sw, turn);
		turn += spread;
	}
	for (int leaf = 0; leaf < count; leaf++)
		if (routes->is_leaf[leaf] && !trace_requests(routes, leaf))
			return false;
	return true;
}

struct routes *routes_compute(const struct fabric *fabric)
{
	size_t cells = (size_t)fabric->switch_count * fabric->switch_count;
	struct routes *routes = calloc(1, sizeof(*routes));
	bool form_trees __attribute__((unused));

	if (!routes)
		return error_null(error_no_memory());
	routes->fabric = fabric;
	routes->distance = calloc(cells, sizeof(*routes->distance));
	routes->out = calloc(cells, sizeof(*routes->out));
	routes->back = calloc(cells, sizeof(*routes->back));
	if (!routes->distance || !routes->out || !routes->back) {
		routes_free(routes);
		return error_null(error_no_memory());
	}
	for (int host = 0; host < fabric->host_count; host++)
		routes->is_leaf[fabric->hosts[host].switch_index] = true;
	for (int sw = 0; sw < fabric->switch_count; sw++) {
		routes->any_plain |= fabric->switches[sw].mode == FABRIC_MODE_PLAIN;
		fabric_distances(fabric, sw, &routes->distance[cell(routes, sw, 0)]);
	}
	/* Spreading over the spines may break the trees. Without it, see choose_port(). */
	form_trees = fill_tables(routes, true) || fill_tables(routes, false);
	assert(form_trees);
	return routes;
}

void routes_free(struct routes *routes)
{
	if (!routes)
		return;
	free(routes->distance);
	free(routes->out);
	free(routes->back);
	free(routes);
}

static int look_up(const struct routes *routes, const int16_t *table, int sw, int host)
{
	const struct fabric_host *end = &routes->fabric->hosts[host];

	return sw == end->switch_index ? end->port : table[cell(routes, end->switch_index, sw)];
}

int routes_out_port(const struct routes *routes, int switch_index, int host)
{
	return look_up(routes, routes->out, switch_index, host);
}

int routes_back_port(const struct routes *routes, int switch_index, int host)
{
	return look_up(routes, routes->back, switch_index, host);
}

/* While a daemon is down its kernel routes the responses, so any shortest path may be in use. */
bool routes_may_enter(const struct routes *routes, int switch_index, int port, int host)
{
	const struct fabric_host *source = &routes->fabric->hosts[host];

	if (switch_index == source->switch_index)
		return port == source->port;
	return leads_closer(routes, source->switch_index, switch_index, port);
}

/*
 * Whether a response from this switch to the host passes `via`. With detours, plain routers send it
 * by their own routes instead of retracing the request.
 */
static bool passes(const struct routes *routes, int sw, int host, int via, bool detours)
{
	while (sw != via && sw != routes->fabric->hosts[host].switch_index) {
		bool plain = routes->fabric->switches[sw].mode == FABRIC_MODE_PLAIN;
		int port = routes_back_port(routes, sw, host);

		if (port == NO_PORT || (plain && detours))
			port = routes_out_port(routes, sw, host);
		sw = port_of(routes, sw, port)->peer;
	}
	return sw == via;
}

bool routes_retraced(const struct routes *routes, int switch_index, int host)
{
	if (routes_back_port(routes, switch_index, host) == NO_PORT)
		return false;
	for (int sw = 0; routes->any_plain && sw < routes->fabric->switch_count; sw++) {
		/* A response starts at an owner's leaf, or at a cache on the way there. */
		bool answers = routes->is_leaf[sw] ||
			       routes->fabric->switches[sw].mode != FABRIC_MODE_PLAIN;

		if (answers && routes_back_port(routes, sw, host) != NO_PORT &&
		    passes(routes, sw, host, switch_index, false) !=
			    passes(routes, sw, host, switch_index, true))
			return false;
	}
	return true;
}

int routes_hops(const struct routes *routes, int from_host, int to_host)
{
	const struct fabric_host *hosts = routes->fabric->hosts;

	if (from_host == to_host)
		return 0;
	return 2 + routes->distance[cell(routes, hosts[from_host].switch_index,
					 hosts[to_host].switch_index)];
}
