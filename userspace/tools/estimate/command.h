/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What xgather estimate is asked. */
#ifndef XG_ESTIMATE_COMMAND_H
#define XG_ESTIMATE_COMMAND_H

#include "common/command/table_flags.h"
#include "common/topology/topology.h"
#include "lib/planner/estimate.h"

struct question {
	struct table_flags inputs;
	struct flag_list outs; /* unused, so that a lookup's command line can be given as it is */
	struct flag_list rows;
	struct flag_list dims;
	struct topology topology;
	uint64_t shared_cores;
	bool warm;
	bool training;
	bool json;

	size_t count;
	struct fixed_layouts fixed;
	struct estimate estimate;
};

/* survey.c: gives the estimate every table's shape and bags. */
int survey_tables(struct question *run);

#endif
