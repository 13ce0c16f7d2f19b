// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A plan is made greedily. The tables that gain most for their size are copied. Each of the others
 * in turn takes its cheapest shape that leaves no rank much busier than the rest, on the idlest
 * ranks that have room. This is tried in a few ways, and the plan with the shortest step is kept.
 */
#include "planner.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "common/error.h"
#include "common/limits.h"
#include "lib/table/cells.h"
#include "lib/table/layout.h"
#include "lib/table/row_cache.h"
#include "xg_wire.h"

#define SPARE_MEMORY 1.25 /* even shares of all the tables that a rank may own by default */
#define MOST_COLUMN_GROUPS 32
#define FEWEST_COLUMNS 4
#define MOST_CHOICES 192
#define TIE 1.001 /* the model can't tell times apart that are closer than this */

struct choice {
	struct shape shape;
	struct cost cost;
	double time;	/* what it adds to a mean rank's */
	uint64_t bytes; /* of its largest shard, less what counts as copies */
};

struct candidate {
	uint32_t index;
	const struct table_model *table;
	struct layout fixed; /* its owners are NULL unless the user has chosen */
	bool copied;
	uint32_t replicas;   /* over all the ranks, unless it is 1 */
	double gain;	     /* of copying it, for each byte */
	double replica_gain; /* the most that replicas could gain, likewise */
	uint64_t even_bytes; /* of its largest shard, if all ranks share it */
	struct cache_room room;
	struct choice *choices; /* the narrowest come first */
	uint32_t choice_count;
	double least_time;
};

struct rank_state {
	int rank;
	struct load load; /* as an owner */
	double time;	  /* of that load */
	uint64_t bytes;
};

struct planner {
	const struct plan_request *request;
	const struct cluster *cluster;
	uint32_t count;
	struct candidate *candidates;
	uint64_t usual_limit;  /* on the bytes of a rank's shards */
	uint64_t least_memory; /* with which some trial would surely have fitted */
	uint64_t even_bytes;   /* that a rank needs for the tables that are not yet placed */
	struct rank_state ranks[XG_MAX_RANKS];
	double ceiling; /* the time up to which an owner's load holds no one up */
	struct xg_plan *trial;
	struct xg_plan *best;
};

struct xg_plan *plan_new(uint32_t table_count, uint32_t ranks)
{
	struct xg_plan *plan = calloc(1, plan_bytes(table_count, ranks));

	if (!plan)
		return error_null(error_no_memory());
	plan->table_count = table_count;
	plan->ranks = ranks;
	return plan;
}

void xg_plan_free(struct xg_plan *plan)
{
	if (plan)
		free(plan->text);
	free(plan);
}

static uint64_t shard_bytes(const struct table_model *table, struct shape shape)
{
	return howmany(table->rows, shape.row_groups) *
	       cells_row_bytes(table->storage, howmany(table->dim, shape.column_groups));
}

static const struct shape whole = { .row_groups = 1, .column_groups = 1, .replicas = 1 };
static const struct shape copy = {
	.copied = true, .row_groups = 1, .column_groups = 1, .replicas = 1
};

uint64_t planner_table_bytes(const struct table_model *table)
{
	return shard_bytes(table, whole);
}

static uint64_t copy_bytes(const struct planner *planner, const struct candidate *candidate)
{
	return layout_copy_bytes(planner_table_bytes(candidate->table), candidate->copied,
				 candidate->replicas, (int)planner->cluster->ranks);
}

static void add_choice(const struct planner *planner, struct candidate *candidate,
		       struct shape shape)
{
	struct choice *choice = &candidate->choices[candidate->choice_count++];

	assert(candidate->choice_count <= MOST_CHOICES);
	choice->shape = shape;
	choice->cost =
		cost_of_bag(&planner->request->scenario, candidate->table, shape, candidate->room);
	choice->time = cost_mean_time(planner->cluster, &choice->cost);
	choice->bytes = shard_bytes(candidate->table, shape) - copy_bytes(planner, candidate);
	candidate->least_time = fmin(candidate->least_time, choice->time);
}

static void add_routed_choice(const struct planner *planner, struct candidate *candidate,
			      uint32_t row_groups, uint32_t column_groups)
{
	const struct scenario *scenario = &planner->request->scenario;
	struct shape shape = { .row_groups = row_groups,
			       .column_groups = column_groups,
			       .replicas = candidate->replicas };

	if (candidate->fixed.route)
		shape.switched = candidate->fixed.route == XG_ROUTE_SWITCHED;
	else
		shape.switched =
			cost_prefers_switch(scenario, candidate->table, shape, candidate->room);
	add_choice(planner, candidate, shape);
}

