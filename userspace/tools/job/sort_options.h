/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The command line of xgather sort. */
#ifndef XG_SORT_OPTIONS_H
#define XG_SORT_OPTIONS_H

#include <stdbool.h>
#include <stdint.h>

enum {
	KEYS,
	VALUES,
	ARRAYS
};

struct sort_options {
	const char *in[ARRAYS];
	const char *out[ARRAYS];
	uint64_t key_bits; /* or 0 */
	bool json;
};

int sort_options_parse(struct sort_options *options, int argc, char **argv);

#endif
