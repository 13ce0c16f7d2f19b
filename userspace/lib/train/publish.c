// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_publish(). It is an operation with no meeting, so the other ranks make no call. */
#include "publication.h"

/* Of ids and values for any one rank, which stops serving while it applies them. */
#define MOST_PUBLISHED_BYTES (1 << 20)
#define MOST_BYTES_FOR_ALL (64 << 20)

struct publishing {
	struct operation op;
	struct xg_table *table;
	const int64_t *ids;
	const float *values;
	size_t left;
};

static struct publishing *publishing_of(struct operation *op)
{
	return container_of(op, struct publishing, op);
}

static struct iovec make_message(struct publishing *publishing, size_t count, int rank)
{
	const struct layout *layout = &publishing->table->layout;
	struct place place = layout_place_of(layout, rank);
	struct xg_shard shard = layout_shard(layout, place, XG_STORAGE_FLOAT32);
	size_t bytes = sizeof(struct publication) + count * sizeof(uint32_t);
	struct publication *message;
	char *values;

	for (size_t i = 0; i < count; i++)
		if (layout_row_group(layout, publishing->ids[i]) == place.row_group)
			bytes += shard.row_bytes;
	message = bump_take(publishing->op.arena, bytes, 1);
	if (!message)
		return (struct iovec){};
	*message = (struct publication){ publishing->table->key, publishing->table->index, count };
	values = (char *)(message->ids + count);
	for (size_t i = 0; i < count; i++) {
		message->ids[i] = publishing->ids[i];
		if (layout_row_group(layout, publishing->ids[i]) == place.row_group)
			values = mempcpy(values,
					 publishing->values + i * layout->dim + shard.first_column,
					 shard.row_bytes);
	}
	return (struct iovec){ message, bytes };
}

static step_fn pack_next;

static void apply_and_send(struct operation *op)
{
	int rank = op->config->rank;
	int err = publication_apply(op->catalog, op->switched, rank, op->exchange.send[rank]);

	if (err) {
		operation_fail_job(op, err);
		return;
	}
	op->exchange.publication = op->catalog->publication;
	op->orders.offer = op->orders.fetch = true;
	operation_then(op, pack_next);
}

static void pack_next(struct operation *op)
{
	struct publishing *publishing = publishing_of(op);
	size_t row_bytes = (table_dim(publishing->table) + 1) * sizeof(float);
	size_t budget = min(MOST_PUBLISHED_BYTES, MOST_BYTES_FOR_ALL / op->config->size);
	size_t count = min(publishing->left, max(budget / row_bytes, 1));
	struct iovec *messages;
	bool made;

	if (!count)
		return;
	exchange_destroy(&op->exchange);
	bump_empty(publishing->op.arena);
	messages = bump_take(publishing->op.arena, op->config->size, sizeof(*messages));
	made = messages;
	for (int rank = 0; made && rank < op->config->size; rank++) {
		messages[rank] = make_message(publishing, count, rank);
		made = messages[rank].iov_base;
	}
	op->exchange =
		(struct exchange){ .send = messages, .kind = OFFER_COPY, .publishing = true };
	if (!made || exchange_init(&op->exchange, op->config->size)) {
		operation_fail_job(op, error_no_memory());
		return;
	}
	publishing->ids += count;
	publishing->values += count * table_dim(publishing->table);
	publishing->left -= count;
	operation_then_exclusive(op, apply_and_send);
}

static void begin(struct operation *op)
{
	struct publishing *publishing = publishing_of(op);
	int err = catalog_check(op->catalog, publishing->table)
			  ?: rows_check(publishing->table, publishing->ids, publishing->values,
					publishing->left);

	if (!err && publishing->table->scales)
		err = error_set(
			-EINVAL,
			"the rows of a table of fixed precision can be changed only by all ranks together, with xg_replace()");
	if (err)
		operation_refuse_alone(op, err);
	else
		pack_next(op);
}

struct operation *publish_new(struct xg_table *table, const int64_t *ids, const float *values,
			      size_t count)
{
	struct publishing *publishing =
		operation_new(sizeof(*publishing), NULL, begin, operation_free);

	if (!publishing)
		return NULL;
	publishing->table = table;
	publishing->ids = ids;
	publishing->values = values;
	publishing->left = count;
	return &publishing->op;
}