static bool may_split_columns(const struct table_model *table, uint32_t groups, uint32_t ranks)
{
	return groups == 1 ||
	       (table->storage != XG_STORAGE_INT8 && table->dim / groups >= FEWEST_COLUMNS &&
		(ranks % groups == 0 || powerof2(groups)));
}

static int narrowest_first(const void *a, const void *b)
{
	const struct shape *first = a, *second = b;

	return (int)(shape_shards(*first) - shape_shards(*second))
		       ?: (int)(first->column_groups - second->column_groups);
}

/* Whoever has a switch and gives no rate is taken to need it. */
static bool is_held_to_rows(const struct planner *planner, const struct table_model *table)
{
	return planner->request->scenario.per_row ||
	       (planner->cluster->switch_cores && !planner->cluster->rate &&
		table->demand.mean_length > 1);
}

/* Replicas use every rank, so that their memory is spread evenly. */
static void list_free_choices(const struct planner *planner, struct candidate *candidate)
{
	const struct cluster *cluster = planner->cluster;
	const struct table_model *table = candidate->table;
	uint32_t ranks = cluster->ranks / candidate->replicas;

	if (is_held_to_rows(planner, table)) {
		add_routed_choice(planner, candidate, ranks, 1);
		return;
	}
	for (uint32_t slices = 1; slices <= MIN(ranks, MOST_COLUMN_GROUPS); slices++) {
		if (!may_split_columns(table, slices, ranks))
			continue;
		for (uint32_t groups = 1; candidate->replicas == 1 && groups < ranks / slices;
		     groups *= 2)
			add_routed_choice(planner, candidate, groups, slices);
		if (candidate->replicas == 1 || ranks % slices == 0)
			add_routed_choice(planner, candidate, ranks / slices, slices);
	}
	qsort(candidate->choices, candidate->choice_count, sizeof(struct choice), narrowest_first);
}

static void list_choices(const struct planner *planner, struct candidate *candidate)
{
	candidate->choice_count = 0;
	candidate->least_time = INFINITY;
	if (candidate->copied)
		add_choice(planner, candidate, copy);
	else if (candidate->fixed.owners)
		add_routed_choice(planner, candidate, candidate->fixed.row_groups,
				  candidate->fixed.column_groups);
	else
		list_free_choices(planner, candidate);
}

#define FOR_EACH_CANDIDATE(candidate, planner)                    \
	for (struct candidate *candidate = (planner)->candidates; \
	     candidate < (planner)->candidates + (planner)->count; candidate++)

/* Busy tables take more of the caches than idle ones. */
static void share_caches(struct planner *planner, uint64_t cache_bytes)
{
	double bytes = 1, ids = 0;

	FOR_EACH_CANDIDATE(candidate, planner) {
		if (candidate->copied)
			continue;
		bytes += (double)planner_table_bytes(candidate->table);
		ids += candidate->table->demand.mean_length;
	}
	FOR_EACH_CANDIDATE(candidate, planner) {
		const struct table_model *table = candidate->table;
		double busy = ids > 0 ? table->demand.mean_length / ids : 0;
		double share = fmin(busy, MOST_SHARES * (double)planner_table_bytes(table) / bytes);

		candidate->room = (struct cache_room){
			.on_a_host = (double)cache_bytes * share / planner->cluster->channels /
				     (table->dim * sizeof(float) + 2 * sizeof(struct cache_tag)),
			.in_switch = (double)planner->cluster->switch_lines * busy /
				     row_segments(table->dim),
		};
		list_choices(planner, candidate);
	}
}

typedef int order_fn(const void *a, const void *b);

static int order_by(const struct candidate *a, const struct candidate *b, double more_in_a)
{
	if (!a->fixed.owners != !b->fixed.owners)
		return a->fixed.owners ? -1 : 1;
	return more_in_a > 0 ? -1 : more_in_a < 0 ? 1 : (int)(a->index - b->index);
}

static int most_gain_first(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return order_by(first, second, first->gain - second->gain);
}

static int most_replica_gain_first(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return order_by(first, second, first->replica_gain - second->replica_gain);
}

static int busiest_first(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return order_by(first, second, first->least_time - second->least_time);
}

static int largest_first(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return order_by(first, second, (double)first->even_bytes - (double)second->even_bytes);
}

static void sort_candidates(struct planner *planner, order_fn *order)
{
	qsort(planner->candidates, planner->count, sizeof(*planner->candidates), order);
}

