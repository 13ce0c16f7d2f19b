// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The readers at their windows' edges. lookup_test.py covers the files that numpy writes. */
#include <math.h>

#include "common/files/spool.h"
#include "common/files/table_file.h"
#include "kselftest_harness.h"
#include "memory_file.h"

#define ROWS 100000
#define PLAIN "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }"

static struct memory_file file;

static const char *npy_file(const char *dictionary, const void *data, size_t size)
{
	size_t length = strlen(dictionary);
	char *bytes = calloc(1, 10 + length + 1 + size);

	memcpy(bytes, "\x93NUMPY\1", 8);
	bytes[8] = length;
	memcpy(bytes + 10, dictionary, length + 1);
	if (data)
		memcpy(bytes + 10 + length, data, size);
	memory_file(&file, bytes, 10 + length + size);
	free(bytes);
	return file.path;
}

TEST(headers_of_other_writers)
{
	static const char *const headers[] = {
		PLAIN,
		"{\"shape\":(2,3),\"fortran_order\":False,\"descr\":\"=f4\"}",
		"{ 'descr' : '<f4' , 'fortran_order' : False , 'shape' : (2L, 3L,) }  \n",
	};

	for (int i = 0; i < ARRAY_SIZE(headers); i++) {
		struct array_file npy;

		ASSERT_EQ(0, array_open(&npy, npy_file(headers[i], NULL, 24)));
		EXPECT_TRUE(npy.dims == 2 && npy.shape[0] == 2 && npy.shape[1] == 3 &&
			    npy.count == 6);
		array_close(&npy);
	}
}

TEST(malformed_headers)
{
	static const char *const headers[] = {
		"",
		"{'descr': '<f4', 'shape': (2, 3)}",
		"{'descr': '<f4', 'fortran_order': 0, 'shape': (2, 3)}",
		"{'descr': '<f4', 'fortran_order': False, 'shape': (2 3)}",
		"{'descr': '<f4', 'fortran_order': False, 'shape': (-2, 3)}",
		"{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}",
		"{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3)",
	};
	struct array_file npy;

	for (int i = 0; i < ARRAY_SIZE(headers); i++) {
		ASSERT_EQ(-EINVAL, array_open(&npy, npy_file(headers[i], NULL, 24)));
		EXPECT_NE(NULL, strstr(xg_error(), "malformed .npy header"));
	}
}

TEST(truncation_at_every_length)
{
	const char *path = npy_file(PLAIN, NULL, 24);
	struct array_file npy;

	for (int size = 10 + strlen(PLAIN) + 23; size; size--) {
		ASSERT_EQ(0, ftruncate(file.fd, size));
		ASSERT_EQ(-EINVAL, array_open(&npy, path));
		EXPECT_NE(NULL, strstr(xg_error(), "truncated"));
	}
}

TEST(every_float16)
{
	static uint16_t halves[65536];
	static float values[65536];
	struct array_file npy;

	for (int i = 0; i < 65536; i++)
		halves[i] = i;
	npy_file("{'descr': '=f2', 'fortran_order': False, 'shape': (1, 65536)}", halves,
		 sizeof(halves));
	ASSERT_EQ(0, array_open(&npy, file.path) ?: table_file_read(&npy, 0, 1, values));
	for (int i = 0; i < 65536; i++) {
		int exponent = i >> 10 & 31, fraction = i & 1023;
		float size = ldexpf(fraction + (exponent ? 1024 : 0), MAX(exponent, 1) - 25);

		ASSERT_EQ(i >> 15, !!signbit(values[i]));
		if (exponent == 31) {
			ASSERT_EQ(fraction ? FP_NAN : FP_INFINITE, fpclassify(values[i]));
		} else {
			ASSERT_TRUE(fabsf(values[i]) == size);
		}
	}
	array_close(&npy);
}

/* Each cell holds its own position in the file. */
static const char *numbered_table(size_t rows, size_t dim, bool column_major)
{
	float *cells = calloc(rows * dim, sizeof(*cells));
	char header[100];

	for (size_t i = 0; i < rows * dim; i++)
		cells[i] = i;
	snprintf(header, sizeof(header),
		 "{'descr': '=f4', 'fortran_order': %s, 'shape': (%zu, %zu)}",
		 column_major ? "True" : "False", rows, dim);
	npy_file(header, cells, rows * dim * sizeof(*cells));
	free(cells);
	return file.path;
}

