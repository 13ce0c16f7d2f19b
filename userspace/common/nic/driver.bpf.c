// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Reads what a driver can do for XDP. Linux 6.1 has no call that tells, and later kernels tell
 * whether it sends redirected frames only once it has a program. This is never attached: a test run
 * gives it a packet of the device in question.
 */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abilities.h"

#define NETDEV_XDP_ACT_RX_SG 32

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct net_device_ops {
	int (*ndo_bpf)(void);
	int (*ndo_xdp_xmit)(void);
};

struct net_device {
	const struct net_device_ops *netdev_ops;
	__u32 xdp_features;
};

struct sk_buff {
	struct net_device *dev;
};
#pragma clang attribute pop

SEC("tc")
int xg_abilities(void *ctx)
{
	const struct net_device *device = BPF_CORE_READ((const struct sk_buff *)ctx, dev);
	const struct net_device_ops *driver = BPF_CORE_READ(device, netdev_ops);
	int abilities = driver ? NIC_ABILITIES_KNOWN : 0;

	if (BPF_CORE_READ(driver, ndo_bpf))
		abilities |= NIC_RUNS_XDP;
	if (BPF_CORE_READ(driver, ndo_xdp_xmit))
		abilities |= NIC_SENDS_REDIRECTED;
	if (bpf_core_field_exists(device->xdp_features) &&
	    BPF_CORE_READ(device, xdp_features) & NETDEV_XDP_ACT_RX_SG)
		abilities |= NIC_MULTI_BUFFER;
	return abilities;
}
