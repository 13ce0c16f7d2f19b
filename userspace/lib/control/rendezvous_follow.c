// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The rendezvous, at a rank other than 0. It asks from the socket that its job will use. */
#include <errno.h>
#include <poll.h>

#include "rendezvous.h"

#define FIRST_REPEAT (2 * MS)
#define SLOWEST_REPEAT (50 * MS)

struct follower {
	struct placement *placement;
	union endpoint master;
	struct greeting question;
	uint64_t heard;
	uint64_t ask_at;
	uint64_t interval;
};

static int face_master(struct follower *follower)
{
	union endpoint own;
	int mtu = rendezvous_route(&follower->master, &own);

	if (mtu < 0)
		return mtu;
	follower->question.mtu = mtu;
	return rendezvous_bind(follower->placement, &own);
}

static void take_page(struct follower *follower, const struct greeting *page)
{
	struct placement *placement = follower->placement;
	int first = page->page * PAGE_RANKS;

	for (int i = 0; i < PAGE_RANKS && first + i < placement->engine.size; i++)
		placement->addresses[first + i] =
			listing_endpoint(&page->listings[i], &follower->master);
	placement->engine.mtu = MAX(page->mtu, XG_MIN_MTU);
	follower->question.page++;
	follower->ask_at = 0;
}

static int give_up(const struct greeting *answer)
{
	error_describe("%.*s", (int)sizeof(answer->text), answer->text);
	if (answer->kind == GREETING_REFUSE)
		return error_set(-ECONNREFUSED, "rank 0 refused rank %d: %s", answer->rank,
				 xg_error());
	/* A launcher kills every rank when one exits, so let rank 0 report the cause first. */
	poll(NULL, 0, ABORT_TIME / MS);
	return error_set(-ECONNABORTED, "rank 0 ended the job: %s", xg_error());
}

static int take_answer(struct follower *follower)
{
	struct greeting answer;
	union endpoint from;

	if (!greeting_receive(follower->placement->fd, &answer, &from) ||
	    answer.token != follower->question.token)
		return 0;
	follower->heard = clock_now();
	if (answer.kind == GREETING_PAGE && answer.page == follower->question.page)
		take_page(follower, &answer);
	if (answer.kind == GREETING_MOVE) {
		follower->master = listing_endpoint(answer.listings, &follower->master);
		return face_master(follower);
	}
	return answer.kind == GREETING_REFUSE || answer.kind == GREETING_ABORT ? give_up(&answer)
									       : 0;
}

static int ask(struct follower *follower)
{
	struct pollfd socket = { follower->placement->fd, POLLIN, 0 };
	uint64_t now = clock_now(), timeout = follower->placement->engine.timeout;

	if (now - follower->heard >= timeout)
		return error_set(-ETIMEDOUT, "rank 0 (%s, UDP port %u) did not join within %g s",
				 endpoint_address(&follower->master).text,
				 endpoint_port(&follower->master), (double)timeout / SECOND);
	if (now >= follower->ask_at) {
		greeting_send(socket.fd, &follower->question, &follower->master);
		follower->ask_at = now + follower->interval;
		follower->interval = earlier(follower->interval * 3 / 2, SLOWEST_REPEAT);
	}
	poll(&socket, 1, (int)howmany(follower->ask_at - now, MS));
	return take_answer(follower);
}

int rendezvous_follow(struct rendezvous *rendezvous)
{
	const struct engine_config *config = &rendezvous->placement->engine;
	struct follower follower = {
		.placement = rendezvous->placement,
		.master = rendezvous->master,
		.question = { .magic = GREETING_MAGIC,
			      .version = XG_WIRE_VERSION,
			      .kind = GREETING_ASK,
			      .rank = config->rank,
			      .size = config->size,
			      .job = rendezvous->job,
			      .token = config->seed ?: 1 },
		.heard = clock_now(),
		.interval = FIRST_REPEAT,
	};
	int err = face_master(&follower);

	while (!err && follower.question.page * PAGE_RANKS < config->size)
		err = ask(&follower);
	return err;
}
