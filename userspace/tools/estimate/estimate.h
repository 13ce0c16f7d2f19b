/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What xgather estimate is asked, and what it finds. */
#ifndef XG_ESTIMATE_H
#define XG_ESTIMATE_H

#include "common/command/table_flags.h"
#include "common/topology/topology.h"
#include "lib/planner/planner.h"

enum setting {
	SETTING_PER_ROW,    /* each row travels on its own */
	SETTING_NO_SWITCH,  /* the best layout, with no caches */
	SETTING_HOST_CACHE, /* xgather with no switch */
	SETTING_SWITCH,
	SETTING_COUNT,
};

struct estimate {
	struct table_flags inputs;
	struct flag_list outs; /* unused, so that a lookup's command line can be given as it is */
	struct flag_list rows;
	struct flag_list dims;
	struct topology topology;
	bool warm;
	bool training;
	bool json;

	size_t count;
	struct xg_table_opts *opts;
	struct table_model *tables; /* with the demand that the bags show */
	struct fixed_layouts fixed;
	uint64_t samples;
	uint64_t ids;

	struct scenario scenario; /* with the switch */
	struct xg_plan *plans[SETTING_COUNT];
};

/* survey.c: reads every table's shape and bags. */
int survey_tables(struct estimate *run);

/* verdict.c */
int print_verdict(const struct estimate *run);

#endif
