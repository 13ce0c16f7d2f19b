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
				      .slot = slot,
				      .fill = fill,
				      .count = 1,
				      .words = run->words,
				      .flags = XG_RECORD_FLOATS } };

	for (int lane = 0; lane < 2 * run->words; lane++)
		record.lanes[lane] = bits_of((int16_t)(proof * (2 * lane + 1)));
	*xg_record_address(&record.head) = row;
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
	*xg_record_address(&record.head) = row;
	return record;
}

struct xg_vector ack_record(int owner, uint32_t sequence)
{
	return (struct xg_vector){ { .proof = sequence, .slot = owner, .kind = XG_RECORD_ACK } };
}

bool next_record(const struct packet *response, size_t *offset, struct xg_vector *record)
{
	const uint8_t *at = packet_body(response) + *offset;
	size_t left = packet_body_bytes(response) - *offset;

	*record = (struct xg_vector){};
	if (left < sizeof(record->head))
		return false;
	memcpy(&record->head, at, sizeof(record->head));
	if (!xg_record_valid(&record->head) || xg_record_size(&record->head) > left)
		return false;
	memcpy(record, at, xg_record_size(&record->head));
	*offset += xg_record_size(&record->head);
	return true;
}

size_t read_items(const struct packet *request, struct plain_item items[XG_MAX_ITEMS])
{
	const uint8_t *at = packet_body(request), *end = at + packet_body_bytes(request);
	const struct xg_get *get = (const void *)at;
	size_t count = 0;

	for (at += sizeof(*get); at < end;) {
		const struct xg_section *section = (const void *)at;

		for (size_t i = 0; i < section->item_count; i++) {
			struct xg_item item;
			uint64_t bits;

			memcpy(&bits, at + sizeof(*section) + i * section->item_bytes,
			       sizeof(bits));
			item = xg_item_unpack(bits, section->item_bytes);
			items[count++] = (struct plain_item){ xg_item_address(section, item.index),
							      item.slot, get->generation, item.fill,
							      item.total };
		}
		at += xg_section_bytes(section->item_count, section->item_bytes);
	}
	return count;
}

/* Rows of one slot are summed, except those that a switch wants on their own. */
static size_t pool_items(const struct run *run, const struct plain_item *items, size_t count,
			 struct xg_vector *records)
{
	struct xg_vector sum = {};
	size_t made = 0;

	for (const struct plain_item *item = items; item < items + count; item++) {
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
	size_t per_frame =
		xg_body_limit(run->fabric->mtu) / (xg_record_bytes(run->words) + sizeof(uint32_t));
	struct xg_vector records[XG_MAX_ITEMS + 1];
	struct plain_item items[XG_MAX_ITEMS];
	size_t count = pool_items(run, items, read_items(request, items), records);

	records[count++].head = xg_ack(header);
	for (size_t first = 0; first < count; first += per_frame) {
		struct packet response =
			make_response(run, back, records + first,
				      count - first < per_frame ? count - first : per_frame);

		send(context, &response);
	}
}
