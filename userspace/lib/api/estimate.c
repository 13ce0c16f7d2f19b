// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_estimate(): what xgather estimate answers, for tables and bags that are in memory. */
#include "lib/planner/estimate.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>

#include "common/fabric/fabric.h"
#include "common/options.h"
#include "lib/lookup/bags.h"

static int take_options(struct estimate *run, const struct xg_estimate_opts *given)
{
	struct xg_estimate_opts opts;
	int err = OPTIONS_COPY(&opts, given, host_cache_bytes);
	uint32_t mtu = opts.mtu ?: FABRIC_DEFAULT_MTU;

	if (err)
		return err;
	if (!opts.hosts || opts.hosts > XG_MAX_RANKS || opts.channels > XG_MAX_CHANNELS)
		return error_set(-EINVAL, "hosts must be from 1 to %d, and channels at most %d",
				 XG_MAX_RANKS, XG_MAX_CHANNELS);
	if (mtu < (opts.ipv6 ? FABRIC_MIN_IPV6_MTU : XG_MIN_MTU) || mtu > UINT16_MAX)
		return error_set(-EINVAL, "the MTU must be from %d, or %d with IPv6, to %d",
				 XG_MIN_MTU, FABRIC_MIN_IPV6_MTU, UINT16_MAX);
	*run = (struct estimate){
		.cluster = { .ranks = opts.hosts,
			     .channels = opts.channels ?: FABRIC_DEFAULT_CHANNELS,
			     .mtu = mtu - (opts.ipv6 ? IPV6_EXTRA_BYTES : 0),
			     .rate = opts.rate ? fabric_parse_rate(opts.rate) : 0,
			     .switch_cores = opts.switch_cores ?: FABRIC_DEFAULT_CORES,
			     .switch_lines = opts.cache_lines ? *opts.cache_lines
							      : FABRIC_DEFAULT_CACHE_LINES },
		.batch = opts.batch ?: USUAL_BATCH,
		.warm = opts.warm,
		.training = opts.training,
		.host_cache_bytes = opts.host_cache_bytes,
	};
	if (opts.rate && !run->cluster.rate)
		return error_set(-EINVAL, "give a rate such as 100mbit or 25gbit, not '%s'",
				 opts.rate);
	return 0;
}

static int check_bags(const struct xg_bags *bags, uint64_t rows)
{
	size_t bad;

	if (!bags->offsets || !bags->ids || !bags->id_count)
		return error_set(-EINVAL, "it has no 64-bit offsets and ids to estimate from");
	bad = ids_first_outside(bags->ids, bags->id_count, rows);
	if (bad < bags->id_count)
		return error_set(-ERANGE,
				 "ids[%zu] is %" PRId64 ", outside a table of %" PRIu64 " rows",
				 bad, bags->ids[bad], rows);
	return bags_check_offsets(bags, "");
}

static int take_bags(struct estimate *run, size_t index, const struct xg_bags *given)
{
	struct tally tally = {};
	struct xg_bags bags;
	int err = OPTIONS_COPY(&bags, given, padding) ?: check_bags(&bags, run->opts[index].rows);

	if (!err && index && bags.count != run->samples)
		return error_set(-EINVAL, "it has %zu bags, but table 0 has %" PRIu64, bags.count,
				 run->samples);
	for (size_t bag = 0; bag < bags.count && !err; bag++)
		err = tally_add_bag(&tally, bags.ids + bags.offsets[bag],
				    bags.offsets[bag + 1] - bags.offsets[bag], bags.padding);
	if (!err && !tally.ids)
		err = error_set(-EINVAL, "its bags have nothing but padding");
	if (!err)
		estimate_take_table(run, index, &tally);
	tally_free(&tally);
	return err;
}

/* The caller's structs may be older or newer than the library's. */
static int take_table(struct estimate *run, size_t index, const struct xg_table_opts *tables,
		      const struct xg_bags *bags)
{
	struct xg_table_opts *opts = &run->opts[index];
	struct layout layout;
	int err = OPTIONS_COPY(opts, (const char *)tables + index * tables->size, shard)
			  ?: table_check_options(opts, (int)run->cluster.ranks, &layout);

	if (!err)
		layout_destroy(&layout);
	if (!err && bags)
		err = take_bags(run, index,
				(const void *)((const char *)bags + index * bags->size));
	else if (!err)
		estimate_take_table(run, index, NULL);
	return err ? error_set(err, "table %zu: %s", index, xg_error()) : 0;
}

static int write_answer(struct estimate *run, char **json)
{
	/* The program's locale may write numbers with a comma. */
	locale_t plain = newlocale(LC_ALL_MASK, "C", NULL), before = uselocale(plain);
	struct json_object *answer = estimate_answer(run);
	int err = answer ? 0 : error_from_errno();

	uselocale(before);
	freelocale(plain);
	if (err)
		return err;
	*json = strdup(json_object_to_json_string_ext(answer, JSON_C_TO_STRING_PLAIN));
	json_object_put(answer);
	return *json ? 0 : error_no_memory();
}

int xg_estimate(const struct xg_table_opts *tables, const struct xg_bags *bags, size_t count,
		const struct xg_estimate_opts *opts, char **json)
{
	struct estimate run = {};
	int err;

	*json = NULL;
	if (!tables || !count || count > XG_MAX_TABLES)
		return error_set(-EINVAL, "an estimate takes from 1 to %d tables", XG_MAX_TABLES);
	err = take_options(&run, opts) ?: estimate_allocate(&run, count);
	run.warm |= !bags;
	for (size_t i = 0; i < count && !err; i++)
		err = take_table(&run, i, tables, bags);
	err = err ?: write_answer(&run, json);
	estimate_free(&run);
	return err;
}
