/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Shortest paths on which responses retrace their requests. The paths to one host form a tree, so a
 * row's cache fill passes every switch that waits for it. The paths from one host also form a tree,
 * so a sum of several owners' rows has a single way back.
 */
#ifndef XG_ROUTES_H
#define XG_ROUTES_H

#include "fabric.h"

struct routes;

/* Returns NULL when out of memory. The fabric must outlive the routes. */
struct routes *routes_compute(const struct fabric *fabric);
void routes_free(struct routes *routes);

/* The port by which requests, and all ordinary traffic, leave a switch for a host. */
int routes_out_port(const struct routes *routes, int switch_index, int host);

/* The port by which a host's requests reach a switch, or -1 if none do. Responses leave by it. */
int routes_back_port(const struct routes *routes, int switch_index, int host);

/* Whether a host's frames can arrive on a port: as requests, responses or ordinary traffic. */
bool routes_may_enter(const struct routes *routes, int switch_index, int port, int host);

/*
 * Whether a switch sees the response to each request of this host that it sees, and no other.
 * Plain routers send responses by routes_out_port(), which can lead them round it.
 */
bool routes_retraced(const struct routes *routes, int switch_index, int host);

/* The number of links between two hosts. */
int routes_hops(const struct routes *routes, int from_host, int to_host);

#endif
