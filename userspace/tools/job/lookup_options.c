// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "lookup_options.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/files/array.h"

static const char usage[] =
	"Usage: xgather lookup --table TABLE.npy --bags FILE --out SUMS.npy [OPTION...]\n"
	"Pools each bag's rows of a table. Run it on every rank of a job, or alone.\n"
	"For several tables, repeat --table, --bags and --out.\n";

static int check_inputs_survive(const struct flag_list *inputs, const struct flag_list *outs,
				const struct stat *existing)
{
	for (size_t i = 0; i < inputs->count; i++) {
		char file[PATH_MAX];
		struct stat input;

		array_split_path(inputs->texts[i], file);
		if (strcmp(file, "-") ? stat(file, &input) : fstat(STDIN_FILENO, &input))
			continue;
		for (size_t j = 0; j < outs->count; j++)
			if (existing[j].st_ino == input.st_ino &&
			    existing[j].st_dev == input.st_dev)
				return error_set(-EINVAL,
						 "%s: the output would replace the input %s",
						 outs->texts[j], inputs->texts[i]);
	}
	return 0;
}

static int check_outs(const struct lookup_options *options)
{
	const struct table_flags *inputs = &options->inputs;
	const struct flag_list *outs = &options->outs;
	struct stat existing[outs->count];

	for (size_t i = 0; i < outs->count; i++)
		if (stat(outs->texts[i], &existing[i]))
			existing[i] = (struct stat){};
	return check_inputs_survive(&inputs->tables, outs, existing)
		       ?: check_inputs_survive(&inputs->bags, outs, existing)
		       ?: check_inputs_survive(&inputs->indices, outs, existing)
		       ?: check_inputs_survive(&inputs->offsets, outs, existing);
}

static int check(const struct lookup_options *options)
{
	size_t count = options->inputs.tables.count;

	if (!count || !options->outs.count)
		return error_set(-EINVAL, "%s is required; see --help",
				 count ? "--out" : "--table");
	return table_flags_check(&options->inputs, count)
		       ?: table_flags_check_count("out", &options->outs, count, false)
		       ?: check_outs(options);
}

int lookup_options_parse(struct lookup_options *options, int argc, char **argv)
{
	const struct flag flags[] = {
		TABLE_FLAGS(&options->inputs),
		{ "out", "SUMS.npy", "a float32 row for each bag", .list = &options->outs },
		{ "mode", "sum|mean|max", "how to pool (default sum)", .choice = &options->mode },
		{ "show-plan", NULL, "print where each table lives", .set = &options->show_plan },
		{ "json", NULL, "print the result as JSON", .set = &options->json },
		{ "per-row", NULL, "for benchmarks: fetch every row on its own",
		  .set = &options->per_row },
		{ "barrier", NULL, "for benchmarks: wait for all ranks after each batch",
		  .set = &options->barrier },
		{},
	};

	*options = (struct lookup_options){ .inputs = TABLE_FLAGS_DEFAULTS };
	return flags_parse(flags, usage, argc, argv) ?: check(options);
}