/* Copies take up to this part of the bytes that they share with cached rows. Returns their bytes.
 */
static uint64_t choose_copies(struct planner *planner, double part)
{
	uint64_t budget = planner->request->cache_bytes, copied = 0;

	sort_candidates(planner, most_gain_first);
	FOR_EACH_CANDIDATE(candidate, planner) {
		uint64_t bytes = planner_table_bytes(candidate->table);

		candidate->copied =
			candidate->fixed.copied ||
			(candidate->gain > 0 && (double)(copied + bytes) <= part * (double)budget);
		candidate->replicas = candidate->copied ? 1 : candidate->fixed.replicas ?: 1;
		copied += copy_bytes(planner, candidate);
	}
	return copied;
}

/* Spends what the copies have left on up to so many replicas of each table. Returns all spent. */
static uint64_t choose_replicas(struct planner *planner, uint32_t most, uint64_t spent)
{
	uint32_t ranks = planner->cluster->ranks;

	sort_candidates(planner, most_replica_gain_first);
	FOR_EACH_CANDIDATE(candidate, planner) {
		if (candidate->copied || candidate->replica_gain <= 0)
			continue;
		for (candidate->replicas = most; candidate->replicas > 1; candidate->replicas--)
			if (ranks % candidate->replicas == 0 && candidate->replicas < ranks &&
			    spent + copy_bytes(planner, candidate) <= planner->request->cache_bytes)
				break;
		spent += copy_bytes(planner, candidate);
	}
	return spent;
}

static double owner_time(const struct planner *planner, struct load load)
{
	return times_total(cost_times(planner->cluster, load, 0));
}

static struct load with_shard(const struct planner *planner, struct load load,
			      const struct choice *choice)
{
	load_add(&load, choice->cost.owners,
		 choice->cost.skew * planner->cluster->ranks / shape_owners(choice->shape));
	return load;
}

static int idlest_first(const void *a, const void *b)
{
	const struct rank_state *first = a, *second = b;

	if (first->time != second->time)
		return first->time < second->time ? -1 : 1;
	if (first->bytes != second->bytes)
		return first->bytes < second->bytes ? -1 : 1;
	return first->rank - second->rank;
}

/* The ranks are sorted. Returns the last that the choice would take, or NULL if too few have room.
 */
static const struct rank_state *last_owner(const struct planner *planner,
					   const struct choice *choice, uint64_t limit)
{
	uint32_t wanted = shape_owners(choice->shape);

	for (uint32_t i = 0; i < planner->cluster->ranks; i++)
		if (planner->ranks[i].bytes + choice->bytes <= limit && !--wanted)
			return &planner->ranks[i];
	return NULL;
}

static const struct choice *best_choice(const struct planner *planner,
					const struct candidate *candidate, uint64_t limit)
{
	const struct choice *best = NULL;
	double least = INFINITY;

	for (uint32_t i = 0; i < candidate->choice_count; i++) {
		const struct choice *choice = &candidate->choices[i];
		const struct rank_state *last = last_owner(planner, choice, limit);
		double time;

		if (!last)
			continue;
		time = choice->time +
		       fmax(owner_time(planner, with_shard(planner, last->load, choice)) -
				    planner->ceiling,
			    0);
		if (time * TIE < least) {
			least = time;
			best = choice;
		}
	}
	return best;
}

static int ascending(const void *a, const void *b)
{
	return *(const int *)a - *(const int *)b;
}

static bool is_owner(const struct layout *layout, int rank)
{
	return layout_place_of(layout, rank).row_group != NO_GROUP;
}

static void assign(struct planner *planner, const struct candidate *candidate,
		   const struct choice *choice, uint64_t limit)
{
	int *owners = plan_owners(planner->trial, candidate->index);
	uint32_t shards = shape_owners(choice->shape), taken = 0;
	const struct layout *fixed = &candidate->fixed;
	struct shape shape = choice->shape;

	for (uint32_t i = 0; !shape.copied && i < planner->cluster->ranks && taken < shards; i++) {
		struct rank_state *rank = &planner->ranks[i];

		if (fixed->owners ? !is_owner(fixed, rank->rank)
				  : rank->bytes + choice->bytes > limit)
			continue;
		rank->bytes += choice->bytes;
		rank->load = with_shard(planner, rank->load, choice);
		rank->time = owner_time(planner, rank->load);
		planner->ceiling = fmax(planner->ceiling, rank->time);
		owners[taken++] = rank->rank;
	}
	qsort(owners, taken, sizeof(*owners), ascending);
	for (uint32_t i = 0; fixed->owners && i < taken; i++)
		owners[i] = fixed->owners[i];
	planner->trial->tables[candidate->index] = (struct planned_table){
		.bag_length = candidate->table->demand.mean_length,
		.shape = shape,
		.layout = { sizeof(struct xg_layout), shape.copied,
			    shape.switched ? XG_ROUTE_SWITCHED : XG_ROUTE_DIRECT, shape.row_groups,
			    shape.column_groups, owners, shape.replicas },
		.cost = choice->cost,
	};
}

