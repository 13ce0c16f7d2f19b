// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "traffic_model.h"

#include <linux/if_ether.h>
#include <stdlib.h>

#include "cache_model.h"
#include "common/limits.h"
#include "xg_maps.h"

#define ITEM_BYTES 5
#define DIRECT_ROWS 1024 /* of a bag, at a time */
#define PACKED_ID_BYTES 2

/* A link, as seen from one end. */
struct link {
	double bytes;	   /* that leave this end */
	struct link *back; /* the other end */
	int to_switch;	   /* there, or -1 for a host */
	uint64_t summed_slot;
};

struct wanted_row {
	uint32_t address;
	uint16_t owner;
	bool alone; /* a cache on the way wants it unsummed */
};

/* What the burst in hand asks of one owner. */
struct order {
	uint32_t bytes; /* of items or runs */
	uint32_t links; /* that its furthest item crosses */
};

struct traffic_model {
	const struct fabric *fabric;
	const struct routes *routes;
	enum setting setting;
	uint32_t dim;
	uint32_t body_limit;
	uint32_t frame_bytes; /* around a body */
	struct link *links;   /* the hosts' ends come first */
	int link_count;
	int first_link[FABRIC_MAX_SWITCHES];
	struct cache_model *host_caches[XG_MAX_RANKS];
	struct cache_model *switch_caches[FABRIC_MAX_SWITCHES];
	struct traffic_totals totals;

	int rank;
	uint64_t slot_serial;
	uint32_t burst_slots;
	bool direct;	     /* the route of the batch in hand */
	double vector_bytes; /* with its share of a frame's headers */
	struct order orders[XG_MAX_RANKS];
};

static struct link *port_link(struct traffic_model *model, int switch_index, int port)
{
	return &model->links[model->first_link[switch_index] + port];
}

static struct link *next_link(struct traffic_model *model, const struct link *link, int owner)
{
	int at = link->to_switch;

	return at < 0 ? NULL : port_link(model, at, routes_out_port(model->routes, at, owner));
}

/* A place on the way to an owner, and the link that the responses cross there. */
struct step {
	struct link *out;
	struct link *home;
};

static struct step first_step(struct traffic_model *model, int owner)
{
	struct link *out = &model->links[model->rank];

	return (struct step){ out,
			      model->setting == SETTING_SWITCH ? out->back : &model->links[owner] };
}

/* Switches send responses back the way that requests came. Plain routers have a route, as long. */
static struct step next_step(struct traffic_model *model, struct step step, int owner)
{
	step.out = next_link(model, step.out, owner);
	if (step.out)
		step.home = model->setting == SETTING_SWITCH
				    ? step.out->back
				    : next_link(model, step.home, model->rank);
	return step;
}

static void connect_links(struct traffic_model *model)
{
	const struct fabric *fabric = model->fabric;

	for (int i = 0; i < fabric->switch_count; i++) {
		for (int p = 0; p < fabric->switches[i].port_count; p++) {
			const struct fabric_port *port = &fabric->switches[i].ports[p];
			struct link *link = port_link(model, i, p);

			link->back = port->to_host ? &model->links[port->peer]
						   : port_link(model, port->peer, port->peer_port);
			link->to_switch = port->to_host ? -1 : port->peer;
			*link->back = (struct link){ .back = link, .to_switch = i };
		}
	}
}

static bool make_caches(struct cache_model **caches, int count, uint32_t lines)
{
	for (int i = 0; lines && i < count; i++)
		if (!(caches[i] = cache_model_new(lines)))
			return false;
	return true;
}

