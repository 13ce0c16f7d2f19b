// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Answers requests for this rank's rows. An owner keeps no state, so any request may be repeated.
 */
#include <string.h>

#include "owner.h"

#define MOST_ROWS (XG_MAX_BODY / sizeof(uint32_t))

struct response {
	struct channel *channel;
	const struct xg_header *request;
	struct outgoing *frame;
	uint32_t used;
};

/* A request, with its items traced to the shard. */
struct order {
	struct xg_get get;
	struct xg_section section;
	uint32_t count;
	const struct xg_table *table;
	struct xg_item items[MOST_ROWS];
	const float *cells[MOST_ROWS];
	uint32_t segments[MOST_ROWS];
};

static void begin_frame(struct response *response)
{
	response->frame = frame_begin(response->channel, XG_OP_RESPONSE, response->request->source);
	response->frame->header.flags = response->request->flags & XG_FLAG_BYPASS;
	response->used = 0;
}

static void send_frame(struct response *response)
{
	frame_send(response->channel, response->frame, response->used,
		   response->request->bth.gso_frames);
}

static void *make_room(struct response *response, uint32_t bytes)
{
	if (response->used + bytes > response->channel->body_limit) {
		send_frame(response);
		begin_frame(response);
	}
	response->used += bytes;
	return response->frame->body + response->used - bytes;
}

static struct segment segment_at(const struct order *order, uint32_t item)
{
	return (struct segment){ order->table, order->segments[item], order->get.pool };
}

static bool locate_rows(const struct catalog *catalog, struct order *order)
{
	uint32_t rank = catalog->config->rank, size = catalog->config->size;
	const struct xg_table *table = order->table =
		catalog_find(catalog, &order->section, order->get.pool);

	if (!table)
		return false;
	for (uint32_t i = 0; i < order->count; i++) {
		uint32_t index = order->items[i].index - table->first_address;
		uint32_t row = index / table->segments;

		if (row / size >= table->shard_rows || row % size != rank)
			return false;
		order->segments[i] = index % table->segments;
		order->cells[i] = segment_cells(segment_at(order, i), row / size);
		segment_prefetch(segment_at(order, i), order->cells[i]);
	}
	return true;
}

/* Pools rows into one vector for the slot of item `like`. */
static void send_rows(struct response *response, const struct order *order, uint32_t like,
		      const float *const *rows, uint32_t count, uint64_t proof)
{
	const struct xg_item *item = &order->items[like];
	struct segment segment = segment_at(order, like);
	struct xg_vector *vector =
		make_room(response, xg_record_bytes(segment_words(segment)) +
					    (item->fill ? sizeof(item->index) : 0));

	vector->head = (struct xg_record){
		.proof = proof,
		.slot = item->slot,
		.fill = item->fill,
		.generation = order->get.generation,
		.count = count,
	};
	pool_into_vector(vector, segment, rows);
	if (item->fill)
		*xg_record_address(&vector->head) = item->index;
	response->channel->stats.vectors_out++;
}

/* Serves the items of one slot, and returns the index of the next slot's. */
static uint32_t serve_slot(struct response *response, const struct order *order, uint32_t first,
			   bool per_row)
{
	const struct xg_item *items = order->items;
	const float *rows[XG_SLOT_ROWS];
	uint32_t count = 0, like = 0, i;
	uint64_t proofs = 0;

	for (i = first; i < order->count && count < XG_SLOT_ROWS; i++) {
		uint64_t proof = xg_row_proof(order->section.key, items[i].index);

		if (items[i].slot != items[first].slot ||
		    order->segments[i] != order->segments[first])
			break;
		if (per_row || items[i].fill) {
			send_rows(response, order, i, &order->cells[i], 1, proof);
		} else {
			rows[count++] = order->cells[i];
			proofs += proof;
			like = i;
		}
	}
	if (count)
		send_rows(response, order, like, rows, count, proofs);
	return i;
}

/* Requesters send at most one section, whose indexes are addresses. */
static bool read_order(struct order *order, const struct incoming *request)
{
	const uint8_t *items = request->body + sizeof(order->get) + sizeof(order->section);
	const struct xg_section *section = &order->section;

	if (request->bytes < sizeof(order->get))
		return false;
	memcpy(&order->get, request->body, sizeof(order->get));
	order->count = 0;
	if (request->bytes < sizeof(order->get) + sizeof(*section))
		return request->bytes == sizeof(order->get);
	memcpy(&order->section, request->body + sizeof(order->get), sizeof(*section));
	if (!xg_section_valid(section) || section->item_count > MOST_ROWS ||
	    request->bytes !=
		    sizeof(order->get) + xg_section_bytes(section->item_count, section->item_bytes))
		return false;
	for (; order->count < section->item_count; items += section->item_bytes) {
		uint64_t bits;

		memcpy(&bits, items, sizeof(bits));
		order->items[order->count++] = xg_item_unpack(bits, section->item_bytes);
	}
	return true;
}

bool owner_serve(struct channel *channel, const struct catalog *catalog,
		 const struct incoming *request)
{
	const struct xg_header *header = request->header;
	struct xg_record ack = xg_ack(header);
	struct response response = { .channel = channel, .request = header };
	struct order order;
	bool known;
	DEFAULT_FLOAT_MODE;

	if (!read_order(&order, request))
		return false;
	/* That rank has lost a frame, so this one soon may. */
	if (header->flags & XG_FLAG_CANCEL && header->flags & XG_FLAG_URGENT)
		path_lost(&channel->path, channel->now);
	known = !order.count || locate_rows(catalog, &order);

	begin_frame(&response);
	for (uint32_t i = 0; known && i < order.count;)
		i = serve_slot(&response, &order, i, header->flags & XG_FLAG_PER_ROW);
	memcpy(make_room(&response, sizeof(ack)), &ack, sizeof(ack));
	send_frame(&response);
	return known;
}
