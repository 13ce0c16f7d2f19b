// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather show, flush and reload. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/admin/client.h"
#include "common/admin/flags.h"
#include "common/admin/switches.h"
#include "common/json/fields.h"
#include "common/json/print.h"
#include "common/limits.h"
#include "tools/commands.h"
#include "xgather.h"

#define TOPICS "ports|jobs|routes|cache|hot|reduce|stats"

struct query {
	const char *topic;
	const char *switch_name;
	const char *run_dir;
	uint64_t dim;
	bool json;
	bool show;
};

/* A switch sees segments of 64 columns, and never learns how many make a row. */
static void add_row_numbers(struct json_object *answer, uint64_t dim)
{
	struct json_object *row;

	for (size_t i = 0; dim && (row = get_row(answer, "hot", i)); i++)
		put_number(row, "row", get_number(row, "segment") / row_segments(dim));
}

static int ask_and_print(const struct query *query)
{
	char *name = switches_choose(query->run_dir, query->switch_name);
	struct json_object *answer = name ? admin_query(query->run_dir, name, query->topic) : NULL;
	int err = error_from_errno();

	free(name);
	if (!answer)
		return err;
	add_row_numbers(answer, query->dim);
	return print_answer(answer, query->json);
}

static int run_query(const struct query *query)
{
	if (!ask_and_print(query))
		return EXIT_SUCCESS;
	fprintf(stderr, "xgather: %s\n", xg_error());
	return EXIT_FAILURE;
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
		SWITCH_FLAG(&query->switch_name),
		RUN_DIR_FLAG(&query->run_dir),
		{ "json", NULL, "print one JSON object", .set = &query->json },
		{ query->show ? "dim" : NULL, "N",
		  "with hot: the tables' columns, to work out rows", .number = &query->dim, 1,
		  XG_MAX_DIM },
		{},
	};
	int err = flags_parse(flags, usage, argc, argv);

	if (err)
		fprintf(stderr, "xgather: %s\n", xg_error());
	return err;
}

int cmd_show(int argc, char **argv)
{
	static const char usage[] = "Usage: xgather show " TOPICS " [OPTION...]\n"
				    "Read the tables and counters of a switch on this machine.\n";
	int words = argc > 1 && argv[1][0] != '-';
	struct query query = { .topic = words ? argv[1] : "", .show = true };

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

int cmd_reload(int argc, char **argv)
{
	static const char usage[] =
		"Usage: xgather reload [OPTION...]\n"
		"Make a switch read its fabric file again, and wait for the outcome.\n";
	struct query query = { .topic = "reload" };

	return parse_flags(&query, usage, argc, argv) ? EXIT_USAGE : run_query(&query);
}
