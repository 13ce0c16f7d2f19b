// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Splits each CPU's time between hosts and switches, by network namespace. A task's time is its
 * namespace's. A softirq runs on top of whichever task sent a frame, so its time goes instead to
 * the namespace of the device that receives the frame.
 */
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "cpu_time.h"
#include "xg_kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct nsproxy {
	struct net *net_ns;
};

struct task_struct {
	struct nsproxy *nsproxy;
};

struct sk_buff {
	struct net_device *dev;
};

struct napi_struct {
	struct net_device *dev;
};
#pragma clang attribute pop

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u32);   /* a namespace's inode */
	__type(value, __u32); /* an enum cpu_user */
} users SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_account);
} accounts SEC(".maps");

static __always_inline __u32 user_of(const struct net *net)
{
	__u32 inode = net->ns.inum, *user = bpf_map_lookup_elem(&users, &inode);

	return user ? *user : CPU_OTHER;
}

static __always_inline struct cpu_account *own_account(void)
{
	return bpf_map_lookup_elem(&accounts, &(__u32){ 0 });
}

/* Charges the time so far to the present user, and starts the next one's. */
static __always_inline void hand_over(struct cpu_account *account, __u32 next, bool undecided)
{
	__u64 now = bpf_ktime_get_ns();
	__u32 user = account->user;

	if (user < CPU_USERS)
		account->ns[user] += now - account->since_ns;
	account->since_ns = now;
	account->user = next;
	account->undecided = undecided;
}

/* The third argument is the next task. */
SEC("tp_btf/sched_switch")
int task_starts(const __u64 *arguments)
{
	const struct task_struct *task = (const void *)arguments[2];
	struct cpu_account *account = own_account();

	if (!account)
		return 0;
	account->task_user = user_of(task->nsproxy->net_ns);
	if (account->task_user != account->user || account->undecided)
		hand_over(account, account->task_user, false);
	return 0;
}

SEC("tp_btf/softirq_entry")
int softirq_starts(void)
{
	struct cpu_account *account = own_account();

	if (account)
		hand_over(account, CPU_OTHER, true);
	return 0;
}

SEC("tp_btf/softirq_exit")
int softirq_ends(void)
{
	struct cpu_account *account = own_account();

	if (account)
		hand_over(account, account->task_user, false);
	return 0;
}

/* One poll of the backlog has frames for many devices. */
SEC("tp_btf/netif_receive_skb")
int frame_arrives(const __u64 *arguments)
{
	const struct sk_buff *skb = (const void *)arguments[0];
	__u32 user = user_of(skb->dev->nd_net.net);
	struct cpu_account *account = own_account();

	if (!account)
		return 0;
	if (!account->undecided && account->user != user)
		hand_over(account, user, false);
	account->user = user;
	account->undecided = false;
	return 0;
}

/* XDP's frames never become an skb, so only the end of the poll tells whose they were. */
SEC("tp_btf/napi_poll")
int poll_ends(const __u64 *arguments)
{
	const struct napi_struct *napi = (const void *)arguments[0];
	struct cpu_account *account = own_account();

	if (!account)
		return 0;
	if (napi->dev)
		account->user = user_of(napi->dev->nd_net.net);
	hand_over(account, CPU_OTHER, true);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
