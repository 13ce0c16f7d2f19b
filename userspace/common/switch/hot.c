// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "hot.h"

#include <stdlib.h>

#include "common/json/fields.h"
#include "maps.h"
#include "xg_cache_policy.h"

#define SHOWN_ROWS 20

static int hotter_first(const void *a, const void *b)
{
	const struct xg_hot_row *first = a, *second = b;

	return (first->requests < second->requests) - (first->requests > second->requests);
}

static bool is_cached(const struct xdp_switch *sw, int job, const struct xg_hot_row *hot)
{
	const struct xg_job_config *config = &sw->jobs[job];
	uint32_t index = config->first_set + xg_set_number(hot->row, config->set_count);
	struct xg_set set;

	if (!config->set_count || map_lookup(sw->bpf->maps.sets, index, &set))
		return false;
	for (int way = 0; way < XG_CACHE_WAYS; way++)
		if (set.ways[way].proof == hot->proof)
			return set.ways[way].state == XG_LINE_VALID;
	return false;
}

int describe_hot_rows(const struct xdp_switch *sw, int job, struct json_object *rows)
{
	struct xg_heat heat;
	int err = map_lookup(sw->bpf->maps.heats, sw->jobs[job].index, &heat);

	if (err)
		return err;
	for (int i = 0; i < XG_HOT_ROWS; i++)
		if (heat.rows[i].run != (uint16_t)heat.nonce)
			heat.rows[i].requests = 0;
	qsort(heat.rows, XG_HOT_ROWS, sizeof(*heat.rows), hotter_first);
	for (int i = 0; i < SHOWN_ROWS && heat.rows[i].requests; i++) {
		const struct xg_hot_row *hot = &heat.rows[i];
		struct json_object *row = add_row(rows, "job", sw->fabric->jobs[job].name);

		put_number(row, "table", hot->table);
		put_number(row, "segment", (uint32_t)(hot->row - xg_mix(hot->table)));
		put_number(row, "requests", hot->requests);
		put(row, "cached", json_object_new_boolean(is_cached(sw, job, hot)));
	}
	return 0;
}
