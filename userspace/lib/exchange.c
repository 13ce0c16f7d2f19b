// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "exchange.h"
#include "window.h"

/* In chunks. A window fits in a receive ring, and a grant in one GSO send. */
#define FIRST_WINDOW 96
#define MOST_WINDOW 192
#define GRANT_CHUNKS 44
#define BLIND_CHUNKS 4 /* asked for before the length is known */

#define REORDER_TIME (500 * US)
#define REORDER_CHUNKS 32 /* whose time on a slow link is allowed instead */
#define CALM_QUIET_TIME (10 * MS)
#define WARY_QUIET_TIME MS
#define LONGEST_QUIET_TIME (200 * MS)

/* Chunks that one FETCH has asked for. */
struct grant {
	TAILQ_ENTRY(grant) link;
	int rank;
	uint32_t first;
	uint64_t missing;
	uint64_t lost_at; /* set when a later chunk overtakes some of these */
	struct burst_outcome outcome;
};

struct source {
	bool length_known;
	uint32_t chunk_count;
	uint32_t next_chunk;
	uint64_t heard_at;
	uint64_t probed_at;
};

struct exchange {
	struct engine *engine;
	uint32_t chunk_bytes;
	uint32_t number;
	const struct iovec *send;
	struct iovec *receive; /* NULL until it starts */
	int step;	       /* of the schedule: whose turn it is */
	int idle_steps;	       /* in a row, at which the source had no more to give */
	uint32_t chunks_in_flight;
	struct window window;
	TAILQ_HEAD(grant_list, grant) grants; /* in the order of their latest FETCH */
	struct grant_list free_grants;
	uint64_t active_at;
	uint64_t chunk_gap; /* a running mean */
	uint32_t unanswered_probes;
	struct grant grant_pool[MOST_WINDOW];
	struct source sources[];
};

struct exchange *exchange_new(struct engine *engine)
{
	struct exchange *exchange =
		calloc(1, sizeof(*exchange) + engine->config.size * sizeof(struct source));

	if (!exchange)
		return NULL;
	exchange->engine = engine;
	exchange->chunk_bytes = engine->body_limit - sizeof(struct xg_chunk);
	window_init(&exchange->window, FIRST_WINDOW, MOST_WINDOW);
	TAILQ_INIT(&exchange->grants);
	TAILQ_INIT(&exchange->free_grants);
	for (int i = 0; i < MOST_WINDOW; i++)
		TAILQ_INSERT_TAIL(&exchange->free_grants, &exchange->grant_pool[i], link);
	return exchange;
}

void exchange_offer(struct exchange *exchange, uint32_t number, const struct iovec *send)
{
	exchange->number = number & XG_SEQUENCE_MASK;
	exchange->send = send;
}

void exchange_withdraw(struct exchange *exchange)
{
	exchange->send = NULL;
	exchange->receive = NULL;
}

static uint32_t chunks_in(const struct exchange *exchange, uint64_t bytes)
{
	return (bytes + exchange->chunk_bytes - 1) / exchange->chunk_bytes;
}

/* The bytes of a chunk. An empty buffer has an empty chunk 0, which tells of its length. */
static size_t chunk_length(const struct exchange *exchange, uint64_t total, uint64_t index)
{
	return earlier(total - earlier(total, index * exchange->chunk_bytes),
		       exchange->chunk_bytes);
}

static bool allocate(struct exchange *exchange, int rank, uint64_t bytes)
{
	exchange->receive[rank] = (struct iovec){ malloc(bytes ?: 1), bytes };
	if (!exchange->receive[rank].iov_base)
		engine_fail(exchange->engine, -ENOMEM, "out of memory for the data of rank %d",
			    rank);
	return exchange->receive[rank].iov_base;
}

void exchange_start(struct exchange *exchange, struct iovec *receive, bool lengths_known)
{
	const struct engine_config *config = &exchange->engine->config;
	const struct iovec *own = &exchange->send[config->rank];

	exchange->receive = receive;
	exchange->step = 1;
	exchange->idle_steps = 0;
	exchange->active_at = exchange->engine->now;
	for (int rank = 0; rank < config->size; rank++)
		exchange->sources[rank] = (struct source){
			.length_known = lengths_known,
			.chunk_count = lengths_known ? chunks_in(exchange, receive[rank].iov_len)
						     : BLIND_CHUNKS,
		};
	if ((lengths_known || allocate(exchange, config->rank, own->iov_len)) && own->iov_len)
		memmove(receive[config->rank].iov_base, own->iov_base, own->iov_len);
}

bool exchange_done(const struct exchange *exchange)
{
	return exchange->idle_steps == exchange->engine->config.size - 1 &&
	       TAILQ_EMPTY(&exchange->grants);
}

static bool is_current(const struct exchange *exchange, const struct incoming *frame)
{
	return exchange->send && ntohl(frame->header->bth.psn) == exchange->number;
}

bool exchange_holds(const struct exchange *exchange, const struct incoming *fetch)
{
	return is_current(exchange, fetch) && !exchange->receive;
}

