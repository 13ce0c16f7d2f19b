// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* All that xgather lookup does before its clock starts. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/collective/shards.h"
#include "common/collective/snapshot.h"
#include "common/command/interrupt.h"
#include "common/command/pipe.h"
#include "common/files/table_file.h"
#include "lookup.h"

#define HUGE_PAGE (2 << 20)

/* Each table keeps up to four files open. */
static void allow_many_files(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int name_outputs(struct lookup *run)
{
	size_t count = run->options.outs.count;
	int err = 0;

	run->tables = calloc(count, sizeof(*run->tables));
	run->opts = calloc(count, sizeof(*run->opts));
	run->outputs = calloc(count, sizeof(*run->outputs));
	run->lookups = calloc(count, sizeof(*run->lookups));
	if (!run->tables || !run->opts || !run->outputs || !run->lookups)
		return error_no_memory();
	run->count = count;
	interrupt_watch(run->outputs, count);
	allow_many_files();
	for (size_t i = 0; i < count && !err; i++) {
		run->tables[i].sums.output = &run->outputs[i];
		err = output_name(&run->outputs[i], run->options.outs.texts[i],
				  xg_run_id(run->self.job) + i);
	}
	return err;
}

/* Every rank gets the same table, even if another job is replacing its file. */
static enum outcome open_table(struct lookup *run, size_t index)
{
	const char *path = run->options.inputs.tables.texts[index];
	struct lookup_table *table = &run->tables[index];
	int err = -EAGAIN;

	for (int attempt = 0; attempt < SNAPSHOT_ATTEMPTS && err == -EAGAIN; attempt++) {
		enum outcome outcome;

		array_close(&table->file);
		outcome = member_agree(&run->self, array_open(&table->file, path)
							   ?: table_file_check(&table->file));
		if (outcome)
			return outcome;
		err = snapshot_take(run->self.job, &table->file, &table->version);
	}
	return member_outcome(err == -EAGAIN ? -EIO : err, -EIO);
}

/* Most runs have no pipe, and one exchange shows that for all the tables. */
static enum outcome receive_pipes(struct lookup *run)
{
	int32_t piped[FLAG_MOST_REPEATS][BAG_INPUTS];
	int err;

	for (size_t i = 0; i < run->count; i++) {
		table_flags_name_bags(&run->options.inputs, i, run->tables[i].bag_inputs);
		for (int j = 0; j < BAG_INPUTS; j++)
			piped[i][j] = is_pipe(run->tables[i].bag_inputs[j].path);
	}
	err = xg_broadcast(run->self.job, piped, run->count * sizeof(*piped), 0);
	for (size_t i = 0; i < run->count; i++)
		for (int j = 0; j < BAG_INPUTS && !err; j++)
			if (piped[i][j])
				err = pipe_receive(run->self.job, &run->tables[i].bag_inputs[j]);
	return member_outcome(err, -ECANCELED);
}

static int load_bags(struct lookup *run, size_t index)
{
	const struct table_flags *inputs = &run->options.inputs;
	struct lookup_table *table = &run->tables[index];
	struct bag_reader *reader =
		table_flags_open_bags(inputs, index, table->bag_inputs, table->file.shape[0]);
	int more;

	if (!reader)
		return error_from_errno();
	table->spool.deal =
		(struct deal){ inputs->batch, run->self.rank, run->self.ranks, run->count };
	do {
		ticker_show(&run->self.ticker, "Reading bags", reader->bags, 0);
		more = interrupt_check() ?: spool_fill(&table->spool, reader);
	} while (more > 0);
	if (!index)
		run->samples = reader->bags;
	more = more ?: table_flags_check_samples(inputs, index, reader->bags, run->samples);
	reader->close(reader);
	table_flags_close_bags(table->bag_inputs);
	return more;
}

static int open_sums(struct lookup *run, size_t index)
{
	struct lookup_table *table = &run->tables[index];
	const struct output *output = &run->outputs[index];
	int err = sums_open(&table->sums, &table->spool, run->samples, table->file.shape[1]);

	for (const struct output *other = run->outputs; !err && !run->self.rank && other < output;
	     other++)
		if (output_same_target(other, output))
			return error_set(-EINVAL, "%s: each table needs an output of its own",
					 output->path);
	return err;
}

static int for_each_table(struct lookup *run, int (*step)(struct lookup *run, size_t index))
{
	int err = 0;

	for (size_t i = 0; i < run->count && !err; i++)
		err = step(run, i);
	return err;
}

static enum outcome compare_table_counts(struct lookup *run)
{
	char work[32];

	snprintf(work, sizeof(work), "%zu table%s", run->count, run->count == 1 ? "" : "s");
	return member_compare_plans(&run->self, work);
}

static enum outcome compare_work(struct lookup *run)
{
	static const char *const modes[] = { "sum", "mean", "max" };
	const struct lookup_options *options = &run->options;
	char work[128];

	snprintf(work, sizeof(work), "%" PRIu64 " bags, --batch %" PRIu64 " --mode %s%s",
		 run->samples, options->inputs.batch, modes[options->mode],
		 options->barrier ? " --barrier" : "");
	return member_compare_plans(&run->self, work);
}

static int describe_table(struct lookup *run, size_t index)
{
	const struct array_file *file = &run->tables[index].file;

	run->opts[index] = (struct xg_table_opts){
		.size = sizeof(*run->opts),
		.rows = file->shape[0],
		.dim = file->shape[1],
		.precision = run->options.inputs.precision,
		.storage = table_file_storage(file),
	};
	return table_flags_fix_layout(&run->options.inputs, index, &run->fixed, &run->opts[index]);
}

static enum outcome measure_bags(struct lookup *run)
{
	uint64_t ids[FLAG_MOST_REPEATS];
	int err;

	for (size_t i = 0; i < run->count; i++)
		ids[i] = run->tables[i].spool.own_ids;
	err = xg_allreduce(run->self.job, ids, ids, run->count, XG_INT64);
	for (size_t i = 0; i < run->count && run->samples; i++)
		run->opts[i].bag_length = (float)((double)MAX(ids[i], 1) / (double)run->samples);
	return member_outcome(err, 0);
}

static enum outcome plan_tables(struct lookup *run)
{
	struct xg_plan_opts opts = { .size = sizeof(opts),
				     .batch = run->options.inputs.batch,
				     .samples = run->samples };
	int err = xg_plan(run->self.job, run->opts, run->count, &opts, &run->plan);

	if (err)
		return member_outcome(err, -EINVAL);
	for (size_t i = 0; i < run->count; i++)
		run->opts[i].layout = xg_plan_layout(run->plan, i);
	if (run->options.show_plan && !run->options.json && !run->self.rank) {
		ticker_clear(&run->self.ticker);
		fputs(xg_plan_text(run->plan), stdout);
		fflush(stdout);
	}
	return DONE;
}

/* Huge pages halve the time to load a large shard, and spare the TLB when it is served. */
static void *allocate_cells(size_t size)
{
	void *cells;

	if (posix_memalign(&cells, size < HUGE_PAGE ? (size_t)getpagesize() : HUGE_PAGE,
			   MAX(size, 1)))
		return NULL;
	madvise(cells, size - size % HUGE_PAGE, MADV_HUGEPAGE);
	return cells;
}

static int allocate_shard(struct lookup *run, size_t index, struct xg_shard *shards)
{
	struct xg_table_opts *opts = &run->opts[index];
	size_t size;

	for (unsigned int rank = 0; rank < run->self.ranks; rank++) {
		int err;

		shards[rank].size = sizeof(*shards);
		err = xg_table_shard(run->self.job, opts, (int)rank, &shards[rank]);
		if (err)
			return err;
	}
	size = shards[run->self.rank].rows * shards[run->self.rank].row_bytes;
	opts->shard = allocate_cells(size);
	if (opts->shard)
		return 0;
	return error_set(-ENOMEM, "%s: out of memory for a shard of %zu MB; use more ranks",
			 run->tables[index].file.path, size >> 20);
}

struct progress {
	struct ticker *ticker;
	uint64_t rows;
};

static int show_progress(void *context, uint64_t rows)
{
	const struct progress *progress = context;

	ticker_show(progress->ticker, "Reading the table", rows, progress->rows);
	return interrupt_check();
}

static enum outcome load_table(struct lookup *run, size_t index)
{
	struct lookup_table *table = &run->tables[index];
	struct xg_table_opts *opts = &run->opts[index];
	struct progress progress = { &run->self.ticker, opts->rows };
	struct xg_shard shards[XG_MAX_RANKS];
	enum outcome outcome = member_agree(&run->self, allocate_shard(run, index, shards));
	const struct shards_load load = { .job = run->self.job,
					  .file = &table->file,
					  .shards = shards,
					  .cells = opts->shard,
					  .halves = opts->storage != XG_STORAGE_FLOAT32,
					  .progress = show_progress,
					  .context = &progress };

	outcome = outcome ?: member_outcome(shards_load(&load), -ECANCELED);
	outcome = outcome ?: member_agree(&run->self, snapshot_check(&table->file, table->version));
	array_close(&table->file);
	run->lookups[index] =
		(struct xg_bags){ .size = sizeof(*run->lookups), .mode = run->options.mode };
	return outcome
		       ?: member_outcome(
				  xg_table_create(run->self.job, opts, &run->lookups[index].table),
				  -EINVAL);
}

/* The tables are read last, so that other mistakes are reported without waiting for them. */
enum outcome lookup_prepare(struct lookup *run)
{
	struct member *self = &run->self;
	enum outcome outcome = member_agree(self, self->bad_usage || name_outputs(run));

	run->fixed.ranks = self->ranks;
	outcome = outcome ?: compare_table_counts(run);
	for (size_t i = 0; i < run->count && !outcome; i++)
		outcome = open_table(run, i);
	outcome = outcome ?: receive_pipes(run);
	outcome = outcome
			  ?: member_agree(self, for_each_table(run, describe_table)
							?: for_each_table(run, load_bags));
	outcome = outcome ?: compare_work(run);
	outcome = outcome ?: member_agree(self, !self->rank && for_each_table(run, open_sums));
	outcome = outcome ?: member_agree(self, self->rank && for_each_table(run, open_sums));
	outcome = outcome ?: measure_bags(run) ?: plan_tables(run);
	for (size_t i = 0; i < run->count && !outcome; i++)
		outcome = load_table(run, i);
	return outcome;
}

void lookup_discard_outputs(struct lookup *run)
{
	for (size_t i = 0; i < run->count; i++)
		output_discard(&run->outputs[i]);
}

void lookup_free(struct lookup *run)
{
	for (size_t i = 0; i < run->count; i++) {
		array_close(&run->tables[i].file);
		table_flags_close_bags(run->tables[i].bag_inputs);
		spool_free(&run->tables[i].spool);
		sums_free(&run->tables[i].sums);
		free(run->opts[i].shard);
	}
	xg_plan_free(run->plan);
	free(run->tables);
	free(run->opts);
	free(run->outputs);
	free(run->lookups);
}
