// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather sort: one rank's part in sorting a file of keys, and perhaps one of values. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "common/command/interrupt.h"
#include "common/files/slice.h"
#include "common/json/fields.h"
#include "common/json/print.h"
#include "member.h"
#include "sort_options.h"
#include "tools/commands.h"
#include "xgather_sort.h"

struct sort_run {
	struct member self;
	struct sort_options options;
	unsigned int arrays;
	struct slice slices[ARRAYS];
	struct output outputs[ARRAYS];
	enum xg_key_type key_type;
	uint64_t keys; /* of all ranks */
	double seconds;
	uint64_t peak_bytes; /* of the rank that used most */
};

typedef int array_step(struct sort_run *run, unsigned int array);

/* Returns whether the step failed for the keys or the values. */
static bool each_array(struct sort_run *run, array_step *step)
{
	for (unsigned int array = 0; array < run->arrays; array++)
		if (step(run, array))
			return true;
	return false;
}

static int open_files(struct sort_run *run, unsigned int array)
{
	struct member *self = &run->self;

	return output_name(&run->outputs[array], run->options.out[array],
			   xg_run_id(self->job) + array)
		       ?: slice_open(&run->slices[array], run->options.in[array], self->rank,
				     self->ranks);
}

static int check_keys(struct sort_run *run)
{
	static const char *const types[] = {
		[XG_KEY_UINT32] = "u4", [XG_KEY_INT32] = "i4", [XG_KEY_FLOAT32] = "f4",
		[XG_KEY_UINT64] = "u8", [XG_KEY_INT64] = "i8", [XG_KEY_FLOAT64] = "f8",
	};
	const struct slice *keys = &run->slices[KEYS];

	run->keys = keys->npy.shape[0];
	if (keys->npy.dims != 1)
		return error_set(-EINVAL, "%s: has 2 dimensions, but keys are a vector",
				 keys->npy.path);
	if (keys->rows > XG_SORT_MAX_COUNT)
		return error_set(-EINVAL, "%s: %zu keys a rank; the limit is %u", keys->npy.path,
				 keys->rows, XG_SORT_MAX_COUNT);
	for (; run->key_type < sizeof(types) / sizeof(*types); run->key_type++)
		if (!strcmp(keys->type, types[run->key_type]))
			return 0;
	return error_set(-EINVAL, "%s: dtype '%s' is not a 32- or 64-bit integer or float",
			 keys->npy.path, keys->type);
}

static int check_values(struct sort_run *run)
{
	const struct slice *values = &run->slices[VALUES];

	if (run->arrays > VALUES && values->npy.shape[0] != run->keys)
		return error_set(-EINVAL, "%s: has %" PRIu64 " values, but %s has %" PRIu64 " keys",
				 values->npy.path, values->npy.shape[0], run->options.in[KEYS],
				 run->keys);
	if (values->row_bytes > XG_SORT_MAX_VALUE_BYTES)
		return error_set(-EINVAL, "%s: rows of %zu bytes; the limit is %u",
				 values->npy.path, values->row_bytes, XG_SORT_MAX_VALUE_BYTES);
	return 0;
}

static enum outcome compare_plans(struct sort_run *run)
{
	char plan[128];

	snprintf(plan, sizeof(plan), "%" PRIu64 " keys of dtype '%s' and values of %zu bytes",
		 run->keys, run->slices[KEYS].type, run->slices[VALUES].row_bytes);
	return member_compare_plans(&run->self, plan);
}

static int create_output(struct sort_run *run, unsigned int array)
{
	return slice_create_output(&run->slices[array], &run->outputs[array]);
}

static int attach_output(struct sort_run *run, unsigned int array)
{
	return output_attach(&run->outputs[array]);
}

static int load(struct sort_run *run, unsigned int array)
{
	struct slice *slice = &run->slices[array];
	int more;

	do {
		ticker_show(&run->self.ticker, array == KEYS ? "Reading keys" : "Reading values",
			    slice->loaded, slice->rows);
		more = interrupt_check() ?: slice_load_more(slice);
	} while (more > 0);
	return more;
}

