/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the counter of CPU time shares with the lab. */
#ifndef XG_LAB_CPU_TIME_H
#define XG_LAB_CPU_TIME_H

#include <linux/types.h>

enum cpu_user {
	CPU_OTHER, /* the links, the lab itself, idling, and the rest of the machine */
	CPU_HOST,
	CPU_SWITCH,
	CPU_USERS,
};

/* One CPU's. */
struct cpu_account {
	__u64 ns[CPU_USERS];
	__u64 since_ns;
	__u32 user;	 /* from then on */
	__u32 task_user; /* of the task that a softirq has interrupted */
	__u32 undecided; /* the softirq has not yet shown whose work it does */
};

#endif
