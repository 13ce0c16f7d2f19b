// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A rank that checks tables of every layout, storage and precision against its own copy of them.
 * Cells are small whole numbers, so that every sum has one answer, even in 16 bits.
 */
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <time.h>

#include "lib/table/cells.h"
#include "rank.h"
#include "seeded.h"

#define ROWS 301
#define DIM 70
#define ONE_SEGMENT 64
#define BAGS 400
#define LONGEST_BAG 12
#define NEW_ROWS 40
#define MANY_TABLES 200
#define PUBLICATIONS 25

struct sharded {
	struct xg_table_opts opts;
	struct xg_shard shard;
	struct xg_table *table;
	float state[ROWS];
	float truth[ROWS][DIM];
	float true_state[ROWS];
};

struct sample {
	struct xg_bags bags;
	int64_t offsets[BAGS + 1];
	int64_t ids[BAGS * LONGEST_BAG];
	float weights[BAGS * LONGEST_BAG];
	float gradient[BAGS][DIM];
	float out[BAGS][DIM];
};

static int reversed[XG_MAX_RANKS];
static uint64_t samples; /* made so far, which is the same on all ranks */

static float small_number(uint64_t *random, uint32_t most)
{
	return (float)seeded_below(random, 2 * most + 1) - (float)most;
}

/* An int8 row spans 255 steps of 1, so it has two cells that are far apart. */
static void make_row(float *row, uint64_t *random, enum xg_storage storage)
{
	for (int j = 0; j < DIM; j++)
		row[j] = small_number(random, 8);
	if (storage == XG_STORAGE_INT8) {
		row[0] = -127;
		row[1] = 128;
	}
}

static void create(struct sharded *made, const struct xg_layout *layout, enum xg_storage storage,
		   enum xg_precision precision)
{
	uint64_t random = ++samples;

	*made = (struct sharded){ .opts = { sizeof(made->opts), ROWS, DIM, precision,
					    .layout = layout, .storage = storage },
				  .shard.size = sizeof(made->shard) };
	check(!xg_table_shard(job, &made->opts, rank, &made->shard));
	made->opts.cells =
		made->shard.rows ? calloc(made->shard.rows, made->shard.row_bytes) : NULL;
	for (int row = 0; row < ROWS; row++)
		make_row(made->truth[row], &random, storage);
	for (size_t i = 0; i < made->shard.rows; i++)
		cells_write((char *)made->opts.cells + i * made->shard.row_bytes, storage,
			    &made->truth[made->shard.first_row + i * made->shard.row_step]
					[made->shard.first_column],
			    made->shard.columns);
	check(!xg_table_create(job, &made->opts, &made->table));
}

static void destroy(struct sharded *sharded)
{
	check(!xg_table_free(job, sharded->table));
	free(sharded->opts.cells);
}

static void make_sample(struct sample *sample, const struct sharded *sharded, int whose,
			size_t count)
{
	uint64_t random = xg_mix(samples * XG_MAX_RANKS + whose);
	size_t ids = 0;

	sample->offsets[0] = 0;
	for (size_t bag = 0; bag < count; bag++) {
		for (uint32_t left = seeded_below(&random, LONGEST_BAG + 1); left; left--) {
			sample->weights[ids] = small_number(&random, 2);
			sample->ids[ids++] = (int64_t)(pow(seeded_fraction(&random), 3) * ROWS);
		}
		sample->offsets[bag + 1] = (int64_t)ids;
		for (int j = 0; j < DIM; j++)
			sample->gradient[bag][j] = small_number(&random, 1);
	}
	sample->bags = (struct xg_bags){ sizeof(sample->bags),
					 sharded->table,
					 XG_MODE_SUM,
					 count,
					 sample->offsets,
					 sample->ids,
					 ids,
					 *sample->out,
					 .gradient = *sample->gradient };
}

static void check_outputs(const struct sample *sample, const struct sharded *sharded,
			  double tolerance)
{
	const struct xg_bags *bags = &sample->bags;

	for (size_t bag = 0; bag < bags->count; bag++) {
		int64_t first = bags->offsets[bag], count = bags->offsets[bag + 1] - first;

		for (int j = 0; j < DIM; j++) {
			double sum = 0, magnitudes = 0, largest = count ? -INFINITY : 0;

			for (int64_t at = first; at < first + count; at++) {
				double cell = sharded->truth[bags->ids[at]][j];

				sum += cell * (bags->weights ? bags->weights[at] : 1);
				magnitudes += 2 * fabs(cell) + 1;
				largest = fmax(largest, cell);
			}
			sum /= bags->mode == XG_MODE_MEAN && count ? (double)count : 1;
			check(fabs(sample->out[bag][j] -
				   (float)(bags->mode == XG_MODE_MAX ? largest : sum)) <=
			      tolerance * magnitudes);
		}
	}
}

