// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The rendezvous, at rank 0. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "rendezvous.h"

struct leader {
	struct rendezvous *rendezvous;
	struct placement *placement;
	int size;
	int fd;
	int failure;		       /* with the thread's text set */
	uint64_t tokens[XG_MAX_RANKS]; /* 0 for a rank that hasn't asked */
	bool informed[XG_MAX_RANKS];
	int absent;
	int uninformed;
};

/* Once another host has been heard, the ranks on this one need an address that it can reach. */
static void leave_loopback(struct leader *leader, const union endpoint *outer)
{
	union endpoint *master = &leader->rendezvous->master;
	uint16_t port = endpoint_port(master);

	*master = *outer;
	endpoint_set_port(master, port);
	memset(leader->tokens, 0, sizeof(leader->tokens));
	leader->absent = leader->size - 1;
}

static bool must_move(const struct leader *leader, const union endpoint *from)
{
	return leader->rendezvous->listen_everywhere && endpoint_is_loopback(from) &&
	       !endpoint_is_loopback(&leader->rendezvous->master);
}

static int enrol(struct leader *leader, const struct greeting *question, const union endpoint *from)
{
	struct rendezvous *rendezvous = leader->rendezvous;
	struct placement *placement = leader->placement;
	int rank = question->rank, mtu;
	union endpoint source;

	if (question->size != leader->size)
		return error_set(-EINVAL, "the job has %d ranks for rank %d, but %d for rank 0",
				 question->size, rank, leader->size);
	if (leader->tokens[rank] == question->token)
		return 0;
	if (leader->tokens[rank])
		return error_set(
			-EINVAL,
			"two processes are rank %d, on %s and %s: give each job its own MASTER_PORT",
			rank, endpoint_address(&placement->addresses[rank]).text,
			endpoint_address(from).text);
	mtu = rendezvous_route(from, &source);
	if (mtu < 0)
		return mtu;
	if (rendezvous->listen_everywhere && endpoint_is_loopback(&rendezvous->master) &&
	    !endpoint_is_loopback(from))
		leave_loopback(leader, &source);
	leader->tokens[rank] = question->token;
	placement->addresses[rank] = *from;
	placement->engine.mtu = earlier(placement->engine.mtu, MIN(mtu, question->mtu));
	return --leader->absent ? 0 : rendezvous_bind(placement, &rendezvous->master);
}

static void refuse(struct greeting *greeting, enum greeting_kind kind, const char *cause)
{
	greeting->kind = kind;
	snprintf(greeting->text, sizeof(greeting->text), "%s", cause);
}

static void write_page(const struct leader *leader, struct greeting *greeting)
{
	int first = greeting->page * PAGE_RANKS;

	greeting->kind = GREETING_PAGE;
	greeting->mtu = leader->placement->engine.mtu;
	for (int i = 0; i < PAGE_RANKS && first + i < leader->size; i++)
		greeting->listings[i] = listing_of(&leader->placement->addresses[first + i]);
}

/* Once the addresses are being handed out, a newcomer can no longer end the job. */
static bool is_stranger(const struct leader *leader, const struct greeting *question)
{
	return question->job != leader->rendezvous->job ||
	       (!leader->absent && leader->tokens[question->rank] != question->token);
}

/* Turns a question into its answer. */
static void answer(struct leader *leader, struct greeting *greeting, const union endpoint *from)
{
	if (must_move(leader, from)) {
		greeting->kind = GREETING_MOVE;
		greeting->listings[0] = listing_of(&leader->rendezvous->master);
		return;
	}
	if (is_stranger(leader, greeting)) {
		refuse(greeting, GREETING_REFUSE,
		       "it belongs to another job: give each job its own MASTER_PORT");
		return;
	}
	leader->failure = leader->failure ?: enrol(leader, greeting, from);
	if (leader->failure)
		refuse(greeting, GREETING_ABORT, xg_error());
	else if (leader->absent)
		greeting->kind = GREETING_WAIT;
	else
		write_page(leader, greeting);
}

static void take_question(struct leader *leader)
{
	struct greeting greeting;
	union endpoint from;

	if (!greeting_receive(leader->fd, &greeting, &from) || greeting.kind != GREETING_ASK ||
	    !greeting.token || !greeting.rank || greeting.rank >= greeting.size ||
	    greeting.size > XG_MAX_RANKS || greeting.mtu < XG_MIN_MTU)
		return;
	answer(leader, &greeting, &from);
	greeting_send(leader->fd, &greeting, &from);
}

/* A rank that has every page starts to repeat its JOIN, so this one can be spared. */
static void take_join(struct leader *leader)
{
	struct xg_header header;

	if (recv(leader->placement->fd, &header, sizeof(header), MSG_DONTWAIT) != sizeof(header) ||
	    header.bth.opcode != XG_OP_JOIN || !header.source || header.source >= leader->size)
		return;
	leader->uninformed -= !leader->informed[header.source];
	leader->informed[header.source] = true;
}

/* Until the count falls to 0 or the job fails; with no count, for the whole time. */
static void serve(struct leader *leader, const int *count, uint64_t duration)
{
	uint64_t deadline = clock_now() + duration, now;

	while ((!count || (*count && !leader->failure)) && (now = clock_now()) < deadline) {
		struct pollfd sockets[] = { { leader->fd, POLLIN, 0 },
					    { leader->placement->fd, POLLIN, 0 } };

		poll(sockets, 2, (int)howmany(earlier(deadline - now, SECOND), MS));
		if (sockets[0].revents)
			take_question(leader);
		if (sockets[1].revents)
			take_join(leader);
	}
}

static int name_the_absent(const struct leader *leader)
{
	const union endpoint *master = &leader->rendezvous->master;
	char others[32] = "";
	int rank = 1;

	while (leader->tokens[rank])
		rank++;
	if (leader->absent > 1)
		snprintf(others, sizeof(others), " and %d more", leader->absent - 1);
	return error_set(-ETIMEDOUT, "rank %d%s did not join within %g s, at UDP port %u of %s",
			 rank, others, (double)leader->placement->engine.timeout / SECOND,
			 endpoint_port(master), endpoint_address(master).text);
}

static int open_listener(const struct rendezvous *rendezvous)
{
	union endpoint address = rendezvous->master;
	int fd;

	if (rendezvous->listen_everywhere)
		address = listing_endpoint(&(struct listing){ .port = endpoint_port(&address) },
					   &address);
	fd = endpoint_bind(&address, 0);
	if (fd != -EADDRINUSE && fd != -EADDRNOTAVAIL)
		return fd;
	return error_set(fd, "%s; %s", xg_error(),
			 fd == -EADDRINUSE ? "give each job its own MASTER_PORT"
					   : "MASTER_ADDR must be rank 0's host");
}

int rendezvous_lead(struct rendezvous *rendezvous)
{
	struct engine_config *config = &rendezvous->placement->engine;
	struct leader leader = {
		.rendezvous = rendezvous,
		.placement = rendezvous->placement,
		.size = config->size,
		.fd = open_listener(rendezvous),
		.absent = config->size - 1,
		.uninformed = config->size - 1,
	};

	if (leader.fd < 0)
		return leader.fd;
	config->mtu = XG_MAX_PACKET;
	serve(&leader, &leader.absent, config->timeout);
	if (leader.absent && !leader.failure)
		leader.failure = name_the_absent(&leader);
	/* If one has died since, joining will name it, before the others give up on this rank. */
	serve(&leader, &leader.uninformed, config->timeout / 2);
	if (leader.failure)
		serve(&leader, NULL, ABORT_TIME);
	close(leader.fd);
	return leader.failure;
}
