// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The rendezvous, at rank 0. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "rendezvous.h"

/* One of this host's addresses, and the ranks that have reached it. */
struct network {
	union endpoint master;
	union endpoint ranks[XG_MAX_RANKS]; /* with port 0 for a rank that hasn't */
	int count;
	uint32_t mtu;
};

struct leader {
	struct rendezvous *rendezvous;
	struct placement *placement;
	int size;
	int failure;
	char cause[ERROR_SIZE];
	struct pollfd sockets[MOST_ADDRESSES + 1]; /* the listeners, and then the job's socket */
	int listeners;
	bool everywhere;
	uint64_t tokens[XG_MAX_RANKS]; /* 0 for a rank that hasn't asked */
	union endpoint senders[XG_MAX_RANKS];
	struct network networks[MOST_ADDRESSES];
	int network_count;
	struct network *chosen;
	char absent[ABSENT_TEXT];
	bool informed[XG_MAX_RANKS]; /* the rank has all the addresses */
	int uninformed;
};

/* Takes the cause from the thread's text. Only the first failure counts. */
static void note_failure(struct leader *leader, int err)
{
	if (!err || leader->failure)
		return;
	leader->failure = err;
	snprintf(leader->cause, sizeof(leader->cause), "%s", xg_error());
}

/* Returns the network that most ranks have reached. Before any has, that one is empty. */
static const struct network *best_network(const struct leader *leader)
{
	const struct network *best = leader->networks;

	for (int i = 1; i < leader->network_count; i++)
		if (leader->networks[i].count > best->count)
			best = &leader->networks[i];
	return best;
}

static void name_absent_ranks(struct leader *leader)
{
	const struct network *best = best_network(leader);
	struct rank_set absent = {};

	for (int rank = 1; rank < leader->size; rank++)
		if (!endpoint_port(&best->ranks[rank]))
			rank_set_add(&absent, rank);
	snprintf(leader->absent, sizeof(leader->absent), "%s", rank_set_text(&absent).text);
}

static struct network *find_network(struct leader *leader, const union endpoint *master)
{
	struct network *network;

	for (int i = 0; i < leader->network_count; i++)
		if (endpoint_same_address(&leader->networks[i].master, master))
			return &leader->networks[i];
	if (leader->network_count == MOST_ADDRESSES)
		return NULL;
	network = &leader->networks[leader->network_count++];
	network->master = *master;
	network->mtu = XG_MAX_FRAME;
	return network;
}

static int choose_network(struct leader *leader, struct network *network)
{
	struct placement *placement = leader->placement;

	network->ranks[0] = network->master;
	placement->fd = rendezvous_bind(&network->ranks[0], 0);
	if (placement->fd == -EADDRNOTAVAIL)
		return error_set(
			placement->fd,
			"the other ranks reach rank 0 through NAT, at %s, which is not its own address",
			endpoint_address(&network->master).text);
	if (placement->fd < 0)
		return placement->fd;
	memcpy(placement->addresses, network->ranks, leader->size * sizeof(*network->ranks));
	placement->config.mtu = network->mtu;
	leader->chosen = network;
	return 0;
}

static int check_asker(struct leader *leader, const struct greeting *question,
		       const union endpoint *from)
{
	int rank = question->rank;

	if (question->version != XG_WIRE_VERSION)
		return error_set(
			-EPROTO,
			"rank %d (%s) speaks wire version %d, but rank 0 speaks %d: run the same release of xgather on every host",
			rank, endpoint_address(from).text, question->version, XG_WIRE_VERSION);
	if (question->size != leader->size)
		return error_set(-EINVAL, "the job has %d ranks for rank %d, but %d for rank 0",
				 question->size, rank, leader->size);
	if (leader->tokens[rank] && leader->tokens[rank] != question->token)
		return error_set(
			-EINVAL,
			"two processes are rank %d, on %s and %s: give each job its own MASTER_PORT",
			rank, endpoint_address(&leader->senders[rank]).text,
			endpoint_address(from).text);
	if (question->kind == GREETING_QUIT)
		return error_set(-ECONNABORTED, "rank %d was interrupted while it joined", rank);
	leader->tokens[rank] = question->token;
	leader->senders[rank] = *from;
	return 0;
}

