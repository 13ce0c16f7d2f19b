// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "switches.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "control.h"

static int is_socket_name(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return suffix && !strcmp(suffix, CONTROL_SUFFIX);
}

int switches_list(const char *run_dir, struct switch_list *list, char *error, size_t size)
{
	const char *dir = control_run_dir(run_dir);
	struct dirent **entries;
	int count = scandir(dir, &entries, is_socket_name, versionsort);

	*list = (struct switch_list){};
	if (count < 0) {
		if (errno == ENOENT)
			return 0;
		snprintf(error, size, "%s: %s", dir, strerror(errno));
		return -1;
	}
	for (int i = 0; i < count; i++)
		entries[i]->d_name[strlen(entries[i]->d_name) - strlen(CONTROL_SUFFIX)] = '\0';
	*list = (struct switch_list){ entries, count };
	return 0;
}

void switches_free(struct switch_list *list)
{
	for (int i = 0; i < list->count; i++)
		free(list->entries[i]);
	free(list->entries);
}

char *switches_choose(const char *run_dir, const char *name)
{
	char error[CONTROL_ERROR_SIZE], *chosen = NULL;
	struct switch_list list;

	if (name)
		return strdup(name);
	if (switches_list(run_dir, &list, error, sizeof(error))) {
		fprintf(stderr, "xgather: %s\n", error);
	} else if (!list.count) {
		fprintf(stderr, "xgather: no xgatherd is running: %s has no socket\n",
			control_run_dir(run_dir));
	} else if (list.count == 1) {
		chosen = strdup(list.entries[0]->d_name);
	} else {
		fputs("xgather: choose a switch with --switch:", stderr);
		for (int i = 0; i < list.count; i++)
			fprintf(stderr, " %s", list.entries[i]->d_name);
		fputc('\n', stderr);
	}
	switches_free(&list);
	return chosen;
}
