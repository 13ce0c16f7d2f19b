// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather show and xgather flush. The text form is the daemon's JSON, laid out by its shape. */
#include <dirent.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "control/control.h"
#include "flags.h"

#define MAX_COLUMNS 16
#define TOPICS "ports|jobs|routes|cache|reduce|stats"

struct query {
	const char *topic;
	const char *switch_name;
	const char *run_dir;
	bool json;
};

static const char *text_of(struct json_object *value)
{
	return value ? json_object_get_string(value) : "-";
}

/* Prints a row's values, or its keys. Numbers line up on the right. */
static void print_row(struct json_object *row, const int *widths, bool keys)
{
	int column = 0, gap = 0;

	json_object_object_foreach(row, key, value) {
		const char *text = keys ? key : text_of(value);
		int slack = widths[column % MAX_COLUMNS] - (int)strlen(text);
		bool number = json_object_is_type(value, json_type_int);

		printf("%*s%s", gap + (number ? slack : 0), "", text);
		gap = 2 + (number ? 0 : slack);
		column++;
	}
	putchar('\n');
}

static void print_table(struct json_object *rows)
{
	size_t count = json_object_array_length(rows);
	int widths[MAX_COLUMNS] = {};

	for (size_t i = 0; i < count; i++) {
		int column = 0;

		json_object_object_foreach(json_object_array_get_idx(rows, i), key, value) {
			int *width = &widths[column++ % MAX_COLUMNS];

			*width = MAX(*width, (int)MAX(strlen(key), strlen(text_of(value))));
		}
	}
	if (count)
		print_row(json_object_array_get_idx(rows, 0), widths, true);
	for (size_t i = 0; i < count; i++)
		print_row(json_object_array_get_idx(rows, i), widths, false);
}

static void print_fields(struct json_object *object, int indent)
{
	int width = 0;

	json_object_object_foreach(object, name, field) {
		if (!json_object_is_type(field, json_type_array))
			width = MAX(width, (int)strlen(name));
	}
	json_object_object_foreach(object, key, value) {
		if (json_object_is_type(value, json_type_array)) {
			putchar('\n');
			print_table(value);
		} else if (json_object_is_type(value, json_type_object)) {
			printf("%*s%s\n", indent, "", key);
			print_fields(value, indent + 2);
		} else {
			printf("%*s%-*s  %s\n", indent, "", width, key, text_of(value));
		}
	}
}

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
	if (query->json)
		puts(json_object_to_json_string_ext(answer, JSON_C_TO_STRING_NOSLASHESCAPE));
	else
		print_fields(answer, 0);
	json_object_put(answer);
	if (fflush(stdout) || ferror(stdout)) {
		perror("xgather: standard output");
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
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
