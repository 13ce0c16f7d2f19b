// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather lookup: one rank's part in pooling a file of bags over a sharded table. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/collective/snapshot.h"
#include "common/command/interrupt.h"
#include "common/files/shard.h"
#include "common/files/sums.h"
#include "common/json/fields.h"
#include "common/json/print.h"
#include "lookup_options.h"
#include "member.h"
#include "tools/commands.h"

struct lookup {
	struct member self;
	struct lookup_options options;
	struct xg_table *table;
	struct shard shard;
	uint64_t table_version; /* for snapshot_check() */
	struct spool spool;
	struct sums sums;
	uint64_t bags; /* of all ranks */
	double seconds;
	struct xg_acceleration acceleration; /* its size is 0 unless it is to be printed */
};

static int load_bags(struct lookup *run)
{
	const struct lookup_options *options = &run->options;
	uint64_t rows = run->shard.table_rows;
	struct bag_reader *reader;
	int more;

	if (options->bags)
		reader = bags_open_text(options->bags, rows);
	else
		reader = bags_open_arrays(options->indices, options->offsets,
					  !options->no_last_offset, rows);
	if (!reader)
		return error_from_errno();
	run->spool.deal = (struct deal){ options->batch, run->self.rank, run->self.ranks };
	do {
		ticker_show(&run->self.ticker, "Reading bags", reader->bags, 0);
		more = interrupt_check() ?: spool_fill(&run->spool, reader);
	} while (more > 0);
	run->bags = reader->bags;
	reader->close(reader);
	return more;
}

static int load_shard(struct lookup *run)
{
	int more;

	do {
		ticker_show(&run->self.ticker, "Reading the table", run->shard.loaded,
			    run->shard.rows);
		more = interrupt_check() ?: shard_load_more(&run->shard);
	} while (more > 0);
	return more ?: snapshot_check(&run->shard.file, run->table_version);
}

static int name_output(struct lookup *run)
{
	return output_name(&run->sums.output, run->options.out, xg_run_id(run->self.job));
}

/* Every rank gets the same table, even if another job is replacing its file. */
static enum outcome open_table(struct lookup *run)
{
	struct member *self = &run->self;
	int err = -EAGAIN;

	for (int attempt = 0; attempt < SNAPSHOT_ATTEMPTS && err == -EAGAIN; attempt++) {
		enum outcome outcome;

		shard_free(&run->shard);
		outcome = member_agree(
			self, shard_open(&run->shard, run->options.table, self->rank, self->ranks));
		if (outcome)
			return outcome;
		err = snapshot_take(self->job, &run->shard.file, &run->table_version);
	}
	return member_outcome(err == -EAGAIN ? -EIO : err, -EIO);
}

static enum outcome compare_plans(struct lookup *run)
{
	static const char *const modes[] = { "sum", "mean", "max" };
	const struct lookup_options *options = &run->options;
	char plan[128];

	snprintf(plan, sizeof(plan), "%" PRIu64 " bags, --batch %" PRIu64 " --mode %s%s", run->bags,
		 options->batch, modes[options->mode], options->barrier ? " --barrier" : "");
	return member_compare_plans(&run->self, plan);
}

static int open_sums(struct lookup *run)
{
	return sums_open(&run->sums, &run->spool, run->bags, run->shard.dim);
}

static enum outcome create_table(struct lookup *run)
{
	struct xg_table_opts opts = {
		.size = sizeof(opts),
		.rows = run->shard.table_rows,
		.dim = run->shard.dim,
		.precision = run->options.precision,
		.shard = run->shard.values,
	};

	return member_outcome(xg_table_create(run->self.job, &opts, &run->table), -EINVAL);
}

/* The table is read last, so that other mistakes are reported without waiting for it. */
static enum outcome prepare(struct lookup *run)
{
	enum outcome outcome = member_agree(&run->self, run->self.bad_usage || name_output(run));

	outcome = outcome ?: open_table(run);
	outcome = outcome ?: member_agree(&run->self, load_bags(run));
	outcome = outcome ?: compare_plans(run);
	outcome = outcome ?: member_agree(&run->self, !run->self.rank && open_sums(run));
	outcome = outcome
			  ?: member_agree(&run->self,
					  (run->self.rank && open_sums(run)) || load_shard(run));
	return outcome ?: create_table(run);
}

