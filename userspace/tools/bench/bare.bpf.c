// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The least that an XDP program could do with a frame: what the switch is measured against. */
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "stamp.h"
#include "xg_vector.h"

#define ROWS_PER_CALL 64
#define ITEM_BYTES 5 /* as in all tapes */

char LICENSE[] SEC("license") = "Dual BSD/GPL";

struct row {
	__u64 words[XG_VECTOR_WORDS];
};

const volatile __u32 row_count = 1;
const volatile __u32 row_words = XG_VECTOR_WORDS;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct row);
} rows SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct row);
} sums SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_DEVMAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} exit_port SEC(".maps");

SEC("xdp")
int bare_pass(void)
{
	return XDP_PASS;
}

SEC("xdp")
int bare_drop(void)
{
	return XDP_DROP;
}

SEC("xdp")
int bare_redirect(void)
{
	return bpf_redirect_map(&exit_port, 0, 0);
}

XG_INLINE void add_row(struct row *sum, __u32 address)
{
	__u32 index = address % row_count;
	const struct row *row = bpf_map_lookup_elem(&rows, &index);

	if (!row)
		return;
	xg_for_each_word(i, row_words) {
		sum->words[i] += row->words[i];
		xg_barrier_compiler();
	}
}

/* Several rows to a call, since a return costs as much as a row. False after the last. */
__noinline int add_some_rows(struct xdp_md *ctx, struct row *sum, __u32 first)
{
	const void *item = (void *)(long)ctx->data + KEY_OFFSET + sizeof(struct xg_section);
	const void *end = (void *)(long)ctx->data_end;
	__u64 index = first;

	barrier_var(index);
	if (!sum || index > XG_MAX_ITEMS)
		return false;
	item += index * ITEM_BYTES;
#pragma nounroll
	for (int i = 0; i < ROWS_PER_CALL; i++, item += ITEM_BYTES) {
		if (item + ITEM_BYTES + sizeof(struct xg_checksum) > end)
			return false;
		add_row(sum, xg_item_unpack(*(const __u64 *)item, ITEM_BYTES).index);
	}
	return true;
}

/* Adds up the rows that a request names, from a plain array. */
SEC("xdp")
int bare_add(struct xdp_md *ctx)
{
	struct row *sum = bpf_map_lookup_elem(&sums, &(__u32){ 0 });

	for (__u32 first = 0; first < XG_MAX_ITEMS; first += ROWS_PER_CALL)
		if (!add_some_rows(ctx, sum, first))
			break;
	return XDP_DROP;
}