static void begin_frame(const struct exchange *exchange, struct outgoing *frame,
			enum xg_opcode opcode, int rank)
{
	frame_begin(exchange->engine, frame, opcode, rank, 0);
	frame->header.bth.psn = htonl(exchange->number);
}

bool exchange_serve(struct exchange *exchange, const struct incoming *frame)
{
	const struct xg_fetch *fetch = (const struct xg_fetch *)frame->body;
	const struct iovec *buffer;
	struct outgoing reply;

	if (frame->bytes != sizeof(*fetch))
		return false;
	if (!is_current(exchange, frame))
		return true;
	buffer = &exchange->send[frame->header->source];
	begin_frame(exchange, &reply, XG_OP_CHUNK, frame->header->source);
	for (uint64_t wanted = fetch->wanted; wanted; wanted &= wanted - 1) {
		uint64_t index = (uint64_t)fetch->first + __builtin_ctzll(wanted);
		size_t bytes = chunk_length(exchange, buffer->iov_len, index);
		uint8_t *data = reply.body + sizeof(struct xg_chunk);

		if (index && !bytes)
			break;
		*(struct xg_chunk *)reply.body = (struct xg_chunk){ buffer->iov_len, index };
		memset(data + bytes, 0, 3);
		if (bytes)
			memcpy(data, (const char *)buffer->iov_base + index * exchange->chunk_bytes,
			       bytes);
		frame_send(exchange->engine, &reply, sizeof(struct xg_chunk) + (bytes + 3) / 4 * 4);
	}
	return true;
}

static void send_fetch(struct exchange *exchange, const struct grant *grant, uint64_t wanted)
{
	struct outgoing frame;

	begin_frame(exchange, &frame, XG_OP_FETCH, grant->rank);
	*(struct xg_fetch *)frame.body = (struct xg_fetch){ wanted, grant->first };
	frame_send(exchange->engine, &frame, sizeof(struct xg_fetch));
}

static void send_grant(struct exchange *exchange, struct grant *grant)
{
	uint32_t chunks = __builtin_popcountll(grant->missing);

	grant->lost_at = NEVER;
	grant->outcome = (struct burst_outcome){
		.sent_at = exchange->engine->now,
		.rows = chunks,
		.rows_in_flight = exchange->chunks_in_flight,
		.pieces = chunks,
		.slots = chunks,
	};
	TAILQ_INSERT_TAIL(&exchange->grants, grant, link);
	send_fetch(exchange, grant, grant->missing);
}

static void end_grant(struct exchange *exchange, struct grant *grant)
{
	grant->outcome.slots_lost = __builtin_popcountll(grant->missing);
	window_update(&exchange->window, &grant->outcome, exchange->engine->now);
	TAILQ_REMOVE(&exchange->grants, grant, link);
}

static void forget_chunks(struct exchange *exchange, struct grant *grant, uint64_t chunks)
{
	exchange->chunks_in_flight -= __builtin_popcountll(grant->missing & chunks);
	grant->missing &= ~chunks;
}

static bool learn_length(struct exchange *exchange, struct grant *grant, uint64_t bytes)
{
	struct source *source = &exchange->sources[grant->rank];

	if (!allocate(exchange, grant->rank, bytes))
		return false;
	source->length_known = true;
	source->chunk_count = chunks_in(exchange, bytes);
	if (source->chunk_count < BLIND_CHUNKS)
		forget_chunks(exchange, grant, ~0ULL << (source->chunk_count ?: 1));
	else
		exchange->idle_steps = 0;
	return true;
}

static struct grant *find_grant(struct exchange *exchange, int rank, uint32_t index)
{
	struct grant *grant;

	TAILQ_FOREACH(grant, &exchange->grants, link)
		if (grant->rank == rank && index - grant->first < 64 &&
		    grant->missing >> (index - grant->first) & 1)
			break;
	return grant;
}

/* A sender answers in order, so whatever was asked of it before this chunk is late or lost. */
static void note_overtaken(struct exchange *exchange, struct grant *arrived, uint64_t bit)
{
	uint64_t lost_at =
		exchange->engine->now + later(REORDER_TIME, REORDER_CHUNKS * exchange->chunk_gap);

	for (struct grant *grant = TAILQ_FIRST(&exchange->grants); grant != arrived;
	     grant = TAILQ_NEXT(grant, link))
		if (grant->rank == arrived->rank)
			grant->lost_at = earlier(grant->lost_at, lost_at);
	if (arrived->missing < bit)
		arrived->lost_at = earlier(arrived->lost_at, lost_at);
}

static void note_arrival(struct exchange *exchange, struct grant *grant, uint32_t index)
{
	uint64_t now = exchange->engine->now, bit = 1ULL << (index - grant->first);

	exchange->chunk_gap = (15 * exchange->chunk_gap + now - exchange->active_at) / 16;
	exchange->active_at = now;
	exchange->unanswered_probes = 0;
	exchange->sources[grant->rank].heard_at = now;
	forget_chunks(exchange, grant, bit);
	note_overtaken(exchange, grant, bit);
	if (grant->missing)
		return;
	end_grant(exchange, grant);
	TAILQ_INSERT_HEAD(&exchange->free_grants, grant, link);
}

