/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The messages of a toy job, whose table holds small integers so that sums are exact. */
#ifndef XG_TRAFFIC_H
#define XG_TRAFFIC_H

#include "cells.h"
#include "tools/bench/packet.h"
#include "xg_vector.h"

/* An array and its length, as two arguments. */
#define LIST(type, ...) \
	(const type[]){ __VA_ARGS__ }, sizeof((const type[]){ __VA_ARGS__ }) / sizeof(type)
#define ITEMS(...) LIST(struct plain_item, __VA_ARGS__)
#define RECORDS(...) LIST(struct xg_vector, __VA_ARGS__)
#define ROWS(...) LIST(uint32_t, __VA_ARGS__)
#define NO_ITEMS NULL, 0

/* The sum of some rows, for generation 0 of a slot. */
struct xg_vector sum_record(const struct run *run, int slot, const uint32_t *rows, size_t count);
/* One row that travels alone. With fill 0 it is what the switch that asked for it passes on. */
struct xg_vector lone_record(const struct run *run, int slot, uint32_t row, int fill);
struct xg_vector nack_record(const struct run *run, int slot, uint32_t row, int fill);
struct xg_vector ack_record(int owner, uint32_t sequence);

/* The same record with integer lanes, as at fixed precision. */
struct xg_vector integer_record(struct xg_vector record);

/* The toy rows are multiples of their proofs modulo 2^16, and so is any true sum of them. */
bool lanes_match_proof(const struct xg_vector *record);

/* Adds a vector to a sum, without the switch's adder. */
void add_record(struct xg_vector *sum, const struct xg_vector *term);

/* Reads the record at *offset of a response's body, and moves past it. False at the end. */
bool next_record(const struct packet *response, size_t *offset, struct xg_vector *record);

/* Unpacks a well-formed request, and returns how many items it has. */
size_t read_items(const struct packet *request, struct plain_item items[XG_MAX_ITEMS]);

/* Passes an owner's responses to a request, ack last, to send(). */
void answer_request(const struct run *run, const struct packet *request,
		    void (*send)(void *context, const struct packet *response), void *context);

#endif
