/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of the life cycle share. */
#ifndef XG_LIFE_STATE_H
#define XG_LIFE_STATE_H

#include "life.h"

#define FIRST_REPEAT (4 * MS)
/* Unless frames are being lost, it is other ranks that are late. */
#define PATIENT_REPEAT (20 * MS)
#define SLOWEST_REPEAT (50 * MS)

enum phase {
	JOINING,
	IDLE,
	CALLING,
	LINGERING,
	ABORTING,
};

/* What rank 0 knows of each rank. */
struct follower {
	uint64_t token;
	bool present; /* has joined, made the current call, or said goodbye */
	enum life_call call;
	struct life_data data;
};

struct life {
	struct engine *engine;
	enum phase phase;
	bool succeeded;
	uint32_t round;
	uint64_t started;
	uint64_t next_repeat;
	uint64_t repeat_interval;
	int abort_origin;
	int abort_copies;
	struct follower own;
	struct life_data result;
	struct xg_arrival arrived; /* at rank 0: the sum of this round's */
	struct follower followers[];
};

static inline bool leads(const struct life *life)
{
	return life->engine->config.rank == 0;
}

static inline void enter(struct life *life, enum phase phase, uint64_t first_repeat)
{
	life->phase = phase;
	life->started = life->engine->now;
	life->next_repeat = life->started + first_repeat;
	life->repeat_interval = FIRST_REPEAT;
}

static inline void succeed(struct life *life)
{
	life->phase = IDLE;
	life->succeeded = true;
}

/* life.c */
void life_send(struct life *life, int rank, enum xg_opcode opcode, uint32_t round,
	       const struct life_data *data);
void life_check_deadlines(struct life *life, int rank);

/* life_lead.c */
void lead_advance(struct life *life);
void lead_receive(struct life *life, int rank, uint8_t opcode, const struct xg_control *control,
		  const struct life_data *data);
void lead_repeat(struct life *life);

/* life_follow.c */
void follow_arrive(struct life *life);
void follow_receive(struct life *life, const struct xg_header *header,
		    const struct xg_control *control, const struct life_data *data);
void follow_repeat(struct life *life);

#endif
