// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Answers a request of the switched route, with one record for each slot. */
#include "owner.h"

struct response {
	struct channel *channel;
	const struct xg_header *request;
	uint16_t generation;
	struct outgoing *frame;
	uint32_t used;
};

/* A section, with its items unpacked. */
struct order {
	const struct xg_section *section;
	const struct xg_table *table;
	struct pooling pooling;
	struct xg_item items[XG_MAX_ITEMS];
	uint32_t indexes[XG_MAX_ITEMS];
};

static void begin_frame(struct response *response)
{
	response->frame = frame_begin(response->channel, XG_OP_RESPONSE, response->request->source);
	response->used = 0;
}

static void send_frame(struct response *response)
{
	frame_send(response->channel, response->frame, response->used,
		   response->request->bth.gso_frames);
}

static struct xg_record *add_record(struct response *response, struct xg_record head)
{
	uint32_t bytes = xg_record_size(&head);

	if (response->used + bytes > response->channel->switched_body_limit) {
		send_frame(response);
		begin_frame(response);
	}
	response->used += bytes;
	return memcpy(response->frame->body + response->used - bytes, &head, sizeof(head));
}

static uint32_t row_of(const struct xg_table *table, uint32_t index)
{
	return table->shard.first_row + index * table->shard.row_step;
}

static bool read_order(struct order *order, const struct catalog *catalog,
		       const struct xg_section *section)
{
	const struct xg_table *table = catalog_find(catalog, section->table);
	const uint8_t *packed = (const uint8_t *)(section + 1);

	if (!table || table->key != section->key || table->shard.columns != table_dim(table) ||
	    section->segment >= row_segments(table_dim(table)) ||
	    section->item_count > XG_MAX_ITEMS)
		return false;
	order->section = section;
	order->table = table;
	order->pooling =
		table_pooling(table, table_lanes(table, false), section->segment * SEGMENT_COLUMNS,
			      table_segment_lanes(table, section->segment));
	for (uint32_t i = 0; i < section->item_count; i++, packed += section->item_bytes) {
		uint64_t bits;

		memcpy(&bits, packed, sizeof(bits));
		order->items[i] = xg_item_unpack(bits, section->item_bytes);
		order->indexes[i] = order->items[i].index;
		if (order->indexes[i] >= table->shard.rows)
			return false;
	}
	pool_prefetch(&order->pooling, order->indexes, section->item_count);
	return true;
}

/* Pools rows into one vector for an item's slot. */
static void send_rows(struct response *response, const struct order *order, struct xg_item item,
		      const uint32_t *indexes, uint32_t count)
{
	const struct xg_table *table = order->table;
	uint32_t segment = order->section->segment, *lanes;
	struct xg_record head = { .slot = item.slot,
				  .generation = response->generation,
				  .count = count,
				  .flags = record_format(order->pooling.type),
				  .fill = item.fill };
	struct xg_record *record;

	head.words = xg_record_words(order->pooling.lanes, head.flags);
	for (uint32_t i = 0; i < count; i++)
		head.proof += table_proof(table, row_of(table, indexes[i]), segment);
	record = add_record(response, head);
	lanes = xg_record_lanes(record);
	memset(lanes + 2UL * (head.words - 1), 0, sizeof(uint64_t));
	if (!pool_entries(&order->pooling, (struct entries){ 1, &count, indexes, NULL }, lanes))
		record->flags |= XG_RECORD_NONFINITE;
	if (order->pooling.type == LANES_UNITS)
		units_to_words(lanes, 2 * head.words);
	if (item.fill)
		*xg_record_address(record) =
			table_address(table, row_of(table, item.index), segment);
	response->channel->stats.vectors_out++;
}

/* A row that a switch wants for its cache travels alone. The rest of a slot's are pooled. */
static void serve_order(struct response *response, const struct order *order)
{
	uint32_t pooled[XG_SLOT_ROWS], count = 0, items = order->section->item_count;

	for (uint32_t i = 0; i < items; i++) {
		struct xg_item item = order->items[i];

		if (item.fill)
			send_rows(response, order, item, &item.index, 1);
		else
			pooled[count++] = item.index;
		if (i + 1 < items && order->items[i + 1].slot == item.slot && count < XG_SLOT_ROWS)
			continue;
		item.fill = 0;
		if (count)
			send_rows(response, order, item, pooled, count);
		count = 0;
	}
}

static bool serve_sections(struct response *response, const struct catalog *catalog,
			   const struct incoming *request)
{
	struct order order;

	for (uint32_t at = sizeof(struct xg_get); at < request->bytes;) {
		const struct xg_section *section = (const struct xg_section *)(request->body + at);

		if (request->bytes - at < sizeof(*section) || !xg_section_valid(section))
			return false;
		at += xg_section_bytes(section->item_count, section->item_bytes);
		if (at > request->bytes || !read_order(&order, catalog, section))
			return false;
		serve_order(response, &order);
	}
	return true;
}

bool owner_serve_items(struct channel *channel, const struct catalog *catalog,
		       const struct incoming *request)
{
	struct response response = { .channel = channel, .request = request->header };
	uint8_t flags = request->header->flags;
	bool known;
	DEFAULT_FLOAT_MODE;

	if (request->bytes < sizeof(struct xg_get))
		return false;
	if (flags & XG_FLAG_BYPASS)
		return true;
	/* That rank has lost a frame, so this one soon may. */
	if (flags & XG_FLAG_CANCEL && flags & XG_FLAG_URGENT)
		path_lost(&channel->path, channel->now);
	response.generation = ((const struct xg_get *)request->body)->generation;
	begin_frame(&response);
	known = serve_sections(&response, catalog, request);
	add_record(&response, xg_ack(request->header));
	send_frame(&response);
	return known;
}
