// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cost.h"

#include <linux/if_ether.h>
#include <math.h>

#include "common/limits.h"
#include "xg_cache_policy.h"
#include "xg_wire.h"

/* Nanoseconds of CPU on one core, kernel included. */
#define HOST_BYTE 0.75 /* to send a byte, or to receive one */
#define MESSAGE 5000.0 /* to send some frames to a peer, or to wake up and receive them */
#define OWNER_ID 6.0   /* for an owner to find a row */
#define COLD_ROW 10.0  /* more, in a shard that is larger than the CPU's caches */
#define CPU_CACHE_BYTES 16e6
#define CELL 0.25	  /* to add a cell */
#define PIECE 150.0	  /* for the ids of one table in a message, at each end */
#define UPDATED_ID 6.0	  /* for an owner to bring a gradient to its row */
#define ENTRY 5.0	  /* for a vector, at each end, beyond its cells */
#define SLOT_ITEM 30.0	  /* to ask for a row through the switch */
#define SWITCH_ITEM 220.0 /* for the switch to serve a segment, or to merge one */
#define CACHED_USE 16.0	  /* to look for a row in the host's cache */
#define USUAL_HITS 0.3	  /* the share of such searches that succeed */

/* What is assumed where nobody has said. */
#define RATE_WITH_A_SWITCH 1e8 /* whoever installs one has links that are the limit */
#define RATE_WITHOUT 1e10

#define LENGTH_BITS 4 /* of an entry in such a request */
#define PAIRING_BYTES 8
/* A row that is used once is never worth a line, even where fetching it is free. */
#define MOST_WORTH 0.75
#define LEAST_WORTH (1.0 / 128)

/* Sizes that follow from a table and its shape. */
struct sizes {
	struct shape shape;
	uint32_t dim;
	double segments;
	double index_bits;
	double item;
	double vector;
	double owner_id;
};

/* What one bag moves between its asker and the other ranks. */
struct traffic {
	double ids;
	double vectors; /* of the whole width, that cross the asker's link */
	/* On the switched route, these reach the owners and leave them. */
	double missed_ids;
	double missed_vectors;
};

void table_model_assume(struct table_model *table, const struct xg_table_opts *opts, uint64_t bags)
{
	*table = (struct table_model){ .rows = opts->rows,
				       .dim = opts->dim,
				       .storage = opts->storage,
				       .precision = opts->precision };
	demand_assume(&table->demand, opts->rows, opts->bag_length, bags);
}

double cluster_rate(const struct cluster *cluster)
{
	if (cluster->rate)
		return (double)cluster->rate;
	return cluster->switch_cores ? RATE_WITH_A_SWITCH : RATE_WITHOUT;
}

static double rank_cores(const struct cluster *cluster)
{
	return fmin(cluster->rank_cores ?: INFINITY, cluster->channels);
}

struct times cost_times(const struct cluster *cluster, struct load load, double switch_cpu)
{
	return (struct times){
		.link = fmax(load.up, load.down) * 8e9 / cluster_rate(cluster),
		.host = (load.cpu + (load.up + load.down) * HOST_BYTE) / rank_cores(cluster),
		.in_switch = cluster->switch_cores
				     ? switch_cpu * cluster->ranks / cluster->switch_cores
				     : 0,
	};
}

double cost_mean_time(const struct cluster *cluster, const struct cost *cost)
{
	struct load load = cost->asker;

	load_add(&load, cost->owners, 1);
	return times_total(cost_times(cluster, load, cost->switch_cpu));
}

static struct sizes sizes_of(const struct row_use *use)
{
	uint64_t shard_rows = howmany(use->rows, use->shape.row_groups);
	uint32_t index_bits = shard_rows > 1 ? 64 - __builtin_clzll(shard_rows - 1) : 1;
	double shard_bytes =
		(double)shard_rows * use->dim * sizeof(float) / use->shape.column_groups;