static enum outcome look_up_batch(struct lookup *run)
{
	struct xg_bags bags = { .size = sizeof(bags),
				.table = run->table,
				.mode = run->options.mode };
	struct batch batch;

	if (interrupt_check() || spool_next(&run->spool, &batch))
		return FAILED;
	if (!batch.count)
		return DONE;
	bags.count = batch.count;
	bags.offsets = batch.offsets;
	bags.ids = batch.ids;
	bags.id_count = batch.offsets[batch.count];
	bags.out = sums_next(&run->sums, batch.count);
	return bags.out ? member_outcome(xg_lookup(run->self.job, &bags, 1), 0) : FAILED;
}

static enum outcome look_up_all(struct lookup *run)
{
	uint64_t rounds = deal_rounds(&run->spool.deal, run->bags);
	enum outcome outcome = member_barrier(&run->self);
	double start = seconds_now();

	for (uint64_t round = 0; !outcome && round < rounds; round++) {
		ticker_show(&run->self.ticker, "Looking up", round, rounds);
		outcome = look_up_batch(run);
		if (!outcome && run->options.barrier && round + 1 < rounds)
			outcome = member_barrier(&run->self);
	}
	outcome = outcome ?: member_barrier(&run->self);
	run->seconds = seconds_now() - start;
	return outcome;
}

static enum outcome ask_switches(struct lookup *run)
{
	if (run->self.rank || !(run->options.json || isatty(STDOUT_FILENO)))
		return DONE;
	run->acceleration.size = sizeof(run->acceleration);
	return member_outcome(xg_get_acceleration(run->self.job, &run->acceleration), 0);
}

static enum outcome publish(struct lookup *run)
{
	enum outcome outcome = member_agree(&run->self, sums_close(&run->sums));

	return outcome
		       ?: member_agree(&run->self,
				       !run->self.rank && output_commit(&run->sums.output));
}

static void put_acceleration(struct json_object *object, const struct xg_acceleration *found)
{
	put(object, "accelerated", json_object_new_boolean(found->accelerated));
	put_text(object, "reason", found->reason);
	put_number(object, "peers", found->peers);
	put_number(object, "switched", found->switched);
	put_number(object, "cached", found->cached);
	put_number(object, "merged", found->merged);
}

static void print_as_json(const struct lookup *run)
{
	struct json_object *result = json_object_new_object();

	put_text(result, "out", run->options.out);
	put_number(result, "bags", run->bags);
	put_number(result, "dim", run->shard.dim);
	put_number(result, "ranks", run->self.ranks);
	put_number(result, "batch", run->options.batch);
	put(result, "seconds", json_object_new_double(run->seconds));
	put(result, "bags_per_s", json_object_new_double(run->bags ? run->bags / run->seconds : 0));
	put_acceleration(put(result, "acceleration", json_object_new_object()), &run->acceleration);
	print_json(result);
}

static void print_result(const struct lookup *run)
{
	if (run->options.json)
		print_as_json(run);
	else
		printf("%s: %" PRIu64 " x %u, looked up by %u rank%s in %.3f s\n", run->options.out,
		       run->bags, run->shard.dim, run->self.ranks, run->self.ranks > 1 ? "s" : "",
		       run->seconds);
	if (!run->options.json && run->acceleration.size)
		printf("%s: %s\n",
		       run->acceleration.accelerated ? "Accelerated" : "Not accelerated",
		       run->acceleration.reason);
}

static enum outcome take_part(struct lookup *run)
{
	enum outcome outcome;

	interrupt_watch(&run->sums.output, 1);
	outcome = prepare(run) ?: look_up_all(run) ?: ask_switches(run) ?: publish(run);
	ticker_clear(&run->self.ticker);
	sums_free(&run->sums);
	if (outcome == DONE && !run->self.rank)
		print_result(run);
	member_leave(&run->self, outcome);
	return outcome;
}

int cmd_lookup(int argc, char **argv)
{
	struct lookup run = { .self.command = "lookup" };
	struct xg_job_opts opts = { .size = sizeof(opts) };
	enum outcome outcome;

	run.self.bad_usage = lookup_options_parse(&run.options, argc, argv);
	opts.per_row = run.options.per_row;
	outcome = member_join(&run.self, &opts) ?: take_part(&run);
	spool_free(&run.spool);
	shard_free(&run.shard);
	return member_status(&run.self, outcome);
}
