/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The command line of xgather lookup. */
#ifndef XG_LOOKUP_OPTIONS_H
#define XG_LOOKUP_OPTIONS_H

#include "common/command/table_flags.h"

struct lookup_options {
	struct table_flags inputs;
	struct flag_list outs;
	unsigned int mode; /* enum xg_mode */
	bool show_plan;
	bool json;
	bool per_row;
	bool barrier;
};

int lookup_options_parse(struct lookup_options *options, int argc, char **argv);

#endif
