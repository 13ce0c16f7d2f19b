/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A command's options as one table, which drives both getopt_long() and --help. */
#ifndef XG_FLAGS_H
#define XG_FLAGS_H

#include "common/files/io.h"

/* One of the four targets is set. What it holds beforehand is the default. */
struct flag {
	const char *name;
	const char *value; /* its name in the help; for a choice, the words, as in "sum|mean" */
	const char *help;
	bool *set;
	const char **text;
	unsigned int *choice;
	uint64_t *number;
	uint64_t min;
	uint64_t max;
};

/* The table ends with an empty entry. --help prints usage and the table, and exits. */
int flags_parse(const struct flag *flags, const char *usage, int argc, char **argv);

#endif
