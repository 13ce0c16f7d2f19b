// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The MPI peer: sharded lookups and training, with any layout for each table.
 *
 * A step sends each owner one message for all tables, and gets one back. Ids are packed to the bit,
 * answers are bare vectors, and no counts are exchanged first. An owner answers each request as it
 * arrives. The backward pass retraces the answers with gradients, and sends no ids.
 */
#include <stdio.h>
#include <string.h>

#include "job.h"
#include "layout.h"
#include "vectors.h"

#define BUFFER_BYTES (16UL << 30)
#define TOUCHED_BYTES (2UL << 20)
#define PACKING_SLACK 16

enum tag {
	REQUEST,
	ANSWER,
	GRADIENT,
};

struct message {
	float *floats;
	size_t count;
};

static const struct inputs *inputs;
static struct layout layout;
static size_t stride; /* floats between two samples' sums */
static bool sleeps;
static bool pairwise; /* vectors go to one rank at a time, which can suit slow links */

/* This rank as a requester. Its requests to itself take the same path, but for MPI. */
static char *outbox;
static float *answer_buffer;
static struct message answers[MAX_RANKS];
static float **addresses;
static float *copy_steps;

/* This rank as an owner. What it served each rank is kept for the backward pass. */
static size_t inbox_bytes; /* for each rank */
static char *inboxes;
static float *served_buffer;
static struct message served[MAX_RANKS];
static struct terms (*served_terms)[MAX_TABLES];
static struct terms next_terms, all_terms;
static float *next_served;

static MPI_Request sends[2 * MAX_RANKS];
static int send_count;

/* Every workload reuses these, so they have room for the worst case of any. */
static void create_buffers(void)
{
	void *buffers[] = { &outbox,	    &answer_buffer, &addresses,	   &copy_steps,	   &inboxes,
			    &served_buffer, &served_terms,  &all_terms.at, &all_terms.ends };

	for (size_t i = 0; i < sizeof(buffers) / sizeof(*buffers); i++)
		*(void **)buffers[i] = touch(reserve(BUFFER_BYTES, 1), TOUCHED_BYTES);
}

void create_tables(const struct inputs *workload, const char *plan)
{
	char waits[16], order[16];
	size_t own_ids = 0;
	int length = 0;

	if (sscanf(plan, "%15s %15s%n", waits, order, &length) != 2)
		errx(EXIT_FAILURE, "a plan starts with sleep or yield, and direct or pairwise");
	sleeps = !strcmp(waits, "sleep");
	pairwise = !strcmp(order, "pairwise");
	inputs = workload;
	stride = inputs->table_count * inputs->dim;
	layout_create(&layout, inputs, plan + length);
	for (size_t i = 0; i < layout.holding_counts[rank]; i++)
		own_ids += inputs->tables[layout.holdings[rank][i].table - layout.tables].most_ids;
	inbox_bytes = (own_ids + inputs->table_count) * sizeof(uint32_t) + PACKING_SLACK;
	if (!outbox)
		create_buffers();
}

uint64_t destroy_tables(void)
{
	/* Polling would only slow the ranks that are still setting up the next workload. */
	sleeps_when_idle = true;
	layout_destroy(&layout);
	return 0;
}

/* Writes the number of words, and then the words with no bits to spare. Returns the end. */
static char *pack(char *out, const struct request *request, unsigned int bits)
{
	const uint32_t *words = request->words, count = request->word_count;
	unsigned int held = 0;
	uint64_t window = 0;

	out = mempcpy(out, &count, sizeof(count));
	for (uint32_t i = 0; i < count; i++) {
		window |= (uint64_t)words[i] << held;
		held += bits;
		memcpy(out, &window, sizeof(window));
		out += held / 8;
		window >>= held & ~7U;
		held %= 8;
	}
	return out + !!held;
}

/* Turns a packed request into the terms of its vectors. Returns the end. */
static const char *unpack(const char *in, const struct table *table, struct terms *terms)
{
	const unsigned int bits = table->router.id_bits;
	const size_t width = table->width;
	float *cells = table->cells, **at = terms->at;
	uint32_t count, vectors = 0, *ends = terms->ends;

	memcpy(&count, in, sizeof(count));
	in += sizeof(count);
	for (size_t i = 0, bit = 0; i < count; i++, bit += bits) {
		uint64_t word;

		memcpy(&word, in + bit / 8, sizeof(word));
		word = word >> bit % 8 & ((1ULL << bits) - 1);
		at[i] = cells + (word >> 1) * width;
		ends[vectors] = i + 1;
		vectors += word & ENDS_VECTOR;
	}
	terms->vectors = vectors;
	terms->width = width;
	return in + howmany((size_t)count * bits, 8);
}

static void send_floats(const struct message *message, unsigned int to, enum tag tag)
{
	if (message->count && to != rank)
		MPI_Isend(message->floats, message->count, MPI_FLOAT, to, tag, MPI_COMM_WORLD,
			  &sends[send_count++]);
}

