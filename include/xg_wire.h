/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The wire format, shared by the switch and the hosts. docs/protocol.md specifies it.
 *
 *   Ethernet / IPv4 / UDP / struct xg_header / body / struct xg_checksum
 *
 * The base transport header is big-endian, as in RoCEv2. All that follows is little-endian.
 */
#ifndef XG_WIRE_H
#define XG_WIRE_H

#include <linux/types.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "xgather needs a little-endian machine"
#endif

#define XG_INLINE static inline __attribute__((always_inline, unused))
#define XG_WIRE_STRUCT __attribute__((packed, aligned(4)))

#define XG_WIRE_VERSION 3
#define XG_DEFAULT_UDP_PORT 4792 /* RoCE NICs keep 4791 for themselves */

#define XG_MIN_MTU 576
#define XG_MAX_PACKET 3400 /* the largest IP packet that XDP holds in one page */
#define XG_MAX_FRAME 9216  /* the largest IP packet of those that switches only forward */
#define XG_IP_UDP_BYTES 28
#define XG_MAX_PAYLOAD (XG_MAX_PACKET - XG_IP_UDP_BYTES)

#define XG_MAX_GSO_FRAMES 64

#define XG_MAX_RANKS 1024
#define XG_MAX_CHANNELS 8     /* of a rank; each is a requester, with a UDP port of its own */
#define XG_SLOTS 1024	      /* sums that one requester may have open */
#define XG_SLOT_ROWS 127      /* rows that fit in a lane without overflow */
#define XG_VECTOR_WORDS 32    /* of 64 bits, each two lanes */
#define XG_VECTOR_LANES 64    /* each one column */
#define XG_HALF_WORDS 16      /* hold as many lanes of bfloat16 */
#define XG_OPEN_REQUESTS 2048 /* the span of sequence numbers that a requester may have open */
#define XG_SEQUENCE_MASK 0xffffff

enum xg_opcode {
	XG_OP_GET_REDUCE = 0xc0, /* struct xg_get, then sections */
	XG_OP_RESPONSE = 0xc1,	 /* records */
	XG_OP_CARRIER = 0xc2,	 /* an empty response inside a switch; never on a link */
	/* Switches only forward the opcodes from here up, but for ARRIVE and TRACE. */
	XG_OP_JOIN = 0xd0, /* this and the next three: struct xg_control, then data */
	XG_OP_WAIT = 0xd1,
	XG_OP_WELCOME = 0xd2,
	XG_OP_ABORT = 0xd3,
	XG_OP_GAUGE = 0xd4,  /* zeros */
	XG_OP_BYE = 0xd6,    /* no body */
	XG_OP_ARRIVE = 0xd8, /* struct xg_arrival */
	XG_OP_FETCH = 0xe0,  /* struct xg_fetch */
	XG_OP_CHUNK = 0xe1,  /* struct xg_chunk, then data */
	XG_OP_TRACE = 0xe2,  /* struct xg_trace */
	XG_OP_TRACED = 0xe3, /* the same, sent back as it arrived */
	XG_OP_PING = 0xe4,   /* struct xg_ping */
	XG_OP_PONG = 0xe5,   /* the same, filled in */
	XG_OP_ASK = 0xe8,    /* struct xg_ask, then pieces */
	XG_OP_ANSWER = 0xe9, /* parts: struct xg_answer, then lanes */
};

enum xg_flag {
	XG_FLAG_BYPASS = 1 << 0,   /* nobody serves these rows: it only cancels or evicts */
	XG_FLAG_CANCEL = 1 << 1,   /* a retry: drop older entries, and wait for no pending line */
	XG_FLAG_EVICT = 1 << 2,	   /* with CANCEL: drop the rows' cache lines too */
	XG_FLAG_FENCE = 1 << 3,	   /* must reach the owner, even with no items left */
	XG_FLAG_URGENT = 1 << 4,   /* no switch holds back the ack */
	XG_FLAG_UNCACHED = 1 << 6, /* switches sum these rows, but do not cache them */
	XG_FLAG_STREAM = 1 << 7,   /* others will ask for these rows soon, but then never again */
};

