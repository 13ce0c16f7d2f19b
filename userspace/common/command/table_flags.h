/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The options that name tables and their bags. The n'th use of each is for the n'th table. */
#ifndef XG_TABLE_FLAGS_H
#define XG_TABLE_FLAGS_H

#include "common/files/bags.h"
#include "common/layout_flag.h"
#include "flags.h"
#include "xg_wire.h"

struct table_flags {
	struct flag_list tables;
	struct flag_list bags;
	struct flag_list indices;
	struct flag_list offsets;
	struct flag_list paddings;
	struct flag_list layouts;
	bool no_last_offset;
	unsigned int precision; /* enum xg_precision */
	uint64_t batch;
	uint64_t host_cache_mb; /* or NO_HOST_CACHE_MB */
};

#define MEGABYTE (UINT64_C(1) << 20)
#define NO_HOST_CACHE_MB UINT64_MAX
#define TABLE_FLAGS_DEFAULTS { .batch = 128, .host_cache_mb = NO_HOST_CACHE_MB }

/* Entries for a command's table of options. */
/* clang-format off */
#define TABLE_FLAGS(to) \
	{ "table", "TABLE.npy", "rows x dim floats; also FILE.npz[:NAME] or FILE.safetensors[:NAME]", \
	  .list = &(to)->tables }, \
	{ "bags", "FILE", "a bag of row ids a line; - is standard input", .list = &(to)->bags }, \
	{ "indices", "I.npy", "or a matrix with a bag in each row, or with --offsets all bags' ids", \
	  .list = &(to)->indices }, \
	{ "offsets", "O.npy", "where each bag starts, then where the last ends", \
	  .list = &(to)->offsets }, \
	{ "no-last-offset", NULL, "the offsets omit that end, as PyTorch's do by default", \
	  .set = &(to)->no_last_offset }, \
	{ "padding", "ID", "an id to leave out of the bags, such as -1", .list = &(to)->paddings }, \
	{ "layout", "LAYOUT", "auto (the default), rows, columns, whole, copied, or groups as in 4x2", \
	  .list = &(to)->layouts }, \
	{ "precision", "auto|fixed|ieee|half", \
	  "fixed is reproducible, and half sends 16 bits (default auto)", \
	  .choice = &(to)->precision }, \
	{ "batch", "N", "samples a rank looks up at once", .number = &(to)->batch, 1, 1 << 24 }, \
	{ "host-cache", "MB", "for a rank's cached rows and copies (default an even share)", \
	  .number = &(to)->host_cache_mb, 0, 1 << 30 }
/* clang-format on */

/* Checks that the options fit together, for so many tables. */
int table_flags_check(const struct table_flags *flags, size_t count);

/* Fails unless an option is given once for each table, or, if it may be shared, at most once. */
int table_flags_check_count(const char *name, const struct flag_list *list, size_t count,
			    bool shared);

/* The files of a table's bags. Those that are not given have no path. */
enum {
	BAG_TEXT,
	BAG_INDICES,
	BAG_OFFSETS,
	BAG_INPUTS,
};

void table_flags_name_bags(const struct table_flags *flags, size_t table,
			   struct input inputs[BAG_INPUTS]);

/* Closes the copies of pipes. */
void table_flags_close_bags(struct input inputs[BAG_INPUTS]);

struct bag_reader *table_flags_open_bags(const struct table_flags *flags, size_t table,
					 const struct input inputs[BAG_INPUTS], uint64_t rows);
const char *table_flags_bags_path(const struct table_flags *flags, size_t table);

/* Fails unless a table has as many bags as the first. */
int table_flags_check_samples(const struct table_flags *flags, size_t table, uint64_t bags,
			      uint64_t first_bags);

/* The layouts that the options fix. Those on only some ranks take the ranks in turn. */
struct fixed_layouts {
	uint32_t ranks;
	uint32_t next_rank;
	int owners[2 * XG_MAX_RANKS];
	struct xg_layout layouts[FLAG_MOST_REPEATS];
};

/* Call it for each table in order. It sets opts->layout, unless that is left to the planner. */
int table_flags_fix_layout(const struct table_flags *flags, size_t table,
			   struct fixed_layouts *fixed, struct xg_table_opts *opts);

#endif