	return (struct sizes){ .shape = use->shape,
			       .dim = use->dim,
			       .segments = row_segments(use->dim),
			       .index_bits = index_bits,
			       .owner_id = OWNER_ID +
					   COLD_ROW * shard_bytes / (shard_bytes + CPU_CACHE_BYTES),
			       .item = xg_item_bytes(index_bits),
			       .vector = use->dim * (use->precision == XG_PRECISION_HALF ? 2 : 4) };
}

static struct cost direct_cost(const struct sizes *sizes, struct traffic traffic)
{
	double slices = sizes->shape.column_groups, entries = traffic.vectors * slices;
	double request = (traffic.ids * slices * sizes->index_bits + entries * LENGTH_BITS) / 8;
	double answer = traffic.vectors * sizes->vector;

	return (struct cost){
		.asker = { request, answer, entries * ENTRY + traffic.vectors * sizes->dim * CELL },
		.owners = { answer, request,
			    entries * ENTRY +
				    traffic.ids * (slices * sizes->owner_id + sizes->dim * CELL) },
	};
}

static struct cost switched_cost(const struct sizes *sizes, struct traffic traffic)
{
	double vector = sizes->vector + sizes->segments * sizeof(struct xg_record);
	double items = traffic.ids * sizes->segments, missed = traffic.missed_ids * sizes->segments;

	return (struct cost){
		.asker = { items * sizes->item, traffic.vectors * vector, items * SLOT_ITEM },
		.owners = { traffic.missed_vectors * vector, missed * sizes->item,
			    missed * (sizes->owner_id + ENTRY) +
				    traffic.missed_ids * sizes->dim * CELL },
		.switch_cpu =
			(items + 2 * (traffic.vectors + traffic.missed_vectors) * sizes->segments) *
			SWITCH_ITEM,
	};
}

static struct cost route_cost(const struct sizes *sizes, struct traffic traffic)
{
	return (sizes->shape.switched ? switched_cost : direct_cost)(sizes, traffic);
}

static double traffic_time(const struct cluster *cluster, const struct sizes *sizes,
			   struct traffic traffic)
{
	struct cost cost = route_cost(sizes, traffic);

	return cost_mean_time(cluster, &cost);
}

/*
 * A use saves an id, and also a vector if no other id of the bag would have shared that. A row that
 * is worth a line here would be a hit in the switch.
 */
double cost_worth_of_a_use(const struct cluster *cluster, const struct row_use *use)
{
	struct sizes sizes = sizes_of(use);
	double elsewhere = use->shape.switched ? 0 : 1 - 1.0 / use->shape.row_groups;
	/* Each vector comes back as a gradient, and an id too unless there are memos. */
	double trips = use->training && shape_keeps_memos(use->shape) ? 2 : 1;
	struct traffic spared = { .ids = 1,
				  .vectors = trips * pow(elsewhere, fmax(use->bag_length - 1, 0)) };
	double saved = traffic_time(cluster, &sizes, spared) -
		       (CACHED_USE / USUAL_HITS + use->dim * CELL) / rank_cores(cluster);
	double worth = saved / traffic_time(cluster, &sizes,
					    (struct traffic){ .ids = 1, .vectors = trips });

	return worth < LEAST_WORTH ? 0 : fmin(worth, MOST_WORTH);
}

/* One table in one shape, while its cost is worked out. */
struct study {
	const struct scenario *scenario;
	const struct demand *demand;
	struct sizes sizes;
	struct cache_room room;
	double worth_of_a_use;
	double remote; /* the share of a rank's requests that go to other ranks */
	double step;   /* the part of the run that a step is */
};

/* A step of training empties the caches. */
static double cache_lifetime(const struct study *study)
{
	return study->scenario->training ? study->step : 1;
}

static struct cache_effect cache_effect(const struct study *study, struct cache_terms terms)
{
	struct cache_effect whole = demand_cache_effect(study->demand, terms), first_half;

