// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The operations that are only a meeting. */
#include <stdio.h>

#include "operation.h"

struct agreement {
	struct operation op;
	int error;
	char text[ERROR_SIZE];
};

static void meet(struct operation *op)
{
	const struct agreement *agreement = container_of(op, struct agreement, op);

	if (agreement->error) {
		operation_refuse(op, error_set(agreement->error, "%s", agreement->text));
		return;
	}
	operation_meet(op, op->meeting.data, op->meeting.bytes, op->meeting.combine);
	operation_then(op, operation_done);
}

struct operation *agreement_new(const char *subject, int error, const char *text)
{
	struct agreement *agreement =
		operation_new(sizeof(*agreement), subject, meet, operation_free);

	if (!agreement)
		return NULL;
	agreement->error = error;
	if (error)
		snprintf(agreement->text, sizeof(agreement->text), "%s",
			 *text ? text : "no cause given");
	return &agreement->op;
}

struct operation *combination_new(void *data, size_t bytes, combine_fn *combine)
{
	struct operation *op = agreement_new(NULL, 0, NULL);

	if (op) {
		op->meeting.data = data;
		op->meeting.bytes = bytes;
		op->meeting.combine = combine;
	}
	return op;
}

struct operation *barrier_new(const char *failure)
{
	struct operation *op = agreement_new(NULL, failure ? -ECANCELED : 0, failure);

	if (op)
		op->agenda.call = "a barrier";
	return op;
}

struct operation *leave_new(void)
{
	struct operation *op = barrier_new(NULL);

	if (op) {
		op->agenda.call = "xg_leave()";
		op->agenda.leaving = true;
	}
	return op;
}
