/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The arithmetic of reductions, for each type and operator. */
#ifndef XG_REDUCER_H
#define XG_REDUCER_H

#include "lib/control/meeting.h"

/* All floats are accumulated as doubles, so that no partial sum of narrower ones overflows. */
struct reducer {
	const char *type_name;
	const char *operator_name;
	enum xg_type type;
	size_t bytes; /* of an element */
	size_t accumulator_bytes;
	combine_fn *combine;	/* of accumulators */
	combine_fn *take_terms; /* the same, with elements as the other array */
};

/* Returns -EINVAL, with the thread's text set, if there is no such type or operator. */
int reducer_init(struct reducer *reducer, enum xg_type type, enum xg_operator operation);

void reducer_load(const struct reducer *reducer, void *accumulators, const void *elements,
		  size_t count);
void reducer_store(const struct reducer *reducer, void *elements, const void *accumulators,
		   size_t count);

/* Combines arrays of one length, in order. out may be one of them. */
void reducer_run(const struct reducer *reducer, const struct iovec *terms, int count, char *out);

#endif