struct xg_bth {
	__u8 opcode;
	__u8 gso_frames; /* in a request: the most frames of its answer to send in one piece */
	__be16 pkey;	 /* the job's key */
	__be32 dest_qp;	 /* the destination rank */
	__be32 psn;	 /* a request's sequence number */
};

struct xg_header {
	struct xg_bth bth;
	__u8 version;
	__u8 flags;
	__u16 source; /* rank */
	__u64 nonce;  /* names the run */
} XG_WIRE_STRUCT;

struct xg_checksum {
	__u32 weighted;
	__u32 balance;
};

#define XG_FRAME_OVERHEAD (sizeof(struct xg_header) + sizeof(struct xg_checksum))
#define XG_MAX_BODY (XG_MAX_PAYLOAD - XG_FRAME_OVERHEAD)

/* The head of a request. Any number of sections follow it; a probe has none. */
struct xg_get {
	__u16 generation; /* of all its slots; rises by one for each burst of the requester */
	__u16 reserved;
};

/* Rows of one segment of one table. At least one item follows, and then zeros up to a word. */
struct xg_section {
	__u64 key; /* stands for the run, table, version and precision */
	__u32 base;
	__u32 stride;
	__u16 table;
	__u16 segment;
	__u16 item_count;
	__u8 item_bytes;
	__u8 words; /* of a row as a cache holds it, or 0: a hint, for speed */
} XG_WIRE_STRUCT;

/* "Add this row to my slot", unpacked. The items of one slot are adjacent. */
struct xg_item {
	__u32 index; /* of the row in its owner's shard */
	__u16 slot;
	__u8 total; /* rows that the slot awaits from all owners */
	__u8 fill;  /* switches passed since one wanted this row for its cache */
};

/* On the wire, an item is a little-endian integer with its fields at these bits. */
#define XG_ITEM_TOTAL_SHIFT 10
#define XG_ITEM_FILL_SHIFT 17
#define XG_ITEM_INDEX_SHIFT 20

#define XG_MIN_ITEM_BYTES 4
#define XG_MAX_ITEM_BYTES 7
#define XG_MAX_FILL 7
#define XG_MAX_ITEMS \
	((XG_MAX_BODY - sizeof(struct xg_get) - sizeof(struct xg_section)) / XG_MIN_ITEM_BYTES)
#define XG_MAX_SECTIONS \
	((XG_MAX_BODY - sizeof(struct xg_get)) / (sizeof(struct xg_section) + XG_MIN_ITEM_BYTES))

enum xg_record_kind {
	XG_RECORD_VECTOR,
	XG_RECORD_NACK, /* this row will not come: ask again */
	XG_RECORD_ACK,	/* follows all that answers request `sequence` to rank `slot` */
};

/* The lanes of a vector with neither FLOATS nor HALF add as wrapping 64-bit words. */
enum xg_record_flag {
	XG_RECORD_NONFINITE = 1 << 0, /* a vector of integers counts some NaN or Inf cell as zero */
	XG_RECORD_URGENT = 1 << 1,    /* the ack of an URGENT request */
	XG_RECORD_FLOATS = 1 << 2,    /* the lanes are FP32 */
	XG_RECORD_HALF = 1 << 3,      /* the lanes are bfloat16; never with FLOATS */
	XG_RECORD_BUSY = 1 << 4,      /* an ack that has passed a switch which is short of CPU */
};

#define XG_RECORD_FORMATS (XG_RECORD_FLOATS | XG_RECORD_HALF)

/* The lanes follow. After them, a NACK or a record with a fill has its row's address. */
struct xg_record {
	union {
		__u64 proof; /* the sum of the rows' proofs */
		__u32 sequence;
	} XG_WIRE_STRUCT;
	__u16 slot;
	__u16 generation;
	__u8 count; /* of rows */
	__u8 words; /* of lanes */
	__u8 flags;
	__u8 kind : 4;
	__u8 fill : 4;
} XG_WIRE_STRUCT;

