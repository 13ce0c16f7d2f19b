// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgatherd: keeps the XDP switch on a box's ports, and answers questions about it. */
#include <argp.h>
#include <err.h>
#include <stdlib.h>

#include "server.h"
#include "switch.h"
#include "topics.h"

#define ERROR_SIZE FABRIC_ERROR_SIZE
_Static_assert(ERROR_SIZE >= CONTROL_ERROR_SIZE, "one buffer takes both kinds of error");

struct options {
	const char *config;
	const char *switch_name;
	const char *run_dir;
	bool check;
};

enum {
	OPTION_CHECK = 256,
	OPTION_RUN_DIR
};

static const struct argp_option option_table[] = {
	{ "config", 'c', "FILE", 0, "The fabric file", 0 },
	{ "switch", 's', "NAME", 0, "Which switch this box is (default: the only one)", 0 },
	{ "check", OPTION_CHECK, NULL, 0, "Check the file and exit; needs no privilege", 0 },
	{ "run-dir", OPTION_RUN_DIR, "DIR", 0,
	  "Where to put the control socket (default: $XGATHER_RUN_DIR, or /run/xgather)", 0 },
	{},
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *options = state->input;

	switch (key) {
	case 'c':
		options->config = value;
		return 0;
	case 's':
		options->switch_name = value;
		return 0;
	case OPTION_CHECK:
		options->check = true;
		return 0;
	case OPTION_RUN_DIR:
		options->run_dir = value;
		return 0;
	case ARGP_KEY_END:
		if (!options->config)
			argp_error(state, "--config FILE is required");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static int find_only_switch(const struct fabric *fabric, const char *path, char *error)
{
	int index = -1, count = 0;

	for (int i = 0; i < fabric->switch_count; i++) {
		if (fabric->switches[i].mode != FABRIC_MODE_PLAIN) {
			index = i;
			count++;
		}
	}
	if (count == 1)
		return index;
	snprintf(error, ERROR_SIZE, "%s has %d switches that run xgatherd%s", path, count,
		 count ? "; choose one with --switch" : "");
	return -1;
}

static int choose_switch(const struct fabric *fabric, const struct options *options, char *error)
{
	const char *name = options->switch_name;
	int index;

	if (!name)
		return find_only_switch(fabric, options->config, error);
	index = fabric_find_switch(fabric, name);
	if (index < 0)
		snprintf(error, ERROR_SIZE, "%s has no switch named %s", options->config, name);
	else if (fabric->switches[index].mode == FABRIC_MODE_PLAIN)
		snprintf(error, ERROR_SIZE, "switch %s has mode plain, so it runs no xgatherd",
			 name);
	else
		return index;
	return -1;
}

static int check(const struct fabric *fabric, const struct options *options, char *error)
{
	if (options->switch_name && choose_switch(fabric, options, error) < 0)
		return -1;
	printf("%s is valid (switches: %d, hosts: %d, jobs: %d)\n", options->config,
	       fabric->switch_count, fabric->host_count, fabric->job_count);
	return 0;
}

static int run(const struct fabric *fabric, const struct options *options, char *error)
{
	int index = choose_switch(fabric, options, error), status = -1;
	struct xdp_switch *sw;
	struct server *server;
	sigset_t signals;

	if (index < 0)
		return -1;
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	server = server_open(options->run_dir, fabric->switches[index].name, error);
	if (!server)
		return -1;
	/* From here on a signal waits for server_run(), so that everything is undone in order. */
	sigprocmask(SIG_BLOCK, &signals, NULL);
	sw = switch_load(fabric, index, SWITCH_LIVE, error);
	if (sw) {
		status = switch_attach(sw, error)
				 ?: server_run(server, &signals, topics_answer, sw, error);
		switch_close(sw);
	}
	server_close(server);
	return status;
}

int main(int argc, char **argv)
{
	static const struct argp argp = {
		.options = option_table,
		.parser = parse_option,
		.doc = "Run one switch of an xgather fabric, in the foreground, until SIGTERM.",
	};
	struct options options = {};
	char error[ERROR_SIZE];
	struct fabric *fabric;
	int status;

	argp_err_exit_status = 2;
	argp_parse(&argp, argc, argv, 0, NULL, &options);
	fabric = fabric_load(options.config, error);
	if (!fabric)
		errx(EXIT_FAILURE, "%s", error);
	status = options.check ? check(fabric, &options, error) : run(fabric, &options, error);
	fabric_free(fabric);
	if (status)
		errx(EXIT_FAILURE, "%s", error);
	return EXIT_SUCCESS;
}
