// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The options of both benchmarks. */
#include <err.h>
#include <stdlib.h>

#include "bench.h"
#include "common/command/flags.h"
#include "tools/commands.h"

#define MIN_FRAME_BYTES 96 /* a request for one row */
#define MAX_ROWS (1 << 20)
#define PKTGEN_FLAGS 9 /* at the head of the table */

static const char switch_usage[] =
	"Usage: xgather bench switch [OPTION...]\n"
	"Time the switch's programs beside bare ones, through BPF_PROG_TEST_RUN. Needs root.\n";

static const char pktgen_usage[] =
	"Usage: xgather bench pktgen [OPTION...]\n"
	"Drive a switch with the kernel's pktgen: one of its own on veths, or a running xgatherd\n"
	"through --interfaces. Needs root.\n";

static int check(const struct bench_options *options)
{
	uint32_t body = xg_body_limit(options->frame_bytes);
	uint32_t request = sizeof(struct xg_get) + xg_section_bytes(options->bag, PLAIN_ITEM_BYTES);
	uint32_t response = tape_record_bytes(options);
	bool rows = options->scenario != SCENARIO_PASS && options->scenario != SCENARIO_FORWARD;

	if (!options->fabric != !options->interfaces)
		return error_set(-EINVAL, "--fabric and --interfaces go together");
	if (!options->fabric && (options->run_dir || options->switch_name))
		return error_set(-EINVAL, "--switch and --run-dir need --fabric");
	if (rows && MAX(request, response) > body)
		return error_set(-EINVAL,
				 "--bag %lu with --dim %lu needs --frame-bytes %zu or more",
				 options->bag, options->dim,
				 XG_IP_UDP_BYTES + XG_FRAME_OVERHEAD + MAX(request, response));
	if (options->one_requester && options->threads * BENCH_SLOTS > XG_SLOTS)
		return error_set(-EINVAL, "--one-requester has slots for at most %d threads",
				 XG_SLOTS / BENCH_SLOTS);
	if (bench_cpu(options->threads - 1) < 0)
		return error_set(-EINVAL, "--threads %lu needs as many CPUs", options->threads);
	return 0;
}

/* Without a list, the sweep has the one value. Leaves the largest there, to size the switch. */
static int parse_sweep(const char *flag, const char *list, uint64_t min, uint64_t max,
		       uint64_t *value, struct sweep *sweep)
{
	char *end;

	*sweep = (struct sweep){ .values = { *value }, .count = !list };
	for (const char *next = list; next; next = *end ? end + 1 : NULL) {
		uint64_t number = strtoull(next, &end, 10);

		if (number < min || number > max || (*end && *end != ',') ||
		    sweep->count == SWEEP_POINTS)
			return error_set(
				-EINVAL,
				"--%s takes up to %d numbers from %lu to %lu, with commas between, not '%s'",
				flag, SWEEP_POINTS, min, max, list);
		*value = sweep->count ? MAX(*value, number) : number;
		sweep->values[sweep->count++] = number;
	}
	return 0;
}

static int check_sweeps(struct bench_options *options, const char *bytes, const char *threads)
{
	int err = parse_sweep("sweep-bytes", bytes, MIN_FRAME_BYTES, XG_MAX_PACKET,
			      &options->frame_bytes, &options->sweep_bytes)
			  ?: parse_sweep("sweep-threads", threads, 1, BENCH_MAX_THREADS,
					 &options->threads, &options->sweep_threads);
	struct bench_options point = *options;

	for (int i = 0; i < options->sweep_bytes.count && !err; i++) {
		point.frame_bytes = options->sweep_bytes.values[i];
		err = check(&point);
	}
	return err;
}

void bench_parse_options(struct bench_options *options, bool pktgen, int argc, char **argv)
{
	const char *sweep_bytes = NULL, *sweep_threads = NULL;
	const struct flag flags[] = {
		{ "fabric", "FILE", "that of a running xgatherd, whose first job is used",
		  .text = &options->fabric },
		{ "interfaces", "IF0,IF1...", "those that stand for ranks 0, 1 and so on",
		  .text = &options->interfaces },
		{ "switch", "NAME", "the switch to measure (default: rank 1's)",
		  .text = &options->switch_name },
		{ "run-dir", "DIR",
		  "where its socket is (default $XGATHER_RUN_DIR, or /run/xgather)",
		  .text = &options->run_dir },
		{ "rate", "N", "frames a second from each thread, or 0 for no limit",
		  .number = &options->rate, 0, 1000000000 },
		{ "search", NULL, "find the highest rate without loss, up to --rate",
		  .set = &options->search },
		{ "trial-ms", "N", "the length of each trial of a search",
		  .number = &options->trial_ms, 1, 3600000 },
		{ "sweep-bytes", "N,N...", "run at each of these --frame-bytes",
		  .text = &sweep_bytes },
		{ "sweep-threads", "N,N...", "and with each of these --threads",
		  .text = &sweep_threads },
		{ "scenario", SCENARIO_NAMES, "(default all)", .choice = &options->scenario },
		{ "ids", "uniform|zipf", "how hits choose rows (default uniform)",
		  .choice = &options->ids },
		{ "precision", "auto|fixed|ieee", "(default auto)", .choice = &options->precision },
		{ "cells", "even|sparse|dead-columns|decayed", "what rows hold (default even)",
		  .choice = &options->cells },
		{ "rows", "N", "in the cache", .number = &options->rows, 1, MAX_ROWS },
		{ "dim", "N", "columns in a row", .number = &options->dim, 1, 2 * XG_VECTOR_WORDS },
		{ "bag", "N", "rows in a sum", .number = &options->bag, 1, XG_SLOT_ROWS },
		{ "frame-bytes", "N", "the largest IP packet", .number = &options->frame_bytes,
		  MIN_FRAME_BYTES, XG_MAX_PACKET },
		{ "frames", "N", "from each thread, in each scenario", .number = &options->frames,
		  1, INT32_MAX },
		{ "threads", "N", "each a rank with a CPU of its own", .number = &options->threads,
		  1, BENCH_MAX_THREADS },
		{ "one-requester", NULL, "the threads work for one rank, as RSS makes them",
		  .set = &options->one_requester },
		{ "json", NULL, "print one JSON object", .set = &options->json },
		{},
	};

	*options = (struct bench_options){ .rows = 8192,
					   .dim = 64,
					   .bag = 16,
					   .frame_bytes = FABRIC_DEFAULT_MTU,
					   .frames = pktgen ? 1000000 : 50000,
					   .trial_ms = 2000,
					   .threads = 1 };
	if (flags_parse(pktgen ? flags : flags + PKTGEN_FLAGS, pktgen ? pktgen_usage : switch_usage,
			argc, argv) ||
	    check_sweeps(options, sweep_bytes, sweep_threads))
		errx(EXIT_USAGE, "%s", xg_error());
	if (pktgen && options->one_requester)
		errx(EXIT_USAGE, "--one-requester is for 'xgather bench switch'");
}
