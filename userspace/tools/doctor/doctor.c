// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather doctor: looks a switch or a host over. It changes nothing. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/admin/client.h"
#include "common/admin/flags.h"
#include "common/json/fields.h"
#include "common/json/print.h"
#include "findings.h"
#include "tools/commands.h"

#define DEFAULT_CONFIG "/etc/xgather/fabric.ini"

struct doctor {
	const char *config;
	const char *switch_name;
	const char *interface;
	const char *run_dir;
	bool json;
	struct fabric *fabric;
	struct findings findings;
};

/* The drops that point to a mistake in the set-up. */
static const struct {
	const char *counter;
	const char *cause;
	const char *fix;
} setup_drops[] = {
	{ "drop_source", "came in by the wrong port; compare the cabling with this",
	  "xgather show routes" },
	{ "drop_destination", "were for no rank of their job; give all boxes one fabric file",
	  "xgather reload" },
	{ "drop_job", "had the key of no job; give all boxes one fabric file", "xgather reload" },
	{ "drop_malformed",
	  "were malformed, or above the fabric's MTU; give all boxes one fabric file",
	  "xgather reload" },
	{ "drop_version", "were of another protocol version; upgrade hosts and switches alike",
	  "apt install xgather libxgather0" },
	{ "drop_fragment", "were fragments; on each host, run",
	  "xgather doctor --interface ITS_INTERFACE" },
	{ "drop_checksum", "were corrupt; look for a port with errors", "ip -stats link" },
};

static void check_counters(struct findings *findings, struct json_object *stats)
{
	for (size_t i = 0; i < sizeof(setup_drops) / sizeof(*setup_drops); i++) {
		uint64_t count =
			get_number(json_object_object_get(stats, "total"), setup_drops[i].counter);

		if (!count)
			continue;
		report(findings, WARNING, setup_drops[i].counter, "%" PRIu64 " frames %s", count,
		       setup_drops[i].cause);
		prescribe(findings, "%s", setup_drops[i].fix);
	}
	if (!get_number(stats, "counts_driver_drops")) {
		report(findings, WARNING, "tracepoints",
		       "it cannot count what drivers drop; its log says why");
		prescribe(findings, "journalctl -u xgatherd");
	}
	if (!strcmp(get_text(stats, "adder"), "bpf") && !access("/sys/module/xgather", F_OK)) {
		report(findings, WARNING, "module",
		       "it doesn't use xgather.ko; restart it, with CAP_SYS_ADMIN");
		prescribe(findings, "systemctl restart xgatherd");
	}
}

static void check_daemon(struct doctor *doctor, const struct fabric_switch *config)
{
	struct findings *findings = &doctor->findings;

	struct json_object *stats = admin_query(doctor->run_dir, config->name, "stats");

	findings->subject = "xgatherd";
	if (!stats) {
		report(findings, FAILURE, "daemon", "%s", xg_error());
		prescribe(findings, "%s",
			  geteuid() ? "sudo xgather doctor" : "systemctl start xgatherd");
		return;
	}
	report(findings, FINE, "daemon", "it runs switch %s", config->name);
	if (config->mode != FABRIC_MODE_FULL) {
		char *path = shell_word(doctor->config);

		report(findings, WARNING, "mode",
		       "its mode is %s, and only full both caches and merges",
		       fabric_mode_name(config->mode));
		prescribe(findings, "editor %s && xgather reload", path);
		free(path);
	}
	check_counters(findings, stats);
	json_object_put(stats);
}

static int check_switch(struct doctor *doctor)
{
	int index = fabric_choose_switch(doctor->fabric, doctor->config, doctor->switch_name);
	const struct fabric_switch *config;
	struct json_object *ports;

	if (index < 0)
		return index;
	config = &doctor->fabric->switches[index];
	check_switch_machine(&doctor->findings);
	check_daemon(doctor, config);
	ports = admin_query(doctor->run_dir, config->name, "ports");
	for (int i = 0; i < config->port_count; i++) {
		const char *name = config->ports[i].interface;

		check_port(&doctor->findings, name, doctor->fabric->mtu,
			   find_row(ports, "ports", "interface", name));
	}
	json_object_put(ports);
	return 0;
}

static int check(struct doctor *doctor)
{
	doctor->fabric = fabric_load(doctor->config);
	if (!doctor->fabric)
		return error_from_errno();
	if (!doctor->interface)
		return check_switch(doctor);
	check_host_machine(&doctor->findings);
	check_host_interface(&doctor->findings, doctor->interface, doctor->fabric->mtu);
	return 0;
}

static int print_findings(const struct doctor *doctor)
{
	struct json_object *answer = json_object_new_object();

	if (doctor->json)
		put(answer, "findings", json_object_get(doctor->findings.rows));
	else
		findings_print(&doctor->findings);
	return print_answer(answer, doctor->json);
}

int cmd_doctor(int argc, char **argv)
{
	static const char usage[] =
		"Usage: xgather doctor [OPTION...]\n"
		"Check that this box is fit to be a switch or a host, and say how to fix it.\n";
	struct doctor doctor = { .config = getenv("XGATHER_FABRIC") ?: DEFAULT_CONFIG };
	const struct flag flags[] = {
		{ "config", "FILE", "default $XGATHER_FABRIC, or " DEFAULT_CONFIG,
		  .text = &doctor.config },
		{ "switch", "NAME", "which switch this box is (default: the only one)",
		  .text = &doctor.switch_name },
		{ "interface", "NAME", "or this box is a host, on that interface",
		  .text = &doctor.interface },
		RUN_DIR_FLAG(&doctor.run_dir),
		{ "json", NULL, "print one JSON object", .set = &doctor.json },
		{},
	};
	int status;

	doctor.findings.rows = json_object_new_array();
	status = flags_parse(flags, usage, argc, argv) ? EXIT_USAGE
						       : check(&doctor) || print_findings(&doctor);
	if (status)
		fprintf(stderr, "xgather doctor: %s\n", xg_error());
	else
		status = doctor.findings.failed;
	json_object_put(doctor.findings.rows);
	fabric_free(doctor.fabric);
	return status;
}
