// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Decides where each id of some targets goes: to an owner, through the switches, or to a cache. */
#include "batch.h"
#include "direct.h"
#include "lib/table/costs.h"
#include "switched.h"

#define TAGS_AHEAD 12 /* to prefetch */
#define SHORTEST_LONG_ENTRY 16

/* The lists of the row groups come first, and these follow them. */
enum {
	LIST_SWITCHED,
	LIST_CACHED,
	LIST_AWAITED,
	OTHER_LISTS,
};

struct plan {
	struct batch *batch;
	struct xg_table *table;
	enum lane_type type;
	struct sorting sorting;
	uint32_t others;    /* the number of the first of the other lists */
	uint32_t own_group; /* the row group of which this rank has every column, or NO_GROUP */
	bool switched;
	bool sole; /* each target has one entry */
	uint32_t memo;
	struct row_cache *cache;
	struct fills *fills;
};

static double mean_length(const struct plan *plan)
{
	return (double)plan->sorting.id_count / (double)plan->sorting.target_count;
}

/* A switch neither multiplies nor compares. */
static bool takes_switched_route(const struct plan *plan)
{
	const struct xg_table *table = plan->table;
	uint32_t vector_items = table_segment_lanes(table, 0) * lane_bytes(plan->type) /
				xg_item_bytes(table->index_bits);

	/* Where an owner's vector is smaller than the items for it, a cache has nothing to save. */
	return table->switched && plan->batch->may_switch && plan->type != LANES_MAXIMUM &&
	       !plan->sorting.targets[0]->weights &&
	       mean_length(plan) / table->layout.row_groups <
		       (double)max(vector_items, SHORTEST_LONG_ENTRY);
}

/* Rows that are fetched at half precision can't stand for exact ones. */
static bool may_use_cache(const struct plan *plan)
{
	const struct xg_table *table = plan->table;

	return !table->config->per_row && !(plan->own_group != NO_GROUP && plan->others == 1) &&
	       !(plan->type == LANES_MAXIMUM && table->precision == XG_PRECISION_HALF);
}

static uint32_t row_at(const struct plan *plan, size_t at)
{
	return plan->sorting.indexes[at] * plan->others + plan->sorting.lists[at];
}

static void sight_rows(struct plan *plan, uint32_t points)
{
	size_t count = plan->sorting.id_count;

	for (size_t at = 0; at < count; at++) {
		if (at + TAGS_AHEAD < count)
			__builtin_prefetch(
				row_cache_tag(plan->cache, row_at(plan, at + TAGS_AHEAD)));
		if (plan->sorting.lists[at] != plan->own_group)
			row_cache_sight(plan->cache, row_at(plan, at), points);
	}
}

static void start_fill(struct plan *plan, struct cache_tag *tag, const int64_t *id)
{
	struct fills *fills = plan->fills;

	if (!row_cache_admit(plan->cache, tag, plan->batch->number))
		return;
	fills->tags[fills->count] = tag;
	fills->targets[fills->count++] = (struct target){ .sum = row_cache_line(plan->cache, tag),
							  .ids = id,
							  .id_count = 1 };
}

static void divert_to_cache(struct plan *plan)
{
	struct sorting *sorting = &plan->sorting;
	uint8_t filling = LINE_FILLING + plan->batch->number;
	size_t at = 0, hits = 0;

	for (size_t i = 0; i < sorting->target_count; i++) {
		const int64_t *id = sorting->targets[i]->ids,
			      *end = id + sorting->targets[i]->id_count;

		for (; id < end; id++, at++) {
			struct cache_tag *tag = row_cache_tag(plan->cache, *id);
			bool current = tag->era == plan->cache->era, hit;

			if (current & (tag->candidate == *id) & (tag->points >= FILL_POINTS))
				start_fill(plan, tag, id);
			hit = current & (tag->row == *id) &
			      ((tag->state == LINE_VALID) | (tag->state == filling));
			sorting->indexes[at] = hit ? tag->line - 1 : sorting->indexes[at];
			sorting->lists[at] =
				hit ? plan->others + LIST_CACHED + (tag->state == filling)
				    : sorting->lists[at];
			hits += hit;
		}
	}
	plan->batch->channel->stats.host_cache_hits += hits - plan->fills->count;
}