	if (!study->scenario->warm || study->scenario->training)
		return whole;
	terms.part /= 2;
	first_half = demand_cache_effect(study->demand, terms);
	return (struct cache_effect){ fmin(2 * whole.served - first_half.served, 1),
				      fmax(2 * whole.fills - first_half.fills, 0) };
}

/* For a rank that moves a row on its own once its uses repay that, within a part of the run. */
static struct cache_effect hot_rows(const struct study *study, double part, double lines)
{
	if (!study->worth_of_a_use || study->scenario->per_row)
		return (struct cache_effect){};
	return cache_effect(
		study,
		(struct cache_terms){ .part = part / study->scenario->cluster.ranks,
				      .lines = lines,
				      .uses_to_fill = (uint32_t)ceil(1 / study->worth_of_a_use),
				      .sees_ahead = part <= study->step });
}

/* The vectors of a bag, if each row group pools this share of the ids. */
static double pooled_vectors(const struct study *study, double share)
{
	double groups = study->sizes.shape.row_groups;

	if (study->scenario->per_row)
		return study->demand->mean_length * share;
	return groups * demand_chance_of_any(study->demand, share / groups);
}

static struct traffic direct_traffic(const struct study *study, struct cache_effect hot)
{
	double length = study->demand->mean_length;

	return (struct traffic){
		.ids = length * (1 - hot.served + hot.fills) * study->remote,
		.vectors = (pooled_vectors(study, 1 - hot.served) + length * hot.fills) *
			   study->remote,
	};
}

static double direct_skew(const struct study *study, struct cache_effect hot)
{
	uint32_t groups = study->sizes.shape.row_groups;
	double busiest =
		fmin(demand_busiest_share(study->demand, groups, hot.served) * groups, groups);
	double fills = study->demand->mean_length * hot.fills;

	return fmax((pooled_vectors(study, busiest) + fills) /
			    (pooled_vectors(study, 1 - hot.served) + fills),
		    1);
}

/* A row fills a line at its first miss if its owner has no other row of the bag to add it to. */
static struct cache_effect switch_cache_effect(const struct study *study)
{
	struct cache_terms terms = { cache_lifetime(study), study->room.in_switch, 1, false };
	struct cache_effect eager = cache_effect(study, terms), wary;
	double alone;

	terms.uses_to_fill = XG_MISSES_TO_FILL;
	wary = cache_effect(study, terms);
	alone = exp(-fmax(study->demand->mean_length - 1, 0) * (1 - eager.served + eager.fills) /
		    study->sizes.shape.row_groups);
	return (struct cache_effect){ alone * eager.served + (1 - alone) * wary.served,
				      alone * eager.fills + (1 - alone) * wary.fills };
}

/* The switch fetches a row once for all ranks. Owners pool the rows for which it has no room. */
static struct traffic switched_traffic(const struct study *study, struct cache_effect hot)
{
	struct cache_effect shared = switch_cache_effect(study);
	double length = study->demand->mean_length, remote = study->remote;
	double unserved = 1 - fmax(shared.served, hot.served);
	struct traffic traffic = direct_traffic(study, hot);

	traffic.vectors = demand_chance_of_any(study->demand, (1 - hot.served) * remote) +
			  length * hot.fills * remote;
	traffic.missed_ids = fmin(length * (unserved * remote + shared.fills), traffic.ids);
	traffic.missed_vectors =
		fmin(pooled_vectors(study, unserved) * remote + length * shared.fills, traffic.ids);
	return traffic;
}

/*
 * Adds the headers of full frames, and what each batch sends to each owner however little it asks.
 * Tables that have an owner in common share its frames.
 */