/* A rank has reached a network once datagrams have passed in both directions. */
static int enrol(struct leader *leader, const struct greeting *question, const union endpoint *from,
		 const union endpoint *master)
{
	struct network *network;
	union endpoint source;
	int mtu;

	if (leader->chosen || !question->answered)
		return 0;
	network = find_network(leader, master);
	if (!network || endpoint_port(&network->ranks[question->rank]))
		return 0;
	mtu = rendezvous_route(from, &source);
	if (mtu < 0)
		return mtu;
	network->ranks[question->rank] = *from;
	network->mtu = min(network->mtu, min(mtu, question->mtu));
	network->count++;
	name_absent_ranks(leader);
	return network->count == leader->size - 1 ? choose_network(leader, network) : 0;
}

static void write_failure(struct greeting *greeting, enum greeting_kind kind, const char *cause)
{
	greeting->kind = kind;
	snprintf(greeting->text, sizeof(greeting->text), "%.*s", (int)sizeof(greeting->text) - 1,
		 cause);
}

/* The addresses let a rank that came over loopback, for example, move to where the others are. */
static void write_wait(const struct leader *leader, struct greeting *greeting)
{
	int count = 0;

	greeting->kind = GREETING_WAIT;
	memset(&greeting->wait, 0, sizeof(greeting->wait));
	memcpy(greeting->wait.absent, leader->absent, sizeof(leader->absent));
	for (int i = 0; i < leader->network_count; i++)
		if (!endpoint_is_loopback(&leader->networks[i].master))
			greeting->wait.reached[count++] = listing_of(&leader->networks[i].master);
}

static void write_page(const struct leader *leader, struct greeting *greeting)
{
	int first = greeting->page * PAGE_RANKS;

	greeting->kind = GREETING_PAGE;
	greeting->mtu = leader->placement->config.mtu;
	for (int i = 0; i < PAGE_RANKS && first + i < leader->size; i++)
		greeting->listings[i] = listing_of(&leader->placement->addresses[first + i]);
}

/* Once the addresses are being handed out, a newcomer can no longer end the job. */
static bool is_stranger(const struct leader *leader, const struct greeting *question)
{
	return question->job != leader->rendezvous->job ||
	       (leader->chosen && leader->tokens[question->rank] != question->token);
}

/* Turns a question into its answer, which keeps the asker's version. */
static void answer(struct leader *leader, struct greeting *greeting, const union endpoint *from)
{
	struct listing asked_at = greeting->asked_at;
	union endpoint master;

	if (is_stranger(leader, greeting)) {
		write_failure(greeting, GREETING_REFUSE,
			      "it belongs to another job: give each job its own MASTER_PORT");
		return;
	}
	asked_at.ipv6 = endpoint_is_v6(from);
	master = listing_endpoint(&asked_at, from);
	if (!leader->failure)
		note_failure(leader, check_asker(leader, greeting, from)
					     ?: enrol(leader, greeting, from, &master));
	if (leader->failure)
		write_failure(greeting, GREETING_ABORT, leader->cause);
	else if (leader->chosen && endpoint_same_address(&leader->chosen->master, &master))
		write_page(leader, greeting);
	else
		write_wait(leader, greeting);
}

static void take_question(struct leader *leader, int fd)
{
	struct greeting greeting;
	union endpoint from;

	if (!greeting_receive(fd, &greeting, &from) ||
	    (greeting.kind != GREETING_ASK && greeting.kind != GREETING_QUIT) || !greeting.token ||
	    !greeting.rank || greeting.rank >= greeting.size || greeting.size > XG_MAX_RANKS ||
	    greeting.mtu < XG_MIN_MTU)
		return;
	answer(leader, &greeting, &from);
	greeting_send(fd, &greeting, &from);
}

/* A rank that has every page starts to send JOIN. It repeats that, so this copy can be dropped. */
static void take_join(struct leader *leader)
{
	struct xg_header header;

	if (recv(leader->placement->fd, &header, sizeof(header), MSG_DONTWAIT) != sizeof(header) ||
	    header.bth.opcode != XG_OP_JOIN || !header.source || header.source >= leader->size)
		return;
	leader->uninformed -= !leader->informed[header.source];
	leader->informed[header.source] = true;
}

/* Waits briefly, and answers whatever has come. */
static void serve(struct leader *leader)
{
	struct pollfd *job_socket = &leader->sockets[leader->listeners];
	/* rendezvous_resolve() has to be polled. */
	uint64_t longest = leader->listeners ? NEVER : 2 * MS;

	*job_socket = (struct pollfd){ leader->placement->fd, POLLIN, 0 };
	note_failure(leader, rendezvous_poll(leader->rendezvous, leader->sockets,
					     leader->listeners + 1, longest));
	for (int i = 0; i < leader->listeners; i++)
		if (leader->sockets[i].revents)
			take_question(leader, leader->sockets[i].fd);
	if (job_socket->revents)
		take_join(leader);
}