struct xg_vector {
	struct xg_record head;
	__u32 lanes[XG_VECTOR_LANES];
	__u32 room_for_address;
};

/* Asks an owner for vectors that no switch will touch. Pieces follow, with no padding between. */
struct xg_ask {
	__u64 wanted;	   /* bit i asks for part i of the answer */
	__u32 serial;	   /* its next 24 bits are the header's sequence number */
	__u32 keys;	   /* the sum of the keys of the pieces' tables */
	__u32 publication; /* the latest that the asker had applied when it planned the lookup */
	__u16 piece_count;
	__u16 lead : 15;    /* bytes of lanes in the first part of the answer */
	__u16 followed : 1; /* the next ask's first part may share a frame with this one's last */
} XG_WIRE_STRUCT;

#define XG_PIECE_IDS 4096
#define XG_PIECE_LANES 2048

/*
 * Entries of one table, each of which is answered by one vector. Their lengths follow, then the
 * indexes of their rows, both packed bit by bit, and then any weights.
 */
struct xg_piece {
	__u16 table;
	__u16 entry_count;
	__u16 id_count;
	__u16 column; /* of the first lane */
	__u16 lanes;
	__u8 length_bits; /* 0 if all entries have the same length */
	__u8 index_bits : 6;
	__u8 maximum : 1;
	__u8 weighted : 1;
	__u16 memo; /* the number under which to keep the entries for an update, or 0 */
};

#define XG_MAX_MEMOS 64

#define XG_ANSWER_ALIGNMENT 8 /* of each piece's vectors, and of the cuts between parts */

/* Once set, a flag stays set in the later parts of the answer. */
enum xg_answer_flag {
	XG_ANSWER_STALE = 1 << 0,     /* a vector is all NaN because a row has been replaced */
	XG_ANSWER_NONFINITE = 1 << 1, /* a vector of integers counts some NaN or Inf cell as zero */
	XG_ANSWER_LATER = 1 << 2,     /* the owner lacks that publication yet; no lanes follow */
};

/* The head of a part of an answer. A frame holds parts of one or more answers. */
struct xg_answer {
	__u32 serial;
	__u8 part;
	__u8 flags;
	__u16 bytes; /* of lanes, which are padded to XG_ANSWER_ALIGNMENT */
};

/* The head of the frames that form a job and end it. */
struct xg_control {
	__u64 token; /* chosen at random by the rank that is not rank 0 */
	__u32 rank;  /* in an ABORT: the one that ended the job */
	__u16 reserved;
	__u16 bytes; /* of data, before padding */
} XG_WIRE_STRUCT;

/* The data of a JOIN: what must be the same for all ranks. */
struct xg_settings {
	__u64 fabric_digest;
	__u32 size;
	__u32 mtu;
} XG_WIRE_STRUCT;

/* Some of a rank's children have reached a meeting. Its switch adds these up. */
struct xg_arrival {
	__u64 proof; /* the sum of xg_arrival_proof() over those ranks */
	__u32 round;
	__u16 count;
	__u16 total; /* of its children on other hosts */
} XG_WIRE_STRUCT;

/* Asks for chunks of a message. */
struct xg_fetch {
	__u64 wanted; /* bit i asks for chunk first + i */
	__u32 first;
	__u32 round;
	__u8 step;
	__u8 gso_frames;
	__u16 reserved;
} XG_WIRE_STRUCT;

struct xg_chunk {
	__u64 total : 48; /* bytes of the message */
	__u64 step : 8;
	__u64 opening : 8; /* how many chunks are being sent unasked; 0 in the answer to a FETCH */
	__u32 round;
	__u32 index;
} XG_WIRE_STRUCT;

#define XG_NO_STEP 255 /* in a ping that is about no message */