static void add_framing(const struct study *study, struct cost *cost, double vectors)
{
	const struct scenario *scenario = study->scenario;
	const struct cluster *cluster = &scenario->cluster;
	struct shape shape = study->sizes.shape;
	double frame = ETH_HLEN + XG_IP_UDP_BYTES + XG_FRAME_OVERHEAD, shards = shape_shards(shape);
	double full = 1 + frame / (shape.switched ? xg_body_limit
						  : xg_forwarded_body_limit)(cluster->mtu);
	double asked =
		shards * study->remote * -expm1(-vectors * scenario->batch / shape.row_groups);
	double sharers =
		fmax((double)scenario->table_count * shape_owners(shape) / cluster->ranks, 1);
	double shared = frame / sharers, pieces = asked / scenario->batch,
	       messages = pieces / sharers;
	double naming = shape.switched ? sizeof(struct xg_section) * study->sizes.segments
				       : sizeof(struct xg_piece);
	double request = asked * (shared + naming) / scenario->batch;
	double answer = asked * shared / scenario->batch;
	/* The switch packs the acks of all owners into its own frames. */
	double ack = asked * sizeof(struct xg_record) / scenario->batch;

	cost->asker.cpu += messages * MESSAGE * (shape.switched ? 1 : 2) + pieces * PIECE;
	cost->owners.cpu += messages * MESSAGE * 2 + pieces * PIECE;
	cost->switch_cpu += shape.switched ? messages * MESSAGE : 0;
	cost->asker.up = cost->asker.up * full + request;
	cost->asker.down = cost->asker.down * full + (shape.switched ? ack : answer);
	cost->owners.up = cost->owners.up * full + answer;
	cost->owners.down = cost->owners.down * full + request;
}

static void cost_add(struct cost *sum, const struct cost *cost, double times)
{
	load_add(&sum->asker, cost->asker, times);
	load_add(&sum->owners, cost->owners, times);
	sum->switch_cpu += cost->switch_cpu * times;
}

static struct cost lookup_cost(const struct study *study)
{
	struct cache_effect hot =
		study->room.on_a_host < 1 && study->sizes.shape.replicas > 1
			? hot_rows(study, study->step, BATCH_CACHE_LINES)
			: hot_rows(study, cache_lifetime(study), study->room.on_a_host);
	struct traffic direct = direct_traffic(study, hot);
	struct traffic traffic = { direct.ids, direct.vectors, direct.ids, direct.vectors };
	bool helped = study->sizes.shape.switched && study->scenario->cluster.switch_cores;
	double length = study->demand->mean_length;
	struct cost cost;

	if (helped)
		traffic = switched_traffic(study, hot);
	cost = route_cost(&study->sizes, traffic);
	add_framing(study, &cost, direct.vectors);
	cost.asker.cpu += length * (hot.served > 0) * CACHED_USE +
			  (length - traffic.ids) * study->sizes.dim * CELL;
	cost.skew = helped ? 1 : direct_skew(study, hot);
	cost.hits = length * study->remote - traffic.missed_ids;
	return cost;
}

/* Gradients go to owners as sums come from them. The sender first sums those of its hot rows. */
static struct cost push_cost(struct study study)
{
	struct shape shape = study.sizes.shape;
	struct traffic traffic;
	struct cost cost;

	study.sizes.shape.switched = false;
	study.remote = 1 - 1.0 / study.scenario->cluster.ranks;
	study.sizes.vector *= study.scenario->whole_gradients ? shape.column_groups : 1;
	traffic = direct_traffic(&study, hot_rows(&study, study.step, INFINITY));
	cost = direct_cost(&study.sizes, traffic);
	if (shape_keeps_memos(shape))
		cost.asker.up = cost.owners.down = 0;
	add_framing(&study, &cost, traffic.vectors);
	cost.owners.cpu += traffic.ids * shape.column_groups * UPDATED_ID;
	cost.asker = (struct load){ cost.asker.up + cost.asker.down, 0, cost.asker.cpu };
	cost.owners = (struct load){ 0, cost.owners.up + cost.owners.down, cost.owners.cpu };
	cost_add(&cost, &cost, shape.replicas - 1);
	return cost;
}

