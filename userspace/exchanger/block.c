// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "block.h"

#include <endian.h>
#include <pthread.h>
#include <sys/param.h>

#define MAX_CELLS (1 << WIDEST_CACHED_DIGIT)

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

struct code {
	struct digit cell;
	size_t last_cell;
	size_t unary_bytes;
	size_t key_bytes; /* of all the keys */
	bool plain;	  /* the keys travel as they are */
};

/* Steps from a zeroed digit through the planes that make up the low bits, the widest first. */
static bool next_plane(struct digit cell, struct digit *plane)
{
	unsigned int shift = plane->shift + plane->bits, left = cell.shift - shift;

	*plane = (struct digit){ cell.base, shift, MIN(8, (1U << bit_width(left)) / 2) };
	return left;
}

static struct code choose_code(const struct sorter *sorter, struct block block)
{
	/* With more cells than this, the unary code grows by about what the low bits shrink. */
	size_t max_cells = MIN(block.count * 7 / 4 + 2, MAX_CELLS);
	size_t plain_bytes = block.count * sorter->passes->key_bytes;
	struct code code = { .cell = { .base = block.span.base,
				       .shift = bit_width(block.span.extent / max_cells) } };

	code.last_cell = block.span.extent >> code.cell.shift;
	code.cell.bits = bit_width(code.last_cell);
	code.unary_bytes = code.last_cell ? plane_bytes(block.count + code.last_cell, 1) : 0;
	code.key_bytes = code.unary_bytes;
	for (struct digit plane = {}; next_plane(code.cell, &plane);)
		code.key_bytes += plane_bytes(block.count, plane.bits);
	if (sorter->passes->ties || code.key_bytes >= plain_bytes)
		return (struct code){ .key_bytes = plain_bytes, .plain = true };
	return code;
}

size_t block_bytes(const struct sorter *sorter, struct block block)
{
	return choose_code(sorter, block).key_bytes + block.count * sorter->value_bytes;
}

/*
 * Writes a one for each key and a zero between cells. The bits are first laid out one to a byte,
 * which needs no shifts, and then packed.
 */
UP_TO_AVX2 static void write_unary(uint8_t *code, size_t bytes, const uint32_t *ends,
				   size_t last_cell, uint8_t *restrict bits)
{
	memset(bits, 1, 8 * bytes);
	UNROLLED
	for (size_t i = 0; i < last_cell; i++)
		bits[ends[i] + i] = 0;
	UNROLLED
	for (size_t i = 0; i < bytes; i++)
		code[i] = le64toh(((uint64_t *)bits)[i]) * 0x0102040810204080 >> 56;
}

/* Gives the cell of each key. It may write up to 16 entries past the last. */
UP_TO_AVX2 static void read_unary(const uint8_t *code, size_t bytes, uint32_t *restrict cells)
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

void block_encode(const struct sorter *sorter, struct block block, struct records from,
		  uint8_t *body)
{
	struct code code = choose_code(sorter, block);

	if (code.plain)
		memcpy(body, from.keys, code.key_bytes);
	if (code.last_cell) {
		local_pass(sorter, from, sorter->cached, block.count, code.cell, sorter->counts);
		write_unary(body, code.unary_bytes, sorter->counts, code.last_cell,
			    (uint8_t *)sorter->lines);
		from = sorter->cached;
	}
	memcpy(body + code.key_bytes, from.values, block.count * sorter->value_bytes);
	body += code.unary_bytes;
	for (struct digit plane = {}; next_plane(code.cell, &plane);) {
		sorter->passes->pack(from.keys, block.count, plane, body);
		body += plane_bytes(block.count, plane.bits);
	}
}

void block_decode(const struct sorter *sorter, struct block block, const uint8_t *body,
		  struct records to)
{
	struct code code = choose_code(sorter, block);

	if (code.plain) {
		memcpy(to.keys, body, code.key_bytes);
	} else if (code.last_cell) {
		read_unary(body, code.unary_bytes, sorter->counts);
		sorter->passes->expand(to.keys, block.count, code.cell, sorter->counts);
	} else {
		sorter->passes->fill(to.keys, block.count, block.span.base);
	}
	memcpy(to.values, body + code.key_bytes, block.count * sorter->value_bytes);
	body += code.unary_bytes;
	for (struct digit plane = {}; next_plane(code.cell, &plane);) {
		sorter->passes->unpack(to.keys, block.count, plane, body);
		body += plane_bytes(block.count, plane.bits);
	}
}
