/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keys on the wire. A block is one rank's keys in a bucket, less the bits that they all share. A
 * counting pass groups them into about as many cells as there are keys. The cells' sizes are then
 * sent in unary, at two bits a key, and only the bits below follow: Elias and Fano's code.
 */
#ifndef XG_SORT_BLOCK_H
#define XG_SORT_BLOCK_H

#include "local.h"

/* Both ends know this, and the code follows from it, so a block needs no header. */
struct block {
	struct span span;
	size_t count; /* at most the sorter's capacity */
};

/* With the values. It is never more than the records take in memory. */
size_t block_bytes(const struct sorter *sorter, struct block block);

/* Equal keys keep their order. */
void block_encode(const struct sorter *sorter, struct block block, struct records from,
		  uint8_t *body);
void block_decode(const struct sorter *sorter, struct block block, const uint8_t *body,
		  struct records to);

#endif
