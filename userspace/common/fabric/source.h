/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An INI file as a series of sections and settings, each with its line number. */
#ifndef XG_FABRIC_SOURCE_H
#define XG_FABRIC_SOURCE_H

#include "fabric.h"

struct fabric_source {
	FILE *file;
	const char *name;
	char *error;
	int line;
	/* Both return 0 or fabric_fail(). A long value comes as several, split at blanks. */
	int (*section)(struct fabric_source *source, char *title);
	int (*setting)(struct fabric_source *source, const char *key, char *value);
};

/* Returns 0, or -1 at the first error. */
int fabric_source_read(struct fabric_source *source);

/* Records the error and returns -1. Line 0 stands for the whole file. */
int fabric_fail(const struct fabric_source *source, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