/* Asks whether a rank is alive, and whether it has offered a message. */
struct xg_ping {
	__u64 sent_at; /* on the asker's clock */
	__u32 round;
	__u32 entered; /* in a PONG: the round of the latest meeting that its sender has entered */
	__u8 step;
	__u8 offered; /* in a PONG */
	__u16 reserved;
} XG_WIRE_STRUCT;

/* The head of a meeting's messages. */
struct xg_report {
	__u16 error; /* a positive errno, or 0 */
	__u16 rank;  /* that the finding is about */
	__u16 text_bytes;
	__u8 finding;
	__u8 leaving;
};

/* Each switch on the way adds itself to the counts that apply. */
struct xg_trace {
	__u32 serial;
	__u16 switches;
	__u16 caching; /* for the sender's requests */
	__u16 merging;
	__u16 reserved;
};

_Static_assert(sizeof(struct xg_header) == 24, "wire layout");
_Static_assert(sizeof(struct xg_get) == 4, "wire layout");
_Static_assert(sizeof(struct xg_section) == 24, "wire layout");
_Static_assert(sizeof(struct xg_record) == 16, "wire layout");
_Static_assert(sizeof(struct xg_piece) == 14, "wire layout");

/* The finaliser of SplitMix64: a bijection, so rows of one table never share a proof. */
XG_INLINE __u64 xg_mix(__u64 x)
{
	x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
	return x ^ (x >> 31);
}

XG_INLINE __u64 xg_row_proof(__u64 key, __u32 row)
{
	return xg_mix(key + row);
}

/* What an owner sends for a row that it has replaced so many times since the key was made. */
XG_INLINE __u64 xg_proof_at_epoch(__u64 proof, __u32 epoch)
{
	return proof + ((__u64)epoch << 32);
}

XG_INLINE __u64 xg_arrival_proof(__u64 nonce, __u32 round, __u32 source)
{
	return xg_row_proof(xg_mix(nonce + round), source);
}

/* A body is a whole number of 32-bit words. */
XG_INLINE __u32 xg_padded(__u32 bytes)
{
	return (bytes + 3) & ~3U;
}

/* The size of an item whose index has so many bits, up to 32. */
XG_INLINE __u32 xg_item_bytes(__u32 index_bits)
{
	__u32 bytes = (XG_ITEM_INDEX_SHIFT + index_bits + 7) / 8;

	return bytes < XG_MIN_ITEM_BYTES ? XG_MIN_ITEM_BYTES : bytes;
}

XG_INLINE __u64 xg_item_pack(__u32 slot, __u32 total, __u32 fill, __u32 index)
{
	return slot | total << XG_ITEM_TOTAL_SHIFT | fill << XG_ITEM_FILL_SHIFT |
	       (__u64)index << XG_ITEM_INDEX_SHIFT;
}

/* Ignores the bits past the item, so a reader may load eight bytes. The checksum leaves room. */
XG_INLINE struct xg_item xg_item_unpack(__u64 bits, __u32 item_bytes)
{
	return (struct xg_item){
		.index = (bits & ~(~0ULL << 8 * item_bytes)) >> XG_ITEM_INDEX_SHIFT,
		.slot = bits & (XG_SLOTS - 1),
		.total = bits >> XG_ITEM_TOTAL_SHIFT & XG_SLOT_ROWS,
		.fill = bits >> XG_ITEM_FILL_SHIFT & XG_MAX_FILL,
	};
}

/* What caches and proofs know a row by. */
XG_INLINE __u32 xg_item_address(const struct xg_section *section, __u32 index)
{
	return section->base + index * section->stride;
}

/* With its head and its padding. */
XG_INLINE __u32 xg_section_bytes(__u32 item_count, __u32 item_bytes)
{
	return sizeof(struct xg_section) + xg_padded(item_count * item_bytes);
}

XG_INLINE int xg_section_valid(const struct xg_section *section)
{
	return section->item_count && section->item_bytes >= XG_MIN_ITEM_BYTES &&
	       section->item_bytes <= XG_MAX_ITEM_BYTES;
}

