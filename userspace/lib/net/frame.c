// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Headers and seals. */
#include <string.h>

#include "engine.h"

#define SEAL_LANES 16

typedef uint32_t frame_word __attribute__((may_alias));

/*
 * Lane k sums every word whose place is k modulo SEAL_LANES; its weights are put right at the end.
 */
VECTORISED static struct xg_seal seal_of(const void *payload, size_t bytes)
{
	const frame_word *word = payload, *end = word + bytes / sizeof(*word);
	uint64_t plain[SEAL_LANES] = {}, weighted[SEAL_LANES] = {};
	struct xg_sums sums = {};

	for (; end - word >= SEAL_LANES; word += SEAL_LANES) {
#pragma GCC unroll 1
		for (int k = 0; k < SEAL_LANES; k++) {
			plain[k] += word[k];
			weighted[k] += plain[k];
		}
	}
	for (int k = 0; k < SEAL_LANES; k++) {
		sums.plain += plain[k];
		sums.weighted += SEAL_LANES * weighted[k] - k * plain[k];
	}
	while (word < end)
		xg_sums_add(&sums, *word++);
	return xg_seal_of(&sums);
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
	struct xg_seal seal = seal_of(frame, sizeof(frame->header) + body_bytes);
	size_t bytes = body_bytes + XG_FRAME_OVERHEAD;

	memcpy(frame->body + body_bytes, &seal, sizeof(seal));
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
	struct xg_seal seal;

	if (bytes < XG_FRAME_OVERHEAD || bytes > XG_MAX_PAYLOAD || bytes % sizeof(frame_word))
		return false;
	if (header->version != XG_WIRE_VERSION || ntohs(header->bth.pkey) != config->pkey ||
	    ntohl(header->bth.dest_qp) != (uint32_t)config->rank ||
	    header->source >= config->size || header->source == config->rank)
		return false;
	*frame = (struct incoming){ header, (const uint8_t *)(header + 1),
				    bytes - XG_FRAME_OVERHEAD };
	seal = seal_of(payload, bytes - sizeof(seal));
	return !memcmp(&seal, frame->body + frame->bytes, sizeof(seal));
}
