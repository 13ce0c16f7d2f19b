/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One switch of a fabric: the BPF object, loaded and configured. */
#ifndef XG_SWITCH_H
#define XG_SWITCH_H

#include <string.h>

#include "attach.h"
#include "common/fabric/routes.h"
#include "interfaces.h"
#include "switch.skel.h"
#include "xg_maps.h"

#define SWITCH_ADDER_SIZE 16

struct tables;

struct xdp_switch {
	const struct fabric *fabric;
	const struct fabric_switch *config;
	struct routes *routes;
	int index; /* of config in the fabric */
	struct switch_bpf *bpf;
	bool counts_driver_drops; /* whether its owner adds them to the port counters */
	struct interface interfaces[XG_MAX_PORTS];
	int ifindex[XG_MAX_PORTS]; /* 0 while a port has no interface */
	struct attachment attachment;
	/* By the fabric's job index. A job that doesn't cross this switch has no ranks. */
	struct xg_job_config jobs[XG_MAX_JOBS];
	struct xg_member *members;
	uint32_t member_count;
	uint32_t requester_count;
	uint32_t entry_count;
	uint32_t page_count;
	uint32_t set_count;
};

enum switch_use {
	SWITCH_LIVE,
	SWITCH_TEST_RUN, /* the egress program is left for BPF_PROG_TEST_RUN to call */
};

/*  The fabric must outlive it. */
struct xdp_switch *switch_load(const struct fabric *fabric, int index, enum switch_use use);

/* A live switch that inherits what it can from old tables, if there are any. */
struct xdp_switch *switch_load_replacement(const struct fabric *fabric, int index,
					   const struct tables *old);

/* Points the maps at the interfaces that the ports have now; traffic may be flowing. */
int switch_set_ports(struct xdp_switch *sw, const struct interface *interfaces,
		     enum switch_use use);

/* The step of switch_load() that works out the jobs, the members and the sizes of the maps. */
int switch_plan(struct xdp_switch *sw);

/* Forgets all cached rows and open sums; traffic may be flowing. */
int switch_wipe(struct xdp_switch *sw);

/* Frees it, which detaches the links that nothing else holds. */
void switch_close(struct xdp_switch *sw);

/* "bpf", or the adder of xgather.ko if that was loaded before the switch. */
const char *switch_adder(const struct xdp_switch *sw, char name[SWITCH_ADDER_SIZE]);

/* Sums a job's counters over the CPUs. Job XG_MAX_JOBS has the frames of no job. */
int switch_read_counters(const struct xdp_switch *sw, uint32_t job, struct xg_counters *counters);

#endif
