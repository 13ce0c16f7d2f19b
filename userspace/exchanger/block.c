// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "block.h"

#include <endian.h>
#include <pthread.h>
#include <sys/param.h>

#define MAX_CELLS (1 << WIDEST_CACHED_DIGIT)
/* Short blocks compress sorted keys just as well, and stay in the first-level cache. */
#define SORTED_BLOCK_BYTES (8 << 10)

/* For each byte of a unary code: how many zeros come before each of its ones, and in all. */
static eight_counts zeros_before[256] __attribute__((aligned(64)));
static uint8_t zeros_in[256];

static void build_tables(void)
{
	for (unsigned int byte = 0; byte < 256; byte++)
		for (unsigned int bit = 0; bit < 8; bit++)
			if (byte >> bit & 1)
				zeros_before[byte][bit - zeros_in[byte]] = zeros_in[byte];
			else
				zeros_in[byte]++;
}

size_t block_capacity(const struct sorter *sorter)
{
	return sorter->simd ? SORTED_BLOCK_BYTES / sorter->passes->key_bytes
			    : MIN(sorter->capacity, MAX_CELLS);
}

static struct digit cell_digit(const struct block *block)
{
	return (struct digit){ block->base, block->low_bits, bit_width(block->last_cell) };
}

static size_t unary_bytes(const struct block *block)
{
	return block->last_cell ? plane_bytes(block->count + block->last_cell, 1) : 0;
}

/* Steps from a zeroed digit through the planes that make up the low bits, the widest first. */
static bool next_plane(const struct block *block, struct digit *plane)
{
	unsigned int shift = plane->shift + plane->bits, left = block->low_bits - shift;

	*plane = (struct digit){ block->base, shift, MIN(8, (1U << bit_width(left)) / 2) };
	return left;
}

size_t block_bytes(const struct sorter *sorter, const struct block *block)
{
	size_t bytes = unary_bytes(block);

	if (block->plain)
		return block->count * sorter->passes->key_bytes;
	for (struct digit plane = {}; next_plane(block, &plane);)
		bytes += plane_bytes(block->count, plane.bits);
	return bytes;
}

/*
 * Writes a one for each key and a zero between cells. The bits are first laid out one to a byte,
 * which needs no shifts, and then packed.
 */
VECTORISED static void write_unary(uint8_t *code, size_t bytes, const uint32_t *places,
				   size_t count, uint8_t *restrict bits)
{
	memset(bits, 0, 8 * bytes);
	UNROLLED
	for (size_t i = 0; i < count; i++)
		bits[places[i]] = 1;
	UNROLLED
	for (size_t i = 0; i < bytes; i++)
		code[i] = le64toh(((uint64_t *)bits)[i]) * 0x0102040810204080 >> 56;
}

/* Gives the cell of each key. It may write up to 16 entries past the last. */
VECTORISED static void read_unary(const uint8_t *code, size_t bytes, uint32_t *restrict cells)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t cell = 0;

	pthread_once(&once, build_tables);
	UNROLLED
	for (size_t i = 0; i < bytes; i++) {
		*(eight_counts *)cells = zeros_before[code[i]] + cell;
		cell += zeros_in[code[i]];
		cells += 8 - zeros_in[code[i]];
	}
}

static void choose_code(const struct sorter *sorter, struct block *block, const void *keys)
{
	struct extremes offsets = sorter->passes->extremes(keys, block->count, block->base);
	uint64_t extent = offsets.max - offsets.min;
	/* With more cells than this, the unary code grows by more than the low bits shrink. */
	size_t max_cells = MIN(2 * block->count, MAX_CELLS);

	block->base += offsets.min;
	block->low_bits = bit_width(extent / max_cells);
	block->last_cell = extent >> block->low_bits;
	block->plain = sorter->passes->ties ||
		       block_bytes(sorter, block) >= block->count * sorter->passes->key_bytes;
}

void block_encode(struct sorter *sorter, struct block *block, struct records from,
		  struct records to)
{
	uint8_t *body = (uint8_t *)to.keys;

	if (!block->plain)
		choose_code(sorter, block, from.keys);
	if (block->plain) {
		records_copy(sorter, to, from, block->count);
		return;
	}
	if (sorter->simd || !block->last_cell)
		records_copy(sorter, sorter->cached, from, block->count);
	else
		local_pass(sorter, from, sorter->cached, block->count, cell_digit(block));
	from = sorter->cached;
	if (block->last_cell) {
		sorter->passes->place(from.keys, block->count, cell_digit(block), sorter->counts);
		write_unary(body, unary_bytes(block), sorter->counts, block->count,
			    (uint8_t *)sorter->lines);
		body += unary_bytes(block);
	}
	for (struct digit plane = {}; next_plane(block, &plane);) {
		sorter->passes->pack(from.keys, block->count, plane, body);
		body += plane_bytes(block->count, plane.bits);
	}
	if (sorter->value_bytes)
		memcpy(to.values, from.values, block->count * sorter->value_bytes);
}

void block_decode(struct sorter *sorter, const struct block *block, struct records from,
		  struct records to)
{
	const uint8_t *body = (uint8_t *)from.keys;

	if (block->plain) {
		records_copy(sorter, to, from, block->count);
		return;
	}
	if (block->last_cell) {
		read_unary(body, unary_bytes(block), sorter->counts);
		sorter->passes->expand(to.keys, block->count, cell_digit(block), sorter->counts);
		body += unary_bytes(block);
	} else {
		sorter->passes->fill(to.keys, block->count, block->base);
	}
	for (struct digit plane = {}; next_plane(block, &plane);) {
		sorter->passes->unpack(to.keys, block->count, plane, body);
		body += plane_bytes(block->count, plane.bits);
	}
	if (sorter->value_bytes)
		memcpy(to.values, from.values, block->count * sorter->value_bytes);
}
