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
	free(op->exponents);
	if (op->arena)
		bump_empty(op->arena);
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

void operation_refuse_alone(struct operation *op, int error)
{
	op->meeting.error = error;
	snprintf(op->meeting.text, sizeof(op->meeting.text), "%s", xg_error());
	operation_then(op, operation_done);
}

void operation_refuse(struct operation *op, int error)
{
	operation_meet(op, NULL, 0, NULL);
	/* To the other ranks, an id that is out of range is just a bad argument. */
	operation_refuse_alone(op, error == -ERANGE ? -EINVAL : error);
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

static struct scales *announced_scales(const struct operation *op, size_t index)
{
	return op->announced[index] ? op->announced[index]->scales : NULL;
}

/* No rank may ask for rows until every rank has its scales, so there is a second meeting. */
static void adopt_scales(struct operation *op)
{
	const uint16_t *exponents = op->exponents;

	for (size_t i = 0; i < op->announced_count; i++) {
		struct scales *scales = announced_scales(op, i);

		if (scales)
			scales_adopt(scales, exponents);
		exponents += scales ? scales->dim : 0;
	}
	operation_meet(op, NULL, 0, NULL);
	operation_then(op, op->after_announcing);
}

void operation_announce(struct operation *op, struct xg_table *const *tables, size_t count,
			step_fn *next)
{
	size_t columns = 0;

	op->announced = tables;
	op->announced_count = count;
	op->after_announcing = next;
	for (size_t i = 0; i < count; i++)
		columns += announced_scales(op, i) ? table_dim(tables[i]) : 0;
	if (!columns) {
		adopt_scales(op);
		return;
	}
	free(op->exponents);
	op->exponents = calloc(columns, sizeof(*op->exponents));
	if (!op->exponents) {
		operation_fail_job(op, error_no_memory());
		return;
	}
	for (size_t i = 0, at = 0; i < count; i++) {
		if (!announced_scales(op, i))
			continue;
		scales_propose(tables[i]->scales, op->exponents + at);
		at += table_dim(tables[i]);
	}
	operation_meet(op, op->exponents, columns * sizeof(*op->exponents), keep_largest);
	operation_then_exclusive(op, adopt_scales);
}

static bool is_drained(const struct operation *op)
{
	return catalog_drained(op->catalog);
}

void operation_close_table(struct operation *op, struct xg_table *table)
{
	catalog_close(op->catalog, table);
	op->ready = is_drained;
}

void operation_look_up(struct operation *op, struct xg_request *request)
{
	assert(op->orders.request_count < MOST_ORDERED_REQUESTS);
	if (request->count)
		op->orders.requests[op->orders.request_count++] = request;
	else
		request->done = true;
}

int operation_close_request(struct operation *op)
{
	int err = op->request ? request_result(op->request) : 0;

	request_free(op->request);
	op->request = NULL;
	return err;
}

struct xg_table *operation_new_scratch(const struct operation *op, struct xg_table_opts opts,
				       uint64_t shard_rows, bool switched, size_t number)
{
	struct xg_layout layout = { sizeof(layout),
				    .route = switched ? XG_ROUTE_SWITCHED : XG_ROUTE_DIRECT };
	struct xg_table *table;

	opts.rows = max_table_rows(opts.dim);
	opts.layout = &layout;
	if (table_new(op->config, &opts, FIRST_SCRATCH + number, op->nonce, &table))
		return NULL;
	table->shard.rows = shard_rows;
	table_set_version(table, op->round);
	return table;
}