static void check_lookups(const struct sharded *sharded, double tolerance)
{
	static struct sample sample;

	for (int kind = 0; kind <= XG_MODE_MAX + 1; kind++) {
		samples++;
		make_sample(&sample, sharded, rank, BAGS);
		sample.bags.mode = kind % (XG_MODE_MAX + 1);
		sample.bags.weights = kind > XG_MODE_MAX ? sample.weights : NULL;
		check(!xg_lookup(job, &sample.bags, 1));
		check_outputs(&sample, sharded, tolerance);
	}
}

static void step_truth(struct sharded *sharded, const struct xg_optimiser *optimiser, size_t bags)
{
	static float sums[ROWS][DIM];
	static struct sample sample;

	memset(sums, 0, sizeof(sums));
	for (int whose = 0; whose < size; whose++) {
		make_sample(&sample, sharded, whose, bags);
		for (size_t bag = 0; bag < bags; bag++)
			for (int64_t at = sample.offsets[bag]; at < sample.offsets[bag + 1]; at++)
				for (int j = 0; j < DIM; j++)
					sums[sample.ids[at]][j] += sample.gradient[bag][j];
	}
	for (int row = 0; row < ROWS; row++) {
		float rate = optimiser->rate;

		for (int j = 0; optimiser->state && j < DIM; j++)
			sharded->true_state[row] += sums[row][j] * sums[row][j] / DIM;
		if (optimiser->state)
			rate /= sqrtf(sharded->true_state[row]) + optimiser->epsilon;
		for (int j = 0; j < DIM; j++)
			sharded->truth[row][j] -= rate * sums[row][j];
	}
}

static void train(struct sharded *sharded, enum xg_rule rule)
{
	struct xg_optimiser optimiser = { sizeof(optimiser), rule, 1, 0.5F,
					  rule ? sharded->state : NULL };
	static struct sample sample;

	samples++;
	make_sample(&sample, sharded, rank, BAGS / 4);
	check(!xg_lookup(job, &sample.bags, 1));
	check(!xg_update(job, sharded->table, &sample.bags, 1, &optimiser));
	step_truth(sharded, &optimiser, BAGS / 4);
}

static void change_rows(struct sharded *sharded, int writer, bool published)
{
	static float values[NEW_ROWS][DIM];
	uint64_t random = ++samples;
	int64_t ids[NEW_ROWS];

	for (int i = 0; i < NEW_ROWS; i++) {
		ids[i] = seeded_below(&random, NEW_ROWS);
		make_row(values[i], &random, sharded->opts.storage);
		memcpy(sharded->truth[ids[i]], values[i], sizeof(*values));
	}
	if (!published) {
		check(!xg_replace(job, sharded->table, ids, *values,
				  rank == writer ? NEW_ROWS : 0));
		return;
	}
	check(!xg_barrier(job));
	check(rank != writer || !xg_publish(job, sharded->table, ids, *values, NEW_ROWS));
	check(!xg_barrier(job));
}

/* Into a table of another layout. */
static void save_and_load(struct sharded *from, const struct xg_layout *layout, double tolerance)
{
	struct xg_files files = { sizeof(files), "table.npy", "state.npy", from->state };
	static struct sharded to;

	check(!xg_table_save(job, from->table, &files));
	create(&to, layout, from->opts.storage, from->opts.precision);
	files.state = to.state;
	check(!xg_table_load(job, to.table, &files));
	memcpy(to.truth, from->truth, sizeof(to.truth));
	check_lookups(&to, tolerance);
	for (size_t i = 0; i < to.shard.rows; i++) {
		float state = from->true_state[to.shard.first_row + i * to.shard.row_step];

		check(fabsf(to.state[i] - state) <= 1e-5F * state);
	}
	destroy(&to);
}

static void try_table(const struct xg_layout *layout, const struct xg_layout *other,
		      enum xg_storage storage, enum xg_precision precision)
{
	/* Whole numbers up to 256 fit in a bfloat16, but larger sums are rounded. */
	bool exact = precision != XG_PRECISION_HALF || storage != XG_STORAGE_INT8;
	double tolerance = exact ? 0 : 0x1p-8;
	static struct sharded sharded;

