// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The receiving side of the all-to-all: it grants chunks, takes them in, and finds losses. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "exchange_state.h"

/* In chunks. A grant fits in one GSO send. */
#define FIRST_WINDOW 96
#define GRANT_CHUNKS 44
#define OPENING_CHUNKS 4 /* the most that a peer is sent unasked */

/* Where chunks come this far apart the link is the limit, and short queues keep it busiest. */
#define SLOW_GAP (60 * US)
#define SLOW_WINDOW 64

#define REORDER_TIME (500 * US)
#define REORDER_CHUNKS 32 /* whose time on a slow link is allowed instead */

struct exchange *exchange_new(struct engine *engine)
{
	uint32_t ranks = engine->config.size;
	uint32_t chunk_bytes = engine->body_limit - sizeof(struct xg_chunk);
	uint32_t opening_chunks = later(earlier(MOST_WINDOW / ranks, OPENING_CHUNKS), 1);
	size_t peer_bytes = sizeof(struct source) + sizeof(struct opening) +
			    (size_t)opening_chunks * chunk_bytes;
	struct exchange *exchange = calloc(1, sizeof(*exchange) + ranks * peer_bytes);

	if (!exchange)
		return NULL;
	exchange->engine = engine;
	exchange->chunk_bytes = chunk_bytes;
	exchange->opening_chunks = opening_chunks;
	exchange->openings = (struct opening *)(exchange->sources + ranks);
	exchange->opening_data = (char *)(exchange->openings + ranks);
	window_init(&exchange->window, FIRST_WINDOW, MOST_WINDOW);
	TAILQ_INIT(&exchange->grants);
	TAILQ_INIT(&exchange->free_grants);
	for (int i = 0; i < MOST_WINDOW; i++)
		TAILQ_INSERT_TAIL(&exchange->free_grants, &exchange->grant_pool[i], link);
	return exchange;
}

static uint32_t chunks_in(const struct exchange *exchange, uint64_t bytes)
{
	return (bytes + exchange->chunk_bytes - 1) / exchange->chunk_bytes;
}

static bool allocate(struct exchange *exchange, int rank, uint64_t bytes)
{
	exchange->receive[rank] = (struct iovec){ malloc(bytes ?: 1), bytes };
	if (!exchange->receive[rank].iov_base)
		engine_fail(exchange->engine, -ENOMEM, "out of memory for the data of rank %d",
			    rank);
	return exchange->receive[rank].iov_base;
}

void exchange_start(struct exchange *exchange, struct iovec *receive)
{
	const struct engine_config *config = &exchange->engine->config;
	const struct iovec *own = &exchange->send[config->rank];
	bool lengths_known = exchange->lengths_known;

	exchange->receive = receive;
	exchange->step = 1;
	exchange->open_sources = 0;
	exchange->quiet.since = exchange->engine->now;
	for (int rank = 0; rank < config->size; rank++)
		exchange->sources[rank] = (struct source){
			.length_known = lengths_known,
			.chunk_count = lengths_known ? chunks_in(exchange, receive[rank].iov_len)
						     : exchange->opening_chunks,
		};
	exchange->sources[config->rank].chunk_count = 0;
	for (int rank = 0; rank < config->size; rank++)
		exchange->open_sources += exchange->sources[rank].chunk_count != 0;
	if ((lengths_known || allocate(exchange, config->rank, own->iov_len)) && own->iov_len)
		memmove(receive[config->rank].iov_base, own->iov_base, own->iov_len);
}

bool exchange_done(const struct exchange *exchange)
{
	return !exchange->open_sources && TAILQ_EMPTY(&exchange->grants);
}

static void send_fetch(struct exchange *exchange, const struct grant *grant, uint64_t wanted)
{
	struct outgoing frame;

	begin_frame(exchange, &frame, XG_OP_FETCH, grant->rank);
	*(struct xg_fetch *)frame.body = (struct xg_fetch){ wanted, grant->first };
	frame_send(exchange->engine, &frame, sizeof(struct xg_fetch));
}

static void begin_grant(struct exchange *exchange, struct grant *grant)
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
}

static void end_grant(struct exchange *exchange, struct grant *grant)
{
	grant->outcome.slots_lost = __builtin_popcountll(grant->missing);
	window_update(&exchange->window, &grant->outcome, exchange->engine->now);
	TAILQ_REMOVE(&exchange->grants, grant, link);
}

static void forget_chunks(struct exchange *exchange, struct grant *grant, uint64_t chunks)
{
	uint32_t count = __builtin_popcountll(grant->missing & chunks);

	exchange->chunks_in_flight -= count;
	exchange->sources[grant->rank].chunks_in_flight -= count;
	grant->missing &= ~chunks;
}

static bool learn_length(struct exchange *exchange, struct grant *grant, uint64_t bytes)
{
	struct source *source = &exchange->sources[grant->rank];

	if (!allocate(exchange, grant->rank, bytes))
		return false;
	source->length_known = true;
	source->chunk_count = chunks_in(exchange, bytes);
	if (source->chunk_count < exchange->opening_chunks)
		forget_chunks(exchange, grant, ~0ULL << (source->chunk_count ?: 1));
	exchange->open_sources += source->chunk_count > source->next_chunk;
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

	exchange->sources[grant->rank].heard_at = now;
	forget_chunks(exchange, grant, bit);
	note_overtaken(exchange, grant, bit);
	if (grant->missing)
		return;
	end_grant(exchange, grant);
	TAILQ_INSERT_HEAD(&exchange->free_grants, grant, link);
}

