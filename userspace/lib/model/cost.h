/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The one model of what lookups and updates cost. The planner, the library's choices of route and
 * of rows to cache, and xgather estimate all ask it. It counts the hosts' links, and no others.
 */
#ifndef XG_COST_H
#define XG_COST_H

#include "demand.h"
#include "xgather.h"

#define USUAL_BATCH 128
/* For the rows that a batch repeats, where there is no host cache. */
#define BATCH_CACHE_LINES 256

/* A job's ranks, and what connects them. */
struct cluster {
	uint32_t ranks;
	uint32_t channels;     /* of each rank */
	uint32_t mtu;	       /* at which IPv4 would leave the same room for a payload */
	uint64_t rate;	       /* of a host's link in bits a second, or 0 if it is not known */
	uint32_t switch_cores; /* 0 if no switch caches or merges */
	uint64_t switch_lines;
	double rank_cores; /* that a rank has to itself, or 0 for one for each channel */
};

/* A sample has one bag for each table. In a step, each rank takes a batch of samples. */
struct scenario {
	struct cluster cluster;
	uint32_t table_count;
	uint32_t batch;
	bool warm; /* only the second half of the run counts, as a job that runs for long is like
		      that */
	bool training;
	bool whole_gradients; /* the optimiser needs all of a row's columns at each of its owners */
	bool per_row;	      /* the baseline, with no caching and no summing */
};

struct table_model {
	uint64_t rows;
	uint32_t dim;
	enum xg_storage storage;
	enum xg_precision precision;
	struct demand demand;
};

/* A layout, apart from which ranks own it. */
struct shape {
	bool copied;
	bool switched;
	uint32_t row_groups;
	uint32_t column_groups;
	uint32_t replicas; /* 1 if it is copied */
};

/* The rows of a table that caches have room for. */
struct cache_room {
	double on_a_host;
	double in_switch;
};

/* Work for a host. */
struct load {
	double up; /* bytes on its link, with headers */
	double down;
	double cpu; /* nanoseconds */
};

/* Of a bag. */
struct cost {
	struct load asker;
	struct load owners; /* together */
	double switch_cpu;  /* nanoseconds */
	double skew;	    /* the load of the busiest owner, over the mean */
	double hits;	    /* ids that a cache serves */
};

/* Nanoseconds while each rank has one sample. The three overlap only in part, so they add. */
struct times {
	double link;
	double host;
	double in_switch;
};

static inline void load_add(struct load *sum, struct load load, double times)
{
	sum->up += load.up * times;
	sum->down += load.down * times;
	sum->cpu += load.cpu * times;
}

static inline double times_total(struct times times)
{
	return times.link + times.host + times.in_switch;
}

static inline uint32_t shape_shards(struct shape shape)
{
	return shape.row_groups * shape.column_groups;
}

static inline uint32_t shape_owners(struct shape shape)
{
	return shape_shards(shape) * shape.replicas;
}

/* Whether an update can leave out the ids that a lookup has sent. A replica sees only some. */
static inline bool shape_keeps_memos(struct shape shape)
{
	return shape.column_groups > 1 && shape.replicas == 1;
}

void table_model_assume(struct table_model *table, const struct xg_table_opts *opts, uint64_t bags);

/* The link rate that the model works with. */
double cluster_rate(const struct cluster *cluster);

/* For a rank with this load. switch_cpu is for one sample. */
struct times cost_times(const struct cluster *cluster, struct load load, double switch_cpu);

/* What each rank would bear, if the owners' work were spread over all. */
double cost_mean_time(const struct cluster *cluster, const struct cost *cost);

struct cost cost_of_bag(const struct scenario *scenario, const struct table_model *table,
			struct shape shape, struct cache_room room);

/* Whether a table in this shape should take the switched route. */
bool cost_prefers_switch(const struct scenario *scenario, const struct table_model *table,
			 struct shape shape, struct cache_room room);

/* The little that cost_worth_of_a_use() needs, since every batch asks it. */
struct row_use {
	uint64_t rows;
	uint32_t dim;
	enum xg_precision precision;
	struct shape shape;
	double bag_length;
	bool training;
};

/*
 * What a rank saves by having a row itself for one use, as a share of what it costs to fetch the
 * row on its own. It is below 1, and is 0 where the saving doesn't repay the bookkeeping.
 */
double cost_worth_of_a_use(const struct cluster *cluster, const struct row_use *use);

/* Whether an all-reduce is faster through the switch, on links of so many bits a second. */
bool cost_prefers_switch_for_sums(int ranks, uint32_t switch_cores, double rate);

#endif
