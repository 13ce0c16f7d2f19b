// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather: runs the command that its first argument names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"

struct command {
	const char *name;
	int (*run)(int argc, char **argv);
	const char *summary;
};

static int cmd_help(int argc, char **argv);

static const struct command commands[] = {
	{ "lookup", cmd_lookup, "Pool bags of rows from a table sharded over the ranks" },
	{ "sort", cmd_sort, "Sort keys, and values with them, over the ranks" },
	{ "generate", cmd_generate, "Write a synthetic table and bags" },
	{ "estimate", cmd_estimate, "Predict what a switch would save on a file of bags" },
	{ "lab", cmd_lab, "Run a command on a fabric made of network namespaces" },
	{ "show", cmd_show, "Read a switch's tables and counters" },
	{ "doctor", cmd_doctor, "Check a switch or a host, and say how to fix it" },
	{ "top", cmd_top, "Watch a switch's rates, hits and merges" },
	{ "metrics", cmd_metrics, "Print or serve the counters for Prometheus" },
	{ "flush", cmd_flush, "Wipe a switch's tables" },
	{ "reload", cmd_reload, "Make a switch read its fabric file again" },
	{ "detach", cmd_detach, "Take the switches off this machine's ports" },
	{ "bench", cmd_bench, "Measure a switch with test runs or with pktgen" },
	{ "help", cmd_help, "List the commands, or describe one" },
	{ NULL, NULL, NULL },
};

static void print_usage(FILE *out)
{
	fputs("Usage: xgather COMMAND [OPTION...]\n"
	      "Sharded embedding lookups through XDP switches that cache rows and merge sums.\n\n",
	      out);
	for (const struct command *command = commands; command->name; command++)
		fprintf(out, "  %-10s %s\n", command->name, command->summary);
	fputs("\n'xgather COMMAND --help' lists a command's options, and 'xgather --version' names the release.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	for (const struct command *command = commands; command->name; command++)
		if (!strcmp(command->name, argv[0]))
			return command->run(argc, argv);
	fprintf(stderr, "xgather: '%s' is not a command; 'xgather help' lists them\n", argv[0]);
	return EXIT_USAGE;
}

static int cmd_help(int argc, char **argv)
{
	if (argc > 1 && argv[1][0] != '-')
		return dispatch(2, (char *[]){ argv[1], "--help", NULL });
	print_usage(stdout);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
		return cmd_help(argc - 1, argv + 1);
	if (!strcmp(argv[1], "--version")) {
		puts("xgather " XG_RELEASE);
		return EXIT_SUCCESS;
	}
	return dispatch(argc - 1, argv + 1);
}
