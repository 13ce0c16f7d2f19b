/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The operations behind the public calls of the same names. Each is NULL if there is no memory. */
#ifndef XG_COLLECTIVES_H
#define XG_COLLECTIVES_H

#include "operation.h"

struct reduction_args {
	const void *in;
	void *out;
	size_t count;
	enum xg_type type;
	enum xg_operator operation;
	bool scatter; /* each rank gets only its own part, and counts takes the place of count */
	const size_t *counts;
};

struct operation *reduction_new(struct reduction_args args);
struct operation *alltoall_new(const struct iovec *send, const struct iovec *receive);
struct operation *allreduce_new(const void *in, void *out, size_t count, enum xg_type type);
struct operation *allgather_new(const void *in, size_t bytes, void *out);
struct operation *allgatherv_new(const void *in, const size_t *sizes, void *out);
struct operation *broadcast_new(void *data, size_t bytes, int root);
struct operation *create_table_new(const struct xg_table_opts *opts, struct xg_table **created);
struct operation *free_table_new(struct xg_table *table);

#endif