static void expect_floats(const struct message *messages, enum tag tag, MPI_Request *receives)
{
	for (unsigned int from = 0; from < ranks; from++) {
		receives[from] = MPI_REQUEST_NULL;
		if (messages[from].count && from != rank)
			MPI_Irecv(messages[from].floats, messages[from].count, MPI_FLOAT, from, tag,
				  MPI_COMM_WORLD, &receives[from]);
	}
}

/* Sends to one rank at a time, and waits for the matching message before the next. */
static void send_pairwise(const struct message *messages, enum tag tag, MPI_Request *receives)
{
	for (unsigned int turn = 1; turn < ranks; turn++) {
		send_floats(&messages[(rank + turn) % ranks], (rank + turn) % ranks, tag);
		MPI_Wait(&receives[(rank + ranks - turn) % ranks], MPI_STATUS_IGNORE);
	}
}

static void finish(MPI_Request *receives)
{
	MPI_Waitall(ranks, receives, MPI_STATUSES_IGNORE);
	MPI_Waitall(send_count, sends, MPI_STATUSES_IGNORE);
	send_count = 0;
}

static void lay_out_answers(void)
{
	float *next = answer_buffer;

	for (unsigned int owner = 0; owner < ranks; owner++) {
		answers[owner].floats = next;
		for (size_t i = 0; i < layout.holding_counts[owner]; i++) {
			struct table *table = layout.holdings[owner][i].table;
			unsigned int piece = layout.holdings[owner][i].piece;

			table->answers[piece] = next;
			next += table->router.requests[piece / table->slices].vectors *
				table->width;
		}
		answers[owner].count = next - answers[owner].floats;
	}
}

/* Returns this rank's request to itself. A group's request is packed once for all its slices. */
static const char *send_requests(void)
{
	char *next = outbox, *start = NULL;

	for (size_t table = 0; table < layout.table_count; table++)
		for (size_t group = 0; group < layout.tables[table].router.scheme.groups; group++)
			layout.tables[table].packed[group].iov_base = NULL;
	for (unsigned int turn = 1; turn <= ranks; turn++) {
		unsigned int owner = (rank + turn) % ranks;

		start = next;
		for (size_t i = 0; i < layout.holding_counts[owner]; i++) {
			struct table *table = layout.holdings[owner][i].table;
			unsigned int group = layout.holdings[owner][i].piece / table->slices;
			struct iovec *packed = &table->packed[group];

			if (packed->iov_base) {
				next = mempcpy(next, packed->iov_base, packed->iov_len);
				continue;
			}
			packed->iov_base = next;
			next = pack(next, &table->router.requests[group], table->router.id_bits);
			packed->iov_len = next - (char *)packed->iov_base;
		}
		if (next != start && owner != rank)
			MPI_Isend(start, next - start, MPI_BYTE, owner, REQUEST, MPI_COMM_WORLD,
				  &sends[send_count++]);
	}
	return start;
}

static void serve(unsigned int requester, const char *request)
{
	float *out = requester == rank ? answers[rank].floats : next_served;

	served[requester].floats = out;
	for (size_t i = 0; i < layout.holding_counts[rank]; i++) {
		struct terms *terms = &served_terms[requester][i];

		*terms = next_terms;
		request = unpack(request, layout.holdings[rank][i].table, terms);
		pool(terms, out, terms->width, false);
		out += terms->vectors * terms->width;
		if (inputs->training && terms->vectors) {
			next_terms.at += terms->ends[terms->vectors - 1];
			next_terms.ends += terms->vectors;
		}
	}
	served[requester].count = out - served[requester].floats;
	if (requester != rank)
		next_served = out;
}

static struct terms local_terms(const struct router *router)
{
	return (struct terms){ router->local_terms, router->local_ends, router->bag_count,
			       router->dim };
}

static float *answer_at(const struct table *table, struct answer answer, size_t slice)
{
	return table->answers[answer.group * table->slices + slice] + answer.index * table->width;
}

static size_t term_count(const struct router *router, const uint32_t *ends)
{
	return router->bag_count ? ends[router->bag_count - 1] : 0;
}

static struct terms remote_terms(const struct table *table, size_t slice)
{
	const struct router *router = &table->router;

	for (size_t i = 0, count = term_count(router, router->remote_ends); i < count; i++)
		addresses[i] = answer_at(table, router->remote_terms[i], slice);
	return (struct terms){ addresses, router->remote_ends, router->bag_count, table->width };
}

static bool has_local_terms(const struct table *table)
{
	return !table->slices || term_count(&table->router, table->router.local_ends);
}

