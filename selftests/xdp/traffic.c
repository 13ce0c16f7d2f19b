// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "traffic.h"

#include <string.h>

void add_record(struct xg_vector *sum, const struct xg_vector *term)
{
	sum->head.proof += term->head.proof;
	sum->head.count += term->head.count;
	sum->head.words = term->head.words;
	for (int lane = 0; lane < 2 * term->head.words; lane++)
		sum->lanes[lane] += term->lanes[lane];
}

struct xg_vector lone_record(const struct run *run, int slot, uint32_t row, int fill)
{
	uint64_t proof = xg_row_proof(run->key, row);
	struct xg_vector record = { { .proof = proof,
				      .row = row,
				      .slot = slot,
				      .fill = fill,
				      .count = 1,
				      .words = run->words } };

	for (int lane = 0; lane < 2 * run->words; lane++)
		record.lanes[lane] = LANE_BIAS + (int16_t)(proof * (2 * lane + 1));
	return record;
}

struct xg_vector dense_record(struct xg_vector record)
{
	struct xg_vector dense = { record.head };

	if (record.head.words != XG_VECTOR_WORDS)
		return record;
	xg_pack_fields(&dense, record.lanes, XG_FIELD_BIAS - (int64_t)record.head.count * LANE_BIAS,
		       0);
	dense.head.flags |= XG_RECORD_ROUNDED;
	return dense;
}

/* No sum of toy rows outgrows a field, so none is rounded. */
bool lanes_match_proof(const struct xg_vector *record)
{
	int spare_bits = record->head.flags & XG_RECORD_ROUNDED ? XG_SPARE_BITS : 0;
	struct xg_vector wide = *record;

	if (xg_is_dense(&record->head))
		xg_vector_widen(&wide, record);
	for (int lane = 0; lane < 2 * wide.head.words; lane++)
		if ((uint16_t)(wide.lanes[lane] >> spare_bits) !=
		    (uint16_t)(wide.head.proof * (2 * lane + 1)))
			return false;
	return wide.head.exponent == -spare_bits;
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
	return record;
}

struct xg_vector receipt_record(int owner, uint32_t sequence)
{
	return (struct xg_vector){ { .row = sequence, .slot = owner, .kind = XG_RECORD_RECEIPT } };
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

	records[count++].head = xg_receipt(header);
	for (size_t first = 0; first < count; first += per_frame) {
		struct packet response =
			make_response(run, back, records + first,
				      count - first < per_frame ? count - first : per_frame);

		send(context, &response);
	}
}
