// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A redirect reports success before the driver has seen the frame, so only tracepoints show whether
 * the driver dropped it.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "xg_kernel_types.h"
#include "xg_maps.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* Tracepoints fire for the whole machine, where interface indexes repeat. */
const volatile __u32 namespace_inode;
const volatile __u32 tx_ports_id;

/* The daemon puts the switch's own maps in place of these. */
struct shared_map {
	__uint(type, BPF_MAP_TYPE_ARRAY);
} ports SEC(".maps"), port_counters SEC(".maps"), discards SEC(".maps");

XG_INLINE void count_drops(__u32 port, __u32 frames)
{
	struct xg_port_counters *counters = bpf_map_lookup_elem(&port_counters, &port);

	if (counters)
		counters->tx_dropped += frames;
}

/* The arguments are the two devices, the frames sent and the frames dropped. */
SEC("tp_btf/xdp_devmap_xmit")
int xg_transmitted(const __u64 *arguments)
{
	const struct net_device *to = (const void *)arguments[1];
	__u32 dropped = arguments[3], first = 0, ifindex, *discarded;
	const struct xg_port_config *port;

	if (!dropped || to->nd_net.net->ns.inum != namespace_inode)
		return 0;
	ifindex = to->ifindex;
	port = bpf_map_lookup_elem(&ports, &ifindex);
	discarded = bpf_map_lookup_elem(&discards, &first);
	if (!port || !discarded)
		return 0;
	if (dropped > *discarded)
		count_drops(port->index, dropped - *discarded);
	*discarded = 0;
	return 0;
}

/* The last two of seven arguments are the devmap and the index in it. */
SEC("raw_tp/xdp_redirect_err")
int xg_refused(const __u64 *arguments)
{
	if ((__u32)arguments[5] == tx_ports_id)
		count_drops(arguments[6], 1);
	return 0;
}
