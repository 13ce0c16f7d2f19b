/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Keys on the wire. A block is some keys of one bucket, less the bits that they all share. A
 * counting pass groups them into about as many cells as there are keys. The cells' sizes are then
 * sent in unary, at two bits a key, and only the bits below follow: Elias and Fano's code.
 */
#ifndef XG_SORT_BLOCK_H
#define XG_SORT_BLOCK_H

#include "local.h"

/* A block's header. It is sent separately, so that the body fits where the keys were. */
struct block {
	uint64_t base;
	uint16_t count;
	uint16_t bucket;
	uint16_t last_cell;
	uint8_t low_bits;
	uint8_t plain; /* the body is the keys as they were */
};

/* The most keys in a block. */
size_t block_capacity(const struct sorter *sorter);

size_t block_bytes(const struct sorter *sorter, const struct block *block);

/*
 * Takes a block with its count set, and base at or below its keys, and fills in the rest. Writes
 * the body to to.keys and the values to to.values. Equal keys keep their order. With the SIMD sort
 * the keys must be sorted already, and the body may overlap them.
 */
void block_encode(struct sorter *sorter, struct block *block, struct records from,
		  struct records to);

/* From the body at from.keys and the values at from.values. */
void block_decode(struct sorter *sorter, const struct block *block, struct records from,
		  struct records to);

#endif