bool exchange_receive(struct exchange *exchange, const struct incoming *frame)
{
	const struct xg_chunk *chunk = (const struct xg_chunk *)frame->body;
	int rank = frame->header->source;
	struct grant *grant;
	size_t bytes;

	if (frame->bytes < sizeof(*chunk))
		return false;
	grant = is_current(exchange, frame) ? find_grant(exchange, rank, chunk->index) : NULL;
	if (!grant)
		return true;
	bytes = chunk_length(exchange, chunk->total, chunk->index);
	if (frame->bytes != sizeof(*chunk) + (bytes + 3) / 4 * 4 ||
	    (!exchange->sources[rank].length_known &&
	     !learn_length(exchange, grant, chunk->total)) ||
	    chunk->total != exchange->receive[rank].iov_len)
		return false;
	if (bytes)
		memcpy((char *)exchange->receive[rank].iov_base +
			       (size_t)chunk->index * exchange->chunk_bytes,
		       chunk + 1, bytes);
	note_arrival(exchange, grant, chunk->index);
	return true;
}

static void fill_window(struct exchange *exchange)
{
	const struct engine_config *config = &exchange->engine->config;
	uint32_t window = window_limit(&exchange->window);
	uint32_t most = later(earlier(window / 8, GRANT_CHUNKS), BLIND_CHUNKS);

	for (; exchange->idle_steps < config->size - 1;
	     exchange->step = exchange->step % (config->size - 1) + 1) {
		int rank = (config->rank - exchange->step + config->size) % config->size;
		struct source *source = &exchange->sources[rank];
		/* Each grant in use has a chunk in flight, so within the window one is free. */
		struct grant *grant = TAILQ_FIRST(&exchange->free_grants);
		uint32_t chunks = earlier(source->chunk_count - source->next_chunk, most);

		if (source->next_chunk >= source->chunk_count) {
			exchange->idle_steps++;
			continue;
		}
		if (exchange->chunks_in_flight + chunks > window)
			return;
		TAILQ_REMOVE(&exchange->free_grants, grant, link);
		*grant = (struct grant){ .rank = rank,
					 .first = source->next_chunk,
					 .missing = (1ULL << chunks) - 1 };
		if (!source->next_chunk)
			source->heard_at = exchange->engine->now;
		exchange->idle_steps = 0;
		source->next_chunk += chunks;
		exchange->chunks_in_flight += chunks;
		send_grant(exchange, grant);
	}
}

/* Returns when the next may be due. */
static uint64_t repeat_lost(struct exchange *exchange)
{
	struct engine *engine = exchange->engine;
	struct grant *grant, *next;
	uint64_t due = NEVER;

	for (grant = TAILQ_FIRST(&exchange->grants); grant; grant = next) {
		next = TAILQ_NEXT(grant, link);
		if (grant->lost_at > engine->now) {
			due = earlier(due, grant->lost_at);
			continue;
		}
		engine->stats.retries++;
		become_wary(engine);
		end_grant(exchange, grant);
		send_grant(exchange, grant);
	}
	return due;
}

/* Asks each source again for just its last chunk, whose arrival shows what else is lost. */
static void probe_sources(struct exchange *exchange)
{
	struct engine *engine = exchange->engine;

	for (struct grant *grant = TAILQ_LAST(&exchange->grants, grant_list); grant;
	     grant = TAILQ_PREV(grant, grant_list, link)) {
		struct source *source = &exchange->sources[grant->rank];

		if (source->probed_at == engine->now)
			continue;
		source->probed_at = engine->now;
		if (engine->now - later(source->heard_at, grant->outcome.sent_at) >=
		    engine->config.timeout)
			engine_time_out(engine, grant->rank, "has sent no data for",
					engine->config.timeout);
		engine->stats.probes++;
		send_fetch(exchange, grant,
			   source->length_known ? 1ULL << (63 - __builtin_clzll(grant->missing))
						: 1);
	}
	exchange->active_at = engine->now;
	exchange->unanswered_probes++;
}

static uint64_t probe_time(const struct exchange *exchange)
{
	uint64_t least = is_wary(exchange->engine) ? WARY_QUIET_TIME : CALM_QUIET_TIME;
	uint64_t quiet = later(least, 4 * exchange->chunk_gap)
			 << earlier(exchange->unanswered_probes, 16);

	return exchange->active_at + earlier(quiet, LONGEST_QUIET_TIME);
}

uint64_t exchange_tick(struct exchange *exchange)
{
	uint64_t due;

	if (!exchange->receive)
		return NEVER;
	due = repeat_lost(exchange);
	fill_window(exchange);
	if (TAILQ_EMPTY(&exchange->grants))
		return NEVER;
	if (exchange->engine->now >= probe_time(exchange))
		probe_sources(exchange);
	return earlier(due, probe_time(exchange));
}