	create(&sharded, layout, storage, precision);
	check_lookups(&sharded, tolerance);
	change_rows(&sharded, size - 1, false);
	check_lookups(&sharded, tolerance);
	if (precision != XG_PRECISION_FIXED) {
		change_rows(&sharded, 0, true);
		check_lookups(&sharded, tolerance);
	}
	if (storage != XG_STORAGE_INT8) {
		tolerance = precision == XG_PRECISION_HALF ? 0x1p-8 : 0;
		train(&sharded, XG_RULE_SGD);
		check_lookups(&sharded, tolerance);
	}
	if (storage == XG_STORAGE_FLOAT32) {
		tolerance += 1e-5;
		train(&sharded, XG_RULE_ROWWISE_ADAGRAD);
	}
	save_and_load(&sharded, other, tolerance);
	destroy(&sharded);
}

/* Each layout meets every precision, and each storage meets every layout. */
static void try_layouts(void)
{
	const size_t bytes = sizeof(struct xg_layout);
	const struct xg_layout layouts[] = {
		{ bytes, .route = XG_ROUTE_SWITCHED },
		{ bytes, .route = XG_ROUTE_DIRECT },
		{ bytes, .row_groups = size > 1 ? size - 1 : 1, .owners = reversed },
		{ bytes, .row_groups = 1, .owners = reversed },
		{ bytes, .copied = true },
		{ bytes, .column_groups = size },
		{ bytes, .row_groups = (size + 1) / 3 ?: 1, .column_groups = size > 1 ? 2 : 1,
		  .owners = reversed },
		{ bytes, .route = XG_ROUTE_SWITCHED, .replicas = size > 1 ? 2 : 1 },
		{ bytes, .row_groups = 1, .column_groups = size / 2, .owners = reversed,
		  .replicas = size > 1 ? 2 : 1 },
	};
	const enum xg_precision precisions[] = { XG_PRECISION_AUTO, XG_PRECISION_FIXED,
						 XG_PRECISION_HALF };
	const int count = sizeof(layouts) / sizeof(*layouts);

	for (int i = 0; i < count; i++) {
		for (int storage = 0; storage <= XG_STORAGE_INT8; storage++) {
			const struct xg_layout *other = &layouts[(i + 2 + storage) % count];

			if (storage == XG_STORAGE_INT8 && layouts[i].column_groups > 1)
				continue;
			try_table(&layouts[i], storage == XG_STORAGE_INT8 ? NULL : other, storage,
				  precisions[(i + storage) % 3]);
		}
	}
}

static struct xg_stats stats_now(void)
{
	struct xg_stats stats = { sizeof(stats) };

	xg_get_stats(job, &stats);
	return stats;
}

static void try_many_tables(void)
{
	static const struct xg_optimiser sgd = { sizeof(sgd), .rate = 1 };
	static struct xg_table_step steps[MANY_TABLES];
	static struct xg_bags lookups[MANY_TABLES];
	struct sharded *tables = calloc(MANY_TABLES, sizeof(*tables));
	struct sample *batches = calloc(MANY_TABLES, sizeof(*batches));
	uint64_t first;

	check(tables && batches);
	for (int i = 0; i < MANY_TABLES; i++) {
		struct xg_layout whole = { sizeof(whole), .row_groups = 1,
					   .owners = &reversed[i % size] };

		create(&tables[i], i % 2 ? &whole : NULL, XG_STORAGE_FLOAT32, XG_PRECISION_AUTO);
	}
	for (int i = 0; i < MANY_TABLES; i++) {
		samples++;
		make_sample(&batches[i], &tables[i], rank, 1);
		lookups[i] = batches[i].bags;
		steps[i] = (struct xg_table_step){ sizeof(*steps), tables[i].table, &lookups[i], 1,
						   &sgd };
		step_truth(&tables[i], &sgd, 1);
	}
	check(!xg_update_tables(job, steps, MANY_TABLES));
	check(!xg_barrier(job));
	/* Rank 0 asks alone, so that its frames are only its questions. */
	first = stats_now().frames_out;
	check(rank || !xg_lookup(job, lookups, MANY_TABLES));
	check(rank || stats_now().frames_out - first < MANY_TABLES / 4);
	for (int i = 0; !rank && i < MANY_TABLES; i++)
		check_outputs(&batches[i], &tables[i], 0);
	for (int i = 0; i < MANY_TABLES; i++)
		destroy(&tables[i]);
	free(batches);
	free(tables);
}

static _Atomic bool publishing;
static _Atomic int least_version; /* that any lookup which starts now may see */

/* A table of zeros, of any width up to DIM. */
struct versioned {
	struct xg_table_opts opts;
	struct xg_table *table;
};

static struct versioned create_versioned(struct xg_layout *layout, uint32_t dim)
{
	static float zeros[ROWS * DIM];
	struct versioned made = { .opts = { .size = sizeof(made.opts), .rows = ROWS, .dim = dim } };

