// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "parcels.h"
#include "common/packing.h"

struct parcel_head {
	uint32_t entry_count;
	uint32_t id_count;
	uint32_t length_bits; /* of the entries that follow */
	uint32_t recalled_entries;
	uint64_t memos;
} __attribute__((packed, aligned(4)));

static size_t cargo_bytes(const struct consignment *consignment, uint32_t column_group)
{
	const struct layout *layout = &consignment->table->layout;

	if (consignment->cargo == CARGO_NUMBER)
		return sizeof(uint32_t);
	return sizeof(float) * (consignment->cargo == CARGO_ALL_COLUMNS
					? layout->dim
					: layout_columns(layout, column_group));
}

size_t consignment_cargo_bytes(const struct consignment *consignment)
{
	return cargo_bytes(consignment, consignment->table->own.column_group);
}

static size_t padded_entries_bytes(const struct entry_format *format)
{
	return roundup(entries_bytes(format), sizeof(float));
}

static void write_cargo(char *to, const struct consignment *consignment, struct place place)
{
	const struct list *list = &consignment->lists[place.row_group];
	size_t bytes = cargo_bytes(consignment, place.column_group);
	uint32_t first =
		consignment->cargo == CARGO_OWNED_COLUMNS
			? layout_first_column(&consignment->table->layout, place.column_group)
			: 0;

	for (uint32_t i = 0; i < list->entry_count; i++, to += bytes) {
		if (consignment->cargo == CARGO_NUMBER)
			*(uint32_t *)to = list->targets[i] - consignment->targets;
		else
			memcpy(to, (const float *)list->targets[i]->sum + first, bytes);
	}
}

/* The end of a list, after the entries that the owners have in memos. */
static struct list unrecalled(const struct consignment *consignment, struct list list)
{
	const struct target *end = consignment->targets + consignment->recall.target_count;

	for (; list.entry_count && *list.targets < end; list.entry_count--, list.targets++) {
		list.id_count -= *list.lengths;
		list.indexes += *list.lengths++;
	}
	return list;
}

/* Adds to the message's length, and writes the parcel if the message has a buffer yet. */
static void add_parcel(struct iovec *message, const struct consignment *consignment,
		       struct place place, const struct list *sent)
{
	const struct list *list = &consignment->lists[place.row_group];
	uint32_t recalled = list->entry_count - sent->entry_count;
	struct parcel_head head = { list->entry_count, list->id_count, list_length_bits(sent),
				    recalled, recalled ? consignment->recall.memos : 0 };
	struct entry_format format = { sent->entry_count, sent->id_count, head.length_bits,
				       consignment->table->index_bits, false };
	size_t cargo_at = message->iov_len + sizeof(head) + padded_entries_bytes(&format);
	char *start = message->iov_base;

	if (start) {
		uint8_t *end = entries_pack(mempcpy(start + message->iov_len, &head, sizeof(head)),
					    &format, list_entries(sent));

		memset(end, 0, sizeof(float));
		write_cargo(start + cargo_at, consignment, place);
	}
	message->iov_len =
		cargo_at + list->entry_count * cargo_bytes(consignment, place.column_group);
}

/* A rank keeps no memo of what it has asked of itself. */
static void add_row_group(const struct consignment *consignment, const uint16_t *owners,
			  uint32_t row_group, struct iovec *send)
{
	const struct xg_table *table = consignment->table;
	const struct list *whole = &consignment->lists[row_group];
	struct list rest = unrecalled(consignment, *whole);

	for (uint32_t i = 0; i < table->layout.column_groups; i++)
		add_parcel(&send[owners[i]], consignment, (struct place){ row_group, i },
			   owners[i] == table->config->rank ? whole : &rest);
}

static void add_parcels(const struct consignment *consignments, size_t count, struct iovec *send)
{
	for (const struct consignment *one = consignments; one < consignments + count; one++) {
		const struct layout *layout = &one->table->layout;

		for (size_t i = 0; i < (size_t)layout->row_groups * layout->replicas; i++)
			add_row_group(one, layout->owners + i * layout->column_groups,
				      i % layout->row_groups, send);
	}
}

