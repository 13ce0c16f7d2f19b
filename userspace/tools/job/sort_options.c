// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "sort_options.h"

#include "common/command/flags.h"
#include "common/files/output.h"

static const char usage[] =
	"Usage: xgather sort --in KEYS.npy --out SORTED.npy [OPTION...]\n"
	"Sorts keys, and values with them, stably. Run it on every rank of a job, or alone.\n";

static int check(const struct sort_options *options)
{
	if (!options->in[KEYS] || !options->out[KEYS])
		return error_set(-EINVAL, "%s is required; see --help",
				 options->in[KEYS] ? "--out" : "--in");
	if (!options->in[VALUES] != !options->out[VALUES])
		return error_set(-EINVAL, "give both --values and --values-out, or neither");
	if (options->out[VALUES] && same_place(options->out[KEYS], options->out[VALUES]))
		return error_set(-EINVAL, "%s: --out and --values-out are the same file",
				 options->out[KEYS]);
	for (int out = 0; out < ARRAYS; out++)
		for (int in = 0; in < ARRAYS; in++)
			if (same_file(options->out[out], options->in[in]))
				return error_set(-EINVAL,
						 "%s: the output would replace the input %s",
						 options->out[out], options->in[in]);
	return 0;
}

int sort_options_parse(struct sort_options *options, int argc, char **argv)
{
	const struct flag flags[] = {
		{ "in", "KEYS.npy", "a vector of 32- or 64-bit integers or floats",
		  .text = &options->in[KEYS] },
		{ "out", "SORTED.npy", "the keys in order", .text = &options->out[KEYS] },
		{ "values", "V.npy", "a number, or a row of numbers, for each key",
		  .text = &options->in[VALUES] },
		{ "values-out", "V2.npy", "the values in their keys' order",
		  .text = &options->out[VALUES] },
		{ "key-bits", "N", "refuse keys outside 0 to 2^N - 1", .number = &options->key_bits,
		  1, 64 },
		{ "json", NULL, "print the result as JSON", .set = &options->json },
		{},
	};

	*options = (struct sort_options){};
	return flags_parse(flags, usage, argc, argv) ?: check(options);
}
