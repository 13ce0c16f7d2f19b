/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The side of a channel that asks for rows. It takes batches from requests, and sees them through.
 */
#ifndef XG_REQUESTER_H
#define XG_REQUESTER_H

#include "direct.h"
#include "switched.h"

#define MOST_BATCHES 32

struct requester {
	struct channel *channel;
	const struct catalog *catalog;
	struct direct *direct;
	struct switched *switched;
	TAILQ_HEAD(, claim) claims; /* with batches left to take; the next to get one comes first */
	TAILQ_HEAD(, batch) batches;
	TAILQ_HEAD(, batch) free_batches;
	struct batch pool[MOST_BATCHES];
};

struct requester *requester_new(struct channel *channel, struct catalog *catalog);
void requester_free(struct requester *requester);

/* The request has been opened. It is in use until it is done or the job has ended. */
void requester_claim(struct requester *requester, struct xg_request *request);
uint64_t requester_tick(struct requester *requester);

/* Whether some batch is being redone because rows were replaced under it. */
bool requester_is_catching_up(const struct requester *requester);
void requester_list_awaited(const struct requester *requester, struct rank_set *ranks);

#endif
