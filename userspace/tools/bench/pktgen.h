/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The parts of xgather bench pktgen. A trial is one run of one scenario at one rate. */
#ifndef XG_PKTGEN_H
#define XG_PKTGEN_H

#include "bench.h"

struct stamp_bpf;

struct load {
	uint64_t rate;	 /* frames a second from each thread, or 0 for no limit */
	uint64_t frames; /* from each thread, before rounding up to whole laps */
};

/* What came out of the switch, as counted on the generator's interfaces. */
struct arrivals {
	uint64_t frames;
	uint64_t bytes;
	/* In microseconds; 0 if no timed request came through. */
	double median_latency;
	double p99_latency;
	double max_latency;
};

/* A tc filter on one of the user's interfaces, so it is removed on every path. */
struct filter {
	struct bpf_tc_hook hook;
	struct bpf_tc_opts options;
	bool made_qdisc;
	bool attached;
};

struct meter {
	struct filter filters[BENCH_MAX_THREADS + 1];
	int promiscuous; /* the socket that keeps the interfaces so */
};

/* filter.c. Remove filters in the reverse order of attaching them. */
int filter_attach(struct filter *filter, const char *interface, enum bpf_tc_attach_point point,
		  const struct bpf_program *program);
void filter_remove(struct filter *filter);

/* meter.c. Call meter_stop() even if starting failed. */
int meter_start(struct meter *meter, const struct bench *bench, const struct stamp_bpf *bpf);
void meter_stop(struct meter *meter);
struct arrivals meter_read(const struct bench *bench, const struct stamp_bpf *bpf);

/* pktgen.c */
void pktgen_check(void);
struct playback pktgen_play(const struct bench *bench, const struct tape *tapes, struct load load,
			    struct arrivals *arrivals);

/* warm_up.c: puts the rows that hits ask for in the cache. */
void warm_up(const struct bench *bench);

/* trials.c: adds a row for each point of the sweep. False if the switch miscounted. */
bool run_trials(struct bench *bench, enum scenario scenario, struct json_object *report);

#endif
