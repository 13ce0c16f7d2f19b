// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The program that the ports' drivers are given. Some reset a port whenever its program is
 * replaced, so this one stays, and a new switch only changes a map. The kernel makes the call a
 * direct jump.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} current_switch SEC(".maps");

SEC("xdp.frags")
int xg_entry(struct xdp_md *ctx)
{
	bpf_tail_call_static(ctx, &current_switch, 0);
	return XDP_PASS;
}
