// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sends the doctor's questions as the switch sends its frames, and counts the answers. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "probe_target.h"
#include "xg_maps.h"

/* Offsets from the network header. */
#define ARP_SENDER 14
#define ICMP6_TYPE 40
#define ADVERTISED_ADDRESS 48
#define NEIGHBOUR_ADVERTISEMENT 136

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct probe_target targets[XG_MAX_PORTS];
__u32 exit_ifindex;

SEC("xdp")
int probe_redirect(void)
{
	return bpf_redirect(exit_ifindex, 0);
}

SEC("socket")
int probe_listen(struct __sk_buff *skb)
{
	__u32 address[4] = {}, ifindex = skb->ifindex;
	__u8 type = 0;

	if (skb->pkt_type == PACKET_OUTGOING)
		return 0;
	if (skb->protocol == bpf_htons(ETH_P_IPV6))
		bpf_skb_load_bytes(skb, ICMP6_TYPE, &type, sizeof(type));
	if (type == NEIGHBOUR_ADVERTISEMENT)
		bpf_skb_load_bytes(skb, ADVERTISED_ADDRESS, address, sizeof(address));
	else if (skb->protocol == bpf_htons(ETH_P_ARP))
		bpf_skb_load_bytes(skb, ARP_SENDER, address, sizeof(*address));
	else
		return 0;
	for (struct probe_target *target = targets; target < targets + XG_MAX_PORTS; target++) {
		if (target->ifindex != ifindex)
			continue;
		if (!((target->address[0] ^ address[0]) | (target->address[1] ^ address[1]) |
		      (target->address[2] ^ address[2]) | (target->address[3] ^ address[3])))
			__sync_fetch_and_add(&target->answers, 1);
		break;
	}
	return 0;
}
