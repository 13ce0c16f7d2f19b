/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A random program for the ranks of a simulated network: it makes a table of some layout, and then
 * has lookups alternate with updates and collectives. Each rank goes at its own pace, and checks
 * every result.
 */
#ifndef XG_SIMJOB_H
#define XG_SIMJOB_H

#include "simnet.h"

enum simjob_call {
	CALL_UPDATE,
	CALL_REPLACE,
	CALL_PUBLISH, /* by one rank, while the others' lookups go on; then a barrier */
	CALL_ALLREDUCE,
	CALL_ALLGATHER,
	CALL_BROADCAST,
	CALL_ALLTOALL,
	CALL_KINDS,
};

/* Sums over all the jobs so far. */
struct simjob_totals {
	struct xg_stats stats;
	uint64_t calls[CALL_KINDS];
};

/* Runs a job to its end. Anything wrong ends the process with a message that names the seed. */
void simjob_run(struct simnet *net, struct weather weather, uint64_t seed,
		struct simjob_totals *totals);

#endif