static struct row_cache *choose_cache(const struct plan *plan)
{
	struct xg_table *table = plan->table;
	struct row_cache *cache;

	/* Cached rows are floats, in which units would be rounded a second time. */
	if (table->index >= FIRST_SCRATCH || table->scales)
		return NULL;
	cache = catalog_cache(plan->batch->catalog, table, plan->batch->channel->number);
	if (cache || table->layout.replicas == 1 || !table->config->host_cache_bytes)
		return cache;
	/* Where replicas have taken the whole budget, a batch still fetches a hot row only once. */
	return row_cache_in_arena(&plan->batch->scratch,
				  min(plan->sorting.id_count, BATCH_CACHE_LINES), table_dim(table));
}

static bool consult_cache(struct plan *plan)
{
	uint32_t points = costs_points_of_a_use(plan->table, plan->switched, mean_length(plan));
	struct batch *batch = plan->batch;
	size_t most = plan->sorting.id_count;
	struct fills *fills;

	plan->cache = points ? choose_cache(plan) : NULL;
	if (!plan->cache)
		return true;
	fills = plan->fills = bump_take(&batch->scratch, 1, sizeof(*fills));
	if (!fills)
		return false;
	*fills = (struct fills){ .table = plan->table,
				 .targets = bump_take(&batch->scratch, most, sizeof(struct target)),
				 .tags = bump_take(&batch->scratch, most, sizeof(void *)) };
	if (!fills->targets || !fills->tags)
		return false;
	STAILQ_INSERT_TAIL(&batch->fills, fills, link);
	sight_rows(plan, points);
	divert_to_cache(plan);
	return true;
}

/* Frames between the ranks of one host never reach a switch. Items name whole rows. */
static void divert_to_switch(struct plan *plan)
{
	const struct job_config *config = plan->table->config;
	struct sorting *sorting = &plan->sorting;

	for (size_t at = 0; at < sorting->id_count; at++) {
		uint32_t list = sorting->lists[at];

		if (list >= plan->others ||
		    rank_set_has(&config->same_host, table_row_owner(plan->table, list)))
			continue;
		sorting->indexes[at] = row_at(plan, at);
		sorting->lists[at] = plan->others + LIST_SWITCHED;
	}
}

static uint32_t longest_entry(const struct plan *plan)
{
	const struct channel *channel = plan->batch->channel;
	uint32_t longest =
		direct_longest_entry(channel, plan->table, plan->sorting.targets[0]->weights);

	if (channel->config->per_row)
		return 1;
	if (plan->switched)
		return min(longest, switched_longest_entry(channel, plan->table));
	return plan->type == LANES_UNITS ? min(longest, XG_SLOT_ROWS) : longest;
}

static bool add_leg(const struct plan *plan, struct leg_list *legs, const struct list *list,
		    uint32_t row_group, const struct rows *rows)
{
	struct xg_table *table = plan->table;
	struct leg *leg;

	if (!list->entry_count)
		return true;
	leg = bump_take(&plan->batch->scratch, 1, sizeof(*leg));
	if (!leg)
		return false;
	*leg = (struct leg){ .table = table,
			     /* What crosses no link needn't be narrowed. */
			     .type = rows && plan->type == LANES_HALF ? LANES_FLOAT : plan->type,
			     .list = *list,
			     .sole = plan->sole,
			     .row_group = row_group,
			     .memo = plan->memo,
			     .rows = rows,
			     .first_column = rows == &table->rows ? table->shard.first_column : 0 };
	STAILQ_INSERT_TAIL(legs, leg, link);
	return true;
}

