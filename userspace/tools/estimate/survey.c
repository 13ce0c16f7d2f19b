// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Finds the size of each table, and the demand that its bags make on it. */
#include <math.h>
#include <stdlib.h>

#include "common/command/pipe.h"
#include "common/files/table_file.h"
#include "common/limits.h"
#include "estimate.h"

#define BAGS_AT_A_TIME 1024
#define DEFAULT_DIM "64"

/* The uses of each row, in a hash table that is at most half full. */
struct tally {
	struct tally_entry {
		uint32_t row;
		uint32_t uses; /* 0 if the entry is free; it saturates */
	} *entries;
	size_t size;
	size_t rows;
	uint64_t ids;
	uint64_t end;	       /* beyond the highest row */
	double length_squares; /* of the bags */
};

static struct tally_entry *find_entry(const struct tally *tally, uint32_t row)
{
	size_t at = xg_mix(row) & (tally->size - 1);

	while (tally->entries[at].uses && tally->entries[at].row != row)
		at = (at + 1) & (tally->size - 1);
	return &tally->entries[at];
}

static int make_room(struct tally *tally, size_t more)
{
	struct tally old = *tally;

	while (tally->size <= 2 * (tally->rows + more))
		tally->size = 2 * tally->size ?: 1;
	if (tally->size == old.size)
		return 0;
	tally->entries = calloc(tally->size, sizeof(*tally->entries));
	for (size_t i = 0; tally->entries && i < old.size; i++)
		if (old.entries[i].uses)
			*find_entry(tally, old.entries[i].row) = old.entries[i];
	free(old.entries);
	return tally->entries ? 0 : error_no_memory();
}

static int count_bags(struct tally *tally, const struct bag_list *bags)
{
	int err = make_room(tally, bags->ids.count);

	if (err)
		return err;
	for (size_t i = 0; i < bags->ids.count; i++) {
		struct tally_entry *entry = find_entry(tally, bags->ids.at[i]);

		tally->rows += !entry->uses;
		entry->row = bags->ids.at[i];
		entry->uses += entry->uses < UINT32_MAX;
		tally->end = MAX(tally->end, entry->row + UINT64_C(1));
	}
	for (size_t i = 1; i < bags->offsets.count; i++)
		tally->length_squares +=
			pow((double)(bags->offsets.at[i] - bags->offsets.at[i - 1]), 2);
	tally->ids += bags->ids.count;
	return 0;
}

static int count_file(struct tally *tally, struct bag_reader *reader)
{
	struct bag_list bags = {};
	ssize_t count = 1;

	while (count > 0) {
		bags.offsets.count = bags.ids.count = 0;
		count = words_push(&bags.offsets, 0) ?: reader->read(reader, BAGS_AT_A_TIME, &bags);
		if (count > 0)
			count = count_bags(tally, &bags) ?: count;
	}
	free(bags.offsets.at);
	free(bags.ids.at);
	return (int)count;
}

static void describe_demand(struct demand *demand, const struct tally *tally, double bags)
{
	double mean = (double)tally->ids / bags;

	*demand = (struct demand){ .bags = bags,
				   .mean_length = mean,
				   .length_variance = tally->length_squares / bags - mean * mean };
	for (size_t i = 0; i < tally->size; i++)
		if (tally->entries[i].uses)
			demand_add_row(demand, tally->entries[i].uses);
}

/* Leaves the rows 0 if only the bags can tell. */
static int read_shape(const struct estimate *run, size_t index, struct xg_table_opts *opts)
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

static int survey_bags(struct estimate *run, size_t index, struct tally *tally)
{
	struct xg_table_opts *opts = &run->opts[index];
	bool sized = opts->rows || run->inputs.tables.count;
	struct bag_reader *reader =
		open_bags(&run->inputs, index, sized ? opts->rows : max_table_rows(opts->dim));
	int err;

	if (!reader)
		return error_from_errno();
	err = count_file(tally, reader);
	if (!index)
		run->samples = reader->bags;
	err = err ?: table_flags_check_samples(&run->inputs, index, reader->bags, run->samples);
	reader->close(reader);
	if (!sized)
		opts->rows = tally->end;
	if (!err && !tally->ids)
		return error_set(-EINVAL, "%s: has no row ids, so there is nothing to estimate",
				 table_flags_bags_path(&run->inputs, index));
	return err;
}

static int survey_table(struct estimate *run, size_t index)
{
	struct xg_table_opts *opts = &run->opts[index];
	struct tally tally = {};
	int err;

	*opts = (struct xg_table_opts){ .size = sizeof(*opts), .precision = run->inputs.precision };
	err = read_shape(run, index, opts)
		      ?: table_flags_fix_layout(&run->inputs, index, &run->fixed, opts)
		      ?: survey_bags(run, index, &tally);
	if (!err) {
		opts->bag_length = (float)((double)tally.ids / (double)run->samples);
		table_model_assume(&run->tables[index], opts, 0);
		describe_demand(&run->tables[index].demand, &tally, (double)run->samples);
		run->ids += tally.ids;
	}
	free(tally.entries);
	return err;
}

int survey_tables(struct estimate *run)
{
	int err = 0;

	run->opts = calloc(run->count, sizeof(*run->opts));
	run->tables = calloc(run->count, sizeof(*run->tables));
	if (!run->opts || !run->tables)
		return error_no_memory();
	run->fixed.ranks = run->topology.host_count;
	for (size_t i = 0; i < run->count && !err; i++)
		err = survey_table(run, i);
	return err;
}
