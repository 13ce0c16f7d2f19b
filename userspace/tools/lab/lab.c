// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather lab: its commands, and the course of a run. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lab.h"
#include "namespaces.h"
#include "process.h"
#include "tools/commands.h"

static const char usage[] = "Usage: xgather lab run [OPTION...] -- COMMAND...\n"
			    "Runs COMMAND on each host of a fabric made of network namespaces.\n"
			    "'xgather lab run --help' lists the options. Inside a running lab:\n\n"
			    "  xgather lab link NAME down|up\n"
			    "  xgather lab switch NAME stop|kill|start|restart\n"
			    "  xgather lab exec NODE COMMAND...\n"
			    "  xgather lab cpu\n";

static bool is_program(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

/* A misspelt command gets one error, and not one from every rank. */
static void check_command(const char *name)
{
	const char *dirs = getenv("PATH") ?: "/bin:/usr/bin";
	char path[FILENAME_MAX];

	if (strchr(name, '/') && is_program(name))
		return;
	for (const char *dir = dirs; dir && !strchr(name, '/');
	     dir = strchr(dir, ':') ? strchr(dir, ':') + 1 : NULL) {
		int length = strcspn(dir, ":");

		snprintf(path, sizeof(path), "%.*s%s%s", length, dir, length ? "/" : "", name);
		if (is_program(path))
			return;
	}
	lab_complain(EXIT_NOT_FOUND, "cannot run %s: no such program", name);
	lab_exit();
}

/* The lab builds what it reads back, so it cannot differ from what daemons and hosts see. */
static void describe_fabric(struct lab *lab)
{
	FILE *file = fopen(LAB_FABRIC_FILE, "we");

	if (file)
		topology_write(&lab->options.topology, file);
	if (!file || fclose(file))
		lab_die("%s: %m", LAB_FABRIC_FILE);
	lab->fabric = fabric_load(LAB_FABRIC_FILE);
	if (!lab->fabric)
		lab_die("%s", xg_error());
	lab->routes = lab_need(routes_compute(lab->fabric));
}

/* A shell stops its script only for a child that died of the signal. */
static void die_of(int number)
{
	sigset_t none;

	namespaces_empty();
	signal(number, SIG_DFL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	raise(number);
}

static int lab_run(int argc, char **argv)
{
	static struct lab lab;
	struct json_object *report;
	int interrupt;

	options_parse(&lab.options, argc, argv);
	namespaces_start();
	check_command(lab.options.command[0]);
	if (lab.options.report)
		report_check_path(lab.options.report);
	describe_fabric(&lab);
	network_build(&lab);
	for (int i = 0; i < lab.fabric->switch_count; i++)
		daemon_launch(&lab, i);
	for (int i = 0; i < lab.fabric->switch_count; i++)
		daemon_await(&lab, i);
	if (lab.options.report)
		cpu_time_start(&lab);
	interrupt = ranks_run(&lab);
	if (interrupt)
		die_of(interrupt);
	/* What the daemons and the lab do from here on is no part of the run. */
	report = lab_need(json_object_new_object());
	cpu_time_put(&lab, report);
	daemons_stop(&lab, 0, lab.fabric->switch_count, SIGTERM);
	if (lab.options.report)
		report_write(&lab, report);
	json_object_put(report);
	lab_exit();
}

int cmd_lab(int argc, char **argv)
{
	static const struct {
		const char *name;
		int (*run)(int argc, char **argv);
	} verbs[] = {
		{ "run", lab_run },   { "link", lab_disturb }, { "switch", lab_disturb },
		{ "exec", lab_exec }, { "cpu", lab_cpu },      { "mpi-rank", lab_mpi_rank },
	};
	int status = EXIT_USAGE;

	if (argc > 1 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")))
		return fputs(usage, stdout) == EOF;
	for (size_t i = 0; argc > 1 && i < sizeof(verbs) / sizeof(*verbs); i++)
		if (!strcmp(argv[1], verbs[i].name))
			status = verbs[i].run(argc - 1, argv + 1);
	if (status == EXIT_USAGE)
		fputs(usage, stderr);
	return status;
}
