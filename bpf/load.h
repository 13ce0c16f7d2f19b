/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Whether this CPU is short of time. Its acks then ask hosts to move work to the direct route. The
 * switch can't just forward some requests unasked, since that would strand their slots' entries.
 */
#ifndef XG_BPF_LOAD_H
#define XG_BPF_LOAD_H

#include "work.h"

#define TIMED_ONE_IN 17 /* frames; a prime, so as to keep step with no pattern of traffic */
#define LOAD_WINDOW_NS 20000000
#define LONGEST_FRAME_NS 500000 /* one that took longer was stopped by a hypervisor */

XG_INLINE void end_window_if_due(struct load *load, __u64 now)
{
	if (now - load->since < LOAD_WINDOW_NS)
		return;
	load->busy = 2 * load->spent > now - load->since;
	load->since = now;
	load->spent = 0;
}

/* Returns 0 for a frame that isn't timed. */
XG_INLINE __u64 start_timing(struct work *work)
{
	return ++work->load.frames % TIMED_ONE_IN ? 0 : bpf_ktime_get_ns();
}

XG_INLINE void stop_timing(struct work *work, __u64 started)
{
	__u64 now;

	if (!started)
		return;
	now = bpf_ktime_get_ns();
	work->load.spent += TIMED_ONE_IN * xg_at_most(now - started, LONGEST_FRAME_NS);
	end_window_if_due(&work->load, now);
}

/* A CPU that has since been idle has timed no frame, so its window may be long over. */
XG_INLINE bool cpu_is_busy(struct work *work)
{
	if (work->load.busy)
		end_window_if_due(&work->load, bpf_ktime_get_ns());
	return work->load.busy;
}

#endif
