// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Answers an ask of the direct route. Vectors are pooled straight into the frames. */
#include "direct.h"
#include "owner.h"

struct answer {
	struct channel *channel;
	const struct catalog *catalog;
	const struct xg_header *request;
	struct xg_ask ask;
	struct xg_answer head;
	struct outgoing *frame; /* NULL until it has a byte */
	uint32_t start;		/* of the part in hand, in the frame's body */
	uint32_t used;		/* of that part's lanes */
};

/* A piece as it arrived. */
struct order {
	struct xg_piece head;
	const struct xg_table *table;
	enum lane_type type;
	struct entry_format format;
	const uint8_t *packed;
};

/* Returns the start of the next piece, or NULL if this one isn't for this rank's shard. */
static const uint8_t *read_order(struct order *order, const struct catalog *catalog,
				 const uint8_t *at, const uint8_t *end)
{
	const struct xg_piece *head = &order->head;
	const struct xg_table *table;

	if ((size_t)(end - at) < sizeof(*head))
		return NULL;
	memcpy(&order->head, at, sizeof(*head));
	table = order->table = catalog_find(catalog, head->table);
	if (!table || head->column < table->shard.first_column || !head->lanes ||
	    head->column + head->lanes > table->shard.first_column + table->shard.columns ||
	    head->lanes > XG_PIECE_LANES || head->id_count > XG_PIECE_IDS ||
	    head->entry_count > head->id_count || head->memo > (table->memos ? XG_MAX_MEMOS : 0))
		return NULL;
	order->type = table_lanes(table, head->maximum);
	order->format = piece_format(head);
	order->packed = at + sizeof(*head);
	if (entries_bytes(&order->format) > (size_t)(end - order->packed))
		return NULL;
	return order->packed + entries_bytes(&order->format);
}

static uint8_t *room_in(struct answer *answer)
{
	if (!answer->frame)
		answer->frame = frame_begin(answer->channel, XG_OP_ANSWER, answer->request->source);
	return answer->frame->body + answer->start + sizeof(answer->head) + answer->used;
}

/* Of the part in hand. */
static uint32_t bytes_left(const struct answer *answer)
{
	return (answer->head.part ? answer_frame_bytes(answer->channel) : answer->ask.lead) -
	       answer->used;
}

/* After a loss, the whole answer is computed again, but only the missing parts leave. */
static void end_frame(struct answer *answer, struct held_frame *held)
{
	uint32_t bytes = answer->start, gso_frames = answer->request->bth.gso_frames;

	memset(room_in(answer), 0, -answer->used % XG_ANSWER_ALIGNMENT);
	if (answer->head.part < GRANT_FRAMES && answer->ask.wanted >> answer->head.part & 1) {
		answer->head.bytes = answer->used;
		memcpy(answer->frame->body + bytes, &answer->head, sizeof(answer->head));
		bytes += sizeof(answer->head) + roundup(answer->used, XG_ANSWER_ALIGNMENT);
	}
	answer->frame->header.bth.psn = answer->request->bth.psn;
	if (held) {
		held->bytes = bytes;
		held->gso_frames = gso_frames;
		memcpy(&held->frame, answer->frame, sizeof(held->frame.header) + bytes);
	} else if (bytes) {
		frame_send(answer->channel, answer->frame, bytes, gso_frames);
	}
	answer->head.part += answer->head.part < GRANT_FRAMES;
	answer->frame = NULL;
	answer->start = answer->used = 0;
}

void owner_send_held(struct channel *channel, struct held_frame *held)
{
	if (held->bytes)
		frame_send(channel, &held->frame, held->bytes, held->gso_frames);
	held->bytes = 0;
}

static void join_held(struct answer *answer, struct held_frame *held)
{
	const struct xg_bth *bth = &held->frame.header.bth;

	if (ntohl(bth->dest_qp) != answer->request->source ||
	    bth->psn != answer->request->bth.psn ||
	    held->bytes + answer->ask.lead > answer_frame_bytes(answer->channel))
		owner_send_held(answer->channel, held);
	room_in(answer);
	memcpy(answer->frame->body, held->frame.body, held->bytes);
	answer->start = held->bytes;
	held->bytes = 0;
}

static void advance(struct answer *answer, uint32_t bytes)
{
	answer->used += bytes;
	if (!bytes_left(answer))
		end_frame(answer, NULL);
}

static void append(struct answer *answer, const uint8_t *data, uint32_t bytes)
{
	while (bytes) {
		uint32_t part = min(bytes, bytes_left(answer));

		memcpy(room_in(answer), data, part);
		advance(answer, part);
		data += part;
		bytes -= part;
	}
}

