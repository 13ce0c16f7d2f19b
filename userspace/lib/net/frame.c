// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Headers and checksums. */
#include <string.h>

#include "channel.h"
#include "common/vectorised.h"

#define PREFETCH_BYTES 2048

typedef uint32_t frame_word __attribute__((may_alias));
typedef uint64_t word_pairs __attribute__((vector_size(32), aligned(1), may_alias));

#define LANES (sizeof(word_pairs) / sizeof(frame_word))

/*
 * Adds whole vectors to the sums, and returns their bytes. It copies them too, unless `to` is NULL.
 * Lane k sums every word whose place is k modulo LANES, and its weights are put right at the end.
 * Words are added in pairs, and the upper ones also on their own, so that none has to be unpacked.
 */
XG_INLINE size_t add_vectors(struct xg_fletcher *sums, uint8_t *to, const uint8_t *from,
			     size_t bytes)
{
	word_pairs both = {}, upper = {}, weighted_both = {}, weighted_upper = {};

	bytes -= bytes % sizeof(word_pairs);
#pragma GCC unroll 2
	for (size_t at = 0; at < bytes; at += sizeof(word_pairs)) {
		word_pairs words = *(const word_pairs *)(from + at);

		if (to) {
			__builtin_prefetch(from + at + PREFETCH_BYTES);
			*(word_pairs *)(to + at) = words;
		}
		weighted_both += both += words;
		weighted_upper += upper += words >> 32;
	}
	both -= upper << 32;
	weighted_both -= weighted_upper << 32;
	sums->weighted += sums->plain * (bytes / sizeof(frame_word));
	for (size_t k = 0; k < LANES / 2; k++) {
		sums->plain += both[k] + upper[k];
		sums->weighted += LANES * (weighted_both[k] + weighted_upper[k]) -
				  2 * k * (both[k] + upper[k]) - upper[k];
	}
	return bytes;
}

XG_INLINE void add_words(struct xg_fletcher *sums, const uint8_t *words, size_t bytes)
{
	for (size_t at = 0; at < bytes; at += sizeof(frame_word))
		xg_fletcher_add(sums, *(const frame_word *)(words + at));
}

VECTORISED static struct xg_checksum checksum_of(const void *payload, size_t bytes)
{
	struct xg_fletcher sums = {};
	size_t done = add_vectors(&sums, NULL, payload, bytes);

	add_words(&sums, (const uint8_t *)payload + done, bytes - done);
	return xg_checksum_of(&sums);
}

/* Appends data and padding to a payload, and returns the checksum of it all. */
VECTORISED static struct xg_checksum append(uint8_t *payload, size_t used, const uint8_t *data,
					    size_t bytes)
{
	struct xg_fletcher sums = {};
	uint8_t *to = payload + used;
	size_t done;

	add_words(&sums, payload, used);
	done = add_vectors(&sums, to, data, bytes);
	memset(to + bytes, 0, sizeof(frame_word));
	if (done < bytes)
		memcpy(to + done, data + done, bytes - done);
	add_words(&sums, to + done, bytes - done);
	return xg_checksum_of(&sums);
}

void frame_set_header(const struct channel *channel, struct outgoing *frame, enum xg_opcode opcode,
		      int rank)
{
	frame->header = (struct xg_header){
		.bth = { .opcode = opcode,
			 .pkey = htons(channel->config->pkey),
			 .dest_qp = htonl(rank) },
		.version = XG_WIRE_VERSION,
		.source = channel->config->rank,
		.nonce = channel->nonce,
	};
}

struct outgoing *frame_begin(struct channel *channel, enum xg_opcode opcode, int rank)
{
	struct outgoing *frame = channel->wire->reserve(channel->wire);

	frame_set_header(channel, frame, opcode, rank);
	return frame;
}

static void seal_and_send(struct channel *channel, struct outgoing *frame, uint32_t body_bytes,
			  struct xg_checksum checksum, uint32_t gso_frames)
{
	size_t bytes = body_bytes + XG_FRAME_OVERHEAD;

	memcpy(frame->body + body_bytes, &checksum, sizeof(checksum));
	channel->stats.frames_out++;
	channel->stats.bytes_out += bytes;
	channel->wire->send(channel->wire, frame, bytes, gso_frames);
}

void frame_send(struct channel *channel, struct outgoing *frame, uint32_t body_bytes,
		uint32_t gso_frames)
{
	seal_and_send(channel, frame, body_bytes,
		      checksum_of(frame, sizeof(frame->header) + body_bytes), gso_frames);
}

void frame_append_and_send(struct channel *channel, struct outgoing *frame, uint32_t head_bytes,
			   const void *data, uint32_t bytes, uint32_t gso_frames)
{
	seal_and_send(channel, frame, head_bytes + xg_padded(bytes),
		      append((uint8_t *)frame, sizeof(frame->header) + head_bytes, data, bytes),
		      gso_frames);
}

void frame_send_body(struct channel *channel, enum xg_opcode opcode, int rank, const void *body,
		     uint32_t bytes)
{
	struct outgoing *frame = frame_begin(channel, opcode, rank);

	if (bytes)
		memcpy(frame->body, body, bytes);
	frame_send(channel, frame, bytes, 1);
}

bool frame_accept(const struct channel *channel, const void *payload, size_t bytes,
		  struct incoming *frame)
{
	const struct job_config *config = channel->config;
	const struct xg_header *header = payload;
	struct xg_checksum checksum;

	if (bytes < XG_FRAME_OVERHEAD || bytes > MOST_PAYLOAD_BYTES || bytes % sizeof(frame_word))
		return false;
	if (ntohl(header->bth.dest_qp) != (uint32_t)config->rank ||
	    header->source >= config->size || header->source == config->rank)
		return false;
	frame->header = header;
	frame->body = (const uint8_t *)(header + 1);
	frame->bytes = bytes - XG_FRAME_OVERHEAD;
	checksum = checksum_of(payload, bytes - sizeof(checksum));
	return !memcmp(&checksum, frame->body + frame->bytes, sizeof(checksum));
}
