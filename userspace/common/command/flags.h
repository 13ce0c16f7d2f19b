/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A command's options as one table, which drives both getopt_long() and --help. */
#ifndef XG_FLAGS_H
#define XG_FLAGS_H

#include "common/files/io.h"

#define FLAG_MOST_REPEATS 1024

/* The values of an option that may be repeated, in order. */
struct flag_list {
	size_t count;
	const char *texts[FLAG_MOST_REPEATS];
};

/* One of the five targets is set. What it holds beforehand is the default. */
struct flag {
	const char *name;
	const char *value; /* its name in the help; for a choice, the words, as in "sum|mean" */
	const char *help;
	bool *set;
	const char **text;
	struct flag_list *list;
	unsigned int *choice;
	uint64_t *number;
	uint64_t min;
	uint64_t max;
};

/* The table ends with an empty entry. --help prints usage and the table, and exits. */
int flags_parse(const struct flag *flags, const char *usage, int argc, char **argv);

/* Reads the value of the option with this name. */
int flags_number(const char *name, const char *text, uint64_t min, uint64_t max, uint64_t *number);

/* For an option that is given for each of several things, or once for all. NULL if it is absent. */
static inline const char *flag_list_at(const struct flag_list *list, size_t index)
{
	return list->texts[list->count > 1 ? index : 0];
}

#endif
