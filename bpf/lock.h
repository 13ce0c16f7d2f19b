/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The locks of entries and requesters. bpf_spin_lock would forbid calls under them. */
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

VERIFIED_ALONE int wait_for_lock(struct work *work, struct xg_lock *lock)
{
	struct lock_attempt attempt = {};

	if (!work || !lock || work->counts.lock_failed)
		return false;
	attempt.lock = &lock->held;
	bpf_loop(LOCK_SPINS, try_lock, &attempt, 0);
	work->counts.lock_failed = !attempt.acquired;
	return attempt.acquired;
}

/* A frame that fails to get a lock waits for no other, and is dropped. Its requester asks again. */
XG_INLINE bool take_lock(struct work *work, struct xg_lock *lock)
{
	return !__sync_val_compare_and_swap(&lock->held, 0, 1) || wait_for_lock(work, lock);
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

XG_INLINE void drop_lock(struct xg_lock *lock)
{
	memory_fence(); /* pairs with the swap that takes the lock */
	*(volatile __u32 *)&lock->held = 0;
}

/* Also fails if another run has taken the requester over since the frame was admitted. */
XG_INLINE bool lock_requester(struct work *work, struct xg_requester *requester)
{
	if (!take_lock(work, &requester->lock))
		return false;
	if (requester->nonce == work->frame.xg.nonce)
		return true;
	drop_lock(&requester->lock);
	return false;
}

#endif
