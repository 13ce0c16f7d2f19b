// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * pktgen can't send a payload of ours, so one program writes frames over its packets as they leave.
 * The others count the frames that come back, and time a sample of the requests.
 */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "stamp.h"

#define PKTGEN_MAGIC 0xbe9be955
#define HEADER_OFFSET (BODY_OFFSET - sizeof(struct xg_header))
#define SEQUENCE_OFFSET (HEADER_OFFSET + __builtin_offsetof(struct xg_header, bth.psn))

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* The threads' tapes, one after the other. */
const volatile __u32 tape_length = 1;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct stamp);
} stamps SEC(".maps");

const volatile __u64 nonce;
const volatile __u32 sample_interval = 1;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sample);
} samples SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct traffic);
} arrived SEC(".maps");

struct pktgen_packet {
	struct udphdr udp; /* the source port is the thread's number */
	__be32 magic;
	__be32 sequence; /* from 1 */
};

XG_INLINE long replace_word(struct __sk_buff *skb, __u32 bytes, __u32 offset, __u32 word)
{
	struct xg_checksum checksum;
	__u32 old;

	if (bpf_skb_load_bytes(skb, bytes - sizeof(checksum), &checksum, sizeof(checksum)) ||
	    bpf_skb_load_bytes(skb, offset, &old, sizeof(old)))
		return -1;
	checksum = amended_checksum(checksum, bytes, offset, xg_fold32((__u64)word + ~old));
	return bpf_skb_store_bytes(skb, offset, &word, sizeof(word), 0)
		       ?: bpf_skb_store_bytes(skb, bytes - sizeof(checksum), &checksum,
					      sizeof(checksum), 0);
}

XG_INLINE long start_timing(struct __sk_buff *skb, __u32 bytes, __u32 index)
{
	struct sample *sample = bpf_map_lookup_elem(&samples, &index);
	long err =
		replace_word(skb, bytes, SEQUENCE_OFFSET, bpf_htonl(FIRST_TIMED_SEQUENCE + index));

	if (sample)
		sample->sent = bpf_ktime_get_ns();
	return err;
}

SEC("tc")
int stamp_packet(struct __sk_buff *skb)
{
	struct pktgen_packet packet;
	const struct stamp *stamp;
	__u32 sequence, index;
	__u64 bytes;

	if (bpf_skb_load_bytes(skb, ETH_HLEN + XG_IP_UDP_BYTES - sizeof(packet.udp), &packet,
			       sizeof(packet)) ||
	    packet.magic != bpf_htonl(PKTGEN_MAGIC))
		return TC_ACT_UNSPEC;
	sequence = bpf_ntohl(packet.sequence) - 1;
	index = bpf_ntohs(packet.udp.source) * tape_length + sequence % tape_length;
	stamp = bpf_map_lookup_elem(&stamps, &index);
	if (!stamp)
		return TC_ACT_SHOT;
	bytes = stamp->bytes;
	barrier_var(bytes);
	/* pktgen keeps a reference to the packet, so it may shrink but never grow. */
	if (bytes < ETH_HLEN || bytes > sizeof(stamp->data) || bytes > skb->len ||
	    bpf_skb_change_tail(skb, bytes, 0) ||
	    bpf_skb_store_bytes(skb, 0, stamp->data, bytes, 0) ||
	    (stamp->rekeyed && replace_word(skb, bytes, KEY_OFFSET, sequence)))
		return TC_ACT_SHOT;
	if (stamp->data[HEADER_OFFSET] == XG_OP_GET_REDUCE && sequence % sample_interval == 0 &&
	    start_timing(skb, bytes,
			 bpf_ntohs(packet.udp.source) * SAMPLES_PER_THREAD +
				 sequence / sample_interval))
		return TC_ACT_SHOT;
	return stamp->ifindex == skb->ifindex ? TC_ACT_OK : bpf_redirect(stamp->ifindex, 0);
}

XG_INLINE void stop_timing(__u32 sequence)
{
	__u32 index = sequence - FIRST_TIMED_SEQUENCE;
	struct sample *sample = bpf_map_lookup_elem(&samples, &index);

	if (sample)
		sample->arrived = bpf_ktime_get_ns();
}

struct reader {
	void *ctx;
	__u32 bytes;
	__u32 offset;
};

XG_INLINE long read_bytes(const struct reader *reader, void *to, __u32 size, int xdp)
{
	return xdp ? bpf_xdp_load_bytes(reader->ctx, reader->offset, to, size)
		   : bpf_skb_load_bytes(reader->ctx, reader->offset, to, size);
}

/* Returns 1 after the last record. */
XG_INLINE long read_record(struct reader *reader, int xdp)
{
	struct xg_record record;

	if (read_bytes(reader, &record, sizeof(record), xdp))
		return 1;
	if (record.kind == XG_RECORD_ACK)
		stop_timing(record.sequence);
	reader->offset += xg_record_size(&record);
	return reader->offset + sizeof(struct xg_checksum) >= reader->bytes;
}

static long read_frame_record(__u32 number __attribute__((unused)), void *reader)
{
	return read_record(reader, 1);
}

static long read_packet_record(__u32 number __attribute__((unused)), void *reader)
{
	return read_record(reader, 0);
}

/* A request is through when it reaches the owner, or its ack comes back. False if it isn't ours. */
XG_INLINE int measure(void *ctx, __u32 bytes, int xdp)
{
	struct traffic *traffic = bpf_map_lookup_elem(&arrived, &(__u32){ 0 });
	struct reader reader = { ctx, bytes, HEADER_OFFSET };
	struct xg_header header;

	if (!traffic || read_bytes(&reader, &header, sizeof(header), xdp) || header.nonce != nonce)
		return 0;
	traffic->frames++;
	traffic->bytes += bytes;
	reader.offset = BODY_OFFSET;
	if (header.bth.opcode == XG_OP_GET_REDUCE)
		stop_timing(bpf_ntohl(header.bth.psn));
	else
		bpf_loop(XG_MAX_BODY / sizeof(struct xg_record),
			 xdp ? read_frame_record : read_packet_record, &reader, 0);
	return 1;
}

SEC("xdp")
int meter_frame(struct xdp_md *ctx)
{
	measure(ctx, bpf_xdp_get_buff_len(ctx), 1);
	return XDP_DROP;
}

SEC("tc")
int meter_packet(struct __sk_buff *skb)
{
	return measure(skb, skb->len, 0) ? TC_ACT_SHOT : TC_ACT_UNSPEC;
}
