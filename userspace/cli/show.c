// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather show and xgather flush. */
#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "control/control.h"
#include "flags.h"
#include "print.h"

#define TOPICS "ports|jobs|routes|cache|reduce|stats"

struct query {
	const char *topic;
	const char *switch_name;
	const char *run_dir;
	bool json;
};

static int is_socket_name(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');

	return suffix && !strcmp(suffix, CONTROL_SUFFIX);
}

static void explain_choice(const char *dir, struct dirent **entries, int count)
{
	if (count < 0 && errno != ENOENT) {
		fprintf(stderr, "xgather: %s: %s\n", dir, strerror(errno));
	} else if (count <= 0) {
		fprintf(stderr, "xgather: no xgatherd is running: %s has no socket\n", dir);
	} else {
		fputs("xgather: choose a switch with --switch:", stderr);
		for (int i = 0; i < count; i++)
			fprintf(stderr, " %s", entries[i]->d_name);
		fputc('\n', stderr);
	}
}

/* Returns the name of the only switch that has a socket, to be freed, or says why it cannot. */
static char *find_only_switch(const char *dir)
{
	struct dirent **entries = NULL;
	int count = scandir(dir, &entries, is_socket_name, versionsort);
	char *name = NULL;

	for (int i = 0; i < count; i++)
		entries[i]->d_name[strlen(entries[i]->d_name) - strlen(CONTROL_SUFFIX)] = '\0';
	if (count == 1)
		name = strdup(entries[0]->d_name);
	else
		explain_choice(dir, entries, count);
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
	return name;
}

static int run_query(const struct query *query)
{
	char *name = query->switch_name ? strdup(query->switch_name)
					: find_only_switch(control_run_dir(query->run_dir));
	char error[CONTROL_ERROR_SIZE];
	struct json_object *answer;

	if (!name)
		return EXIT_FAILURE;
	answer = control_query(query->run_dir, name, query->topic, error, sizeof(error));
	free(name);
	if (!answer) {
		fprintf(stderr, "xgather: %s\n", error);
		return EXIT_FAILURE;
	}
	return print_answer(answer, query->json) ? EXIT_FAILURE : EXIT_SUCCESS;
}

static bool is_topic(const char *word)
{
	char topics[] = TOPICS, *rest = topics;

	while (rest)
		if (!strcmp(strsep(&rest, "|"), word))
			return true;
	return false;
}

static int parse_flags(struct query *query, const char *usage, int argc, char **argv)
{
	const struct flag flags[] = {
		{ "switch", "NAME", "the switch to ask (default: the only one running)",
		  .text = &query->switch_name },
		{ "run-dir", "DIR",
		  "the sockets' directory (default $XGATHER_RUN_DIR, or /run/xgather)",
		  .text = &query->run_dir },
		{ "json", NULL, "print one JSON object", .set = &query->json },
		{},
	};
	char error[ERROR_SIZE];

	if (!flags_parse(flags, usage, argc, argv, error))
		return 0;
	fprintf(stderr, "xgather: %s\n", error);
	return -1;
}

int cmd_show(int argc, char **argv)
{
	static const char usage[] = "Usage: xgather show " TOPICS " [OPTION...]\n"
				    "Read the tables and counters of a switch on this machine.\n";
	int words = argc > 1 && argv[1][0] != '-';
	struct query query = { .topic = words ? argv[1] : "" };

	if (parse_flags(&query, usage, argc - words, argv + words))
		return EXIT_USAGE;
	if (!is_topic(query.topic)) {
		fputs("xgather: show takes one of " TOPICS "\n", stderr);
		return EXIT_USAGE;
	}
	return run_query(&query);
}

int cmd_flush(int argc, char **argv)
{
	static const char usage[] =
		"Usage: xgather flush [OPTION...]\n"
		"Make a switch forget its cached rows and open sums. Running jobs recover.\n";
	struct query query = { .topic = "flush" };

	return parse_flags(&query, usage, argc, argv) ? EXIT_USAGE : run_query(&query);
}
