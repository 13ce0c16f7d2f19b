// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather generate: writes a seeded table and bags. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "common/command/flags.h"
#include "common/command/interrupt.h"
#include "common/command/ticker.h"
#include "common/files/npy.h"
#include "tools/commands.h"
#include "workload.h"
#include "xgather.h"

enum {
	TABLE,
	BAGS,
	INDICES,
	OFFSETS,
	FILE_KINDS
};

struct generator {
	const char *paths[FILE_KINDS];
	struct output outputs[FILE_KINDS];
	struct workload workload;
	uint64_t dim;
	struct ticker ticker;

	/* The file being written. */
	struct output *output;
	uint64_t size; /* 0 if unknown */
	uint64_t written;
	size_t buffered;
	char buffer[256 << 10];
};

static int parse_arguments(struct generator *g, int argc, char **argv)
{
	struct workload *workload = &g->workload;
	const struct flag flags[] = {
		{ "table", "TABLE.npy", "write a float32 table", .text = &g->paths[TABLE] },
		{ "bags", "FILE", "write bags as text", .text = &g->paths[BAGS] },
		{ "indices", "I.npy", "write the same bags in PyTorch's form",
		  .text = &g->paths[INDICES] },
		{ "offsets", "O.npy", "with their offsets, one more than bags",
		  .text = &g->paths[OFFSETS] },
		{ "rows", "N", "rows of the table", .number = &workload->rows, 1, 1ULL << 32 },
		{ "dim", "N", "columns of the table", .number = &g->dim, 1, XG_MAX_DIM },
		{ "count", "N", "bags", .number = &workload->bags, 0, 1ULL << 32 },
		{ "length", "N", "mean ids in a bag", .number = &workload->mean_length, 1,
		  1 << 20 },
		{ "ids", "meta|uniform", "row reuse as in Meta's traces (default), or none",
		  .choice = &workload->ids },
		{ "seed", "N", "the same seed gives the same files", .number = &workload->seed, 0,
		  UINT64_MAX },
		{},
	};
	int err;

	*workload =
		(struct workload){ .seed = 1, .rows = 100000, .bags = 32768, .mean_length = 16 };
	g->dim = 64;
	err = flags_parse(flags,
			  "Usage: xgather generate [--table TABLE.npy] [--bags FILE] [OPTION...]\n"
			  "Writes a synthetic workload for xgather lookup.\n",
			  argc, argv);
	if (err)
		return err;
	if (!g->paths[INDICES] != !g->paths[OFFSETS])
		return error_set(-EINVAL, "--indices and --offsets go together");
	if (!g->paths[TABLE] && !g->paths[BAGS] && !g->paths[INDICES])
		return error_set(-EINVAL, "nothing to write: give --table, --bags or --indices");
	for (int a = 0; a < FILE_KINDS; a++)
		for (int b = 0; b < a; b++)
			if (g->paths[a] && g->paths[b] && same_place(g->paths[a], g->paths[b]))
				return error_set(-EINVAL, "%s: named for two outputs", g->paths[a]);
	return 0;
}

static int flush(struct generator *g)
{
	int err = output_write(g->output, g->buffer, g->buffered, g->written);

	if (err)
		return err;
	g->written += g->buffered;
	g->buffered = 0;
	ticker_show(&g->ticker, g->output->path, g->written, g->size);
	return interrupt_check();
}

static inline int append(struct generator *g, const void *data, size_t size)
{
	int err = g->buffered + size > sizeof(g->buffer) ? flush(g) : 0;

	if (err)
		return err;
	memcpy(g->buffer + g->buffered, data, size);
	g->buffered += size;
	return 0;
}

static int start_file(struct generator *g, uint64_t size)
{
	g->size = size;
	g->written = 0;
	return output_create(g->output, size);
}

static int start_array(struct generator *g, const char *type, uint64_t rows, uint64_t columns)
{
	char header[NPY_HEADER_SIZE];
	int err;

	npy_format_header(header, type, rows, columns);
	err = start_file(g, sizeof(header) + rows * MAX(columns, 1) * (type[1] - '0'));
	if (err)
		return err;
	return append(g, header, sizeof(header));
}

static int write_table(struct generator *g)
{
	int err = start_array(g, "f4", g->workload.rows, g->dim);

	for (uint64_t cell = 0; !err && cell < g->workload.rows * g->dim; cell++)
		err = append(g, &(float){ workload_value(&g->workload, cell) }, sizeof(float));
	return err;
}

static int write_bags(struct generator *g)
{
	uint64_t position = 0;
	int err = start_file(g, 0);

	for (uint64_t bag = 0; !err && bag < g->workload.bags; bag++) {
		for (uint64_t left = workload_length(&g->workload, bag); !err && left--;) {
			unsigned int id = workload_id(&g->workload, position++);
			char word[16];

			err = append(g, word,
				     snprintf(word, sizeof(word), left ? "%u " : "%u\n", id));
		}
	}
	return err;
}

static int write_indices(struct generator *g)
{
	int err = start_array(g, "i8", g->workload.id_count, 0);

	for (uint64_t position = 0; !err && position < g->workload.id_count; position++)
		err = append(g, &(int64_t){ workload_id(&g->workload, position) }, sizeof(int64_t));
	return err;
}

static int write_offsets(struct generator *g)
{
	int err = start_array(g, "i8", g->workload.bags + 1, 0);
	int64_t offset = 0;

	for (uint64_t bag = 0; !err && bag <= g->workload.bags; bag++) {
		err = append(g, &offset, sizeof(offset));
		offset += workload_length(&g->workload, bag);
	}
	return err;
}

static int generate(struct generator *g)
{
	static int (*const writers[FILE_KINDS])(struct generator *) = {
		write_table,
		write_bags,
		write_indices,
		write_offsets,
	};
	uint64_t id;
	int err = 0;

	if (getrandom(&id, sizeof(id), 0) != sizeof(id))
		return error_set(-EIO, "no random number for a temporary name");
	workload_plan(&g->workload);
	for (int kind = 0; kind < FILE_KINDS; kind++) {
		g->output = &g->outputs[kind];
		if (!g->paths[kind])
			continue;
		err = output_name(g->output, g->paths[kind], id + kind) ?: writers[kind](g);
		err = err ?: flush(g) ?: output_close(g->output);
		if (err)
			return err;
	}
	for (int kind = 0; kind < FILE_KINDS && !err; kind++)
		if (g->paths[kind])
			err = output_commit(&g->outputs[kind]);
	return err;
}

int cmd_generate(int argc, char **argv)
{
	struct generator g = {};
	int status = EXIT_USAGE;

	ticker_start(&g.ticker, true);
	interrupt_watch(g.outputs, FILE_KINDS);
	if (!parse_arguments(&g, argc, argv))
		status = generate(&g) ? EXIT_FAILURE : EXIT_SUCCESS;
	ticker_clear(&g.ticker);
	if (status)
		fprintf(stderr, "xgather generate: %s\n", xg_error());
	for (int kind = 0; kind < FILE_KINDS; kind++)
		output_discard(&g.outputs[kind]);
	interrupt_finish();
	return status;
}
