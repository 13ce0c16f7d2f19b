// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Packs the legs of a batch into asks, so that all its tables share frames. */
#include <assert.h>

#include "common/packing.h"
#include "direct.h"

#define PADDING_BYTES 2 /* the lengths and the indexes each end on a whole byte */

struct packer {
	struct batch *batch;
	uint32_t answer_limit;	 /* bytes */
	struct ask_list *queues; /* by owner */
	struct ask **open;	 /* by owner */
	/* The pieces for a leg's other columns mostly have the same entries as those before. */
	const struct piece *earlier;
	const struct piece *pieces; /* for the columns in hand */
	const struct piece **tail;
};

static uint32_t bits_of_an_id(const struct xg_table *table, bool weighted)
{
	return table->index_bits + weighted * 8 * sizeof(float);
}

static uint32_t room_in_bits(const struct channel *channel, uint32_t used)
{
	used += sizeof(struct xg_piece) + PADDING_BYTES;
	return 8 * (channel->body_limit - min(used, channel->body_limit));
}

uint32_t direct_longest_entry(const struct channel *channel, const struct xg_table *table,
			      bool weighted)
{
	uint32_t bits = room_in_bits(channel, sizeof(struct xg_ask) + sizeof(uint32_t));

	return min(bits / bits_of_an_id(table, weighted), XG_PIECE_IDS);
}

static struct ask *begin_ask(struct packer *packer, int owner)
{
	struct ask *ask = bump_take(&packer->batch->scratch, 1, sizeof(*ask));

	if (!ask)
		return NULL;
	*ask = (struct ask){ .batch = packer->batch,
			     .owner = owner,
			     .request_bytes = sizeof(struct xg_ask),
			     .lead = answer_frame_bytes(packer->batch->channel) };
	STAILQ_INIT(&ask->pieces);
	STAILQ_INSERT_TAIL(&packer->queues[owner], ask, link);
	packer->batch->pending++;
	return packer->open[owner] = ask;
}

/* Sets the piece's format to as many of its entries as the ask has room for. */
static void fit(const struct packer *packer, const struct ask *ask, struct piece *piece)
{
	uint32_t room = room_in_bits(packer->batch->channel, ask->request_bytes);
	struct entry_format *format = &piece->format;
	uint32_t id_bits = bits_of_an_id(piece->leg->table, format->weighted), entries = 0, ids = 0;
	uint32_t most;

	piece->answer_offset = roundup(ask->answer_bytes, XG_ANSWER_ALIGNMENT);
	most = min(piece->entries.count, (packer->answer_limit - piece->answer_offset) /
						 (piece->lanes * lane_bytes(piece->leg->type)));
	for (; entries < most; entries++) {
		uint32_t with_it = ids + piece->entries.lengths[entries];

		if (with_it > XG_PIECE_IDS ||
		    with_it * id_bits + (entries + 1) * format->length_bits > room)
			break;
		ids = with_it;
	}
	format->entry_count = entries;
	format->id_count = ids;
}

static bool pack_entries(struct packer *packer, struct piece *piece)
{
	const struct piece *earlier = packer->earlier;
	uint8_t *packed;

	packer->earlier = earlier ? earlier->next_of_leg : NULL;
	*packer->tail = piece;
	packer->tail = &piece->next_of_leg;
	if (earlier && earlier->entries.indexes == piece->entries.indexes &&
	    earlier->entries.count == piece->entries.count) {
		piece->packed = earlier->packed;
		return true;
	}
	piece->packed = packed = bump_take(&packer->batch->scratch,
					   entries_bytes(&piece->format) + PACKING_SLACK, 1);
	return packed && entries_pack(packed, &piece->format, piece->entries);
}

static bool add_piece(struct packer *packer, struct ask *ask, struct piece *rest)
{
	struct piece *piece = bump_take(&packer->batch->scratch, 1, sizeof(*piece));
	uint32_t entries = rest->format.entry_count;

	if (!piece)
		return false;
	*piece = *rest;
	piece->entries = entries_take(&rest->entries, entries);
	rest->targets += entries;
	STAILQ_INSERT_TAIL(&ask->pieces, piece, link);
	ask->request_bytes += sizeof(struct xg_piece) + entries_bytes(&piece->format);
	ask->answer_bytes =
		piece->answer_offset + entries * piece->lanes * lane_bytes(piece->leg->type);
	return pack_entries(packer, piece);
}