static void start_trial(struct planner *planner)
{
	struct load least = {};

	planner->trial->copied_bytes = planner->even_bytes = 0;
	FOR_EACH_CANDIDATE(candidate, planner) {
		const struct choice *cheapest = candidate->choices;

		while (cheapest->time > candidate->least_time)
			cheapest++;
		load_add(&least, cheapest->cost.owners, 1);
		planner->trial->copied_bytes += copy_bytes(planner, candidate);
		if (!candidate->copied && !candidate->fixed.owners)
			planner->even_bytes += candidate->even_bytes;
	}
	planner->ceiling = owner_time(planner, least);
	for (uint32_t rank = 0; rank < planner->cluster->ranks; rank++)
		planner->ranks[rank] = (struct rank_state){ .rank = (int)rank };
}

static uint64_t fullest(const struct planner *planner)
{
	uint64_t most = 0;

	for (uint32_t i = 0; i < planner->cluster->ranks; i++)
		most = MAX(most, planner->ranks[i].bytes);
	return most;
}

static void finish_trial(struct planner *planner)
{
	struct xg_plan *plan = planner->trial;
	struct load asking = {};

	plan->switch_cpu = 0;
	for (uint32_t i = 0; i < plan->table_count; i++) {
		load_add(&asking, plan->tables[i].cost.asker, 1);
		plan->switch_cpu += plan->tables[i].cost.switch_cpu;
	}
	plan->busiest = (struct load){};
	for (const struct rank_state *rank = planner->ranks; rank < planner->ranks + plan->ranks;
	     rank++)
		plan->busiest = (struct load){ fmax(plan->busiest.up, rank->load.up),
					       fmax(plan->busiest.down, rank->load.down),
					       fmax(plan->busiest.cpu, rank->load.cpu) };
	load_add(&plan->busiest, asking, 1);
	plan->times = cost_times(planner->cluster, plan->busiest, plan->switch_cpu);
	plan->most_bytes = fullest(planner) + plan->copied_bytes;
	if (times_total(plan->times) * TIE < times_total(planner->best->times)) {
		planner->trial = planner->best;
		planner->best = plan;
	}
}

/*
 * A cautious trial keeps room on every rank for an even share of the tables that it has yet to
 * place. It is therefore the last to run out of memory.
 */
static void try_placing(struct planner *planner, order_fn *order, bool cautious)
{
	uint64_t memory = planner->request->memory_bytes, limit;

	sort_candidates(planner, order);
	start_trial(planner);
	FOR_EACH_CANDIDATE(candidate, planner)
		if (candidate->copied || candidate->fixed.owners)
			assign(planner, candidate, candidate->choices, 0);
	planner->least_memory = MIN(planner->least_memory, fullest(planner) + planner->even_bytes +
								   planner->trial->copied_bytes);
	if (memory && memory < fullest(planner) + planner->trial->copied_bytes)
		return;
	limit = memory ? memory - planner->trial->copied_bytes
		       : MAX(planner->usual_limit, fullest(planner) + planner->even_bytes);
	FOR_EACH_CANDIDATE(candidate, planner) {
		const struct choice *choice;
		uint64_t room;

		if (candidate->copied || candidate->fixed.owners)
			continue;
		planner->even_bytes -= candidate->even_bytes;
		room = limit - (cautious ? MIN(planner->even_bytes, limit) : 0);
		qsort(planner->ranks, planner->cluster->ranks, sizeof(*planner->ranks),
		      idlest_first);
		choice = best_choice(planner, candidate, room);
		if (!choice)
			return;
		assign(planner, candidate, choice, room);
	}
	finish_trial(planner);
}