/* Such a target needs no clearing, which spares one pass over its memory. */
static bool each_has_one_entry(const struct plan *plan, const struct list *lists, uint32_t count)
{
	size_t entries = 0;

	for (uint32_t i = 0; i < count; i++)
		entries += lists[i].entry_count;
	return entries == plan->sorting.target_count && plan->type == LANES_FLOAT &&
	       !plan->switched;
}

static bool make_legs(struct plan *plan)
{
	uint32_t count = plan->others + (plan->cache || plan->switched ? OTHER_LISTS : 0);
	struct batch *batch = plan->batch;
	const struct list *lists =
		sorting_split(&plan->sorting, &batch->scratch, count, longest_entry(plan));
	const struct xg_table *table = plan->table;
	bool made = lists;

	plan->sole = lists && each_has_one_entry(plan, lists, count);
	for (uint32_t group = 0; made && group < plan->others; group++) {
		if (group == table->own.row_group)
			made = add_leg(plan, &batch->local, &lists[group], group, &table->rows);
		if (made && group != plan->own_group)
			made = add_leg(plan, &batch->direct, &lists[group], group, NULL);
	}
	if (!made)
		return false;
	lists += plan->others;
	if (plan->switched && !add_leg(plan, &batch->switched, &lists[LIST_SWITCHED], 0, NULL))
		return false;
	return !plan->cache ||
	       (add_leg(plan, &batch->cached, &lists[LIST_CACHED], 0, &plan->cache->lines) &&
		add_leg(plan, &batch->awaited, &lists[LIST_AWAITED], 0, &plan->cache->lines));
}

/* Updates never send the ids of weighted bags and maxima as lookups do. */
static void draft_memo(struct plan *plan)
{
	struct xg_table *table = plan->table;
	uint32_t number;
	struct draft *draft;

	if (!table->memos || plan->type == LANES_MAXIMUM || plan->sorting.targets[0]->weights)
		return;
	number = memos_next_number(table->memos);
	draft = number ? bump_take(&plan->batch->scratch, 1, sizeof(*draft)) : NULL;
	if (!draft)
		return;
	*draft = (struct draft){ .table = table,
				 .number = plan->memo = number,
				 .longest_entry = longest_entry(plan),
				 .sorting = plan->sorting };
	STAILQ_INSERT_TAIL(&plan->batch->drafts, draft, link);
}

static bool plan_from(struct plan *plan, struct target *const *targets, size_t count,
		      enum plan_kind kind)
{
	const struct xg_table *table = plan->table;

	plan->others = table->layout.row_groups;
	plan->own_group = table->layout.column_groups == 1 ? table->own.row_group : NO_GROUP;
	if (!sorting_init(&plan->sorting, &plan->batch->scratch, &table->layout, targets, count))
		return false;
	plan->switched = takes_switched_route(plan);
	if (kind == PLAN_FREELY && may_use_cache(plan) && !consult_cache(plan))
		return false;
	if (plan->switched)
		divert_to_switch(plan);
	if (kind == PLAN_FREELY)
		draft_memo(plan);
	return make_legs(plan);
}

bool plan_targets(struct batch *batch, struct xg_table *table, enum lane_type type,
		  struct target *const *targets, size_t count, enum plan_kind kind)
{
	struct plan plan = { .batch = batch, .table = table, .type = type };
	struct target **lines;

	if (!plan_from(&plan, targets, count, kind))
		return false;
	for (size_t i = 0; !plan.sole && i < count; i++)
		sum_clear(targets[i]->sum, type, table_dim(table));
	count = plan.fills ? plan.fills->count : 0;
	if (!count)
		return true;
	lines = bump_take(&batch->scratch, count, sizeof(void *));
	for (size_t i = 0; lines && i < count; i++)
		lines[i] = &plan.fills->targets[i];
	plan = (struct plan){ .batch = batch, .table = table, .type = table_lanes(table, false) };
	return lines && plan_from(&plan, lines, count, PLAN_UNCACHED);
}
