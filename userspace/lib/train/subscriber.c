// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Receives publications, and applies them. */
#include <stdlib.h>

#include "publication.h"

/* Rows that share an epoch are all fetched again when one of them is replaced. */
#define MOST_EPOCHS (1U << 18)
#define EVICTED_AT_ONCE 1024

static void report_collision(struct channel *channel, int first, int second)
{
	channel_fail(channel, -EINVAL, "ranks %d and %d called xg_publish() at the same time",
		     (int)min(first, second), (int)max(first, second));
}

/* If the first chunks of a publication are lost, the publisher's wait for a receipt tells of it. */
static bool read_number(const struct incoming *frame, uint32_t *number)
{
	const struct xg_chunk *chunk = (const struct xg_chunk *)frame->body;
	const struct xg_ping *ping = (const struct xg_ping *)frame->body;
	uint8_t opcode = frame->header->bth.opcode;

	if (opcode == XG_OP_CHUNK && frame->bytes >= sizeof(*chunk) &&
	    chunk->step == STEP_PUBLICATION)
		*number = chunk->round;
	else if (opcode == XG_OP_PING && frame->bytes == sizeof(*ping) &&
		 ping->step == STEP_PUBLISHED)
		*number = ping->round;
	else
		return false;
	return true;
}

void subscriber_notice(struct subscriber *subscriber, struct channel *channel,
		       struct mailbox *mailbox, const struct catalog *catalog,
		       const struct incoming *frame)
{
	int source = frame->header->source;
	uint32_t number;

	if (!read_number(frame, &number))
		return;
	if (number == catalog->publication && source != catalog->publisher)
		report_collision(channel, source, catalog->publisher);
	if (number != catalog->publication + 1 || subscriber->receiving || subscriber->owes_receipt)
		return;
	subscriber->receiving = true;
	subscriber->receive = (struct receive){ .peer = source,
						.step = STEP_PUBLICATION,
						.publication = number,
						.bytes = ANY_LENGTH,
						.pending = &subscriber->pending };
	mailbox_expect(mailbox, &subscriber->receive);
}

static bool is_own(const struct xg_table *table, uint32_t row)
{
	return layout_row_group(&table->layout, row) == table->own.row_group;
}

static struct xg_table *table_of(const struct catalog *catalog, struct iovec message)
{
	const struct publication *publication = message.iov_base;
	struct xg_table *table;
	size_t words;

	if (message.iov_len < sizeof(*publication) || publication->table >= FIRST_SCRATCH)
		return NULL;
	table = catalog->tables[publication->table];
	words = publication->count;
	if (!table || table->key != publication->key || table->scales ||
	    message.iov_len < sizeof(*publication) + words * sizeof(uint32_t))
		return NULL;
	for (uint32_t i = 0; i < publication->count; i++) {
		if (publication->ids[i] >= table->layout.rows)
			return NULL;
		words += is_own(table, publication->ids[i]) ? table->shard.columns : 0;
	}
	return message.iov_len == sizeof(*publication) + words * sizeof(uint32_t) ? table : NULL;
}

static bool make_epochs(struct xg_table *table)
{
	uint32_t count = 1;

	while (count < min(table->layout.rows, MOST_EPOCHS))
		count *= 2;
	table->epoch_mask = count - 1;
	table->epochs = calloc(count, sizeof(*table->epochs));
	return table->epochs;
}

/*
 * The owner's eviction follows its last fill with the old value. At every other switch, the lowest
 * rank evicts for all.
 */
static bool is_evictor(const struct xg_table *table, uint32_t row)
{
	const struct job_config *config = table->config;
	int owner = table_row_owner(table, layout_row_group(&table->layout, row));

	return owner == config->rank || (rank_set_next(&config->same_switch, 0) == config->rank &&
					 !rank_set_has(&config->same_switch, owner));
}

/* An old line would only fail its proof, but that would cost its bags another trip. */
static void evict(struct switched *switched, const struct xg_table *table,
		  const struct publication *publication)
{
	uint32_t rows[EVICTED_AT_ONCE];
	size_t count = 0;

	for (uint32_t i = 0; i < publication->count; i++) {
		rows[count] = publication->ids[i];
		count += is_evictor(table, rows[count]);
		if (count < EVICTED_AT_ONCE && i + 1 < publication->count)
			continue;
		switched_evict(switched, table, rows, count);
		count = 0;
	}
}

int publication_apply(struct catalog *catalog, struct switched *switched, int publisher,
		      struct iovec message)
{
	const struct publication *publication = message.iov_base;
	struct xg_table *table = table_of(catalog, message);
	const float *values;
	DEFAULT_FLOAT_MODE;

	if (!table)
		return error_set(-EPROTO, "rank %d published rows of a table that this rank lacks",
				 publisher);
	if (!table->epochs && !make_epochs(table))
		return error_no_memory();
	catalog->publication++;
	catalog->publisher = publisher;
	values = (const float *)(publication->ids + publication->count);
	for (uint32_t i = 0; i < publication->count; i++) {
		uint32_t row = publication->ids[i];

		table->epochs[row & table->epoch_mask] = catalog->publication;
		for (int channel = 0; channel < XG_MAX_CHANNELS; channel++)
			if (table->caches[channel])
				row_cache_drop(table->caches[channel], row);
		if (!is_own(table, row))
			continue;
		table_write_row(table, layout_index(&table->layout, row), values);
		values += table->shard.columns;
	}
	if (table->switched && rank_on_next_host(table->config) != table->config->rank)
		evict(switched, table, publication);
	return 0;
}

void subscriber_apply(struct subscriber *subscriber, struct catalog *catalog,
		      struct switched *switched)
{
	struct receive *receive = &subscriber->receive;
	int err = 0;

	if (receive->publication != catalog->publication + 1)
		report_collision(switched->channel, receive->peer, catalog->publisher);
	else
		err = publication_apply(catalog, switched, receive->peer,
					(struct iovec){ receive->data, receive->bytes });
	if (err)
		channel_fail(switched->channel, err, "%s", xg_error());
	free(receive->data);
	receive->data = NULL;
	subscriber->receiving = false;
	subscriber->owes_receipt = !switched->channel->failure;
}

void subscriber_send_receipt(struct subscriber *subscriber, struct mailbox *mailbox)
{
	subscriber->owes_receipt = false;
	mailbox_offer(mailbox, subscriber->receive.peer,
		      (struct letter){ .step = STEP_PUBLISHED,
				       .publication = subscriber->receive.publication },
		      1);
}

void subscriber_destroy(struct subscriber *subscriber, struct mailbox *mailbox)
{
	mailbox_cancel(mailbox, &subscriber->receive);
	free(subscriber->receive.data);
}
