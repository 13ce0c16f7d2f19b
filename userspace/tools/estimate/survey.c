// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Finds the size of each table, and the demand that its bags make on it. */
#include <stdlib.h>

#include "command.h"
#include "common/command/pipe.h"
#include "common/files/table_file.h"
#include "common/limits.h"

#define BAGS_AT_A_TIME 1024
#define DEFAULT_DIM "64"

static int count_file(struct tally *tally, struct bag_reader *reader)
{
	struct bag_list bags = {};
	ssize_t count = words_reserve(&bags.ids, 1) ?: 1;

	while (count > 0) {
		bags.offsets.count = bags.ids.count = 0;
		count = words_push(&bags.offsets, 0) ?: reader->read(reader, BAGS_AT_A_TIME, &bags);
		for (ssize_t i = 0; i < count; i++)
			count = tally_add_bag(tally, bags.ids.at + bags.offsets.at[i],
					      bags.offsets.at[i + 1] - bags.offsets.at[i], NULL)
					?: count;
	}
	free(bags.offsets.at);
	free(bags.ids.at);
	return (int)count;
}

/* Leaves the rows 0 if only the bags can tell. */
static int read_shape(const struct question *run, size_t index, struct xg_table_opts *opts)
{
	const char *path = run->inputs.tables.texts[index], *rows = flag_list_at(&run->rows, index);
	const char *dim_text = flag_list_at(&run->dims, index) ?: DEFAULT_DIM;
	struct array_file file;
	uint64_t dim;
	int err;

	if (!path) {
		err = flags_number("dim", dim_text, 1, XG_MAX_DIM, &dim);
		opts->dim = dim;
		return err || !rows
			       ? err
			       : flags_number("rows", rows, 1, max_table_rows(dim), &opts->rows);
	}
	err = array_open(&file, path) ?: table_file_check(&file);
	opts->rows = file.shape[0];
	opts->dim = file.shape[1];
	opts->storage = table_file_storage(&file);
	array_close(&file);
	return err;
}

static struct bag_reader *open_bags(const struct table_flags *flags, size_t index, uint64_t rows)
{
	struct input inputs[BAG_INPUTS];
	struct bag_reader *reader;
	int err = 0;

	table_flags_name_bags(flags, index, inputs);
	for (int i = 0; i < BAG_INPUTS && !err; i++)
		err = is_pipe(inputs[i].path) ? pipe_receive(NULL, &inputs[i]) : 0;
	reader = err ? error_null(err) : table_flags_open_bags(flags, index, inputs, rows);
	table_flags_close_bags(inputs);
	return reader;
}

static int survey_bags(struct question *run, size_t index, struct tally *tally)
{
	struct xg_table_opts *opts = &run->estimate.opts[index];
	bool sized = opts->rows || run->inputs.tables.count;
	struct bag_reader *reader =
		open_bags(&run->inputs, index, sized ? opts->rows : max_table_rows(opts->dim));
	int err;

	if (!reader)
		return error_from_errno();
	err = count_file(tally, reader);
	if (!index)
		run->estimate.samples = reader->bags;
	err = err
		      ?: table_flags_check_samples(&run->inputs, index, reader->bags,
						   run->estimate.samples);
	reader->close(reader);
	if (!sized)
		opts->rows = tally->end;
	if (!err && !tally->ids)
		return error_set(-EINVAL, "%s: has no row ids, so there is nothing to estimate",
				 table_flags_bags_path(&run->inputs, index));
	return err;
}

static int survey_table(struct question *run, size_t index)
{
	struct xg_table_opts *opts = &run->estimate.opts[index];
	struct tally tally = {};
	int err;

	*opts = (struct xg_table_opts){ .size = sizeof(*opts), .precision = run->inputs.precision };
	err = read_shape(run, index, opts)
		      ?: table_flags_fix_layout(&run->inputs, index, &run->fixed, opts)
		      ?: survey_bags(run, index, &tally);
	if (!err)
		estimate_take_table(&run->estimate, index, &tally);
	tally_free(&tally);
	return err;
}

int survey_tables(struct question *run)
{
	int err = 0;

	run->fixed.ranks = run->topology.host_count;
	for (size_t i = 0; i < run->count && !err; i++)
		err = survey_table(run, i);
	return err;
}
