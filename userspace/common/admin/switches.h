/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The switches that have an admin socket in a directory. */
#ifndef XG_SWITCHES_H
#define XG_SWITCHES_H

#include <dirent.h>
#include <stddef.h>

struct switch_list {
	struct dirent **entries; /* each d_name is a switch's name */
	int count;
};

/* A missing directory has none.  */
int switches_list(const char *run_dir, struct switch_list *list);
void switches_free(struct switch_list *list);

/* Returns a copy of name, or if that is NULL of the only switch's. */
char *switches_choose(const char *run_dir, const char *name);

#endif
