// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What all ranks must know, and agree on, before they choose how to sort. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "common/cores.h"
#include "common/error.h"
#include "common/options.h"
#include "sort.h"

/* A thread takes about 1.5 MB of scratch space, so each needs this much to work on. */
#define BYTES_PER_THREAD (8 << 20)

static const struct key_type {
	const char *name;
	const struct passes *passes;
	const struct passes *tied_passes; /* floats only */
	uint64_t min;
} key_types[] = {
	[XG_KEY_UINT32] = { "uint32", &passes_32, NULL, 0 },
	[XG_KEY_INT32] = { "int32", &passes_32, NULL, 1ULL << 31 },
	[XG_KEY_FLOAT32] = { "float32", &passes_32, &passes_32_ties, 0 },
	[XG_KEY_UINT64] = { "uint64", &passes_64, NULL, 0 },
	[XG_KEY_INT64] = { "int64", &passes_64, NULL, 1ULL << 63 },
	[XG_KEY_FLOAT64] = { "float64", &passes_64, &passes_64_ties, 0 },
};

int survey_agree(struct sort *sort, int err, int code)
{
	err = xg_agree(sort->job, err ? xg_error() : NULL);
	return err == -ECANCELED ? code : err;
}

/* Leaves key_bits at 0 if it allows every key. */
static int check_key_bits(struct xg_sort_opts *opts, const struct key_type *type)
{
	unsigned int width = 8 * type->passes->key_bytes;

	if (opts->key_bits > width)
		return error_set(-EINVAL, "%u key bits are more than a %s has", opts->key_bits,
				 type->name);
	opts->key_bits %= width;
	if (opts->key_bits && type->tied_passes)
		return error_set(-EINVAL, "%u key bits: only integer keys can be limited, not %s",
				 opts->key_bits, type->name);
	return 0;
}

static int check_options(struct xg_sort_opts *opts)
{
	if ((size_t)opts->key_type >= sizeof(key_types) / sizeof(*key_types))
		return error_set(-EINVAL, "%d is not a key type", opts->key_type);
	if (opts->count > XG_SORT_MAX_COUNT)
		return error_set(-EINVAL, "%zu keys on one rank; the limit is %u", opts->count,
				 XG_SORT_MAX_COUNT);
	if (opts->value_bytes > XG_SORT_MAX_VALUE_BYTES)
		return error_set(-EINVAL, "values of %zu bytes; the limit is %u", opts->value_bytes,
				 XG_SORT_MAX_VALUE_BYTES);
	if (opts->count && !opts->keys)
		return error_set(-EINVAL, "keys is NULL");
	if (opts->count && !opts->values != !opts->value_bytes)
		return error_set(-EINVAL, "give both values and value_bytes, or neither");
	if ((uintptr_t)opts->keys % key_types[opts->key_type].passes->key_bytes)
		return error_set(-EINVAL, "keys is not aligned to the size of a key");
	return check_key_bits(opts, &key_types[opts->key_type]);
}

static void choose_threads(struct sort *sort, unsigned int cores)
{
	size_t worthwhile = sort->opts.count * record_bytes(sort) / BYTES_PER_THREAD;

	sort->threads = MAX(MIN(MIN(cores, worthwhile), MAX_THREADS), 1);
}

/* A thread's part of the caller's keys. */
static char *part_keys(const struct sort *sort, size_t part, size_t *count)
{
	size_t first = part_start(sort->opts.count, part, sort->threads);

	*count = part_start(sort->opts.count, part + 1, sort->threads) - first;
	return sort->records.keys + first * sort->passes->key_bytes;
}

struct parts {
	const struct sort *sort;
	uint64_t base;
	struct extremes keys[MAX_THREADS];
	uint32_t *tallies[MAX_THREADS];
	_Atomic bool ties;
};

static void survey_part(void *context, size_t part, unsigned int thread __attribute__((unused)))
{
	struct parts *parts = context;
	const struct sort *sort = parts->sort;
	size_t count;
	char *keys = part_keys(sort, part, &count);

	if (sort->converted && sort->passes->from_floats(keys, count))
		parts->ties = true;
	parts->keys[part] = histogram_survey(sort, keys, count, parts->base, &parts->tallies[part]);
}

static void restore_part(void *context, size_t part, unsigned int thread __attribute__((unused)))
{
	const struct sort *sort = context;
	size_t count;
	char *keys = part_keys(sort, part, &count);

	sort->passes->to_floats(keys, count);
}

void survey_restore(struct sort *sort)
{
	if (sort->converted)
		team_run(sort->threads, sort->threads, restore_part, sort);
}

