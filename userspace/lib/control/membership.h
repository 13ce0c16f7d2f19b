/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How a job forms, led by rank 0, and how a rank tells the others that it has ended the job. */
#ifndef XG_MEMBERSHIP_H
#define XG_MEMBERSHIP_H

#include "lib/net/channel.h"
#include "lib/net/ranks.h"

/* Starts joining. The job has formed once the channel has a nonce. It is released with free(). */
struct membership *membership_new(struct channel *channel);

/* Ends the job for this rank alone, after its last meeting. */
void membership_leave(struct membership *membership);
/* Whether the job has ended, and the other ranks have been told. */
bool membership_ended(const struct membership *membership);
void membership_list_absent(const struct membership *membership, struct rank_set *ranks);

/* Takes a JOIN, WAIT, WELCOME or ABORT. Returns false if it is malformed or of another run. */
bool membership_receive(struct membership *membership, const struct incoming *frame);
uint64_t membership_tick(struct membership *membership);

#endif