/* Each owner looks up the gradients of each of its rows as a bag, through the switch. */
static struct cost pull_cost(const struct study *study)
{
	struct cache_terms terms = { study->step, INFINITY, 1, false };
	double length = study->demand->mean_length, ids = length * study->remote;
	double rows = length * demand_cache_effect(study->demand, terms).fills * study->remote;
	double gradients = demand_chance_of_any(study->demand, study->remote);
	struct cost cost =
		switched_cost(&study->sizes, (struct traffic){ ids, rows, gradients, gradients });

	cost.asker.down += ids * PAIRING_BYTES;
	cost.owners.up += ids * PAIRING_BYTES;
	/* The pairs go to each owner in a message of their own, before it asks. */
	add_framing(study, &cost, ids);
	add_framing(study, &cost, ids);
	return (struct cost){ .asker = cost.owners,
			      .owners = cost.asker,
			      .switch_cpu = cost.switch_cpu };
}

/* Lookups move nothing, but every rank gets every gradient. */
static struct cost copy_cost(struct study study)
{
	struct cost cost = { .asker.cpu = study.demand->mean_length *
					  (study.sizes.owner_id + study.sizes.dim * CELL) };
	struct cost push;

	cost.hits = study.demand->mean_length * study.remote;
	if (!study.scenario->training)
		return cost;
	push = push_cost(study);
	load_add(&cost.asker, push.asker, study.scenario->cluster.ranks);
	load_add(&cost.asker, push.owners, study.scenario->cluster.ranks);
	return cost;
}

struct cost cost_of_bag(const struct scenario *scenario, const struct table_model *table,
			struct shape shape, struct cache_room room)
{
	const struct cluster *cluster = &scenario->cluster;
	struct row_use use = {
		table->rows,	   table->dim, table->precision, shape, table->demand.mean_length,
		scenario->training
	};
	struct study study = {
		.scenario = scenario,
		.demand = &table->demand,
		.sizes = sizes_of(&use),
		.room = room,
		.worth_of_a_use = cost_worth_of_a_use(cluster, &use),
		.remote = 1 - (double)shape.replicas / cluster->ranks,
		.step = fmin((double)scenario->batch * cluster->ranks / table->demand.bags, 1),
	};
	struct cost cost, update;

	if (shape.copied)
		return copy_cost(study);
	if (table->precision == XG_PRECISION_FIXED)
		study.room.on_a_host = 0;
	cost = lookup_cost(&study);
	if (!scenario->training)
		return cost;
	update = shape.switched && shape.replicas == 1 ? pull_cost(&study) : push_cost(study);
	cost_add(&cost, &update, 1);
	return cost;
}

bool cost_prefers_switch(const struct scenario *scenario, const struct table_model *table,
			 struct shape shape, struct cache_room room)
{
	const struct cluster *cluster = &scenario->cluster;
	struct cost direct, switched;

	if (!cluster->switch_cores || scenario->per_row || shape.column_groups > 1 ||
	    shape.row_groups == 1)
		return false;
	if (!cluster->rate)
		return true;
	shape.switched = false;
	direct = cost_of_bag(scenario, table, shape, room);
	shape.switched = true;
	switched = cost_of_bag(scenario, table, shape, room);
	return cost_mean_time(cluster, &switched) < cost_mean_time(cluster, &direct);
}

/* For one vector. Hosts send it nearly twice. The switch takes it from each, and gives each a sum.
 */
bool cost_prefers_switch_for_sums(int ranks, uint32_t switch_cores, double rate)
{
	double vector = XG_VECTOR_WORDS * sizeof(uint64_t);
	double saved = 2 * vector * (ranks - 1) / ranks - vector - sizeof(struct xg_record);

	return saved * 8e9 * switch_cores > 2 * SWITCH_ITEM * ranks * rate;
}
