// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather detach: stops the running daemons, and removes the pins that earlier ones left. */
#include <err.h>
#include <errno.h>
#include <stdlib.h>

#include "common/admin/client.h"
#include "common/admin/flags.h"
#include "common/admin/switches.h"
#include "common/switch/pins.h"
#include "tools/commands.h"

struct outcome {
	int detached;
	bool failed;
};

static void stop_daemon(const char *run_dir, const char *name, struct outcome *outcome)
{
	if (json_object_put(admin_query(run_dir, name, "detach"))) {
		outcome->detached++;
	} else if (!admin_found_no_daemon()) {
		warnx("%s", xg_error());
		outcome->failed = true;
	}
}

static void stop_daemons(const char *run_dir, struct outcome *outcome)
{
	struct switch_list list;

	if (switches_list(run_dir, &list)) {
		warnx("%s", xg_error());
		outcome->failed = true;
		return;
	}
	for (int i = 0; i < list.count; i++)
		stop_daemon(run_dir, list.entries[i]->d_name, outcome);
	switches_free(&list);
}

int cmd_detach(int argc, char **argv)
{
	static const char usage[] =
		"Usage: xgather detach [OPTION...]\n"
		"Take the switches off this machine's ports, and free their tables. A daemon that is\n"
		"running ends. Jobs carry on through the kernel.\n";
	const char *name = NULL, *run_dir = NULL, *pin_root = PINS_DEFAULT_ROOT;
	const struct flag flags[] = {
		{ "switch", "NAME", "only this switch", .text = &name },
		RUN_DIR_FLAG(&run_dir),
		{ "pin", "DIR", "where the daemons pinned them (default " PINS_DEFAULT_ROOT ")",
		  .text = &pin_root },
		{},
	};
	struct outcome outcome = {};
	int pinned;

	if (flags_parse(flags, usage, argc, argv)) {
		warnx("%s", xg_error());
		return EXIT_USAGE;
	}
	if (name && strchr(name, '/'))
		errx(EXIT_USAGE, "\"%s\" is not a switch's name", name);
	if (name)
		stop_daemon(run_dir, name, &outcome);
	else
		stop_daemons(run_dir, &outcome);
	pinned = pins_remove(pin_root, name);
	/* A daemon removes its own pins. Its group may not look for any others. */
	if (pinned == -EACCES && outcome.detached)
		pinned = 0;
	if (pinned < 0 && !outcome.failed)
		warnx("%s", xg_error());
	if (pinned < 0 || outcome.failed)
		return EXIT_FAILURE;
	printf("switches detached: %d\n", outcome.detached + pinned);
	return EXIT_SUCCESS;
}
