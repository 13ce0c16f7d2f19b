/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Real switches, driven a frame at a time through BPF_PROG_TEST_RUN. Nothing is attached and no
 * frame reaches a link. If the rig itself fails, it says why and exits.
 */
#ifndef XG_RIG_H
#define XG_RIG_H

#include "common/switch/switch.h"
#include "tools/bench/packet.h"

struct rig {
	struct fabric *fabric;
	struct xdp_switch **switches; /* by the fabric's index; NULL for a plain one */
};

struct rig_output {
	int count;
	struct packet packets[XG_MAX_COPIES];
};

/* Moves the calling thread to a new network namespace, and loads each switch of the fabric. */
struct rig *rig_open(const char *fabric_text);
void rig_close(struct rig *rig);

/* Wipes every switch and zeroes its counters, which is much quicker than loading it again. */
void rig_reset(struct rig *rig);

/*
 * Runs a frame in on in->port. Returns the XDP verdict, and in out the frames that leave. After
 * XDP_PASS none do, and out->packets[0] is what the kernel gets.
 */
int rig_run(const struct xdp_switch *sw, const struct packet *in, struct rig_output *out);

/*
 * The two halves of rig_run(), for tests that put other frames between them. The first rewrites
 * the packet, and sets *carriers to the number of copies of it that the second must be given.
 * The second returns whether its copy leaves.
 */
int rig_ingress(const struct xdp_switch *sw, struct packet *packet, int *carriers);
bool rig_egress(const struct xdp_switch *sw, struct packet *packet);

/* Leaves all but so many bytes of each arriving frame out of the linear area. Needs Linux 6.18. */
extern uint32_t rig_linear_bytes;

/* Threads that share a switch must each be pinned to a CPU of their own. */
void rig_pin(int cpu);

/* Job XG_MAX_JOBS has the frames of no job. */
uint64_t rig_count(const struct xdp_switch *sw, uint32_t job, enum xg_counter counter);

/* The state that a switch keeps for a rank, which must be one of its requesters. */
void rig_read_requester(const struct xdp_switch *sw, int job, int rank, int channel,
			struct xg_requester *requester);

#endif
