/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One lock for each requester, taken once a frame. bpf_spin_lock would forbid calls under it. */
#ifndef XG_BPF_LOCK_H
#define XG_BPF_LOCK_H

#include "work.h"

/* Some milliseconds. The lock is free in microseconds, unless a hypervisor has stopped that CPU. */
#define LOCK_SPINS (1 << 22)

struct lock_attempt {
	__u32 *lock;
	bool acquired;
};

static long try_lock(__u32 spin __attribute__((unused)), struct lock_attempt *attempt)
{
	if (READ_ONCE(*attempt->lock) || __sync_val_compare_and_swap(attempt->lock, 0, 1))
		return 0;
	attempt->acquired = true;
	return 1;
}

VERIFIED_ALONE int wait_for_lock(struct xg_requester *requester)
{
	struct lock_attempt attempt = {};

	if (!requester)
		return false;
	attempt.lock = &requester->lock;
	bpf_loop(LOCK_SPINS, try_lock, &attempt, 0);
	return attempt.acquired;
}

/* A caller that fails to get the lock drops its frame, and the requester asks again. */
XG_INLINE bool requester_lock(struct xg_requester *requester)
{
	return !__sync_val_compare_and_swap(&requester->lock, 0, 1) || wait_for_lock(requester);
}

/* Keeps loads in order, and stores after earlier accesses. x86 does so itself; BPF has no fence. */
XG_INLINE void memory_fence(void)
{
#ifdef __TARGET_ARCH_x86
	xg_barrier_compiler();
#else
	__u64 scratch = 0;

	__sync_lock_test_and_set(&scratch, 1);
#endif
}

XG_INLINE void requester_unlock(struct xg_requester *requester)
{
	memory_fence(); /* pairs with the swap that takes the lock */
	*(volatile __u32 *)&requester->lock = 0;
}

#endif
