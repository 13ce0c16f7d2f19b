// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Checks a caller's lookups and copies their descriptions. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "options.h"
#include "requester.h"

VECTORISED static bool all_below(const int64_t *ids, size_t count, uint64_t limit)
{
	uint64_t beyond = 0;

	for (size_t i = 0; i < count; i++)
		beyond |= (uint64_t)ids[i] >= limit;
	return !beyond;
}

static int check_offsets(const struct xg_bags *bags, const char *where)
{
	const int64_t *offsets = bags->offsets;

	if (offsets[0])
		return error_set(-EINVAL, "%soffsets[0] is %" PRId64 ", not 0", where, offsets[0]);
	for (size_t i = 1; i <= bags->count; i++)
		if (offsets[i] < offsets[i - 1])
			return error_set(-EINVAL,
					 "%soffsets[%zu] is %" PRId64 ", below the %" PRId64
					 " before it",
					 where, i, offsets[i], offsets[i - 1]);
	if ((uint64_t)offsets[bags->count] != bags->id_count)
		return error_set(-EINVAL,
				 "%soffsets[%zu], the last, is %" PRId64 ", but there are %zu ids",
				 where, bags->count, offsets[bags->count], bags->id_count);
	return 0;
}

static int check_ids(const struct xg_bags *bags, const char *where)
{
	uint64_t rows = bags->table->rows;
	size_t bag = 0;
	int64_t at = 0;

	if (all_below(bags->ids, bags->id_count, rows))
		return 0;
	while ((uint64_t)bags->ids[at] < rows)
		at++;
	while (bags->offsets[bag + 1] <= at)
		bag++;
	return error_set(-ERANGE,
			 "%sbag %zu has id %" PRId64 ", outside a table of %" PRIu64 " rows", where,
			 bag, bags->ids[at], rows);
}

static int check_bags(const struct engine *engine, struct xg_bags *bags, const char *where)
{
	if (!bags->table || bags->table->engine != engine)
		return error_set(-EINVAL, "%sthe table is not one of this job's", where);
	if ((unsigned int)bags->mode > XG_MODE_MAX)
		return error_set(-EINVAL, "%sthere is no mode %d", where, bags->mode);
	if (!bags->out_stride)
		bags->out_stride = bags->table->dim;
	if (bags->out_stride < bags->table->dim)
		return error_set(-EINVAL, "%sout_stride is %zu, less than the table's dim of %u",
				 where, bags->out_stride, bags->table->dim);
	if (!bags->count && !bags->id_count)
		return 0;
	if (!bags->offsets || (bags->count && !bags->out) || (bags->id_count && !bags->ids))
		return error_set(-EINVAL, "%soffsets, ids or out is NULL", where);
	return check_offsets(bags, where) ?: check_ids(bags, where);
}

struct xg_request *request_new(const struct engine *engine, const struct xg_bags *lookups,
			       size_t count, int *error)
{
	struct xg_request *request;
	char where[32] = "";
	size_t bytes;

	if ((count && !lookups) || __builtin_mul_overflow(count + 1, sizeof(*lookups), &bytes)) {
		*error = error_set(-EINVAL, "there is no array of %zu lookups", count);
		return NULL;
	}
	request = calloc(1, sizeof(*request) + bytes);
	*error = request ? 0 : error_set(-ENOMEM, "out of memory");
	for (size_t i = 0; request && i < count && !*error; i++) {
		struct xg_bags *bags = &request->lookups[request->count];

		if (count > 1)
			snprintf(where, sizeof(where), "lookup %zu: ", i);
		/* The caller's struct may be of another size than ours. */
		*error = OPTIONS_COPY(bags, (const char *)lookups + i * lookups->size, out_stride)
				 ?: check_bags(engine, bags, where);
		request->count += bags->count != 0;
	}
	if (!*error)
		return request;
	free(request);
	return NULL;
}