/* An address that this host lacks is skipped, and so is a family that it lacks. */
static int listen_at(struct leader *leader, union endpoint address)
{
	int fd;

	endpoint_set_port(&address, leader->rendezvous->port);
	fd = endpoint_bind(&address, 0);
	if (fd == -EADDRINUSE)
		return error_set(
			fd,
			"rank 0 cannot use UDP port %u of %s, which is taken: give each job its own MASTER_PORT",
			endpoint_port(&address), endpoint_address(&address).text);
	if (fd < 0)
		return fd == -EADDRNOTAVAIL || fd == -EAFNOSUPPORT || fd == -EINVAL ? 0 : fd;
	leader->sockets[leader->listeners++] = (struct pollfd){ fd, POLLIN, 0 };
	return 0;
}

static int wrong_host(const struct rendezvous *rendezvous)
{
	return error_set(-EADDRNOTAVAIL, "MASTER_ADDR must be rank 0's host, and %s is not",
			 endpoint_address(rendezvous->addresses.at).text);
}

static int open_listeners(struct leader *leader)
{
	const struct rendezvous *rendezvous = leader->rendezvous;
	const struct addresses *addresses = &rendezvous->addresses;
	int err = 0;

	/* Where this host calls itself by a loopback address, other hosts call it by another. */
	leader->everywhere = !rendezvous->one_host && addresses->count &&
			     endpoint_is_loopback(&addresses->at[addresses->count - 1]);
	if (leader->everywhere)
		return listen_at(leader, (union endpoint){ .v6.sin6_family = AF_INET })
			       ?: listen_at(leader, (union endpoint){ .v6.sin6_family = AF_INET6 });
	for (int i = 0; i < addresses->count && !err; i++)
		err = listen_at(leader, addresses->at[i]);
	/* A name may yet be changed to lead here. */
	return !err && !leader->listeners && rendezvous->numeric ? wrong_host(rendezvous) : err;
}

/* Says where the absent ranks are awaited, or why they can't be. */
static void describe_place(const struct leader *leader, char *place)
{
	const struct rendezvous *rendezvous = leader->rendezvous;
	const struct network *best = best_network(leader);

	if (leader->listeners) {
		snprintf(place, ERROR_SIZE, ", at UDP port %u of %s", rendezvous->port,
			 leader->network_count > 1 ? endpoint_address(&best->master).text
			 : leader->everywhere	   ? "any address of rank 0's host"
						   : rendezvous->host);
		return;
	}
	if (!rendezvous_unresolved(rendezvous))
		wrong_host(rendezvous);
	snprintf(place, ERROR_SIZE, "; %.*s", ERROR_SIZE / 2, xg_error());
}

static int check_deadline(struct leader *leader)
{
	uint64_t limit = leader->placement->config.join_limit;
	bool expired = rendezvous_waited(leader->rendezvous) >= limit;
	char place[ERROR_SIZE];

	if (!expired && !rendezvous_report_due(leader->rendezvous))
		return 0;
	describe_place(leader, place);
	if (expired)
		return error_set(-ETIMEDOUT, "%s did not join within %g s%s", leader->absent,
				 (double)limit / SECOND, place);
	report_long_wait(0, "xg_join()", leader->absent, place);
	return 0;
}

static void lead(struct leader *leader)
{
	uint64_t deadline;

	name_absent_ranks(leader);
	while (!leader->chosen && !leader->failure) {
		if (!leader->listeners && rendezvous_resolve(leader->rendezvous))
			note_failure(leader, open_listeners(leader));
		note_failure(leader, check_deadline(leader));
		serve(leader);
	}
	/* If a rank has died, the join must name it before the others give up on this rank. */
	deadline = clock_now() + leader->placement->config.timeout / 2;
	while (leader->uninformed && !leader->failure && clock_now() < deadline)
		serve(leader);
	deadline = clock_now() + ABORT_TIME;
	while (leader->failure && leader->listeners && clock_now() < deadline)
		serve(leader);
}

int rendezvous_lead(struct rendezvous *rendezvous)
{
	struct leader *leader = calloc(1, sizeof(*leader));
	int err;

	if (!leader)
		return error_set(-ENOMEM, "out of memory");
	leader->rendezvous = rendezvous;
	leader->placement = rendezvous->placement;
	leader->size = rendezvous->placement->config.size;
	leader->uninformed = leader->size - 1;
	lead(leader);
	for (int i = 0; i < leader->listeners; i++)
		close(leader->sockets[i].fd);
	err = leader->failure ? error_set(leader->failure, "%s", leader->cause) : 0;
	free(leader);
	return err;
}
