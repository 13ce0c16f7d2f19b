/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An INI file as a series of sections and settings, each with its line number. */
#ifndef XG_FABRIC_SOURCE_H
#define XG_FABRIC_SOURCE_H

#include "fabric.h"

struct fabric_source {
	FILE *file;
	const char *name;
	int line;
	/* Both return 0 or fabric_fail(). A long value comes as several, split at blanks. */
	int (*section)(struct fabric_source *source, char *title);
	int (*setting)(struct fabric_source *source, const char *key, char *value);
};

/* Stops at the first error. */
int fabric_source_read(struct fabric_source *source);

/* Puts the file's name and a line before the error's text. Line 0 stands for the whole file. */
void fabric_locate_error(const struct fabric_source *source, int line);

#define fabric_fail(source, line, ...) \
	(error_describe(__VA_ARGS__), fabric_locate_error(source, line), -EINVAL)
#define fabric_no_memory(source) error_set(-ENOMEM, "%s: out of memory", (source)->name)

#endif
