// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>

#include "seeded.h"
#include "simnet.h"

#define LINK_TIME (5 * US)
#define LONGEST_DELAY (5 * MS)
#define TIMEOUT (60 * SECOND)

enum stop {
	AT_HOST,
	AT_INGRESS,
	AT_EGRESS, /* a carrier, which may wait while other frames come in */
};

struct flight {
	uint64_t arrives;
	uint64_t serial;
	enum stop stop;
	int node;
	struct packet packet;
};

static bool before(const struct flight *a, const struct flight *b)
{
	return a->arrives != b->arrives ? a->arrives < b->arrives : a->serial < b->serial;
}

static struct flight *launch(struct simnet *net, const struct packet *packet, enum stop stop,
			     int node, uint64_t time)
{
	struct flight *flight = malloc(sizeof(*flight));
	size_t at = net->flight_count++;

	if (!(at & (at - 1)))
		net->flights = reallocarray(net->flights, 2 * at + 1, sizeof(struct flight *));
	if (!flight || !net->flights)
		abort();
	*flight = (struct flight){ net->now + time, net->flights_made++, stop, node, *packet };
	for (; at && before(flight, net->flights[(at - 1) / 2]); at = (at - 1) / 2)
		net->flights[at] = net->flights[(at - 1) / 2];
	net->flights[at] = flight;
	return flight;
}

static struct flight *land(struct simnet *net)
{
	struct flight **heap = net->flights, *first = heap[0], *last = heap[--net->flight_count];
	size_t at = 0;

	for (size_t child = 1; child < net->flight_count; at = child, child = 2 * at + 1) {
		child += child + 1 < net->flight_count && before(heap[child + 1], heap[child]);
		if (!before(heap[child], last))
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return first;
}

static void cross_link(struct simnet *net, const struct packet *packet, enum stop stop, int node,
		       int port)
{
	const struct weather *weather = &net->weather;
	int copies = 1 + seeded_chance(&net->random, weather->duplicate);

	if (seeded_chance(&net->random, weather->loss))
		return;
	while (copies--) {
		bool late = seeded_chance(&net->random, weather->delay);
		uint64_t time = LINK_TIME + (late ? seeded_below(&net->random, LONGEST_DELAY) : 0);
		struct packet *copy = &launch(net, packet, stop, node, time)->packet;

		copy->port = port;
		if (seeded_chance(&net->random, weather->corrupt)) {
			uint32_t bit = seeded_below(&net->random, packet_payload_bytes(copy) * 8);

			copy->data[PACKET_HEADERS + bit / 8] ^= 1 << bit % 8;
		}
	}
}

static void leave_switch(struct simnet *net, int index, const struct packet *packet)
{
	const struct fabric_port *port = &net->rig->fabric->switches[index].ports[packet->port];

	cross_link(net, packet, port->to_host ? AT_HOST : AT_INGRESS, port->peer, port->peer_port);
}

static void leave_host(void *context, int rank, const void *payload, size_t bytes)
{
	struct simnet_host *host = context;
	const struct fabric *fabric = host->net->rig->fabric;
	int from = host->engine->config.rank;
	struct packet packet;

	packet_wrap(&packet, fabric, 0, from, rank, payload, bytes);
	cross_link(host->net, &packet, AT_INGRESS, fabric->hosts[from].switch_index, packet.port);
}

static void enter_switch(struct simnet *net, int index, struct packet *packet)
{
	struct xdp_switch *sw = net->rig->switches[index];
	int carriers;

	if (seeded_chance(&net->random, net->weather.wipe)) {
		if (switch_wipe(sw))
			abort();
		net->wipes++;
	}
	if (rig_ingress(sw, packet, &carriers) != XDP_REDIRECT)
		return;
	if (!carriers)
		launch(net, packet, AT_EGRESS, index, US);
	while (carriers--)
		launch(net, packet, AT_EGRESS, index, US);
}

static void enter_host(struct simnet *net, int rank, const struct packet *packet)
{
	struct simnet_host *host = &net->hosts[rank];

	if (host->paused_until > net->now) {
		launch(net, packet, AT_HOST, rank, host->paused_until - net->now);
		return;
	}
	host->engine->now = net->now;
	engine_receive(host->engine, packet_header(packet), packet_payload_bytes(packet));
	host->tick_at = net->now;
}

void simnet_kick(struct simnet *net, int rank)
{
	struct simnet_host *host = &net->hosts[rank];

	host->engine->now = net->now;
	host->tick_at = engine_tick(host->engine);
}

bool simnet_step(struct simnet *net)
{
	uint64_t tick_at = NEVER;
	struct flight *flight;
	int due = -1;

	for (int rank = 0; rank < net->size; rank++) {
		uint64_t at = later(net->hosts[rank].tick_at, net->hosts[rank].paused_until);

		if (at < tick_at) {
			tick_at = at;
			due = rank;
		}
	}
	if (!net->flight_count || tick_at < net->flights[0]->arrives) {
		if (due < 0)
			return false;
		net->now = later(net->now, tick_at);
		simnet_kick(net, due);
		return true;
	}
	flight = land(net);
	net->now = flight->arrives;
	if (flight->stop == AT_HOST)
		enter_host(net, flight->node, &flight->packet);
	else if (flight->stop == AT_INGRESS)
		enter_switch(net, flight->node, &flight->packet);
	else if (rig_egress(net->rig->switches[flight->node], &flight->packet))
		leave_switch(net, flight->node, &flight->packet);
	free(flight);
	return true;
}

void simnet_start(struct simnet *net)
{
	const struct fabric *fabric = net->rig->fabric;

	net->size = fabric->jobs[0].rank_count;
	for (int rank = 0; rank < net->size; rank++) {
		struct simnet_host *host = &net->hosts[rank];
		struct engine_config config = {
			.rank = rank,
			.size = net->size,
			.pkey = fabric->jobs[0].key,
			.mtu = fabric->mtu,
			.seed = seeded_next(&net->random),
			.timeout = TIMEOUT,
			.wait_limit = 10 * TIMEOUT,
			.addresses = net->addresses,
			.send = leave_host,
			.context = host,
		};

		net->addresses[rank].v4.sin_addr = fabric->hosts[rank].address;
		engine_free(host->engine);
		*host = (struct simnet_host){ net, engine_new(&config, net->now), net->now, 0 };
		if (!host->engine)
			abort();
	}
}

void simnet_free(struct simnet *net)
{
	while (net->flight_count)
		free(land(net));
	free(net->flights);
	for (int rank = 0; rank < net->size; rank++)
		engine_free(net->hosts[rank].engine);
}
