/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Benchmarks of one switch. A scenario is a tape of frames that can be played round and round, and
 * the two commands differ only in how they play it. Rank 0 owns the rows; thread N is rank N + 1,
 * unless all work for one requester.
 */
#ifndef XG_BENCH_H
#define XG_BENCH_H

#include <json-c/json.h>
#include <sys/param.h>

#include "common/switch/switch.h"
#include "packet.h"
#include "xgather.h"

#define BENCH_MAX_THREADS 64
#define BENCH_OWNER 0
#define BENCH_SLOTS FABRIC_DEFAULT_TRANSIT_SLOTS /* of each thread */

enum scenario {
	SCENARIO_ALL,
	SCENARIO_PASS,
	SCENARIO_FORWARD,
	SCENARIO_HIT,
	SCENARIO_MISS,
	SCENARIO_REDUCE,
	SCENARIO_FILL, /* what comes before SCENARIO_HIT */
};

#define SCENARIO_NAMES "all|pass|forward|hit|miss|reduce"

enum row_choice {
	ROWS_UNIFORM,
	ROWS_ZIPF,
};

enum cell_choice {
	CELLS_EVEN,
	CELLS_SPARSE,
	CELLS_DEAD_COLUMNS,
	CELLS_DECAYED,
};

#define SWEEP_POINTS 32

struct sweep {
	uint64_t values[SWEEP_POINTS];
	int count;
};

struct bench_options {
	unsigned int scenario;
	unsigned int ids;	/* enum row_choice */
	unsigned int precision; /* enum xg_precision */
	unsigned int cells;	/* enum cell_choice */
	uint64_t rows;
	uint64_t dim;
	uint64_t bag;
	uint64_t frame_bytes; /* of the IP packet */
	uint64_t frames;
	uint64_t threads;
	bool one_requester; /* every thread is rank 1, with slots of its own */
	bool json;
	/* For pktgen. */
	uint64_t rate;
	bool search;
	uint64_t trial_ms;
	struct sweep sweep_bytes;
	struct sweep sweep_threads;
	const char *fabric;
	const char *interfaces;
	const char *switch_name;
	const char *run_dir;
};

struct bench {
	struct bench_options options;
	struct fabric *fabric;
	struct xdp_switch *sw; /* NULL if an xgatherd runs the switch */
	struct bare_bpf *bare;
	char interfaces[BENCH_MAX_THREADS + 1][IF_NAMESIZE]; /* by rank, where pktgen sends */
	uint64_t nonce;					     /* new for each scenario */
};

struct tape {
	struct packet *frames;
	uint32_t count;
	bool rekeyed; /* see rekeyed_checksum() */
	/* Of one lap. */
	uint64_t bytes;
	uint64_t rows;
	struct xg_counters expected;
};

/* What playing every thread's tape came to. */
struct playback {
	uint64_t laps; /* by each thread */
	double seconds;
	const char *bare; /* the program that was run beside the switch, if any */
	double bare_seconds;
};

/* bench.c. Any failure ends the process, with one line of error. */
void *bench_need(void *allocation);
int bench_cpu(int thread); /* -1 if there are too few */

/* options.c */
void bench_parse_options(struct bench_options *options, bool pktgen, int argc, char **argv);

/* tape.c */
uint32_t tape_record_bytes(const struct bench_options *options); /* of a fill */
struct tape tape_make(const struct bench *bench, enum scenario scenario, int thread);

/* test_run.c */
struct bare_bpf *bare_load(const struct bench *bench);
/* Plays whole laps, of at least that many frames on each thread. */
struct playback play_test_runs(const struct bench *bench, enum scenario scenario,
			       const struct tape *tapes, int threads, uint64_t frames);

/* results.c */
struct json_object *results_ask(const struct bench *bench, const char *topic);
/* Null if it is 0. */
void put_figure(struct json_object *object, const char *key, int decimals, double figure);
void results_add_drop(struct json_object *report, enum scenario scenario, const char *reason,
		      uint64_t count);
struct json_object *results_begin(const struct bench *bench);
struct xg_counters results_read_counters(const struct bench *bench);
/* Adds a row to the report. Returns false, having said why, if the counters are wrong. */
bool results_add(struct json_object *report, const struct bench *bench, enum scenario scenario,
		 const struct tape *tape, const struct playback *playback,
		 const struct xg_counters *before);

#endif