	layout->size = sizeof(*layout);
	made.opts.layout = layout;
	made.opts.shard = memset(zeros, 0, sizeof(zeros));
	check(!xg_table_create(job, &made.opts, &made.table));
	return made;
}

/* Every cell of a row is its version, so a row that is half replaced shows. */
static void *read_versions(void *argument)
{
	static const int64_t offsets[] = { 0, 1, 2, 3, 4, 5, 6, 9 };
	static const int64_t ids[] = { 0, 1, 2, 0, 1, 2, 3, 1, 4 };
	const struct versioned *versioned = argument;
	float out[7 * DIM];
	struct xg_bags bags = {
		sizeof(bags), versioned->table, XG_MODE_SUM, 7, offsets, ids, 9, out
	};
	uint32_t dim = versioned->opts.dim;

	do {
		int least = least_version;

		check(!xg_lookup(job, &bags, 1));
		for (uint32_t cell = 0; cell < 7 * dim; cell++)
			check(out[cell] == out[cell - cell % dim] && out[cell] >= (float)least);
	} while (publishing);
	return NULL;
}

static void publish_version(const struct versioned *versioned, int version)
{
	static const int64_t ids[] = { 0, 1, 2 };
	float values[3 * DIM];

	for (int cell = 0; cell < 3 * DIM; cell++)
		values[cell] = (float)version;
	check(rank != version % size || !xg_publish(job, versioned->table, ids, values, 3));
	check(!xg_barrier(job));
	least_version = version;
}

static void publish_beside_readers(struct xg_layout layout, uint32_t dim)
{
	struct versioned versioned = create_versioned(&layout, dim);
	pthread_t readers[2];

	least_version = 0;
	publishing = true;
	for (int i = 0; i < 2; i++)
		check(!pthread_create(&readers[i], NULL, read_versions, &versioned));
	for (int version = 1; version <= PUBLICATIONS; version++)
		publish_version(&versioned, version);
	publishing = false;
	for (int i = 0; i < 2; i++)
		pthread_join(readers[i], NULL);
	check(!xg_table_free(job, versioned.table));
}

static void try_publishing(void)
{
	publish_beside_readers((struct xg_layout){ .route = XG_ROUTE_SWITCHED }, DIM);
	publish_beside_readers((struct xg_layout){ .route = XG_ROUTE_SWITCHED }, ONE_SEGMENT);
	publish_beside_readers((struct xg_layout){ .column_groups = size }, DIM);
}

/* The test counts the evictions. Readers here never run beside a publication. */
static void try_publishing_cached_rows(void)
{
	struct xg_layout layout = { .route = XG_ROUTE_SWITCHED };
	struct versioned versioned = create_versioned(&layout, ONE_SEGMENT);

	least_version = 0;
	for (int version = 1; version <= PUBLICATIONS; version++) {
		read_versions(&versioned);
		check(!xg_barrier(job));
		publish_version(&versioned, version);
	}
	check(!xg_table_free(job, versioned.table));
}

static uint64_t bytes_sent(void)
{
	struct xg_stats stats = { .size = sizeof(stats) };

	xg_get_stats(job, &stats);
	return stats.bytes_out;
}

/* Each letter names a sample, which is the same on all ranks. Returns the update's bytes. */
static uint64_t look_up_and_step(struct sharded *sharded, struct sample *choices,
				 const char *looked_up, const char *stepped)
{
	static const struct xg_optimiser sgd = { sizeof(sgd), .rate = 1 };
	struct xg_bags bags[4];
	uint64_t before;

	for (; *looked_up; looked_up++) {
		check(!xg_lookup(job, &choices[*looked_up - 'a'].bags, 1));
		check_outputs(&choices[*looked_up - 'a'], sharded, 0);
	}
	for (size_t i = 0; stepped[i]; i++) {
		const struct sample *sample = &choices[stepped[i] - 'a'];

		bags[i] = sample->bags;
		for (size_t bag = 0; bag < bags[i].count; bag++)
			for (int64_t at = sample->offsets[bag]; at < sample->offsets[bag + 1]; at++)
				for (int j = 0; j < DIM; j++)
					sharded->truth[sample->ids[at]][j] -=
						(float)size * sample->gradient[bag][j];
	}
	check(!xg_barrier(job));
	before = bytes_sent();
	check(!xg_update(job, sharded->table, bags, strlen(stepped), &sgd));
	return bytes_sent() - before;
}