/* Whether a row of these entries has been replaced since the asker planned its lookup. */
static bool is_stale(const struct answer *answer, const struct xg_table *table,
		     const uint32_t *indexes, size_t count)
{
	uint32_t since = answer->ask.publication, until = answer->catalog->publication;

	for (size_t i = 0; since != until && i < count; i++)
		if (table_row_changed(table,
				      table->shard.first_row + indexes[i] * table->shard.row_step,
				      since, until))
			return true;
	return false;
}

/* A stale entry's vector is all NaN, which makes the asker redo that bag and no other. */
static void pool_order(struct answer *answer, const struct order *order, const struct list *list)
{
	struct pooling pooling =
		table_pooling(order->table, order->type, order->head.column, order->head.lanes);
	uint32_t bytes = pooling.lanes * lane_bytes(order->type);
	bool stale = is_stale(answer, order->table, list->indexes, list->id_count);
	_Alignas(8) uint8_t vector[XG_PIECE_LANES * sizeof(float)];
	struct entries left = list_entries(list);

	answer->head.flags |= stale ? XG_ANSWER_STALE : 0;
	pool_begin(&pooling, list->indexes, list->id_count);
	while (left.count) {
		uint32_t room = stale ? 0 : bytes_left(answer) / bytes;
		struct entries taken = entries_take(&left, clamp(room, 1, left.count));

		if (!pool_entries(&pooling, taken, room ? room_in(answer) : vector))
			answer->head.flags |= XG_ANSWER_NONFINITE;
		if (stale && is_stale(answer, order->table, taken.indexes, *taken.lengths))
			memset(vector, 0xff, bytes);
		if (room)
			advance(answer, taken.count * bytes);
		else
			append(answer, vector, bytes);
	}
	answer->channel->stats.vectors_out += list->entry_count;
}

static void keep_order(const struct answer *answer, const struct order *order, uint16_t place)
{
	struct memo_piece piece = { .requester = answer->request->source,
				    .serial = answer->ask.serial,
				    .place = place,
				    .head = order->head };

	if (!memos_keep_piece(order->table->memos, &piece, order->packed,
			      entries_bytes(&order->format)))
		channel_fail(answer->channel, -ENOMEM, "out of memory");
}

static bool serve_order(struct answer *answer, const struct order *order)
{
	static const uint8_t zeros[XG_ANSWER_ALIGNMENT];
	uint32_t lengths[XG_PIECE_IDS], indexes[XG_PIECE_IDS];
	float weights[XG_PIECE_IDS];
	struct list list = { .lengths = lengths, .indexes = indexes, .weights = weights };

	if (!entries_unpack(&list, order->packed, &order->format, order->table->shard.rows))
		return false;
	append(answer, zeros, -answer->used % XG_ANSWER_ALIGNMENT);
	pool_order(answer, order, &list);
	return true;
}

/* The keys show that the asker means these versions of these tables. No row is read before. */
static bool is_current(const struct answer *answer, const uint8_t *at, const uint8_t *end)
{
	uint64_t bytes = 0;
	uint32_t keys = 0;
	struct order order;

	for (uint32_t i = 0; i < answer->ask.piece_count; i++) {
		at = read_order(&order, answer->catalog, at, end);
		if (!at)
			return false;
		keys += order.table->key;
		bytes += (uint64_t)order.head.entry_count * order.head.lanes *
			 lane_bytes(order.type);
	}
	return keys == answer->ask.keys &&
	       bytes <= (uint64_t)GRANT_FRAMES * answer_frame_bytes(answer->channel);
}

bool owner_serve_ask(struct channel *channel, const struct catalog *catalog,
		     struct held_frame *held, const struct incoming *frame)
{
	struct answer answer = { .channel = channel, .catalog = catalog, .request = frame->header };
	const uint8_t *at = frame->body + sizeof(answer.ask), *end = frame->body + frame->bytes;
	struct order order;
	DEFAULT_FLOAT_MODE;

	if (frame->bytes < sizeof(answer.ask))
		return false;
	memcpy(&answer.ask, frame->body, sizeof(answer.ask));
	if (!answer.ask.wanted || !answer.ask.lead || answer.ask.lead % XG_ANSWER_ALIGNMENT ||
	    answer.ask.lead > answer_frame_bytes(channel) || !is_current(&answer, at, end))
		return false;
	answer.head.serial = answer.ask.serial;
	join_held(&answer, held);
	if ((int32_t)(catalog->publication - answer.ask.publication) < 0) {
		answer.head.part = __builtin_ctzll(answer.ask.wanted);
		answer.head.flags = XG_ANSWER_LATER;
		end_frame(&answer, NULL);
		return true;
	}
	for (uint32_t i = 0; i < answer.ask.piece_count; i++) {
		at = read_order(&order, catalog, at, end);
		if (!at || !serve_order(&answer, &order))
			return false;
		if (order.head.memo)
			keep_order(&answer, &order, i);
	}
	if (answer.used)
		end_frame(&answer, answer.ask.followed ? held : NULL);
	return true;
}