static void add_answers(const struct table *table, float *sums)
{
	const struct router *router = &table->router;

	for (size_t slice = 0; slice < table->slices; slice++) {
		struct terms terms = remote_terms(table, slice);

		pool(&terms, sums + slice * table->width, stride, has_local_terms(table));
	}
	for (const struct fill *fill = router->fills; fill < router->fills + router->fill_count;
	     fill++)
		for (size_t slice = 0; slice < table->slices; slice++)
			memcpy(fill->line + slice * table->width,
			       answer_at(table, fill->answer, slice), table->width * sizeof(float));
}

/* Calls back for each of the receives, in the order in which they end. */
static void on_each_arrival(MPI_Request *receives, void (*handle)(unsigned int from))
{
	int arrived[MAX_RANKS], count = 0;

	while (count != MPI_UNDEFINED) {
		for (int i = 0; i < count; i++)
			handle(arrived[i]);
		MPI_Waitsome(ranks, receives, &count, arrived, MPI_STATUSES_IGNORE);
	}
}

static void answer(unsigned int requester)
{
	serve(requester, inboxes + requester * inbox_bytes);
	if (!pairwise)
		send_floats(&served[requester], requester, ANSWER);
}

void forward(const struct bags *bags, float *sums)
{
	MPI_Request requests[MAX_RANKS], receives[MAX_RANKS];

	sleeps_when_idle = sleeps;
	for (unsigned int from = 0; from < ranks; from++) {
		requests[from] = MPI_REQUEST_NULL;
		served[from].count = 0;
		if (layout.holding_counts[rank] && from != rank &&
		    from - layout.first_peer < layout.peers)
			MPI_Irecv(inboxes + from * inbox_bytes, inbox_bytes, MPI_BYTE, from,
				  REQUEST, MPI_COMM_WORLD, &requests[from]);
	}
	for (size_t table = 0; table < layout.table_count; table++)
		route(&layout.tables[table].router, &bags[table]);
	lay_out_answers();
	expect_floats(answers, ANSWER, receives);
	next_terms = all_terms;
	next_served = served_buffer;
	serve(rank, send_requests());
	on_each_arrival(requests, answer);
	if (pairwise)
		send_pairwise(served, ANSWER, receives);

	for (size_t table = 0; table < layout.table_count; table++) {
		struct terms terms = local_terms(&layout.tables[table].router);

		if (has_local_terms(&layout.tables[table]))
			pool(&terms, sums + table * inputs->dim, stride, false);
	}
	finish(receives);
	for (size_t table = 0; table < layout.table_count; table++)
		add_answers(&layout.tables[table], sums + table * inputs->dim);
}

static void apply_steps(unsigned int requester)
{
	const float *steps = served[requester].floats;

	for (size_t i = 0; i < layout.holding_counts[rank]; i++) {
		const struct terms *terms = &served_terms[requester][i];

		spread(terms, steps, terms->width, 1);
		steps += terms->vectors * terms->width;
	}
}

/* A rank steps its own rows at once. The steps of a copy are summed over the ranks first. */
static void step_local_rows(const float *gradient)
{
	for (size_t table = 0; table < layout.table_count; table++) {
		const struct router *router = &layout.tables[table].router;
		struct terms terms = local_terms(router);
		size_t count = term_count(router, terms.ends);

		for (size_t i = 0; !layout.tables[table].slices && i < count; i++)
			terms.at[i] = copy_steps + (terms.at[i] - layout.copies);
		spread(&terms, gradient + table * inputs->dim, stride, -LEARNING_RATE);
	}
	if (!layout.copied_floats)
		return;
	all_reduce(copy_steps, copy_steps, layout.copied_floats);
	for (size_t i = 0; i < layout.copied_floats; i++) {
		layout.copies[i] += copy_steps[i];
		copy_steps[i] = 0;
	}
}

void backward(const float *gradient)
{
	const struct message *last = &answers[ranks - 1];
	MPI_Request receives[MAX_RANKS];

	expect_floats(served, GRADIENT, receives);
	memset(answer_buffer, 0, (last->floats + last->count - answer_buffer) * sizeof(float));
	for (size_t number = 0; number < layout.table_count; number++) {
		const struct table *table = &layout.tables[number];

		for (size_t slice = 0; slice < table->slices; slice++) {
			struct terms terms = remote_terms(table, slice);

			spread(&terms, gradient + number * inputs->dim + slice * table->width,
			       stride, -LEARNING_RATE);
		}
	}
	if (pairwise)
		send_pairwise(answers, GRADIENT, receives);
	for (unsigned int turn = 1; !pairwise && turn < ranks; turn++)
		send_floats(&answers[(rank + turn) % ranks], (rank + turn) % ranks, GRADIENT);
	apply_steps(rank);
	step_local_rows(gradient);
	for (unsigned int from = 0; pairwise && from < ranks; from++)
		if (from != rank)
			apply_steps(from);
	on_each_arrival(receives, apply_steps);
	finish(receives);
}
