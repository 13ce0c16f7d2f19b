// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>
#include <stdlib.h>

#include "batch.h"

#define POOLED_BYTES 8192 /* of vectors at a time, which stay in the first-level cache */
#define POOLED_ENTRIES 32

void batch_begin_pass(struct batch *batch)
{
	bump_empty(&batch->scratch);
	batch->publication = batch->catalog->publication;
	batch->stale = false;
	STAILQ_INIT(&batch->direct);
	STAILQ_INIT(&batch->switched);
	STAILQ_INIT(&batch->cached);
	STAILQ_INIT(&batch->local);
	STAILQ_INIT(&batch->awaited);
	STAILQ_INIT(&batch->fills);
	STAILQ_INIT(&batch->drafts);
	STAILQ_INIT(&batch->unsent_asks);
	batch->unsent_entries.count = 0;
	batch->unsent_segment = 0;
	batch->pending = 0;
}

/* Weights would make an owner's units depend on the layout, so those bags are pooled here. */
static enum redo first_state(const struct part *part)
{
	return part->type == LANES_UNITS && part->bags->weights ? REDO_CAREFULLY : REDO_POOLED;
}

static bool make_part(struct batch *batch, struct part *part, const struct bags *bags, size_t first,
		      size_t end)
{
	uint32_t dim = table_dim(bags->table);
	int64_t *units = NULL;

	*part = (struct part){
		.bags = bags,
		.type = table_lanes(bags->table, bags->mode == XG_MODE_MAX),
		.targets = bump_take(&batch->arena, end - first, sizeof(*part->targets)),
		.outputs = bump_take(&batch->arena, end - first, sizeof(float *)),
	};
	if (part->type == LANES_UNITS)
		units = bump_take(&batch->arena, (end - first) * dim, sizeof(*units));
	if (!part->targets || !part->outputs || (part->type == LANES_UNITS && !units))
		return false;
	for (size_t bag = first; bag < end; bag++) {
		float *out = bags->out + bag * bags->stride;

		if (!bag_length(bags, bag)) {
			memset(out, 0, dim * sizeof(*out));
			continue;
		}
		part->outputs[part->count] = out;
		part->targets[part->count++] = (struct target){
			.sum = units ? (void *)(units + (bag - first) * dim) : out,
			.ids = bags->ids + bags->offsets[bag],
			.weights = bags->weights ? bags->weights + bags->offsets[bag] : NULL,
			.id_count = bag_length(bags, bag),
			.redo = first_state(part),
		};
	}
	batch->channel->stats.bags += end - first;
	batch->channel->stats.rows += bags->offsets[end] - bags->offsets[first];
	return true;
}

/* Plans the targets that are marked REDO_POOLED, as at first all are. */
static bool plan_pass(struct batch *batch, enum plan_kind kind, bool *any)
{
	batch_begin_pass(batch);
	for (struct part *part = batch->parts; part < batch->parts + batch->part_count; part++) {
		struct target **chosen = bump_take(&batch->scratch, part->count, sizeof(void *));
		struct xg_table *table = part->bags->table;
		size_t count = 0;

		if (!chosen)
			return false;
		for (struct target *target = part->targets; target < part->targets + part->count;
		     target++) {
			if (target->redo != REDO_POOLED)
				continue;
			target->redo = REDO_NONE;
			target->doubtful = false;
			chosen[count++] = target;
		}
		*any |= count != 0;
		if (count && !plan_targets(batch, table, part->type, chosen, count, kind))
			return false;
	}
	return true;
}

bool batch_open(struct batch *batch, const struct xg_request *request, size_t index)
{
	bool any = false;

	batch_begin_pass(batch);
	bump_empty(&batch->arena);
	batch->careful = (struct careful){};
	batch->met_publication = false;
	batch->passes = 0;
	batch->part_count = request->count;
	batch->parts = bump_take(&batch->arena, request->count, sizeof(*batch->parts));
	for (size_t i = 0; batch->parts && i < request->count; i++) {
		const struct bags *bags = &request->lookups[i];

		if (!make_part(batch, &batch->parts[i], bags,
			       bags->count * index / request->batch_count,
			       bags->count * (index + 1) / request->batch_count))
			return false;
	}
	return batch->parts && plan_pass(batch, PLAN_FREELY, &any);
}

static void pool_columns(const struct leg *leg, struct pooling *pooling)
{
	uint32_t step = min(POOLED_BYTES / sizeof(float) / pooling->lanes, POOLED_ENTRIES);
	struct target *const *targets = leg->list.targets;
	struct entries left = list_entries(&leg->list);
	_Alignas(64) char vectors[POOLED_BYTES];

	pool_begin(pooling, leg->list.indexes, leg->list.id_count);
	while (left.count) {
		struct entries taken = entries_take(&left, min(left.count, step));

		if (!pool_entries(pooling, taken, vectors))
			for (uint32_t i = 0; i < taken.count; i++)
				targets[i]->redo = REDO_CAREFULLY;
		leg_deliver(leg, targets, taken.count, leg->first_column + pooling->first,
			    pooling->lanes, vectors);
		targets += taken.count;
	}
}

