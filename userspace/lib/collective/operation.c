// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "operation.h"

void *operation_new(size_t size, const char *subject, step_fn *first, step_fn *release)
{
	struct operation *op = calloc(1, size);

	if (!op) {
		error_describe("out of memory");
		return NULL;
	}
	operation_then(op, first);
	op->release = release;
	op->agenda.subject = subject;
	op->meeting.agenda = &op->agenda;
	op->meeting.over = true;
	return op;
}

void operation_free(struct operation *op)
{
	request_free(op->request);
	exchange_destroy(&op->exchange);
	free(op);
}

void operation_describe(struct operation *op, const char *format, ...)
{
	char *detail = op->agenda.detail;
	size_t used = strlen(detail);
	va_list args;

	va_start(args, format);
	vsnprintf(detail + used, DETAIL_SIZE - used, format, args);
	va_end(args);
}

void operation_meet(struct operation *op, void *data, size_t bytes, combine_fn *combine)
{
	assert(op->meeting.over);
	op->meeting.error = 0;
	op->meeting.data = data;
	op->meeting.bytes = bytes;
	op->meeting.combine = combine;
	op->meeting.over = false;
	op->orders.meet = true;
}

void operation_done(struct operation *op __attribute__((unused)))
{
}

void operation_refuse(struct operation *op, int error)
{
	operation_meet(op, NULL, 0, NULL);
	/* To the other ranks, an id that is out of range is just a bad argument. */
	op->meeting.error = error == -ERANGE ? -EINVAL : error;
	snprintf(op->meeting.text, sizeof(op->meeting.text), "%s", xg_error());
	operation_then(op, operation_done);
}

void operation_fail_job(struct operation *op, int error)
{
	op->fatal_error = error;
	snprintf(op->fatal_text, sizeof(op->fatal_text), "%s", xg_error());
	operation_then(op, operation_done);
}

static void keep_largest(void *into, const void *other, size_t bytes)
{
	uint16_t *exponents = into;

	for (size_t j = 0; j < bytes / sizeof(*exponents); j++)
		exponents[j] = max(exponents[j], ((const uint16_t *)other)[j]);
}

/* No rank may ask for rows until every rank has its scales, so there is a second meeting. */
static void scale_columns(struct operation *op)
{
	struct xg_table *table = op->published;

	for (uint32_t j = 0; j < table->dim; j++)
		table_scale_column(table, j, table->exponents[j]);
	operation_meet(op, NULL, 0, NULL);
	operation_then(op, op->after_publishing);
}

void operation_publish(struct operation *op, struct xg_table *table, step_fn *next)
{
	if (!table_is_scaled(table)) {
		operation_meet(op, NULL, 0, NULL);
		operation_then(op, next);
		return;
	}
	for (uint32_t j = 0; j < table->dim; j++)
		table->exponents[j] = table->columns[j].exponent;
	op->published = table;
	op->after_publishing = next;
	operation_meet(op, table->exponents, table->dim * sizeof(*table->exponents), keep_largest);
	operation_then(op, scale_columns);
}

void operation_look_up(struct operation *op, struct xg_request *request, bool borrowed)
{
	assert(op->orders.request_count < MOST_ORDERED_REQUESTS && (borrowed || !op->request));
	op->orders.requests[op->orders.request_count++] = request;
	if (!borrowed)
		op->request = request;
}

void operation_close_request(struct operation *op)
{
	request_close(op->request);
	op->request = NULL;
}

struct xg_table *operation_new_scratch(const struct operation *op, const struct xg_table_opts *opts,
				       uint64_t shard_rows, int number)
{
	struct xg_table *table = table_new(opts, shard_rows, XG_MAX_TABLES + number, op->nonce);

	if (table)
		table_set_version(table, op->round);
	else
		error_describe("rank %d is out of memory", op->config->rank);
	return table;
}
