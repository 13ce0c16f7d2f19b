// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "route.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/table/costs.h"

int route_init(struct route *route, size_t most_bytes)
{
	struct exchange *exchange = &route->move.op.exchange;
	int size = route->move.op.config->size;

	route->send = calloc(size, 2 * sizeof(*route->send));
	if (!route->send)
		return error_no_memory();
	route->receive = route->send + size;
	*exchange = (struct exchange){ .send = route->send,
				       .receive = route->receive,
				       .kind = exchange_offer_kind(most_bytes),
				       .channels = route->move.op.config->channels };
	return exchange_init(exchange, size);
}

void route_free(struct route *route)
{
	free(route->send);
	block_move_free(&route->move);
}

void route_choose(struct route *route, step_fn *through_switch, step_fn *on_hosts)
{
	struct operation *op = &route->move.op;
	const struct job_config *config = op->config;

	if (config->fabric.rate && costs_prefer_switch_for_blocks(config, config->fabric.rate)) {
		through_switch(op);
		return;
	}
	if (!config->fabric.rate && config->fabric.switch_cores) {
		route->through_switch = through_switch;
		route->votes = costs_prefer_switch_for_blocks(config, op->measured_rate);
	}
	on_hosts(op);
}

static void add_votes(void *into, const void *other, size_t bytes __attribute__((unused)))
{
	*(uint32_t *)into += *(const uint32_t *)other;
}

static void fetch(struct operation *op)
{
	struct route *route = route_of(op);
	step_fn *through_switch = route->through_switch;

	route->through_switch = NULL;
	if (through_switch && route->votes > op->config->size * 3U / 4) {
		through_switch(op);
		return;
	}
	op->orders.fetch = true;
	operation_then(op, route->after_exchange);
}

void route_exchange(struct route *route, step_fn *next)
{
	struct operation *op = &route->move.op;

	if (route->through_switch)
		operation_meet(op, &route->votes, sizeof(route->votes), add_votes);
	else
		operation_meet(op, NULL, 0, NULL);
	op->orders.offer = true;
	route->after_exchange = next;
	operation_then(op, fetch);
}

void route_finish(struct operation *op)
{
	if (op->exchange.kind == OFFER_BORROWED)
		operation_meet(op, NULL, 0, NULL);
	operation_then(op, operation_done);
}

size_t route_describe_sizes(struct operation *op, const size_t *sizes)
{
	uint64_t hash = 0;
	size_t total = 0;

	for (int rank = 0; rank < op->config->size; rank++) {
		if (__builtin_add_overflow(total, sizes[rank], &total))
			total = SIZE_MAX;
		hash = xg_mix(hash + sizes[rank] + 1);
	}
	operation_describe(op, "parts (%016" PRIx64 ") of %zu", hash, total);
	return total;
}