/* Sample c differs from a in its last id, and d is one bag that is too long for a frame. */
static void try_memos_in(const struct xg_layout *layout, bool counted)
{
	static const char *const steps[][2] = { { "ab", "ab" },	 { "ab", "ba" }, { "ab", "a" },
						{ "ba", "ab" },	 { "a", "ab" },	 { "a", "c" },
						{ "a", "aa" },	 { "ca", "ac" }, { "dab", "bda" },
						{ "dab", "bda" } };
	static struct sample choices[4];
	static struct sharded sharded;
	struct sample *long_bag = &choices[3];
	uint64_t recalled, repeated;

	create(&sharded, layout, XG_STORAGE_FLOAT32, XG_PRECISION_AUTO);
	for (int i = 0; i < 4; i++)
		make_sample(&choices[i], &sharded, i % 2, BAGS);
	choices[2].ids[choices[2].bags.id_count - 1] ^= 1;
	long_bag->bags.count = 1;
	long_bag->offsets[1] = (int64_t)long_bag->bags.id_count;
	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		look_up_and_step(&sharded, choices, steps[i][0], steps[i][1]);
	recalled = look_up_and_step(&sharded, choices, "d", "d");
	repeated = look_up_and_step(&sharded, choices, "", "d");
	check(!counted || recalled < repeated / 2);
	look_up_and_step(&sharded, choices, "abd", "a");
	destroy(&sharded);
}

static void try_memos(void)
{
	try_memos_in(&(struct xg_layout){ sizeof(struct xg_layout), .column_groups = size },
		     getenv("COUNT_BYTES"));
	try_memos_in(&(struct xg_layout){ sizeof(struct xg_layout), .column_groups = 2 }, false);
}

static void refuse(struct xg_layout layout, enum xg_storage storage, const char *cause)
{
	static float cells[ROWS][DIM];
	struct xg_table_opts opts = {
		sizeof(opts), ROWS, DIM, .shard = *cells, .layout = &layout, .storage = storage
	};
	struct xg_table *table;

	layout.size = sizeof(layout);
	check(xg_table_create(job, &opts, &table) == -EINVAL && strstr(xg_error(), cause));
}

static void try_bad_input(void)
{
	static const struct xg_optimiser sgd = { sizeof(sgd), .rate = 1 };
	static const int twice[] = { 1, 1 }, absent[] = { XG_MAX_RANKS };
	static struct sharded sharded;
	const int64_t id = ROWS;

	refuse((struct xg_layout){ .owners = twice }, 0, "names no owner");
	refuse((struct xg_layout){ .row_groups = 2, .owners = twice }, 0, "twice");
	refuse((struct xg_layout){ .row_groups = 1, .owners = absent }, 0, "the ranks are 0 to");
	refuse((struct xg_layout){ .row_groups = size, .column_groups = 2 }, 0, "needs more than");
	refuse((struct xg_layout){ .column_groups = 2, .route = XG_ROUTE_SWITCHED }, 0, "switched");
	refuse((struct xg_layout){ .column_groups = 2 }, XG_STORAGE_INT8, "int8");
	refuse((struct xg_layout){ .row_groups = 1, .owners = &rank }, 0, "ranks disagree");
	create(&sharded, NULL, XG_STORAGE_INT8, XG_PRECISION_FIXED);
	check(xg_update(job, sharded.table, NULL, 0, &sgd) == -EINVAL &&
	      strstr(xg_error(), "trained"));
	check(xg_publish(job, sharded.table, &id, *sharded.truth, 1) == -ERANGE);
	check(xg_publish(job, sharded.table, NULL, NULL, 0) == -EINVAL &&
	      strstr(xg_error(), "xg_replace"));
	check_lookups(&sharded, 0);
	destroy(&sharded);
}

static bool any_before(time_t end)
{
	int32_t early = time(NULL) < end;

	check(!xg_allreduce(job, &early, &early, 1, XG_INT32));
	return early;
}

static void soak(void)
{
	time_t end = time(NULL) + strtol(getenv("SOAK_SECONDS") ?: "0", NULL, 10);

	do {
		try_layouts();
		try_memos();
		try_publishing();
	} while (any_before(end));
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = { { "layouts", try_layouts },
		      { "many", try_many_tables },
		      { "publishing", try_publishing },
		      { "memos", try_memos },
		      { "bad", try_bad_input },
		      { "soak", soak },
		      { "evictions", try_publishing_cached_rows } };
	int ran = 0;

	join();
	for (int i = 0; i < size; i++)
		reversed[i] = size - 1 - i;
	for (int arg = 1; arg < argc; arg++) {
		for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
			if (strcmp(argv[arg], cases[i].name) != 0)
				continue;
			cases[i].run();
			ran++;
		}
	}
	check(ran == argc - 1 && !xg_leave(job));
	return 0;
}
