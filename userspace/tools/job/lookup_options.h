/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The command line of xgather lookup. */
#ifndef XG_LOOKUP_OPTIONS_H
#define XG_LOOKUP_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

struct lookup_options {
	const char *table;
	const char *bags;
	const char *indices;
	const char *offsets;
	const char *out;
	bool no_last_offset;
	unsigned int mode;	/* enum xg_mode */
	unsigned int precision; /* enum xg_precision */
	uint64_t batch;
	bool json;
	bool per_row;
	bool barrier;
};

int lookup_options_parse(struct lookup_options *options, int argc, char **argv);

#endif
