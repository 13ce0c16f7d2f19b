// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather lookup: one rank's part in pooling a file of bags over a sharded table. */
#include <errno.h>
#include <inttypes.h>
#include <json-c/json.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "files/shard.h"
#include "files/sums.h"
#include "interrupt.h"
#include "lookup_options.h"
#include "ticker.h"
#include "xgather.h"

/* How a step ended, which decides who reports it and how the rank leaves. */
enum outcome {
	DONE,
	REFUSED, /* every rank knows the cause */
	FAILED,	 /* perhaps only this rank knows it */
};

struct lookup {
	struct lookup_options options;
	struct xg_job *job;
	struct xg_table *table;
	unsigned int rank;
	unsigned int ranks;
	struct shard shard;
	struct spool spool;
	struct sums sums;
	uint64_t bags; /* of all ranks */
	double seconds;
	struct ticker ticker;
	char error[ERROR_SIZE];
};

/* The outcome of a library call, of which refusal is the error that all ranks get together. */
static enum outcome outcome_of(struct lookup *run, int err, int refusal)
{
	if (!err)
		return DONE;
	set_error(run->error, "%s", xg_error());
	return err == refusal ? REFUSED : FAILED;
}

/* Ends a step that each rank took alone. */
static enum outcome agree(struct lookup *run, bool failed)
{
	if (interrupt_check(run->error))
		return FAILED;
	return outcome_of(run, xg_agree(run->job, failed ? run->error : NULL), -ECANCELED);
}

static enum outcome barrier(struct lookup *run)
{
	return outcome_of(run, xg_barrier(run->job), 0);
}

static int load_bags(struct lookup *run)
{
	const struct lookup_options *options = &run->options;
	uint64_t rows = run->shard.table_rows;
	struct bag_reader *reader;
	int more;

	if (options->bags)
		reader = bags_open_text(options->bags, rows, run->error);
	else
		reader = bags_open_arrays(options->indices, options->offsets,
					  !options->no_last_offset, rows, run->error);
	if (!reader)
		return -1;
	run->spool.deal = (struct deal){ options->batch, run->rank, run->ranks };
	do {
		ticker_show(&run->ticker, "Reading bags", reader->bags, 0);
		more = interrupt_check(run->error) ?: spool_fill(&run->spool, reader, run->error);
	} while (more > 0);
	run->bags = reader->bags;
	reader->close(reader);
	return more;
}

static int load_shard(struct lookup *run)
{
	int more;

	do {
		ticker_show(&run->ticker, "Reading the table", run->shard.loaded, run->shard.rows);
		more = interrupt_check(run->error) ?: shard_load_more(&run->shard, run->error);
	} while (more > 0);
	return more;
}

static int open_inputs(struct lookup *run)
{
	return output_name(&run->sums.output, run->options.out, xg_run_id(run->job), run->error) ||
	       shard_open(&run->shard, run->options.table, run->rank, run->ranks, run->error) ||
	       load_bags(run);
}

/* Ranks with different ideas of the work would leave holes in the output. */
static enum outcome compare_plans(struct lookup *run)
{
	static const char *const modes[] = { "sum", "mean", "max" };
	const struct lookup_options *options = &run->options;
	char plan[128];
	int err;

	snprintf(plan, sizeof(plan), "%" PRIu64 " bags, --batch %" PRIu64 " --mode %s%s", run->bags,
		 options->batch, modes[options->mode], options->barrier ? " --barrier" : "");
	/* What rank 0 reports reaches every rank. */
	err = xg_agree(run->job, run->rank ? NULL : plan);
	if (err != -ECANCELED)
		return outcome_of(run, err, 0);
	set_error(run->error, "ranks disagree: rank 0 has %s; rank %u has %s", xg_error(),
		  run->rank, plan);
	return agree(run, strcmp(xg_error(), plan));
}

static int open_sums(struct lookup *run)
{
	return sums_open(&run->sums, &run->spool, run->bags, run->shard.dim, run->error);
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

	return outcome_of(run, xg_table_create(run->job, &opts, &run->table), -EINVAL);
}

/* The table comes last, so that no other mistake waits for it to load. */
static enum outcome prepare(struct lookup *run, bool bad_usage)
{
	enum outcome outcome = agree(run, bad_usage || open_inputs(run));

	outcome = outcome ?: compare_plans(run);
	outcome = outcome ?: agree(run, !run->rank && open_sums(run));
	outcome = outcome ?: agree(run, (run->rank && open_sums(run)) || load_shard(run));
	return outcome ?: create_table(run);
}

static enum outcome look_up_batch(struct lookup *run)
{
	struct xg_bags bags = { .size = sizeof(bags),
				.table = run->table,
				.mode = run->options.mode };
	struct batch batch;