static void pool_legs(const struct leg_list *legs)
{
	const struct leg *leg;

	STAILQ_FOREACH(leg, legs, link) {
		const struct scales *scales = leg->table->scales;
		struct pooling pooling = { .rows = leg->rows, .type = leg->type };

		for (; pooling.first < leg->rows->columns; pooling.first += pooling.lanes) {
			pooling.lanes = min(leg->rows->columns - pooling.first,
					    POOLED_BYTES / sizeof(float));
			pooling.scale =
				scales ? scales->scale + leg->first_column + pooling.first : NULL;
			pool_columns(leg, &pooling);
		}
	}
}

/* A line that this pass refills may have had a hit earlier in it, so the hits come first. */
void batch_pool_locally(struct batch *batch)
{
	const struct fills *fills;

	pool_legs(&batch->cached);
	STAILQ_FOREACH(fills, &batch->fills, link)
		for (size_t i = 0; i < fills->count; i++)
			sum_clear(fills->targets[i].sum, LANES_FLOAT, table_dim(fills->table));
	pool_legs(&batch->local);
}

/* A fill that has failed is made NaN, so that the bags which need it are redone. */
static void conclude_fills(const struct batch *batch, const struct fills *fills)
{
	const struct xg_table *table = fills->table;

	for (size_t i = 0; i < fills->count; i++) {
		float *line = fills->targets[i].sum;
		struct cache_tag *tag = fills->tags[i];

		if (fills->targets[i].redo)
			line[0] = NAN;
		tag->state = sum_divide(line, table_dim(table), 1) &&
					     !table_row_changed(table, tag->row, batch->publication,
								batch->catalog->publication)
				     ? LINE_VALID
				     : LINE_ABSENT;
	}
}

/* Without the memory for it, an update sends the ids again. */
static void write_memo(const struct draft *draft)
{
	const struct sorting *sorting = &draft->sorting;
	struct memo *memo = malloc(sizeof(*memo) + sorting->id_count * sizeof(*memo->ids) +
				   sorting->target_count * sizeof(*memo->lengths));
	uint32_t row_groups = draft->table->layout.row_groups;

	if (!memo)
		return;
	*memo = (struct memo){ draft->longest_entry, sorting->target_count,
			       (uint32_t *)(memo->ids + sorting->id_count) };
	for (size_t i = 0, at = 0; i < sorting->target_count; i++) {
		const struct target *target = sorting->targets[i];

		memo->lengths[i] = target->id_count;
		for (size_t j = 0; j < target->id_count; j++, at++)
			memo->ids[at] =
				target->ids[j] ^ -(int64_t)(sorting->lists[at] >= row_groups);
	}
	draft->table->memos->own[draft->number - 1] = memo;
}

void batch_abandon(struct batch *batch)
{
	const struct fills *fills;

	STAILQ_FOREACH(fills, &batch->fills, link)
		for (size_t i = 0; i < fills->count; i++)
			fills->tags[i]->state = LINE_ABSENT;
	batch_begin_pass(batch);
}

static void write_units(const struct xg_table *table, const int64_t *units, double divisor,
			float *out)
{
	for (uint32_t j = 0; j < table_dim(table); j++)
		out[j] = (float)((double)units[j] * table->scales->unscale[j] / divisor);
}

/* Returns false if the bag must be redone: a partial sum may have overflowed, or be stale. */
static bool finish_bag(const struct part *part, const struct target *target, float *out)
{
	const struct xg_table *table = part->bags->table;
	size_t divisor = part->bags->mode == XG_MODE_MEAN ? target->id_count : 1;

	if (part->type == LANES_UNITS)
		write_units(table, target->sum, (double)divisor, out);
	if (part->type == LANES_UNITS || part->type == LANES_WORDS)
		return true;
	/* Which zero wins a maximum depends on the order, so both are written alike. */
	if (part->type == LANES_MAXIMUM && (target->id_count > 1 || table->scales))
		for (uint32_t j = 0; j < table_dim(table); j++)
			out[j] += 0.0F;
	if (part->type == LANES_FLOAT && divisor == 1 && !target->doubtful)
		return true;
	return sum_divide(out, table_dim(table), (float)divisor);
}

/* Returns the gravest reason for which any bag must be redone. */
static enum redo finish_bags(struct batch *batch)
{
	enum redo gravest = REDO_NONE;

	for (struct part *part = batch->parts; part < batch->parts + batch->part_count; part++) {
		for (size_t i = 0; i < part->count; i++) {
			struct target *target = &part->targets[i];

			if (!target->redo && target->sum &&
			    !finish_bag(part, target, part->outputs[i]))
				target->redo = batch->stale ? REDO_POOLED : REDO_CAREFULLY;
			if (!target->redo)
				target->sum = NULL; /* so that a later pass leaves it alone */
			gravest = max(gravest, target->redo);
		}
	}
	return gravest;
}

bool batch_conclude_pass(struct batch *batch, bool *more)
{
	const struct fills *fills;
	const struct draft *draft;

	*more = false;
	batch->passes++;
	batch->met_publication |= batch->stale;
	if (batch->careful.rows) {
		careful_conclude(batch);
		return careful_plan(batch, more);
	}
	STAILQ_FOREACH(fills, &batch->fills, link)
		conclude_fills(batch, fills);
	STAILQ_FOREACH(draft, &batch->drafts, link)
		write_memo(draft);
	pool_legs(&batch->awaited);
	if (!finish_bags(batch))
		return true;
	return plan_pass(batch, PLAN_UNCACHED, more) && (*more || careful_plan(batch, more));
}
