// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The rendezvous, at a rank other than 0. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "rendezvous.h"

#define QUIT_COPIES 3
/* Those of MASTER_ADDR, and those at which other ranks have reached rank 0. */
#define MOST_ROUTES (2 * MOST_ADDRESSES)

/* One of rank 0's addresses. The socket that asks there will be the job's, if rank 0 chooses it. */
struct route {
	union endpoint master;
	int fd;
	uint16_t mtu;
	bool answered;
};

struct follower {
	struct rendezvous *rendezvous;
	struct placement *placement;
	struct route routes[MOST_ROUTES];
	int route_count;
	struct route *chosen;
	struct greeting question;
	struct probe_timer timer;
	bool has_news; /* the question has changed, or can go somewhere new */
	bool answered;
	struct stopwatch silence;
	char absent[ABSENT_TEXT];
	char obstacle[ERROR_SIZE]; /* why the last address that failed can't be used */
};

static void add_route(struct follower *follower, const union endpoint *master)
{
	struct route route = { .master = *master };
	union endpoint own;
	int mtu;

	for (int i = 0; i < follower->route_count; i++)
		if (endpoint_same_address(&follower->routes[i].master, master))
			return;
	if (follower->route_count == MOST_ROUTES)
		return;
	endpoint_set_port(&route.master, follower->rendezvous->port);
	mtu = rendezvous_route(&route.master, &own);
	route.fd = mtu < 0 ? mtu : rendezvous_bind(&own, follower->question.rank);
	if (route.fd < 0) {
		snprintf(follower->obstacle, sizeof(follower->obstacle), "%s", xg_error());
		return;
	}
	route.mtu = mtu;
	follower->routes[follower->route_count++] = route;
	follower->has_news = true;
}

static void send_question(struct follower *follower)
{
	for (int i = 0; i < follower->route_count; i++) {
		const struct route *route = &follower->routes[i];

		if (follower->chosen && follower->chosen != route)
			continue;
		follower->question.mtu = route->mtu;
		follower->question.answered = route->answered;
		follower->question.asked_at = listing_of(&route->master);
		greeting_send(route->fd, &follower->question, &route->master);
	}
}

static void take_wait(struct follower *follower, const struct route *route,
		      const struct greeting *wait)
{
	snprintf(follower->absent, sizeof(follower->absent), "%.*s", ABSENT_TEXT - 1,
		 wait->wait.absent);
	for (int i = 0; i < MOST_ADDRESSES && wait->wait.reached[i].port; i++) {
		union endpoint master = listing_endpoint(&wait->wait.reached[i], &route->master);

		add_route(follower, &master);
	}
}

static void take_page(struct follower *follower, struct route *route, const struct greeting *page)
{
	struct placement *placement = follower->placement;
	int first = page->page * PAGE_RANKS;

	for (int i = 0; i < PAGE_RANKS && first + i < placement->config.size; i++) {
		struct listing listing = page->listings[i];

		listing.ipv6 = endpoint_is_v6(&route->master);
		placement->addresses[first + i] = listing_endpoint(&listing, &route->master);
	}
	placement->config.mtu = max(page->mtu, XG_MIN_MTU);
	follower->chosen = route;
	follower->question.page++;
	follower->has_news = true;
}

static int take_failure(const struct greeting *answer)
{
	const int most = sizeof(answer->text);

	if (answer->kind == GREETING_REFUSE)
		return error_set(-ECONNREFUSED, "rank 0 refused rank %d: %.*s", answer->rank, most,
				 answer->text);
	/* A launcher kills every rank when one exits, so let rank 0 report the cause first. */
	poll(NULL, 0, ABORT_TIME / MS);
	return error_set(-ECONNABORTED, "rank 0 ended the job: %.*s", most, answer->text);
}

static int take_answer(struct follower *follower, struct route *route)
{
	struct greeting answer;
	union endpoint from;

	if (!greeting_receive(route->fd, &answer, &from) ||
	    answer.token != follower->question.token)
		return 0;
	if (answer.kind == GREETING_REFUSE || answer.kind == GREETING_ABORT)
		return take_failure(&answer);
	if (answer.version != XG_WIRE_VERSION || (follower->chosen && follower->chosen != route))
		return 0;
	if (!route->answered)
		follower->has_news = true;
	follower->answered = route->answered = true;
	stopwatch_stop(&follower->silence);
	if (answer.kind == GREETING_WAIT)
		take_wait(follower, route, &answer);
	else if (answer.kind == GREETING_PAGE && answer.page == follower->question.page)
		take_page(follower, route, &answer);
	return 0;
}

