// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgatherd: keeps the XDP switch on a box's ports, and answers questions about it. */
#include <argp.h>
#include <err.h>
#include <grp.h>
#include <stdlib.h>
#include <sysexits.h>

#include "common/switch/pins.h"
#include "server.h"
#include "service.h"

struct options {
	struct service_options service;
	bool check;
};

enum {
	OPTION_CHECK = 256,
	OPTION_RUN_DIR,
	OPTION_PIN,
	OPTION_GROUP
};

static const struct argp_option option_table[] = {
	{ "config", 'c', "FILE", 0, "The fabric file", 0 },
	{ "switch", 's', "NAME", 0, "Which switch this box is (default: the only one)", 0 },
	{ "check", OPTION_CHECK, NULL, 0, "Check the file and exit; needs no privilege", 0 },
	{ "run-dir", OPTION_RUN_DIR, "DIR", 0,
	  "Where to put the admin socket (default: $XGATHER_RUN_DIR, or /run/xgather)", 0 },
	{ "group", OPTION_GROUP, "NAME", 0, "Let this group use the admin socket too", 0 },
	{ "pin", OPTION_PIN, "DIR", OPTION_ARG_OPTIONAL,
	  "Keep the switch working when the daemon ends (default DIR: " PINS_DEFAULT_ROOT ")", 0 },
	{},
};

static gid_t find_group(const char *name)
{
	const struct group *group = getgrnam(name);

	if (!group)
		errx(EXIT_FAILURE, "no group is named %s", name);
	return group->gr_gid;
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case 'c':
		options->service.config = value;
		return 0;
	case 's':
		options->service.switch_name = value;
		return 0;
	case OPTION_CHECK:
		options->check = true;
		return 0;
	case OPTION_RUN_DIR:
		options->service.run_dir = value;
		return 0;
	case OPTION_PIN:
		options->service.pin_root = value ?: PINS_DEFAULT_ROOT;
		return 0;
	case OPTION_GROUP:
		options->service.group = find_group(value);
		return 0;
	case ARGP_KEY_END:
		if (!options->service.config)
			argp_error(state, "--config FILE is required");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static int check(const struct service_options *options)
{
	struct fabric *fabric = fabric_load(options->config);
	int index = 0;

	if (!fabric)
		return error_from_errno();
	if (options->switch_name)
		index = fabric_choose_switch(fabric, options->config, options->switch_name);
	if (index >= 0)
		printf("%s is valid (switches: %d, hosts: %d, jobs: %d)\n", options->config,
		       fabric->switch_count, fabric->host_count, fabric->job_count);
	fabric_free(fabric);
	return index < 0 ? index : 0;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = option_table,
		.parser = parse_option,
		.doc = "Run one switch of an xgather fabric, in the foreground, until SIGTERM. SIGHUP reloads the file.",
	};
	struct options options = { .service.group = SERVER_NO_GROUP };
	int status;

	argp_program_version = "xgatherd " XG_RELEASE;
	argp_err_exit_status = 2;
	argp_parse(&argp, argc, argv, 0, NULL, &options);
	status = options.check ? check(&options.service) : service_run(&options.service);
	/* Only the lack of all ports may pass by itself, so only that makes systemd try again. */
	if (status)
		errx(status == -ENODEV ? EX_TEMPFAIL : EXIT_FAILURE, "%s", xg_error());
	return EXIT_SUCCESS;
}
