/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What xgather and a switch would gain: the planner's own model, applied to some settings. */
#ifndef XG_ESTIMATE_H
#define XG_ESTIMATE_H

#include <json-c/json.h>

#include "planner.h"
#include "tally.h"

enum setting {
	SETTING_PER_ROW,    /* each row travels on its own */
	SETTING_NO_SWITCH,  /* the best layout, with no caches */
	SETTING_HOST_CACHE, /* xgather with no switch */
	SETTING_SWITCH,
	SETTING_AMPLE_SWITCH, /* with cores to spare */
	SETTING_COUNT,
};

struct estimate {
	struct cluster cluster; /* with the switch */
	bool several_switches;
	uint32_t batch;
	bool warm;
	bool training;
	const uint64_t *host_cache_bytes; /* NULL for an even share */

	size_t count;
	struct xg_table_opts *opts;
	struct table_model *tables;
	uint64_t samples;
	uint64_t ids;

	struct scenario scenario;
	struct xg_plan *plans[SETTING_COUNT];
};

/* Makes room for the tables. Free the estimate also after a failure. */
int estimate_allocate(struct estimate *run, size_t count);
void estimate_free(struct estimate *run);

/* Call it for each table, once its options are set. With no tally, its bags are assumed. */
void estimate_take_table(struct estimate *run, size_t index, const struct tally *tally);

/* Makes the plans, and returns the object that docs/cli.md describes, or NULL. */
struct json_object *estimate_answer(struct estimate *run);

/* verdict.c: the same, once there are plans. */
struct json_object *estimate_verdict(const struct estimate *run);

#endif
