// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Headers and checksums. */
#include <string.h>

#include "engine.h"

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

void frame_begin(const struct engine *engine, struct outgoing *frame, enum xg_opcode opcode,
		 int rank, uint8_t flags)
{
	frame->header = (struct xg_header){
		.bth = { .opcode = opcode,
			 .pkey = htons(engine->config.pkey),
			 .dest_qp = htonl(rank) },
		.version = XG_WIRE_VERSION,
		.flags = flags,
		.source = engine->config.rank,
		.nonce = engine->nonce,
	};
}

void frame_send(struct engine *engine, struct outgoing *frame, uint32_t body_bytes)
{
	struct xg_checksum checksum = checksum_of(frame, sizeof(frame->header) + body_bytes);
	size_t bytes = body_bytes + XG_FRAME_OVERHEAD;

	memcpy(frame->body + body_bytes, &checksum, sizeof(checksum));
	engine->stats.frames_out++;
	engine->stats.bytes_out += bytes;
	engine->config.send(engine->config.context, (int)ntohl(frame->header.bth.dest_qp), frame,
			    bytes);
}

bool frame_accept(const struct engine *engine, const void *payload, size_t bytes,
		  struct incoming *frame)
{
	const struct engine_config *config = &engine->config;
	const struct xg_header *header = payload;
	struct xg_checksum checksum;

	if (bytes < XG_FRAME_OVERHEAD || bytes > XG_MAX_PAYLOAD || bytes % sizeof(frame_word))
		return false;
	if (header->version != XG_WIRE_VERSION || ntohs(header->bth.pkey) != config->pkey ||
	    ntohl(header->bth.dest_qp) != (uint32_t)config->rank ||
	    header->source >= config->size || header->source == config->rank)
		return false;
	*frame = (struct incoming){ header, (const uint8_t *)(header + 1),
				    bytes - XG_FRAME_OVERHEAD };
	checksum = checksum_of(payload, bytes - sizeof(checksum));
	return !memcmp(&checksum, frame->body + frame->bytes, sizeof(checksum));
}