static bool reads_numbered_rows(const struct array_file *npy, size_t first, size_t rows)
{
	size_t dim = npy->shape[1];
	float *cells = calloc(rows * dim, sizeof(*cells));
	bool right = !table_file_read(npy, first, rows, cells);

	for (size_t i = 0; right && i < rows * dim; i++)
		right = cells[i] == (npy->column_major ? i % dim * npy->shape[0] + first + i / dim
						       : first * dim + i);
	free(cells);
	return right;
}

TEST(runs_of_rows_in_either_order)
{
	static const struct {
		size_t rows, dim;
	} shapes[] = { { 300001, 1 }, { 50001, 7 }, { 2, 5 }, { 301, 1100 } };

	for (int i = 0; i < 2 * ARRAY_SIZE(shapes); i++) {
		size_t rows = shapes[i / 2].rows;
		struct array_file npy;

		ASSERT_EQ(0, array_open(&npy, numbered_table(rows, shapes[i / 2].dim, i % 2)));
		EXPECT_TRUE(reads_numbered_rows(&npy, 0, rows));
		EXPECT_TRUE(reads_numbered_rows(&npy, rows / 3, rows / 2));
		array_close(&npy);
	}
}

static size_t length_of(size_t bag)
{
	return bag == 130 ? SPOOL_WINDOW / sizeof(int64_t) + 1 : bag * 7 % 23;
}

static int64_t id_of(size_t bag, size_t index)
{
	return (bag * 7919 + index * 104729) % ROWS;
}

/* Spelled at random, so that every kind of token meets the end of the reader's window. */
static const char *untidy_bags(size_t bags)
{
	static const char *const separators[] = { " ", ",", "\t", " , " };
	size_t size;
	char *text;
	FILE *out = open_memstream(&text, &size);

	srand(1);
	for (size_t bag = 0; bag < bags; bag++) {
		for (size_t i = 0; i < length_of(bag); i++)
			fprintf(out, "%s%0*d", separators[rand() % 4], rand() % 50 ? 1 : 64,
				(int)id_of(bag, i));
		fputs(rand() % 2 ? "\n" : " \r\n", out);
	}
	fclose(out);
	memory_file(&file, text, size);
	free(text);
	return file.path;
}

static bool is_batch(const struct batch *batch, size_t first_bag)
{
	for (size_t i = 0; i < batch->count; i++) {
		if (batch->offsets[i + 1] - batch->offsets[i] != length_of(first_bag + i))
			return false;
		for (size_t j = 0; j < length_of(first_bag + i); j++)
			if (batch->ids[batch->offsets[i] + j] != id_of(first_bag + i, j))
				return false;
	}
	return true;
}

TEST(spooled_batches_come_back_in_order)
{
	const size_t bags = 150001, batch_size = 100;
	const char *path = untidy_bags(bags);

	for (unsigned int rank = 0; rank < 2; rank++) {
		struct bag_reader *reader =
			bags_open_text(&(struct input){ path }, (struct id_rules){ ROWS });
		struct spool spool = { .deal = { batch_size, rank, 2, 1 } };
		struct batch batch;
		int more;

		while ((more = spool_fill(&spool, reader)) > 0)
			;
		ASSERT_EQ(0, more);
		ASSERT_EQ(bags, reader->bags);
		ASSERT_GT(spool.written, SPOOL_WINDOW);
		for (size_t first = rank * batch_size; first < bags; first += 2 * batch_size) {
			ASSERT_EQ(0, spool_next(&spool, &batch));
			ASSERT_EQ(MIN(batch_size, bags - first), batch.count);
			ASSERT_TRUE(is_batch(&batch, first));
		}
		ASSERT_EQ(0, spool_next(&spool, &batch));
		EXPECT_EQ(0, batch.count);
		reader->close(reader);
		spool_free(&spool);
	}
}

TEST_HARNESS_MAIN