static int meet_candidates(struct planner *planner, struct choice *choices)
{
	const struct plan_request *request = planner->request;
	struct shape even = { .row_groups = planner->cluster->ranks, .column_groups = 1 };
	double bytes = 0;

	for (uint32_t i = 0; i < planner->count; i++) {
		struct candidate *candidate = &planner->candidates[i];
		const struct table_model *table = &request->tables[i];
		const struct xg_layout *given = request->opts[i].layout;
		int err = given ? layout_init(&candidate->fixed, given, table->rows, table->dim,
					      (int)even.row_groups)
				: 0;

		if (err)
			return error_set(err, "table %u: %s", i, xg_error());
		candidate->index = i;
		candidate->table = table;
		candidate->copied = candidate->fixed.copied;
		candidate->replicas = candidate->copied ? 1 : candidate->fixed.replicas ?: 1;
		candidate->even_bytes = shard_bytes(table, even);
		candidate->choices = choices + (size_t)i * MOST_CHOICES;
		bytes += (double)planner_table_bytes(table);
	}
	planner->usual_limit = (uint64_t)(bytes / even.row_groups * SPARE_MEMORY);
	return 0;
}

static uint32_t fewest_replicas(uint32_t ranks)
{
	uint32_t replicas = 2;

	while (replicas < ranks && ranks % replicas)
		replicas++;
	return replicas;
}

static void weigh_copies(struct planner *planner)
{
	const struct scenario *scenario = &planner->request->scenario;
	uint32_t ranks = planner->cluster->ranks;

	share_caches(planner, 0);
	FOR_EACH_CANDIDATE(candidate, planner) {
		struct cost cost = cost_of_bag(scenario, candidate->table, copy, candidate->room);
		double bytes = (double)(planner_table_bytes(candidate->table) + 1);
		double time = candidate->least_time;

		if (candidate->fixed.owners || scenario->per_row || ranks == 1)
			continue;
		candidate->gain = (time - cost_mean_time(planner->cluster, &cost)) / bytes;
		/* In training, each replica would need every gradient. */
		if (!scenario->training && !is_held_to_rows(planner, candidate->table))
			candidate->replica_gain = time / bytes;
	}
}

static void try_spending(struct planner *planner, uint64_t spent)
{
	const struct plan_request *request = planner->request;

	share_caches(planner, request->no_row_cache
				      ? 0
				      : request->cache_bytes - MIN(spent, request->cache_bytes));
	try_placing(planner, busiest_first, false);
	try_placing(planner, largest_first, false);
	try_placing(planner, busiest_first, true);
}

static int search(struct planner *planner)
{
	static const double copied_parts[] = { 1, 1.0 / 4, 1.0 / 16, 0 };
	uint32_t ranks = planner->cluster->ranks;
	uint64_t tried = UINT64_MAX;

	planner->best->times.link = INFINITY;
	weigh_copies(planner);
	for (size_t i = 0; i < sizeof(copied_parts) / sizeof(*copied_parts); i++) {
		uint64_t copied = choose_copies(planner, copied_parts[i]), spent = copied;

		if (copied == tried)
			continue;
		tried = copied;
		try_spending(planner, copied);
		for (uint32_t most = fewest_replicas(ranks);
		     most < ranks && !planner->request->no_row_cache; most *= 2) {
			uint64_t more = choose_replicas(planner, most, copied);

			if (more != spent)
				try_spending(planner, more);
			spent = more;
		}
	}
	if (isfinite(planner->best->times.link))
		return plan_describe(planner->best, planner->request->tables);
	return error_set(
		-EINVAL,
		"no plan fits: the tables need %s on a rank, but each of the %u has %s for them",
		size_text((double)planner->least_memory).text, planner->cluster->ranks,
		size_text((double)planner->request->memory_bytes).text);
}

struct xg_plan *planner_plan(const struct plan_request *request)
{
	const struct cluster *cluster = &request->scenario.cluster;
	uint32_t count = request->scenario.table_count;
	struct choice *choices = calloc(count + 1, MOST_CHOICES * sizeof(*choices));
	struct planner planner = {
		.request = request,
		.cluster = cluster,
		.count = count,
		.least_memory = UINT64_MAX,
		.candidates = calloc(count + 1, sizeof(*planner.candidates)),
		.trial = plan_new(count, cluster->ranks),
		.best = plan_new(count, cluster->ranks),
	};
	int err = choices && planner.candidates && planner.trial && planner.best
			  ? meet_candidates(&planner, choices) ?: search(&planner)
			  : error_no_memory();

	for (uint32_t i = 0; planner.candidates && i < count; i++)
		layout_destroy(&planner.candidates[i].fixed);
	free(planner.candidates);
	free(choices);
	xg_plan_free(planner.trial);
	if (!err)
		return planner.best;
	xg_plan_free(planner.best);
	return error_null(err);
}