/* `rest` starts as all of a leg, for some columns. */
static bool pack_columns(struct packer *packer, int owner, struct piece rest)
{
	struct ask *ask = packer->open[owner];

	while (rest.entries.count) {
		if (ask)
			fit(packer, ask, &rest);
		if (ask && rest.format.entry_count) {
			if (!add_piece(packer, ask, &rest))
				return false;
			continue;
		}
		assert(!ask || ask->answer_bytes); /* An empty ask has room for any one entry. */
		ask = begin_ask(packer, owner);
		if (!ask)
			return false;
	}
	return true;
}

static bool pack_leg(struct packer *packer, const struct leg *leg)
{
	const struct layout *layout = &leg->table->layout;
	struct xg_stats *stats = &packer->batch->channel->stats;
	uint32_t most_lanes = min(packer->answer_limit / sizeof(float), XG_PIECE_LANES);
	struct piece all = { .leg = leg,
			     .format = { .length_bits = list_length_bits(&leg->list),
					 .index_bits = leg->table->index_bits,
					 .weighted = leg->list.weights },
			     .entries = list_entries(&leg->list),
			     .targets = leg->list.targets };
	int rank = leg->table->config->rank;

	packer->pieces = NULL;
	stats->remote_rows += (uint64_t)leg->list.id_count * row_segments(layout->dim);
	for (struct place place = { leg->row_group, 0 }; place.column_group < layout->column_groups;
	     place.column_group++) {
		uint32_t end = layout_first_column(layout, place.column_group + 1);
		int owner = layout_owner(layout, place, rank);

		all.memo = leg->memo;
		for (all.column = layout_first_column(layout, place.column_group);
		     owner != rank && all.column < end; all.column += all.lanes) {
			all.lanes = min(end - all.column, most_lanes);
			stats->vectors_in += leg->list.entry_count;
			packer->earlier = packer->pieces;
			packer->tail = &packer->pieces;
			if (!pack_columns(packer, owner, all))
				return false;
			all.memo = 0; /* The owner's other columns have the same entries. */
		}
	}
	return true;
}

/* Owners take turns. Each rank starts after itself, so that they don't all ask the same first. */
static void take_turns(struct packer *packer, uint32_t turn)
{
	const struct channel *channel = packer->batch->channel;
	int size = channel->config->size;

	for (size_t left = packer->batch->pending; left;) {
		for (int step = 1; step < size; step++) {
			struct ask_list *queue =
				&packer->queues[(channel->config->rank + step) % size];
			struct ask *ask;

			for (uint32_t frames = 0; frames < turn && (ask = STAILQ_FIRST(queue));
			     left--) {
				STAILQ_REMOVE_HEAD(queue, link);
				STAILQ_INSERT_TAIL(&packer->batch->unsent_asks, ask, link);
				frames += ask_parts(channel, ask);
			}
		}
	}
}

bool direct_plan(struct direct *direct, struct batch *batch)
{
	/* A short lead adds one part. */
	uint32_t turn = min(tracker_turn(&direct->tracker), GRANT_FRAMES - 1);
	struct packer packer = { batch, .answer_limit = turn * answer_frame_bytes(batch->channel) };
	int size = batch->channel->config->size;
	const struct leg *leg;

	if (STAILQ_EMPTY(&batch->direct))
		return true;
	packer.queues = bump_take(&batch->scratch, size, sizeof(*packer.queues));
	packer.open = bump_take_zeros(&batch->scratch, size, sizeof(void *));
	if (!packer.queues || !packer.open)
		return false;
	for (int owner = 0; owner < size; owner++)
		STAILQ_INIT(&packer.queues[owner]);
	STAILQ_FOREACH(leg, &batch->direct, link)
		if (!pack_leg(&packer, leg))
			return false;
	take_turns(&packer, turn);
	return true;
}
