// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "table_flags.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/files/numeral.h"

int table_flags_check_count(const char *name, const struct flag_list *list, size_t count,
			    bool shared)
{
	if (list->count == count || (shared && list->count <= 1))
		return 0;
	return error_set(-EINVAL, "there %s %zu table%s and %zu --%s; give one for each table%s",
			 count == 1 ? "is" : "are", count, count == 1 ? "" : "s", list->count, name,
			 shared ? ", or one for all" : "");
}

/* Returns where the number ends, or NULL. */
static const char *read_groups(const char *text, uint32_t *groups)
{
	char *end;
	unsigned long number = strtoul(text, &end, 10);

	*groups = number;
	return isdigit((unsigned char)*text) && number && number <= XG_MAX_RANKS ? end : NULL;
}

/* Returns where the route would start, or NULL. */
static const char *read_shape(const char *text, uint32_t ranks, uint32_t dim,
			      struct xg_layout *layout)
{
	const struct {
		const char *name;
		uint32_t row_groups;
		uint32_t column_groups;
	} named[] = { { "rows", ranks, 1 }, { "columns", 1, MIN(ranks, dim) }, { "whole", 1, 1 } };
	const char *rest;

	for (size_t i = 0; i < sizeof(named) / sizeof(*named); i++) {
		layout->row_groups = named[i].row_groups;
		layout->column_groups = named[i].column_groups;
		if (!strncmp(text, named[i].name, strlen(named[i].name)))
			return text + strlen(named[i].name);
	}
	rest = read_groups(text, &layout->row_groups);
	rest = rest && *rest == 'x' ? read_groups(rest + 1, &layout->column_groups) : NULL;
	return rest && *rest == 'x' ? read_groups(rest + 1, &layout->replicas) : rest;
}

static int parse_layout(const char *text, uint32_t ranks, uint32_t dim, struct xg_layout *layout)
{
	const char *rest;

	*layout = (struct xg_layout){ .size = sizeof(*layout), .copied = !strcmp(text, "copied") };
	if (layout->copied)
		return 0;
	rest = read_shape(text, ranks, dim, layout);
	for (; rest && layout->route <= XG_ROUTE_DIRECT; layout->route++)
		if (!strcmp(rest, route_suffixes[layout->route]))
			return 0;
	return error_set(
		-EINVAL,
		"--layout takes auto, copied, rows, columns, whole or groups as in 4x2 or 4x2x2, the last four perhaps with ,switched or ,direct; not '%s'",
		text);
}

static bool is_planned(const char *layout)
{
	return !layout || !strcmp(layout, "auto");
}

static int parse_padding(const char *text, struct id_rules *rules)
{
	rules->padded = text;
	if (text && numeral_parse(text, &rules->padding) != NUMERAL_WHOLE)
		return error_set(-EINVAL, "--padding takes a whole number, not '%s'", text);
	return 0;
}

int table_flags_check(const struct table_flags *flags, size_t count)
{
	struct xg_layout layout;
	struct id_rules rules;
	int err;

	if (!flags->bags.count == !flags->indices.count ||
	    (flags->bags.count && flags->offsets.count))
		return error_set(-EINVAL,
				 "give either --bags, or --indices with or without --offsets");
	if (flags->no_last_offset && !flags->offsets.count)
		return error_set(-EINVAL, "--no-last-offset needs --offsets");
	if (flags->bags.count)
		err = table_flags_check_count("bags", &flags->bags, count, false);
	else
		err = table_flags_check_count("indices", &flags->indices, count, false);
	if (!err && flags->offsets.count)
		err = table_flags_check_count("offsets", &flags->offsets, count, false);
	err = err ?: table_flags_check_count("padding", &flags->paddings, count, true);
	for (size_t i = 0; i < flags->paddings.count && !err; i++)
		err = parse_padding(flags->paddings.texts[i], &rules);
	err = err ?: table_flags_check_count("layout", &flags->layouts, count, true);
	for (size_t i = 0; i < flags->layouts.count && !err; i++)
		if (!is_planned(flags->layouts.texts[i]))
			err = parse_layout(flags->layouts.texts[i], 1, 1, &layout);
	return err;
}

void table_flags_name_bags(const struct table_flags *flags, size_t table,
			   struct input inputs[BAG_INPUTS])
{
	inputs[BAG_TEXT] = (struct input){ .path = flags->bags.texts[table] };
	inputs[BAG_INDICES] = (struct input){ .path = flags->indices.texts[table] };
	inputs[BAG_OFFSETS] = (struct input){ .path = flags->offsets.texts[table] };
}

void table_flags_close_bags(struct input inputs[BAG_INPUTS])
{
	for (int i = 0; i < BAG_INPUTS; i++) {
		if (inputs[i].copied)
			close(inputs[i].copy);
		inputs[i].copied = false;
	}
}

struct bag_reader *table_flags_open_bags(const struct table_flags *flags, size_t table,
					 const struct input inputs[BAG_INPUTS], uint64_t rows)
{
	struct id_rules rules = { .rows = rows };
	int err = parse_padding(flag_list_at(&flags->paddings, table), &rules);

	if (err)
		return error_null(err);
	if (flags->bags.count)
		return bags_open_text(&inputs[BAG_TEXT], rules);
	return bags_open_arrays(&inputs[BAG_INDICES], &inputs[BAG_OFFSETS], !flags->no_last_offset,
				rules);
}

const char *table_flags_bags_path(const struct table_flags *flags, size_t table)
{
	return flags->bags.texts[table] ?: flags->offsets.texts[table] ?: flags->indices.texts[table];
}

int table_flags_check_samples(const struct table_flags *flags, size_t table, uint64_t bags,
			      uint64_t first_bags)
{
	if (bags == first_bags)
		return 0;
	return error_set(-EINVAL,
			 "%s: has %" PRIu64 " bags, but %s has %" PRIu64
			 "; each table needs one bag for each sample",
			 table_flags_bags_path(flags, table), bags, table_flags_bags_path(flags, 0),
			 first_bags);
}

int table_flags_fix_layout(const struct table_flags *flags, size_t table,
			   struct fixed_layouts *fixed, struct xg_table_opts *opts)
{
	const char *text = flag_list_at(&flags->layouts, table);
	struct xg_layout *layout = &fixed->layouts[table];
	uint32_t shards;
	int err;

	if (is_planned(text))
		return 0;
	err = parse_layout(text, fixed->ranks, opts->dim, layout);
	opts->layout = layout;
	shards = layout->row_groups * layout->column_groups * (layout->replicas ?: 1);
	if (err || shards >= fixed->ranks)
		return err;
	for (uint32_t i = 0; i < 2 * fixed->ranks; i++)
		fixed->owners[i] = (int)(i % fixed->ranks);
	layout->owners = fixed->owners + fixed->next_rank;
	fixed->next_rank = (fixed->next_rank + shards) % fixed->ranks;
	return 0;
}