struct traffic_model *traffic_model_new(const struct fabric *fabric, const struct routes *routes,
					uint32_t dim, enum setting setting)
{
	struct traffic_model *model = calloc(1, sizeof(*model));
	uint32_t lines = fabric->switches[0].cache_lines;

	if (!model)
		return NULL;
	model->fabric = fabric;
	model->routes = routes;
	model->setting = setting;
	model->dim = dim;
	model->frame_bytes = ETH_HLEN + XG_IP_UDP_BYTES + XG_FRAME_OVERHEAD +
			     (fabric->ipv6 ? IPV6_EXTRA_BYTES : 0);
	model->body_limit = xg_body_limit(fabric_ipv4_mtu(fabric));
	model->link_count = fabric->host_count;
	for (int i = 0; i < fabric->switch_count; i++) {
		model->first_link[i] = model->link_count;
		model->link_count += fabric->switches[i].port_count;
	}
	model->links = calloc(model->link_count, sizeof(*model->links));
	if (!model->links ||
	    !make_caches(model->host_caches, fabric->host_count,
			 setting == SETTING_HOST_CACHE ? lines : 0) ||
	    !make_caches(model->switch_caches, fabric->switch_count,
			 setting == SETTING_SWITCH ? lines : 0)) {
		traffic_model_free(model);
		return NULL;
	}
	connect_links(model);
	return model;
}

void traffic_model_free(struct traffic_model *model)
{
	if (!model)
		return;
	for (int i = 0; i < model->fabric->host_count; i++)
		free(model->host_caches[i]);
	for (int i = 0; i < model->fabric->switch_count; i++)
		free(model->switch_caches[i]);
	free(model->links);
	free(model);
}

/* Takes the hits out, and returns how many rows are left. */
static uint32_t pass_cache(struct traffic_model *model, struct cache_model *cache,
			   struct wanted_row *rows, uint32_t count)
{
	uint32_t kept = 0, summed = 0, summed_misses = 0;
	struct wanted_row *last_summed = NULL;

	if (!cache)
		return count;
	for (uint32_t i = 0; i < count; i++) {
		unsigned int misses = cache_model_read(cache, rows[i].address);
		struct wanted_row *row = &rows[kept];

		if (!misses)
			continue;
		rows[kept++] = rows[i];
		if (row->alone || misses >= XG_MISSES_TO_FILL)
			row->alone |= cache_model_offer(cache, row->address, misses);
		if (row->alone)
			continue;
		summed++;
		summed_misses = misses;
		last_summed = row;
	}
	if (summed == 1)
		last_summed->alone = cache_model_offer(cache, last_summed->address, summed_misses);
	model->totals.cache_hits += count - kept;
	return kept;
}

static bool far_end_merges(const struct traffic_model *model, const struct link *link)
{
	const struct fabric_switch *sw;

	if (model->direct || link->to_switch < 0)
		return false;
	sw = &model->fabric->switches[link->to_switch];
	return model->burst_slots < (link->back->to_switch < 0 ? sw->slots : sw->transit_slots);
}

/* What one more partial sum adds to the bytes of its slot on the link. */
static double sum_bytes(struct traffic_model *model, struct link *link)
{
	bool merged = link->summed_slot == model->slot_serial;

	if (far_end_merges(model, link))
		link->summed_slot = model->slot_serial;
	return merged ? 0 : model->vector_bytes;
}

/* For one slot's rows of one owner. */
static uint32_t request_bytes(const struct traffic_model *model, uint32_t rows)
{
	return rows * (model->direct ? PACKED_ID_BYTES : ITEM_BYTES);
}

static void cross_link(struct traffic_model *model, struct step step, const struct wanted_row *rows,
		       uint32_t count)
{
	uint32_t alone = 0;

	for (uint32_t i = 0; i < count; i++)
		alone += rows[i].alone;
	step.out->bytes += request_bytes(model, count);
	step.home->bytes += alone * model->vector_bytes;
	if (alone < count)
		step.home->bytes += sum_bytes(model, step.out);
}

/* Follows one slot's rows of one owner until they reach it, or caches have served them all. */
static void ask_owner(struct traffic_model *model, struct wanted_row *rows, uint32_t count)
{
	int owner = rows->owner;
	struct order *order = &model->orders[owner];
	struct step step = first_step(model, owner);

	count = pass_cache(model, model->host_caches[model->rank], rows, count);
	order->bytes += request_bytes(model, count);
	for (uint32_t crossed = 1; step.out && step.home && count; crossed++) {
		cross_link(model, step, rows, count);
		order->links = MAX(order->links, crossed);
		if (step.out->to_switch >= 0 && !model->direct)
			count = pass_cache(model, model->switch_caches[step.out->to_switch], rows,
					   count);
		step = next_step(model, step, owner);
	}
}

