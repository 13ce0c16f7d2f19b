// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Checks of xgatherd and its counters. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "common/json/fields.h"
#include "doctor.h"

/* The drops that point to a mistake in the set-up. No command on this box mends them. */
static const struct {
	const char *counter;
	const char *cause;
} setup_drops[] = {
	{ "drop_source",
	  "came in by the wrong port; compare the cabling with 'xgather show routes'" },
	{ "drop_destination", "were for no rank of their job; give all boxes one fabric file" },
	{ "drop_job", "had the key of no job; give all boxes one fabric file" },
	{ "drop_malformed",
	  "were malformed, or above the fabric's MTU; give all boxes one fabric file" },
	{ "drop_version", "were of another protocol version; upgrade hosts and switches alike" },
	{ "drop_fragment", "were fragments; run 'xgather doctor --interface NAME' on each host" },
	{ "drop_checksum", "were corrupt; look for a port with errors in 'ip -stats link'" },
};

static void check_counters(struct findings *findings, struct json_object *stats)
{
	for (size_t i = 0; i < sizeof(setup_drops) / sizeof(*setup_drops); i++) {
		uint64_t count =
			get_number(json_object_object_get(stats, "total"), setup_drops[i].counter);

		if (count)
			report(findings, WARNING, setup_drops[i].counter, "%" PRIu64 " frames %s",
			       count, setup_drops[i].cause);
	}
	if (!get_number(stats, "counts_driver_drops"))
		report(findings, WARNING, "tracepoints",
		       "it cannot count what drivers drop; 'journalctl -u xgatherd' says why");
}

static bool module_installed(void)
{
	struct utsname system = {};
	char *path, *line = NULL;
	bool found = false;
	size_t size;
	FILE *list;

	uname(&system);
	if (asprintf(&path, "/lib/modules/%s/modules.dep", system.release) < 0)
		return false;
	list = fopen(path, "re");
	while (list && !found && getline(&line, &size, list) > 0)
		found = strstr(line, "/xgather.ko");
	if (list)
		fclose(list);
	free(line);
	free(path);
	return found;
}

/* The unit loads an installed module. One that is loaded and unused may be an older release. */
static void check_adder(struct findings *findings, struct json_object *stats)
{
	bool loaded = !access("/sys/module/xgather", F_OK), installed = module_installed();

	if (strcmp(get_text(stats, "adder"), "bpf") != 0 || (!loaded && !installed))
		return;
	report(findings, WARNING, "module", "it doesn't use xgather.ko, which is %s",
	       loaded ? "loaded" : "installed; under Secure Boot, its key must be enrolled");
	prescribe(findings, "%ssystemctl restart xgatherd",
		  loaded && installed ? "modprobe -r xgather && " : "");
}

void check_daemon(struct doctor *doctor, struct json_object *stats, const char *failure)
{
	struct findings *findings = &doctor->findings;
	const char *refusal = get_text(stats, "refusal");

	findings->subject = "xgatherd";
	if (!stats) {
		report(findings, FAILURE, "daemon", "%s", failure);
		prescribe(findings, "%s",
			  geteuid() ? "sudo xgather doctor" : "systemctl start xgatherd");
		return;
	}
	if (doctor->needs_reload) {
		report(findings, FAILURE, "daemon", "%s%sit needs a reload after the fixes above",
		       refusal, *refusal ? "; " : "");
		prescribe(findings, "xgather reload --switch %s", doctor->config->name);
	} else {
		report(findings, FINE, "daemon", "it runs switch %s", doctor->config->name);
	}
	if (doctor->config->mode != FABRIC_MODE_FULL)
		report(findings, WARNING, "mode",
		       "its mode is %s, and only full both caches and merges",
		       fabric_mode_name(doctor->config->mode));
	check_counters(findings, stats);
	check_adder(findings, stats);
}