static struct survey survey_own(struct sort *sort, unsigned int *cores)
{
	const struct xg_sort_opts *opts = &sort->opts;
	const struct key_type *type = &key_types[opts->key_type];
	struct survey own = { .keys = { UINT64_MAX, 0 },
			      .count = opts->count,
			      .value_bytes = opts->value_bytes,
			      .key_type = opts->key_type,
			      .key_bits = opts->key_bits };
	struct parts parts = { .sort = sort, .base = type->min };
	static char nothing;

	sort->records.keys = opts->keys ?: &nothing;
	sort->records.values = opts->values ?: &nothing;
	sort->passes = type->passes;
	sort->converted = type->tied_passes;
	*cores = cores_allowed(&own.cores_name);
	choose_threads(sort, *cores);
	team_run(sort->threads, sort->threads, survey_part, &parts);
	for (unsigned int part = 0; part < sort->threads; part++)
		widen(&own.keys, parts.keys[part]);
	own.ties = parts.ties;
	histogram_keep_tallies(sort, &own, type->min, parts.tallies);
	return own;
}

/* Ranks that may run on the same cores divide them. */
static void share_cores(struct sort *sort, unsigned int cores)
{
	unsigned int sharers = 1;

	for (unsigned int rank = 0; rank < sort->ranks; rank++)
		sharers += rank != sort->rank && sort->surveys[rank].count &&
			   sort->surveys[rank].cores_name == sort->surveys[sort->rank].cores_name;
	choose_threads(sort, howmany(cores, sharers));
}

static int compare_options(const struct survey *first, const struct survey *other,
			   unsigned int rank)
{
	if (first->key_type != other->key_type)
		return error_set(-EINVAL, "ranks disagree: rank 0 has %s keys and rank %u has %s",
				 key_types[first->key_type].name, rank,
				 key_types[other->key_type].name);
	if (first->key_bits != other->key_bits)
		return error_set(-EINVAL,
				 "ranks disagree: rank 0 has key_bits %u and rank %u has %u",
				 first->key_bits, rank, other->key_bits);
	if (first->value_bytes != other->value_bytes)
		return error_set(-EINVAL,
				 "ranks disagree: rank 0 has values of %u bytes and rank %u of %u",
				 first->value_bytes, rank, other->value_bytes);
	return 0;
}

/* Names this rank's first key that is outside key_bits, if it has one. */
static int check_keys(const struct sort *sort)
{
	uint64_t min = key_types[sort->opts.key_type].min, index = sort->borders[sort->rank];
	unsigned int bits = sort->opts.key_bits;

	for (size_t i = 0; i < sort->opts.count; i++) {
		uint64_t key =
			sort->passes->offset(sort->records.keys + i * sort->passes->key_bytes, 0);

		if (key >> bits)
			return error_set(-ERANGE,
					 "index %" PRIu64 ": key %s%" PRIu64
					 " is outside %u key bits, which allow 0 to %llu",
					 index + i, key & min ? "-" : "",
					 key & min ? 2 * min - key : key, bits, (1ULL << bits) - 1);
	}
	return 0;
}

static int find_span(struct sort *sort)
{
	const struct key_type *type = &key_types[sort->opts.key_type];
	struct extremes all = { UINT64_MAX, 0 };
	unsigned int bits = sort->opts.key_bits;

	sort->borders[0] = 0;
	for (unsigned int rank = 0; rank < sort->ranks; rank++) {
		const struct survey *peer = &sort->surveys[rank];

		sort->borders[rank + 1] = sort->total += peer->count;
		sort->largest_share = MAX(sort->largest_share, peer->count);
		widen(&all, peer->keys);
		if (peer->ties)
			sort->passes = type->tied_passes;
	}
	if (!sort->total)
		return 0;
	if (bits && (all.min < type->min || (all.max - type->min) >> bits))
		return survey_agree(sort, check_keys(sort), -ERANGE);
	all.min = sort->passes->canonical(all.min);
	sort->span =
		(struct span){ type->min + all.min, sort->passes->canonical(all.max) - all.min };
	return 0;
}

int survey_take(struct sort *sort, const struct xg_sort_opts *opts)
{
	int refusal = OPTIONS_COPY(&sort->opts, opts, value_bytes) ?: check_options(&sort->opts);
	unsigned int cores = 1;
	struct survey own = refusal ? (struct survey){ .refused = true } : survey_own(sort, &cores);
	int err = xg_allgather(sort->job, &own, sizeof(own), sort->surveys);

	if (err)
		return err;
	for (unsigned int rank = 0; rank < sort->ranks; rank++)
		if (sort->surveys[rank].refused)
			return survey_agree(sort, refusal, -EINVAL);
	for (unsigned int rank = 1; !err && rank < sort->ranks; rank++)
		err = compare_options(&sort->surveys[0], &sort->surveys[rank], rank);
	if (err)
		return err;
	share_cores(sort, cores);
	return find_span(sort);
}
