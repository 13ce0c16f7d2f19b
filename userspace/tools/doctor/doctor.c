// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather doctor: looks a switch or a host over. It changes nothing. */
#include "doctor.h"

#include <stdlib.h>
#include <string.h>

#include "common/admin/client.h"
#include "common/admin/flags.h"
#include "common/json/fields.h"
#include "common/json/print.h"
#include "tools/commands.h"

#define DEFAULT_CONFIG "/etc/xgather/fabric.ini"

static int check_switch(struct doctor *doctor)
{
	int index = fabric_choose_switch(doctor->fabric, doctor->path, doctor->switch_name);
	struct port ports[XG_MAX_PORTS] = {};
	struct json_object *stats, *rows;
	const char *failure;

	if (index < 0)
		return index;
	doctor->config = &doctor->fabric->switches[index];
	doctor->ports = ports;
	stats = admin_query(doctor->run_dir, doctor->config->name, "stats");
	failure = strdupa(xg_error());
	rows = stats ? admin_query(doctor->run_dir, doctor->config->name, "ports") : NULL;
	for (int i = 0; i < doctor->config->port_count; i++) {
		ports[i].config = &doctor->config->ports[i];
		ports[i].status = find_row(rows, "ports", "interface", ports[i].config->interface);
		ports[i].attached = get_number(ports[i].status, "attached");
	}
	check_switch_machine(&doctor->findings);
	check_ports(doctor);
	check_daemon(doctor, stats, failure);
	json_object_put(rows);
	json_object_put(stats);
	doctor->ports = NULL;
	return 0;
}

static int check(struct doctor *doctor)
{
	doctor->fabric = fabric_load(doctor->path);
	if (!doctor->fabric)
		return error_from_errno();
	if (!doctor->interface)
		return check_switch(doctor);
	check_host_machine(&doctor->findings);
	check_host_interface(doctor);
	check_paths(doctor);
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
	struct doctor doctor = { .path = getenv("XGATHER_FABRIC") ?: DEFAULT_CONFIG };
	const struct flag flags[] = {
		{ "config", "FILE", "default $XGATHER_FABRIC, or " DEFAULT_CONFIG,
		  .text = &doctor.path },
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