static enum outcome prepare(struct sort_run *run)
{
	struct member *self = &run->self;
	enum outcome outcome = member_agree(self, self->bad_usage || each_array(run, open_files) ||
							  check_keys(run) || check_values(run));

	outcome = outcome ?: compare_plans(run);
	outcome = outcome ?: member_agree(self, !self->rank && each_array(run, create_output));
	return outcome
		       ?: member_agree(self, (self->rank && each_array(run, attach_output)) ||
						     each_array(run, load));
}

static enum outcome sort(struct sort_run *run)
{
	struct xg_sort_opts opts = {
		.size = sizeof(opts),
		.key_type = run->key_type,
		.key_bits = run->options.key_bits,
		.count = run->slices[KEYS].rows,
		.keys = run->slices[KEYS].data,
		.values = run->slices[VALUES].data,
		.value_bytes = run->slices[VALUES].row_bytes,
	};
	double start = seconds_now();
	int err = xg_sort(run->self.job, &opts) ?: xg_barrier(run->self.job);

	run->seconds = seconds_now() - start;
	if (err != -EINVAL && err != -ERANGE)
		return member_outcome(err, -ENOMEM);
	error_describe("%s: %s", run->options.in[KEYS], xg_error());
	return REFUSED;
}

static enum outcome find_peak_memory(struct sort_run *run)
{
	long kilobytes[run->self.ranks];
	struct rusage usage;
	int err;

	getrusage(RUSAGE_SELF, &usage);
	err = xg_allgather(run->self.job, &usage.ru_maxrss, sizeof(long), kilobytes);
	for (unsigned int rank = 0; !err && rank < run->self.ranks; rank++)
		run->peak_bytes = MAX(run->peak_bytes, kilobytes[rank] * 1024ULL);
	return member_outcome(err, 0);
}

static int store(struct sort_run *run, unsigned int array)
{
	return slice_write(&run->slices[array], &run->outputs[array]);
}

static int commit(struct sort_run *run, unsigned int array)
{
	return output_commit(&run->outputs[array]);
}

static enum outcome publish(struct sort_run *run)
{
	struct member *self = &run->self;
	enum outcome outcome = member_agree(self, each_array(run, store));

	return outcome ?: member_agree(self, !self->rank && each_array(run, commit));
}

static void print_as_json(const struct sort_run *run)
{
	double bytes = (double)run->keys * run->slices[KEYS].row_bytes;
	struct json_object *result = json_object_new_object();

	put_text(result, "out", run->options.out[KEYS]);
	put_number(result, "keys", run->keys);
	put_number(result, "ranks", run->self.ranks);
	put_number(result, "largest_share", run->slices[KEYS].rows);
	put_number(result, "peak_bytes", run->peak_bytes);
	put(result, "seconds", json_object_new_double(run->seconds));
	put(result, "gb_per_s", json_object_new_double(run->keys ? bytes / run->seconds / 1e9 : 0));
	print_json(result);
}

static void print_result(const struct sort_run *run)
{
	if (run->options.json)
		print_as_json(run);
	else
		printf("%s: %" PRIu64 " key%s, sorted by %u rank%s in %.3f s\n",
		       run->options.out[KEYS], run->keys, run->keys == 1 ? "" : "s",
		       run->self.ranks, run->self.ranks > 1 ? "s" : "", run->seconds);
}

static int close_files(struct sort_run *run, unsigned int array)
{
	output_discard(&run->outputs[array]);
	slice_free(&run->slices[array]);
	return 0;
}

static enum outcome take_part(struct sort_run *run)
{
	enum outcome outcome;

	run->arrays = run->options.in[VALUES] ? 2 : 1;
	interrupt_watch(run->outputs, run->arrays);
	outcome = prepare(run) ?: sort(run) ?: find_peak_memory(run) ?: publish(run);
	ticker_clear(&run->self.ticker);
	each_array(run, close_files);
	if (outcome == DONE && !run->self.rank)
		print_result(run);
	member_leave(&run->self, outcome);
	return outcome;
}

int cmd_sort(int argc, char **argv)
{
	struct sort_run run = { .self.command = "sort" };

	run.self.bad_usage = sort_options_parse(&run.options, argc, argv);
	return member_status(&run.self, member_join(&run.self, NULL) ?: take_part(&run));
}
