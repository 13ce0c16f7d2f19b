// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather lookup: one rank's part in pooling files of bags over sharded tables. */
#include "lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "common/command/interrupt.h"
#include "common/json/fields.h"
#include "common/json/print.h"
#include "tools/commands.h"

static enum outcome look_up_batch(struct lookup *run)
{
	for (size_t i = 0; i < run->count; i++) {
		struct xg_bags *bags = &run->lookups[i];
		struct batch batch;

		if (interrupt_check() || spool_next(&run->tables[i].spool, &batch))
			return FAILED;
		if (!batch.count)
			return DONE;
		bags->count = batch.count;
		bags->offsets = batch.offsets;
		bags->ids = batch.ids;
		bags->id_count = batch.offsets[batch.count];
		bags->out = sums_next(&run->tables[i].sums, batch.count);
		if (!bags->out)
			return FAILED;
	}
	return member_outcome(xg_lookup(run->self.job, run->lookups, run->count), 0);
}

static enum outcome look_up_all(struct lookup *run)
{
	uint64_t rounds = deal_rounds(&run->tables->spool.deal, run->samples);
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

/* No output is renamed into place until all are on disk. */
static enum outcome publish(struct lookup *run)
{
	enum outcome outcome;
	int err = 0;

	for (size_t i = 0; i < run->count && !err; i++)
		err = sums_close(&run->tables[i].sums);
	outcome = member_agree(&run->self, err);
	for (size_t i = 0; i < run->count && !outcome && !run->self.rank && !err; i++)
		err = output_commit(&run->outputs[i]);
	return outcome ?: member_agree(&run->self, err);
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
	struct json_object *result = json_object_new_object(), *tables = json_object_new_array();
	uint64_t bags = run->samples * run->count;

	put_text(result, "out", run->outputs->path);
	put_number(result, "bags", bags);
	put_number(result, "dim", run->opts->dim);
	put_number(result, "ranks", run->self.ranks);
	put_number(result, "batch", run->options.inputs.batch);
	put(result, "seconds", json_object_new_double(run->seconds));
	put(result, "bags_per_s", json_object_new_double(bags ? bags / run->seconds : 0));
	put_acceleration(put(result, "acceleration", json_object_new_object()), &run->acceleration);
	put(result, "tables", tables);
	for (size_t i = 0; i < run->count; i++) {
		struct json_object *table = add_row(tables, "out", run->outputs[i].path);

		put_number(table, "dim", run->opts[i].dim);
		put_text(table, "layout", layout_flag(run->opts[i].layout).text);
	}
	if (run->options.show_plan)
		put_text(result, "plan", xg_plan_text(run->plan));
	print_json(result);
}

static void print_as_text(const struct lookup *run)
{
	for (size_t i = 0; i < run->count; i++)
		printf("%s: %" PRIu64 " x %u%s", run->outputs[i].path, run->samples,
		       run->opts[i].dim, i + 1 < run->count ? ",\n" : ", ");
	printf("looked up by %u rank%s in %.3f s\n", run->self.ranks,
	       run->self.ranks > 1 ? "s" : "", run->seconds);
	if (run->acceleration.size)
		printf("%s: %s\n",
		       run->acceleration.accelerated ? "Accelerated" : "Not accelerated",
		       run->acceleration.reason);
}

static enum outcome take_part(struct lookup *run)
{
	enum outcome outcome;

	interrupt_watch(NULL, 0);
	outcome = lookup_prepare(run) ?: look_up_all(run) ?: ask_switches(run) ?: publish(run);
	ticker_clear(&run->self.ticker);
	lookup_discard_outputs(run);
	if (outcome == DONE && !run->self.rank)
		(run->options.json ? print_as_json : print_as_text)(run);
	member_leave(&run->self, outcome);
	return outcome;
}

int cmd_lookup(int argc, char **argv)
{
	struct lookup run = { .self.command = "lookup" };
	struct xg_job_opts opts = { .size = sizeof(opts) };
	uint64_t host_cache_bytes;
	int status;

	run.self.bad_usage = lookup_options_parse(&run.options, argc, argv);
	host_cache_bytes = run.options.inputs.host_cache_mb * MEGABYTE;
	if (run.options.inputs.host_cache_mb != NO_HOST_CACHE_MB)
		opts.host_cache_bytes = &host_cache_bytes;
	opts.per_row = run.options.per_row;
	status = member_status(&run.self, member_join(&run.self, &opts) ?: take_part(&run));
	lookup_free(&run);
	return status;
}
