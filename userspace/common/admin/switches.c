// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "switches.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client.h"

static int is_socket_name(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return suffix && !strcmp(suffix, ADMIN_SUFFIX);
}

int switches_list(const char *run_dir, struct switch_list *list)
{
	const char *dir = admin_run_dir(run_dir);
	struct dirent **entries;
	int count = scandir(dir, &entries, is_socket_name, versionsort);

	*list = (struct switch_list){};
	if (count < 0)
		return errno == ENOENT ? 0 : error_system(error_from_errno(), "%s", dir);
	for (int i = 0; i < count; i++)
		entries[i]->d_name[strlen(entries[i]->d_name) - strlen(ADMIN_SUFFIX)] = '\0';
	*list = (struct switch_list){ entries, count };
	return 0;
}

void switches_free(struct switch_list *list)
{
	for (int i = 0; i < list->count; i++)
		free(list->entries[i]);
	free(list->entries);
}

static char *copy_name(const char *name)
{
	return strdup(name) ?: error_null(error_no_memory());
}

char *switches_choose(const char *run_dir, const char *name)
{
	struct switch_list list;
	char *chosen = NULL;
	int err;

	if (name)
		return copy_name(name);
	err = switches_list(run_dir, &list);
	if (err)
		return error_null(err);
	if (!list.count) {
		err = error_set(-ENOENT, "no xgatherd is running: %s has no socket",
				admin_run_dir(run_dir));
	} else if (list.count == 1) {
		chosen = copy_name(list.entries[0]->d_name);
		err = chosen ? 0 : -ENOMEM;
	} else {
		err = error_set(-EINVAL, "choose a switch with --switch:");
		for (int i = 0; i < list.count; i++)
			error_describe("%s %s", xg_error(), list.entries[i]->d_name);
	}
	switches_free(&list);
	return chosen ?: error_null(err);
}
