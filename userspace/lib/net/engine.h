/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * One rank's protocol logic, with no socket, clock or thread. Its driver sets `now`, hands it
 * frames, and calls engine_tick() after each batch of them and when the last tick asked.
 */
#ifndef XG_ENGINE_H
#define XG_ENGINE_H

#include <sys/queue.h>

#include "common/error.h"
#include "endpoint.h"
#include "lib/table/table.h"

#define US 1000ULL
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define NEVER UINT64_MAX

#define SCRATCH_TABLES 2 /* which collective calls use, numbered after the others */

struct engine_config {
	int rank;
	int size;
	uint16_t pkey;
	uint32_t mtu;
	uint64_t seed; /* random: this rank's token, and at rank 0 the nonce */
	uint64_t timeout;
	uint64_t wait_limit;
	uint64_t join_limit;	/* the longest wait for ranks that have yet to start */
	uint64_t fabric_digest; /* of the ranks' addresses in the fabric file; 0 without one */
	bool per_row;
	const union endpoint *addresses; /* by rank, for messages */
	void (*send)(void *context, int rank, const void *payload, size_t bytes);
	void *context;
};

struct engine {
	struct engine_config config;
	uint64_t now;
	uint64_t wary_until;
	uint64_t nonce; /* 0 until the job has formed */
	uint32_t body_limit;
	uint64_t *heard; /* when each rank itself, not a switch in its name, last spoke */
	struct xg_table *tables[XG_MAX_TABLES + SCRATCH_TABLES];
	uint32_t table_count; /* without the scratch ones */
	STAILQ_HEAD(, held_frame) held;
	size_t held_bytes;
	struct exchange *exchange;
	struct life *life;
	struct requester *requester;
	struct tracer *tracer;
	struct xg_stats stats;
	/* Once set, the job has ended. */
	int failure;
	char cause[ERROR_SIZE];
};

/* A frame being written. */
struct outgoing {
	struct xg_header header;
	uint8_t body[XG_MAX_BODY + sizeof(struct xg_checksum)];
};

/* A frame that has passed the checks common to all opcodes. */
struct incoming {
	const struct xg_header *header;
	const uint8_t *body;
	uint32_t bytes;
};

static inline uint64_t earlier(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t later(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* For a while after a loss, speed of recovery is worth more frames. */
static inline void become_wary(struct engine *engine)
{
	engine->wary_until = engine->now + SECOND;
}

static inline bool is_wary(const struct engine *engine)
{
	return engine->now < engine->wary_until;
}

/* Rows of a table that live on a rank. */
static inline uint64_t shard_rows(uint64_t rows, int rank, int size)
{
	return rows / size + ((uint64_t)rank < rows % size);
}

/* engine.c */
struct engine *engine_new(const struct engine_config *config, uint64_t now);
void engine_free(struct engine *engine);
/* The payload is aligned to 4 bytes. */
void engine_receive(struct engine *engine, const void *payload, size_t bytes);
/* Returns when it next wants to be called. */
uint64_t engine_tick(struct engine *engine);
/* Answers a GET_REDUCE or a FETCH. */
void engine_serve(struct engine *engine, const struct incoming *frame);
/* The table that a request names, if its key is that of the current version. */
const struct xg_table *engine_find_table(const struct engine *engine, const struct xg_get *get);
/* Takes ownership, and serves the table from now on. */
void engine_add_table(struct engine *engine, struct xg_table *table);
/* Ends the job here, and tells the other ranks why. Only the first cause counts. */
__attribute__((format(printf, 3, 4))) void engine_fail(struct engine *engine, int code,
						       const char *format, ...);
/* Fails the job over a peer: "rank 3 (10.0.0.4) WHAT 10 s". */
void engine_time_out(struct engine *engine, int rank, const char *what, uint64_t duration);

/* frame.c */
void frame_begin(const struct engine *engine, struct outgoing *frame, enum xg_opcode opcode,
		 int rank, uint8_t flags);
void frame_send(struct engine *engine, struct outgoing *frame, uint32_t body_bytes);
bool frame_accept(const struct engine *engine, const void *payload, size_t bytes,
		  struct incoming *frame);

/* hold.c */
bool hold_if_early(struct engine *engine, const struct incoming *frame);
void hold_release(struct engine *engine, bool serve);

/* owner.c. Returns false for a malformed request. */
bool owner_serve(struct engine *engine, const struct incoming *request);

#endif