/* Names the ranks that this one waits for, and anything that is known to be in the way. */
static void describe_wait(const struct follower *follower, char *ranks, char *obstacle)
{
	const struct rendezvous *rendezvous = follower->rendezvous;
	const char *cause = "";

	if (follower->answered)
		snprintf(ranks, ERROR_SIZE, "%s", *follower->absent ? follower->absent : "rank 0");
	else
		snprintf(ranks, ERROR_SIZE, "rank 0 (%s, UDP port %u)", rendezvous->host,
			 rendezvous->port);
	if (rendezvous_unresolved(rendezvous))
		cause = xg_error();
	else if (!follower->route_count)
		cause = follower->obstacle;
	else if (!follower->answered && !rendezvous->one_host &&
		 endpoint_is_loopback(rendezvous->addresses.at))
		cause = "MASTER_ADDR is a loopback address here, which cannot reach another host";
	snprintf(obstacle, ERROR_SIZE, "%s%.*s", *cause ? "; " : "", ERROR_SIZE / 2, cause);
}

static int check_deadlines(struct follower *follower)
{
	const struct job_config *config = &follower->placement->config;
	/* Once rank 0 answers, it gets the time to report the failure first. */
	uint64_t limit = config->join_limit + (follower->answered ? config->timeout : 0);
	bool expired = rendezvous_waited(follower->rendezvous) >= limit;
	char ranks[ERROR_SIZE], obstacle[ERROR_SIZE];

	if (follower->answered &&
	    stopwatch_advance(&follower->silence, &unmeasured_path, clock_now()) >= config->timeout)
		return error_set(-ETIMEDOUT, "rank 0 (%s) has been silent for %g s",
				 follower->rendezvous->host, (double)config->timeout / SECOND);
	if (!expired && !rendezvous_report_due(follower->rendezvous))
		return 0;
	describe_wait(follower, ranks, obstacle);
	if (expired)
		return error_set(-ETIMEDOUT, "%s did not join within %g s%s", ranks,
				 (double)config->join_limit / SECOND, obstacle);
	report_long_wait(config->rank, "xg_join()", ranks, obstacle);
	return 0;
}

static int await_answers(struct follower *follower, uint64_t now)
{
	struct pollfd sockets[MOST_ROUTES];
	int count = follower->route_count, err;

	for (int i = 0; i < count; i++)
		sockets[i] = (struct pollfd){ follower->routes[i].fd, POLLIN, 0 };
	err = rendezvous_poll(follower->rendezvous, sockets, count,
			      probe_timer_deadline(&follower->timer, &unmeasured_path, now) - now);
	for (int i = 0; i < count && !err; i++)
		if (sockets[i].revents)
			err = take_answer(follower, &follower->routes[i]);
	return err;
}

static int ask(struct follower *follower)
{
	struct rendezvous *rendezvous = follower->rendezvous;
	uint64_t now = clock_now();

	if (!follower->answered && rendezvous_resolve(rendezvous))
		for (int i = 0; i < rendezvous->addresses.count; i++)
			add_route(follower, &rendezvous->addresses.at[i]);
	if (follower->has_news)
		probe_timer_restart(&follower->timer, now);
	if (follower->has_news || probe_timer_expire(&follower->timer, &unmeasured_path, now))
		send_question(follower);
	follower->has_news = false;
	return await_answers(follower, now);
}

int rendezvous_follow(struct rendezvous *rendezvous)
{
	const struct job_config *config = &rendezvous->placement->config;
	struct follower follower = {
		.rendezvous = rendezvous,
		.placement = rendezvous->placement,
		.question = { .magic = GREETING_MAGIC,
			      .version = XG_WIRE_VERSION,
			      .kind = GREETING_ASK,
			      .rank = config->rank,
			      .size = config->size,
			      .job = rendezvous->job,
			      .token = config->seed ?: 1 },
	};
	int err = 0;

	while (!err && follower.question.page * PAGE_RANKS < config->size)
		err = check_deadlines(&follower) ?: ask(&follower);
	follower.question.kind = GREETING_QUIT;
	for (int copy = 0; err == -EINTR && copy < QUIT_COPIES; copy++)
		send_question(&follower);
	for (int i = 0; i < follower.route_count; i++) {
		if (&follower.routes[i] == follower.chosen)
			follower.placement->fd = follower.routes[i].fd;
		else
			close(follower.routes[i].fd);
	}
	return err;
}