static uint32_t frame_room(const struct traffic_model *model)
{
	return model->body_limit - sizeof(struct xg_get) - sizeof(struct xg_section);
}

/* Adds the headers and ack of each request. Its last response is half empty, on average. */
static void end_burst(struct traffic_model *model)
{
	for (int owner = 0; owner < model->fabric->host_count; owner++) {
		struct order *order = &model->orders[owner];
		uint32_t frames = howmany(order->bytes, frame_room(model));
		struct step step = first_step(model, owner);

		for (uint32_t i = 0; step.out && step.home && i < order->links; i++) {
			bool repacked = !i && !model->direct;

			step.out->bytes += frames * (model->frame_bytes + sizeof(struct xg_get) +
						     sizeof(struct xg_section));
			step.home->bytes += frames * (xg_record_bytes(0) +
						      (repacked ? 0 : model->frame_bytes / 2.0));
			step = next_step(model, step, owner);
		}
		*order = (struct order){};
	}
	model->burst_slots = 0;
}

static int compare_owners(const void *a, const void *b)
{
	return ((const struct wanted_row *)a)->owner - ((const struct wanted_row *)b)->owner;
}

static void send_slot(struct traffic_model *model, struct wanted_row *rows, uint32_t count)
{
	model->slot_serial++;
	model->totals.remote_rows += count;
	qsort(rows, count, sizeof(*rows), compare_owners);
	for (uint32_t first = 0, end = 0; first < count; first = end) {
		while (end < count && rows[end].owner == rows[first].owner)
			end++;
		ask_owner(model, &rows[first], end - first);
	}
	if (++model->burst_slots == XG_SLOTS)
		end_burst(model);
}

static double bytes_on_link(const struct traffic_model *model, uint32_t words)
{
	uint32_t bytes = xg_record_bytes(words), in_frame = model->body_limit / bytes;

	if (model->direct)
		return words * sizeof(uint64_t) *
		       (1 + (double)model->frame_bytes / model->body_limit);
	return bytes + (double)model->frame_bytes / in_frame;
}

static void look_up_segment(struct traffic_model *model, const int64_t *ids, size_t id_count,
			    uint32_t segment)
{
	uint32_t limit = MIN(frame_room(model) / ITEM_BYTES, XG_SLOT_ROWS), count = 0;
	struct wanted_row rows[DIRECT_ROWS];

	model->vector_bytes = bytes_on_link(
		model,
		xg_record_words(MIN(model->dim - segment * SEGMENT_COLUMNS, SEGMENT_COLUMNS), 0));
	for (size_t i = 0; i < id_count; i++) {
		rows[count] = (struct wanted_row){
			.address = ids[i] * row_segments(model->dim) + segment,
			.owner = ids[i] % model->fabric->host_count,
			.alone = model->setting == SETTING_PER_ROW,
		};
		count += rows[count].owner != model->rank;
		if (count == (model->direct ? DIRECT_ROWS : limit) ||
		    (count && i + 1 == id_count)) {
			send_slot(model, rows, count);
			count = 0;
		}
	}
}

int traffic_model_look_up(struct traffic_model *model, int rank, const struct bag_list *batch)
{
	const int64_t *offsets = batch->offsets.at;

	model->rank = rank;
	model->direct =
		model->setting != SETTING_SWITCH ||
		batch->ids.count / model->fabric->host_count >=
			(batch->offsets.count - 1) * MAX(MIN(model->dim, SEGMENT_COLUMNS), 16);
	for (size_t bag = 0; bag + 1 < batch->offsets.count; bag++)
		for (uint32_t i = 0; i < row_segments(model->dim); i++)
			look_up_segment(model, batch->ids.at + offsets[bag],
					offsets[bag + 1] - offsets[bag], i);
	end_burst(model);
	return 0;
}

struct traffic_totals traffic_model_totals(const struct traffic_model *model)
{
	struct traffic_totals totals = model->totals;

	for (int i = 0; i < model->link_count; i++) {
		totals.busiest_link = MAX(totals.busiest_link, model->links[i].bytes);
		totals.all_links += model->links[i].bytes;
	}
	return totals;
}