static bool make_lists(struct consignment *consignment, struct bump_arena *arena)
{
	struct target **targets = bump_take(arena, consignment->target_count, sizeof(void *));
	const struct xg_table *table = consignment->table;
	uint32_t longest = consignment->recall.longest_entry ?: UINT32_MAX;
	struct sorting sorting;

	for (size_t i = 0; targets && i < consignment->target_count; i++)
		targets[i] = &consignment->targets[i];
	if (!targets ||
	    !sorting_init(&sorting, arena, &table->layout, targets, consignment->target_count))
		return false;
	consignment->lists = sorting_split(&sorting, arena, table->layout.row_groups,
					   table->config->per_row ? 1 : longest);
	consignment->parcels = bump_take_zeros(arena, table->config->size, sizeof(struct parcel));
	return consignment->lists && consignment->parcels;
}

int parcels_pack(struct consignment *consignments, size_t count, struct bump_arena *arena,
		 struct iovec *send)
{
	int size = consignments->table->config->size;

	for (size_t i = 0; i < count; i++)
		if (!make_lists(&consignments[i], arena))
			return error_no_memory();
	memset(send, 0, size * sizeof(*send));
	add_parcels(consignments, count, send);
	for (int rank = 0; rank < size; rank++) {
		send[rank] =
			(struct iovec){ bump_take(arena, send[rank].iov_len + PACKING_SLACK, 1),
					0 };
		if (!send[rank].iov_base)
			return error_no_memory();
	}
	add_parcels(consignments, count, send);
	for (int rank = 0; rank < size; rank++) {
		memset((char *)send[rank].iov_base + send[rank].iov_len, 0, PACKING_SLACK);
		send[rank].iov_len += PACKING_SLACK;
	}
	return 0;
}

static int recall_entries(struct list *list, struct consignment *consignment,
			  struct bump_arena *arena, int rank, const struct parcel_head *head)
{
	struct entry_format room = { head->recalled_entries, head->id_count, 0, 0, false };
	struct recollection *recollection = &consignment->recollection;

	if (!consignment->table->memos)
		return -EPROTO;
	if (!recollection->pieces && !recollection_init(recollection, consignment->table, arena))
		return error_no_memory();
	return recollection_take(recollection, rank, head->memos, list, &room) &&
			       list->entry_count == head->recalled_entries
		       ? 0
		       : -EPROTO;
}

/* Takes a parcel off the front of a message. */
static int take_parcel(struct consignment *consignment, struct bump_arena *arena, int rank,
		       struct iovec *message)
{
	const struct parcel_head *head = message->iov_base;
	struct parcel *parcel = &consignment->parcels[rank];
	struct list *list = &parcel->list;
	struct entry_format whole, format;
	size_t bytes;
	int err;

	if (message->iov_len < sizeof(*head) + PACKING_SLACK ||
	    head->recalled_entries > head->entry_count)
		return -EPROTO;
	list->lengths = bump_take(arena, head->entry_count, sizeof(uint32_t));
	list->indexes = bump_take(arena, head->id_count, sizeof(uint32_t));
	if (!list->lengths || !list->indexes)
		return error_no_memory();
	err = head->recalled_entries ? recall_entries(list, consignment, arena, rank, head) : 0;
	if (err)
		return err;
	format = whole =
		(struct entry_format){ head->entry_count, head->id_count, head->length_bits,
				       consignment->table->index_bits, false };
	format.entry_count -= list->entry_count;
	format.id_count -= list->id_count;
	bytes = sizeof(*head) + padded_entries_bytes(&format) +
		head->entry_count * consignment_cargo_bytes(consignment);
	if (message->iov_len < bytes + PACKING_SLACK)
		return -EPROTO;
	*message = (struct iovec){ (char *)head + bytes, message->iov_len - bytes };
	parcel->cargo = (const char *)(head + 1) + padded_entries_bytes(&format);
	if (format.entry_count && !entries_append(list, &whole, (const uint8_t *)(head + 1),
						  &format, consignment->table->shard.rows))
		return -EPROTO;
	return 0;
}

int parcels_unpack(struct consignment *consignments, size_t count, struct bump_arena *arena,
		   int rank, struct iovec message)
{
	int err = 0;

	for (struct consignment *one = consignments; one < consignments + count && !err; one++)
		if (one->table->own.row_group != NO_GROUP)
			err = take_parcel(one, arena, rank, &message);
	if (err == -EPROTO)
		return error_set(err, "rank %d sent rows that aren't this rank's", rank);
	return err;
}
