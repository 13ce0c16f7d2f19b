/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A port's 802.1Q tag comes off as a frame enters, and goes on again as it leaves. */
#ifndef XG_BPF_VLAN_H
#define XG_BPF_VLAN_H

#include "work.h"

#define VLAN_TAG_BYTES 4
#define VLAN_ID_MASK 0xfff

struct tagged_header {
	__u16 macs[ETH_ALEN];
	__be16 type;
	__be16 tag;
};

/* 0 for an untagged port. */
XG_INLINE __u16 vlan_of(__u32 ifindex)
{
	const struct xg_port_config *port = lookup(&ports, ifindex);

	return port ? port->vlan : 0;
}

/* Fails if the frame's tag is not this VLAN's. */
XG_INLINE bool remove_tag(struct xdp_md *ctx, __u16 vlan)
{
	struct tagged_header header;

	return !bpf_xdp_load_bytes(ctx, 0, &header, sizeof(header)) &&
	       header.type == bpf_htons(ETH_P_8021Q) &&
	       (bpf_ntohs(header.tag) & VLAN_ID_MASK) == vlan &&
	       !bpf_xdp_adjust_head(ctx, VLAN_TAG_BYTES) &&
	       !bpf_xdp_store_bytes(ctx, 0, header.macs, sizeof(header.macs));
}

XG_INLINE bool add_tag(struct xdp_md *ctx, __u16 vlan)
{
	struct tagged_header header = { .type = bpf_htons(ETH_P_8021Q), .tag = bpf_htons(vlan) };

	return !vlan || (!bpf_xdp_load_bytes(ctx, 0, header.macs, sizeof(header.macs)) &&
			 !bpf_xdp_adjust_head(ctx, -VLAN_TAG_BYTES) &&
			 !bpf_xdp_store_bytes(ctx, 0, &header, sizeof(header)));
}

#endif
