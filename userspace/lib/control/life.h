/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A job's life cycle, led by rank 0: joining, small collective calls, leaving and aborting. */
#ifndef XG_LIFE_H
#define XG_LIFE_H

#include "lib/net/engine.h"

enum life_call {
	CALL_AGREE,
	CALL_SHAPE,
	CALL_MEET,
	CALL_LEAVE,
	CALL_COUNT,
};

#define MEETING_HEAD 16
#define MEETING_COLUMNS ((XG_CONTROL_DATA - MEETING_HEAD) / sizeof(uint16_t))

struct meeting {
	uint64_t sum;
	uint32_t largest;
	uint32_t precision; /* of the table whose columns follow, or PRECISION_WORDS */
	/* Each rank gives exponents and gets the largest, or gives bytes and gets their sums. */
	union {
		uint16_t exponents[MEETING_COLUMNS];
		uint8_t bytes[XG_CONTROL_DATA - MEETING_HEAD];
	};
};

struct life_data {
	uint16_t bytes;
	union {
		char text[XG_CONTROL_DATA];
		struct meeting meeting;
	};
};

/* Starts joining. Released with free(). */
struct life *life_new(struct engine *engine);

/* Starts a collective call. No other may be under way. */
void life_call(struct life *life, enum life_call call, const struct life_data *data);

/* The bytes of data that a call may have. */
uint32_t life_capacity(const struct life *life);

/* The number of calls made so far, which is the same on every rank between calls. */
uint32_t life_round(const struct life *life);

/* Whether joining, a call, or telling the others of a failure is still under way. */
bool life_busy(const struct life *life);

/* What joining or the last call gave, even if the job has ended since; NULL if it failed. */
const struct life_data *life_result(const struct life *life);

void life_announce_failure(struct life *life, int origin, const char *cause);
bool life_receive(struct life *life, const struct incoming *frame);
bool life_take_arrival(struct life *life, const struct incoming *frame);
uint64_t life_tick(struct life *life);

#endif