/* Returns false if the chunk contradicts what is known. */
static bool take_chunk(struct exchange *exchange, struct grant *grant, struct xg_chunk chunk,
		       const void *data)
{
	const struct iovec *buffer = &exchange->receive[grant->rank];
	size_t bytes = chunk_length(exchange, chunk.total, chunk.index);

	if ((!exchange->sources[grant->rank].length_known &&
	     !learn_length(exchange, grant, chunk.total)) ||
	    chunk.total != buffer->iov_len)
		return false;
	if (bytes)
		memcpy((char *)buffer->iov_base + (size_t)chunk.index * exchange->chunk_bytes, data,
		       bytes);
	prefetch_chunk(exchange, buffer, chunk.index + 2ULL);
	note_arrival(exchange, grant, chunk.index);
	return true;
}

static void take_opening(struct exchange *exchange, int rank)
{
	struct xg_chunk chunk;
	const void *data;

	while ((data = opening_next(exchange, rank, &chunk))) {
		struct grant *grant = find_grant(exchange, rank, chunk.index);

		if (grant && !take_chunk(exchange, grant, chunk, data))
			exchange->engine->stats.frames_rejected++;
	}
}

static void note_activity(struct exchange *exchange)
{
	uint64_t now = exchange->engine->now;

	exchange->chunk_gap = (15 * exchange->chunk_gap + now - exchange->quiet.since) / 16;
	quiet_heard(&exchange->quiet, exchange->engine);
}

bool exchange_receive(struct exchange *exchange, const struct incoming *frame)
{
	const struct xg_chunk *chunk = (const struct xg_chunk *)frame->body;
	int rank = frame->header->source;
	struct grant *grant;

	if (frame->bytes < sizeof(*chunk) ||
	    frame->bytes !=
		    sizeof(*chunk) +
			    (chunk_length(exchange, chunk->total, chunk->index) + 3) / 4 * 4)
		return false;
	grant = is_current(exchange, frame) ? find_grant(exchange, rank, chunk->index) : NULL;
	if (!grant) {
		opening_keep(exchange, frame);
		return true;
	}
	note_activity(exchange);
	return take_chunk(exchange, grant, *chunk, chunk + 1);
}

static void grant_chunks(struct exchange *exchange, int rank, uint32_t chunks)
{
	struct source *source = &exchange->sources[rank];
	/* Each grant in use has a chunk in flight, so within the window one is free. */
	struct grant *grant = TAILQ_FIRST(&exchange->free_grants);

	TAILQ_REMOVE(&exchange->free_grants, grant, link);
	*grant = (struct grant){ .rank = rank,
				 .first = source->next_chunk,
				 .missing = (1ULL << chunks) - 1 };
	source->next_chunk += chunks;
	source->chunks_in_flight += chunks;
	exchange->chunks_in_flight += chunks;
	exchange->open_sources -= source->next_chunk == source->chunk_count;
	begin_grant(exchange, grant);
	if (grant->first)
		send_fetch(exchange, grant, grant->missing);
	else
		take_opening(exchange, rank);
}

/*
 * Each source has an even share of the window. Otherwise all of it ends up queued at one sender,
 * whose own fetches then wait behind that queue while the other links idle.
 */
static void fill_window(struct exchange *exchange)
{
	const struct engine_config *config = &exchange->engine->config;
	bool slow = exchange->chunk_gap > SLOW_GAP;
	uint32_t window =
		earlier(window_limit(&exchange->window), slow ? SLOW_WINDOW : MOST_WINDOW);
	uint32_t turn = later(slow ? 0 : earlier(window / 4, GRANT_CHUNKS), OPENING_CHUNKS);

	for (int passed = 0; exchange->open_sources && passed < config->size - 1;
	     exchange->step = exchange->step % (config->size - 1) + 1) {
		int rank = (config->rank - exchange->step + config->size) % config->size;
		const struct source *source = &exchange->sources[rank];
		uint32_t share = later(window / exchange->open_sources, turn);
		uint32_t chunks = earlier(source->chunk_count - source->next_chunk,
					  source->next_chunk ? turn : exchange->opening_chunks);

		if (source->next_chunk >= source->chunk_count ||
		    source->chunks_in_flight + chunks > share) {
			passed++;
			continue;
		}
		if (exchange->chunks_in_flight + chunks > window)
			return;
		grant_chunks(exchange, rank, chunks);
		passed = 0;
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
		begin_grant(exchange, grant);
		send_fetch(exchange, grant, grant->missing);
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
	quiet_probed(&exchange->quiet, engine);
}

static uint64_t probe_time(const struct exchange *exchange)
{
	return quiet_probe_time(&exchange->quiet, exchange->engine, 4 * exchange->chunk_gap);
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
