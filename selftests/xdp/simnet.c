// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>

#include "lib/lookup/requester.h"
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

struct event {
	uint64_t arrives;
	uint64_t serial;
	enum stop stop;
	int node;
	struct packet packet;
};

static bool before(const struct event *a, const struct event *b)
{
	return a->arrives != b->arrives ? a->arrives < b->arrives : a->serial < b->serial;
}

static struct event *launch(struct simnet *net, const struct packet *packet, enum stop stop,
			    int node, uint64_t time)
{
	struct event *event = malloc(sizeof(*event));
	size_t at = net->event_count++;

	if (!(at & (at - 1)))
		net->events = reallocarray(net->events, 2 * at + 1, sizeof(struct event *));
	if (!event || !net->events)
		abort();
	*event = (struct event){ net->now + time, net->events_made++, stop, node, *packet };
	for (; at && before(event, net->events[(at - 1) / 2]); at = (at - 1) / 2)
		net->events[at] = net->events[(at - 1) / 2];
	net->events[at] = event;
	return event;
}

static struct event *land(struct simnet *net)
{
	struct event **heap = net->events, *first = heap[0], *last = heap[--net->event_count];
	size_t at = 0;

	for (size_t child = 1; child < net->event_count; at = child, child = 2 * at + 1) {
		child += child + 1 < net->event_count && before(heap[child + 1], heap[child]);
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

static void leave_host(struct wire *wire, const struct outgoing *frame, size_t bytes,
		       uint32_t gso_frames)
{
	struct simnet_host *host = (struct simnet_host *)wire;
	const struct fabric *fabric = host->net->rig->fabric;
	int from = host->rank.config.rank, to = (int)ntohl(frame->header.bth.dest_qp);
	struct packet packet;

	packet_wrap(&packet, fabric, 0, from, to, frame, bytes);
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
	host->rank.engine->workers->channel.now = net->now;
	worker_receive(host->rank.engine->workers, packet_header(packet),
		       packet_payload_bytes(packet), false);
	host->rank.tick_at = net->now;
}

bool simnet_step(struct simnet *net)
{
	uint64_t tick_at = NEVER;
	struct event *event;
	int due = -1;

	for (int rank = 0; rank < net->size; rank++) {
		uint64_t at = max(net->hosts[rank].rank.tick_at, net->hosts[rank].paused_until);

		if (at < tick_at) {
			tick_at = at;
			due = rank;
		}
	}
	if (!net->event_count || tick_at < net->events[0]->arrives) {
		if (due < 0)
			return false;
		net->now = max(net->now, tick_at);
		simulated_tick(&net->hosts[due].rank, net->now);
		return true;
	}
	event = land(net);
	net->now = event->arrives;
	if (event->stop == AT_HOST)
		enter_host(net, event->node, &event->packet);
	else if (event->stop == AT_INGRESS)
		enter_switch(net, event->node, &event->packet);
	else if (rig_egress(net->rig->switches[event->node], &event->packet))
		leave_switch(net, event->node, &event->packet);
	free(event);
	return true;
}

void simnet_start(struct simnet *net)
{
	const struct fabric *fabric = net->rig->fabric;
	uint64_t first_round = UINT32_MAX - seeded_below(&net->random, 20);

	net->size = fabric->jobs[0].rank_count;
	for (int rank = 0; rank < net->size; rank++) {
		struct simnet_host *host = &net->hosts[rank];
		struct job_config config = {
			.rank = rank,
			.size = net->size,
			.pkey = fabric->jobs[0].key,
			.mtu = fabric->mtu,
			.seed = seeded_next(&net->random),
			.timeout = TIMEOUT,
			.wait_limit = 10 * TIMEOUT,
			.addresses = net->addresses,
			.join_limit = TIMEOUT,
			.first_round = first_round,
			.buffer_frames = 140,
			.fabric.switch_cores = 1,
			.host_cache_bytes = seeded_below(&net->random, 2)
					    << seeded_below(&net->random, 21),
		};

		net->addresses[rank].v4.sin_addr = fabric->hosts[rank].address;
		simulated_stop(&host->rank);
		*host = (struct simnet_host){ { .wire.send = leave_host, .config = config }, net };
		simulated_start(&host->rank, net->now);
		host->rank.engine->workers->requester->switched->next_sequence =
			-seeded_below(&net->random, 100);
	}
}

void simnet_free(struct simnet *net)
{
	while (net->event_count)
		free(land(net));
	free(net->events);
	for (int rank = 0; rank < net->size; rank++)
		simulated_stop(&net->hosts[rank].rank);
}