	if (interrupt_check(run->error) || spool_next(&run->spool, &batch, run->error))
		return FAILED;
	if (!batch.count)
		return DONE;
	bags.count = batch.count;
	bags.offsets = batch.offsets;
	bags.ids = batch.ids;
	bags.id_count = batch.offsets[batch.count];
	bags.out = sums_next(&run->sums, batch.count, run->error);
	return bags.out ? outcome_of(run, xg_lookup(run->job, &bags, 1), 0) : FAILED;
}

static enum outcome look_up_all(struct lookup *run)
{
	uint64_t rounds = deal_rounds(&run->spool.deal, run->bags);
	enum outcome outcome = barrier(run);
	double start = seconds_now();

	for (uint64_t round = 0; !outcome && round < rounds; round++) {
		ticker_show(&run->ticker, "Looking up", round, rounds);
		outcome = look_up_batch(run);
		if (!outcome && run->options.barrier && round + 1 < rounds)
			outcome = barrier(run);
	}
	outcome = outcome ?: barrier(run);
	run->seconds = seconds_now() - start;
	return outcome;
}

static enum outcome publish(struct lookup *run)
{
	enum outcome outcome = agree(run, sums_close(&run->sums, run->error));

	return outcome ?: agree(run, !run->rank && output_commit(&run->sums.output, run->error));
}

static void print_json(const struct lookup *run)
{
	struct json_object *result = json_object_new_object();

	json_object_object_add(result, "out", json_object_new_string(run->options.out));
	json_object_object_add(result, "bags", json_object_new_uint64(run->bags));
	json_object_object_add(result, "dim", json_object_new_uint64(run->shard.dim));
	json_object_object_add(result, "ranks", json_object_new_uint64(run->ranks));
	json_object_object_add(result, "batch", json_object_new_uint64(run->options.batch));
	json_object_object_add(result, "seconds", json_object_new_double(run->seconds));
	json_object_object_add(result, "bags_per_s",
			       json_object_new_double(run->bags ? run->bags / run->seconds : 0));
	puts(json_object_to_json_string_ext(result, JSON_C_TO_STRING_NOSLASHESCAPE));
	json_object_put(result);
}

static void print_result(const struct lookup *run)
{
	if (run->options.json)
		print_json(run);
	else
		printf("%s: %" PRIu64 " x %u, looked up by %u rank%s in %.3f s\n", run->options.out,
		       run->bags, run->shard.dim, run->ranks, run->ranks > 1 ? "s" : "",
		       run->seconds);
}

/* Cleans up and speaks before the job ends, since a launcher may kill every rank once one exits. */
static enum outcome leave(struct lookup *run, enum outcome outcome)
{
	ticker_clear(&run->ticker);
	sums_free(&run->sums);
	if (outcome == FAILED) {
		fprintf(stderr, "xgather lookup: rank %u: %s\n", run->rank, run->error);
		xg_abort(run->job, run->error);
		return outcome;
	}
	if (outcome == REFUSED && !run->rank)
		fprintf(stderr, "xgather lookup: %s\n", run->error);
	if (outcome == DONE && !run->rank)
		print_result(run);
	fflush(stdout);
	/* The outcome is settled: losing a peer now takes nothing from the output. */
	if (xg_leave(run->job) && outcome == DONE)
		fprintf(stderr, "xgather lookup: rank %u: warning: %s\n", run->rank, xg_error());
	return outcome;
}

static enum outcome take_part(struct lookup *run, bool bad_usage)
{
	struct xg_job_opts opts = { .size = sizeof(opts), .per_row = run->options.per_row };
	int err = xg_join(&opts, &run->job);
	enum outcome outcome;

	if (err) {
		if (err != -ECONNABORTED)
			fprintf(stderr, "xgather lookup: %s\n",
				bad_usage ? run->error : xg_error());
		return FAILED;
	}
	run->rank = xg_rank(run->job);
	run->ranks = xg_world_size(run->job);
	ticker_start(&run->ticker, !run->rank);
	interrupt_watch(&run->sums.output, 1);
	outcome = prepare(run, bad_usage) ?: look_up_all(run) ?: publish(run);
	return leave(run, outcome);
}

int cmd_lookup(int argc, char **argv)
{
	struct lookup run = {};
	/* Even a rank with bad options joins, so that the job reports them once and ends at once.
	 */
	bool bad_usage = lookup_options_parse(&run.options, argc, argv, run.error);
	enum outcome outcome = take_part(&run, bad_usage);

	spool_free(&run.spool);
	shard_free(&run.shard);
	interrupt_finish();
	if (bad_usage)
		return EXIT_USAGE;
	return outcome == DONE ? EXIT_SUCCESS : EXIT_FAILURE;
}
