// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Headers and checksums. */
#include <string.h>

#include "channel.h"
#include "common/vectorised.h"

#define CHECKSUM_LANES 16

typedef uint32_t frame_word __attribute__((may_alias));

/*
 * Lane k sums every word whose place is k modulo CHECKSUM_LANES; its weights are put right at the
 * end.
 */
VECTORISED static struct xg_checksum checksum_of(const void *payload, size_t bytes)
{
	const frame_word *word = payload, *end = word + bytes / sizeof(*word);
	uint64_t plain[CHECKSUM_LANES] = {}, weighted[CHECKSUM_LANES] = {};
	struct xg_fletcher sums = {};

	for (; end - word >= CHECKSUM_LANES; word += CHECKSUM_LANES) {
#pragma GCC unroll 1
		for (int k = 0; k < CHECKSUM_LANES; k++) {
			plain[k] += word[k];
			weighted[k] += plain[k];
		}
	}
	for (int k = 0; k < CHECKSUM_LANES; k++) {
		sums.plain += plain[k];
		sums.weighted += CHECKSUM_LANES * weighted[k] - k * plain[k];
	}
	while (word < end)
		xg_fletcher_add(&sums, *word++);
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

void frame_send(struct channel *channel, struct outgoing *frame, uint32_t body_bytes,
		uint32_t gso_frames)
{
	struct xg_checksum checksum = checksum_of(frame, sizeof(frame->header) + body_bytes);
	size_t bytes = body_bytes + XG_FRAME_OVERHEAD;

	memcpy(frame->body + body_bytes, &checksum, sizeof(checksum));
	channel->stats.frames_out++;
	channel->stats.bytes_out += bytes;
	channel->wire->send(channel->wire, frame, bytes, gso_frames);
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
