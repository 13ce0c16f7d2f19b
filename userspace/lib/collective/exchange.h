/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The all-to-all. Receivers pull: rank r takes a turn's worth from r - 1, then r - 2, and so on
 * round, so ranks in step never share a sender. Turns are short, because ranks that have drifted
 * onto one sender would otherwise slow each other and bunch up. A sender keeps nothing but its
 * buffers, whose first chunks it sends unasked.
 */
#ifndef XG_EXCHANGE_H
#define XG_EXCHANGE_H

#include "lib/net/engine.h"

/* It is released with free(). */
struct exchange *exchange_new(struct engine *engine);

/*
 * Offers a buffer to each rank, just before a collective call, whose round numbers the exchange.
 * Sends each its opening, the first few chunks, at once. Fetches of the rest wait for the start.
 */
void exchange_offer(struct exchange *exchange, const struct iovec *send, bool lengths_known);

/*
 * Starts fetching, and copies this rank's own buffer. Unless the lengths are known, the entries of
 * receive start empty and are allocated as the lengths arrive, for the caller to free.
 */
void exchange_start(struct exchange *exchange, struct iovec *receive);

/* Whether this rank has all that it needs. Others may still be fetching. */
bool exchange_done(const struct exchange *exchange);
void exchange_withdraw(struct exchange *exchange);

bool exchange_holds(const struct exchange *exchange, const struct incoming *fetch);
/* These return false for a malformed frame. */
bool exchange_serve(struct exchange *exchange, const struct incoming *fetch);
bool exchange_receive(struct exchange *exchange, const struct incoming *chunk);
uint64_t exchange_tick(struct exchange *exchange);

#endif