/* The size of a record with no address: an ack, or a vector whose fill is 0. */
XG_INLINE __u32 xg_record_bytes(__u32 words)
{
	return sizeof(struct xg_record) + words * sizeof(__u64);
}

XG_INLINE int xg_record_has_address(const struct xg_record *record)
{
	return (record->fill | (record->kind & XG_RECORD_NACK)) != 0;
}

/* The size of any record. */
XG_INLINE __u32 xg_record_size(const struct xg_record *record)
{
	return xg_record_bytes(record->words) + xg_record_has_address(record) * sizeof(__u32);
}

XG_INLINE __u32 *xg_record_lanes(const struct xg_record *record)
{
	return (__u32 *)(record + 1);
}

/* Only if it has one. Set its words first. */
XG_INLINE __u32 *xg_record_address(const struct xg_record *record)
{
	return xg_record_lanes(record) + 2UL * record->words;
}

/* The words that hold so many columns, in the format that a record's flags give. */
XG_INLINE __u32 xg_record_words(__u32 columns, __u32 flags)
{
	return flags & XG_RECORD_HALF ? (columns + 3) / 4 : (columns + 1) / 2;
}

/* The largest body on links of this MTU, for the opcodes that switches only forward. */
XG_INLINE __u32 xg_forwarded_body_limit(__u32 mtu)
{
	__u32 packet = mtu < XG_MAX_FRAME ? mtu : XG_MAX_FRAME;

	return (packet - XG_IP_UDP_BYTES - XG_FRAME_OVERHEAD) & ~3U;
}

/* The same for requests and responses. */
XG_INLINE __u32 xg_body_limit(__u32 mtu)
{
	return xg_forwarded_body_limit(mtu < XG_MAX_PACKET ? mtu : XG_MAX_PACKET);
}

XG_INLINE int xg_record_valid(const struct xg_record *record)
{
	switch (record->kind) {
	case XG_RECORD_VECTOR:
		if (record->flags & XG_RECORD_HALF &&
		    (record->words > XG_HALF_WORDS || record->flags & XG_RECORD_FLOATS))
			return 0;
		return record->words && record->words <= XG_VECTOR_WORDS && record->count &&
		       record->count <= (record->fill ? 1 : XG_SLOT_ROWS) &&
		       record->slot < XG_SLOTS;
	case XG_RECORD_NACK:
		return !record->words && record->count == 1 && record->slot < XG_SLOTS;
	case XG_RECORD_ACK:
		return !record->words && !record->count && !record->fill;
	default:
		return 0;
	}
}

XG_INLINE struct xg_record xg_ack(const struct xg_header *request)
{
	return (struct xg_record){
		.proof = __builtin_bswap32(request->bth.psn) & XG_SEQUENCE_MASK,
		.slot = __builtin_bswap32(request->bth.dest_qp),
		.kind = XG_RECORD_ACK,
		.flags = request->flags & XG_FLAG_URGENT ? XG_RECORD_URGENT : 0,
	};
}

/*
 * Fletcher's sums over 32-bit words. A plain sum, UDP's included, misses two flips of the same bit
 * in different words, which two noisy links in a row soon produce.
 */
struct xg_fletcher {
	__u64 plain;
	__u64 weighted;
};

XG_INLINE void xg_fletcher_add(struct xg_fletcher *sums, __u32 word)
{
	sums->plain += word;
	sums->weighted += sums->plain;
}

XG_INLINE __u32 xg_fold32(__u64 sum)
{
	sum = (sum & 0xffffffff) + (sum >> 32);
	return sum + (sum >> 32);
}

/* The balance makes the payload sum to zero, so the UDP checksum depends on the headers alone. */
XG_INLINE struct xg_checksum xg_checksum_of(const struct xg_fletcher *sums)
{
	__u32 weighted = xg_fold32(sums->weighted);

	return (struct xg_checksum){ weighted, ~xg_fold32(sums->plain + weighted) };
}

#endif
