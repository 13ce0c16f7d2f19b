// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "traffic.h"

#include <string.h>

void add_record(struct xg_vector *sum, const struct xg_vector *term)
{
	sum->head.proof += term->head.proof;
	sum->head.count += term->head.count;
	sum->head.words = term->head.words;
	sum->head.flags = XG_RECORD_FLOATS;
	for (int lane = 0; lane < 2 * term->head.words; lane++)
		sum->lanes[lane] =
			bits_of(float_of(sum->lanes[lane]) + float_of(term->lanes[lane]));
}

struct xg_vector lone_record(const struct run *run, int slot, uint32_t row, int fill)
{
	uint64_t proof = xg_row_proof(run->key, row);
	struct xg_vector record = { { .proof = proof,
				      .row = row,
				      .slot = slot,
				      .fill = fill,
				      .count = 1,
				      .words = run->words,
				      .flags = XG_RECORD_FLOATS } };

	for (int lane = 0; lane < 2 * run->words; lane++)
		record.lanes[lane] = bits_of((int16_t)(proof * (2 * lane + 1)));
	return record;
}

/* The offset keeps a lane from borrowing from the next, and is 0 modulo 2^16. */
struct xg_vector integer_record(struct xg_vector record)
{
	for (int lane = 0; lane < 2 * record.head.words; lane++)
		record.lanes[lane] =
			(int32_t)float_of(record.lanes[lane]) + (record.head.count << 16);
	record.head.flags &= ~XG_RECORD_FLOATS;
	return record;
}

bool lanes_match_proof(const struct xg_vector *record)
{
	struct xg_vector integers =
		record->head.flags & XG_RECORD_FLOATS ? integer_record(*record) : *record;

	for (int lane = 0; lane < 2 * record->head.words; lane++)
		if ((uint16_t)integers.lanes[lane] !=
		    (uint16_t)(record->head.proof * (2 * lane + 1)))
			return false;
	return true;
}

struct xg_vector sum_record(const struct run *run, int slot, const uint32_t *rows, size_t count)
{
	struct xg_vector sum = { .head.slot = slot };

	for (size_t i = 0; i < count; i++) {
		struct xg_vector term = lone_record(run, slot, rows[i], 0);

		add_record(&sum, &term);
	}
	return sum;
}

struct xg_vector nack_record(const struct run *run, int slot, uint32_t row, int fill)
{
	struct xg_vector record = lone_record(run, slot, row, fill);

	record.head.kind = XG_RECORD_NACK;
	record.head.words = 0;
	record.head.flags = 0;
	return record;
}

struct xg_vector ack_record(int owner, uint32_t sequence)
{
	return (struct xg_vector){ { .row = sequence, .slot = owner, .kind = XG_RECORD_ACK } };
}

bool next_record(const struct packet *response, size_t *offset, struct xg_vector *record)
{
	const uint8_t *at = packet_body(response) + *offset;
	size_t left = packet_body_bytes(response) - *offset;

	*record = (struct xg_vector){};
	if (left < sizeof(record->head))
		return false;
	memcpy(&record->head, at, sizeof(record->head));
	if (!xg_record_valid(&record->head) || xg_record_bytes(record->head.words) > left)
		return false;
	memcpy(record, at, xg_record_bytes(record->head.words));
	*offset += xg_record_bytes(record->head.words);
	return true;
}

/* Rows of one slot are summed, except those that a switch wants on their own. */
static size_t pool_items(const struct run *run, const struct xg_item *items, size_t count,
			 struct xg_vector *records)
{
	struct xg_vector sum = {};
	size_t made = 0;

	for (const struct xg_item *item = items; item < items + count; item++) {
		struct xg_vector row = lone_record(run, item->slot, item->row, item->fill);

		row.head.generation = sum.head.generation = item->generation;
		sum.head.slot = item->slot;
		if (item->fill)
			records[made++] = row;
		else
			add_record(&sum, &row);
		if (sum.head.count && (item + 1 == items + count || item[1].slot != item->slot)) {
			records[made++] = sum;
			sum = (struct xg_vector){};
		}
	}
	return made;
}

void answer_request(const struct run *run, const struct packet *request,
		    void (*send)(void *context, const struct packet *response), void *context)
{
	const struct xg_header *header = packet_header(request);
	const struct route back = { ntohl(header->bth.dest_qp), header->source };
	size_t per_frame = xg_body_limit(run->fabric->mtu) / xg_record_bytes(run->words);
	struct xg_vector records[XG_MAX_ITEMS + 1];
	size_t count = pool_items(
		run, (const struct xg_item *)(packet_body(request) + sizeof(struct xg_get)),
		(packet_body_bytes(request) - sizeof(struct xg_get)) / sizeof(struct xg_item),
		records);

	records[count++].head = xg_ack(header);
	for (size_t first = 0; first < count; first += per_frame) {
		struct packet response =
			make_response(run, back, records + first,
				      count - first < per_frame ? count - first : per_frame);

		send(context, &response);
	}
}
