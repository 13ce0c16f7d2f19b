// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "inputs.h"

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2UL << 20)

/* These follow the tables' facts, by step, rank and table. The offsets and ids come last. */
struct bags_entry {
	uint64_t count;
	uint64_t first_sample;
	uint64_t position; /* of the offsets in the file, which the ids follow */
};

struct mapping {
	void *start;
	size_t bytes;
};

void *reserve(size_t count, size_t size)
{
	size_t bytes = count * size;
	struct mapping mapping = { NULL, bytes + 2 * HUGE_PAGE };
	char *data;

	mapping.start = mmap(NULL, mapping.bytes, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (mapping.start == MAP_FAILED)
		err(EXIT_FAILURE, "reserving %zu bytes", bytes);
	data = (char *)mapping.start + HUGE_PAGE - (uintptr_t)mapping.start % HUGE_PAGE;
	((struct mapping *)data)[-1] = mapping;
	madvise(data, bytes / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
	return data;
}

void *touch(void *data, size_t bytes)
{
	madvise(data, bytes, MADV_POPULATE_WRITE);
	return data;
}

void release(void *data)
{
	const struct mapping *mapping = data;

	if (data)
		munmap(mapping[-1].start, mapping[-1].bytes);
}

const struct inputs *inputs_open(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *inputs = fd < 0 ? MAP_FAILED
			      : mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ,
				     MAP_SHARED | MAP_POPULATE, fd, 0);

	if (inputs == MAP_FAILED)
		err(EXIT_FAILURE, "%s", path);
	close(fd);
	return inputs;
}

size_t inputs_steps(const struct inputs *inputs)
{
	return inputs->warm_steps + inputs->timed_steps + inputs->training;
}

struct bags inputs_bags(const struct inputs *inputs, size_t step, size_t rank, size_t table)
{
	const struct bags_entry *entry = (const void *)(inputs->tables + inputs->table_count);
	const int32_t *offsets;

	entry += (step * inputs->ranks + rank) * inputs->table_count + table;
	offsets = (const void *)((const char *)inputs + entry->position);
	return (struct bags){ entry->count, entry->first_sample, offsets,
			      offsets + entry->count + 1 };
}

/* It has 32-bit products only, so that loops over it are vectorised. */
static inline uint32_t scramble(uint32_t x)
{
	x = (x ^ x >> 16) * 0x85ebca6b;
	x = (x ^ x >> 13) * 0xc2b2ae35;
	return x ^ x >> 16;
}

/* Uniform from -1 to 1, with so many bits after the point. */
static inline void fill_row(uint32_t key, uint32_t first, uint32_t count, int bits, float *row)
{
	const uint32_t mask = UINT32_MAX << (31 - bits);

	for (uint32_t j = 0; j < count; j++)
		row[j] = (int32_t)(scramble(key + (first + j) * 0x9e3779b9) & mask) * 0x1p-31f;
}

/*
 * In training, cells and their steps are multiples of 2^-18. FP32 then adds them exactly, in any
 * order, so a trained table has one right value that the check can hold every contender to.
 */
void fill_cells(const struct inputs *inputs, const struct piece *piece, float *cells)
{
	uint32_t key = scramble(piece->table + 1), row = piece->first_row;

	for (uint64_t i = 0; i < piece->rows; i++, row += piece->row_step)
		fill_row(scramble(key + row), piece->first_column, piece->columns,
			 inputs->training ? 18 : 31, cells + i * piece->columns);
}

void fill_gradient(const struct inputs *inputs, size_t rank, float *gradient)
{
	fill_row(scramble(~rank), 0, inputs->batch * inputs->table_count * inputs->dim, 11,
		 gradient);
}
