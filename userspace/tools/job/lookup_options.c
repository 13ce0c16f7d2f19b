// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "lookup_options.h"

#include "common/command/flags.h"
#include "xgather.h"

#define MAX_BATCH (1 << 24)

static const char usage[] =
	"Usage: xgather lookup --table TABLE.npy --bags FILE --out SUMS.npy [OPTION...]\n"
	"Pools each bag's rows of a table. Run it on every rank of a job, or alone.\n";

static int check(const struct lookup_options *options)
{
	const char *inputs[] = { options->table, options->bags, options->indices,
				 options->offsets };

	if (!options->table || !options->out)
		return error_set(-EINVAL, "%s is required; see --help",
				 options->table ? "--out" : "--table");
	if (!options->indices != !options->offsets || !options->bags == !options->indices)
		return error_set(-EINVAL, "give either --bags, or both --indices and --offsets");
	if (options->no_last_offset && !options->offsets)
		return error_set(-EINVAL, "--no-last-offset needs --offsets");
	for (size_t i = 0; i < sizeof(inputs) / sizeof(*inputs); i++)
		if (same_file(options->out, inputs[i]))
			return error_set(-EINVAL, "%s: the output would replace the input %s",
					 options->out, inputs[i]);
	return 0;
}

int lookup_options_parse(struct lookup_options *options, int argc, char **argv)
{
	const struct flag flags[] = {
		{ "table", "TABLE.npy", "rows x dim of float16, float32 or float64",
		  .text = &options->table },
		{ "bags", "FILE", "a bag of row ids a line", .text = &options->bags },
		{ "indices", "I.npy", "or PyTorch's form: the ids of all bags",
		  .text = &options->indices },
		{ "offsets", "O.npy", "where each bag starts, then where the last ends",
		  .text = &options->offsets },
		{ "no-last-offset", NULL, "the offsets omit that end, as PyTorch's do by default",
		  .set = &options->no_last_offset },
		{ "out", "SUMS.npy", "a float32 row for each bag", .text = &options->out },
		{ "mode", "sum|mean|max", "how to pool (default sum)", .choice = &options->mode },
		{ "precision", "auto|fixed|ieee",
		  "fixed is reproducible, but rounds small cells (default auto)",
		  .choice = &options->precision },
		{ "batch", "N", "bags a rank looks up at once", .number = &options->batch, 1,
		  MAX_BATCH },
		{ "json", NULL, "print the result as JSON", .set = &options->json },
		{ "per-row", NULL, "for benchmarks: fetch every row on its own",
		  .set = &options->per_row },
		{ "barrier", NULL, "for benchmarks: wait for all ranks after each batch",
		  .set = &options->barrier },
		{},
	};

	*options = (struct lookup_options){ .batch = 128 };
	return flags_parse(flags, usage, argc, argv) ?: check(options);
}
