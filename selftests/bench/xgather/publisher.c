// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <pthread.h>
#include <unistd.h>

#include "common/command/ticker.h"
#include "publisher.h"

#define ROWS_A_SECOND 1000
#define PAUSE_US 50000

static struct {
	pthread_mutex_t lock;
	pthread_t thread;
	const struct inputs *inputs;
	struct xg_table *table;
	struct bags bags;
	_Atomic bool stopping;
} publisher = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* The rows get the values that they had, so the sums can be checked. */
static void publish(size_t first, size_t count)
{
	size_t dim = publisher.inputs->dim;
	float *values = malloc(count * dim * sizeof(*values));
	int64_t *ids = malloc(count * sizeof(*ids));
	struct bags bags;

	if (!values || !ids)
		errx(EXIT_FAILURE, "out of memory");
	pthread_mutex_lock(&publisher.lock);
	bags = publisher.bags;
	pthread_mutex_unlock(&publisher.lock);
	for (size_t i = 0; i < count; i++) {
		ids[i] = bags.ids[(first + i) % bags.offsets[bags.count]];
		fill_cells(publisher.inputs, &(struct piece){ 0, ids[i], 1, 1, 0, dim },
			   values + i * dim);
	}
	must(xg_publish(job, publisher.table, ids, values, count));
	free(values);
	free(ids);
}

/* Each call takes all the rows that have come due, so a slow call doesn't lower the rate. */
static void *keep_publishing(void *unused)
{
	double start = seconds_now() - PAUSE_US / 1e6;

	for (size_t done = 0; !publisher.stopping; usleep(PAUSE_US)) {
		size_t due = (size_t)((seconds_now() - start) * ROWS_A_SECOND);

		publish(done, due - done);
		done = due;
	}
	return unused;
}

void publisher_follow(const struct inputs *inputs, struct xg_table *table, const struct bags *bags)
{
	if (!bags->offsets[bags->count])
		return;
	pthread_mutex_lock(&publisher.lock);
	publisher.bags = *bags;
	pthread_mutex_unlock(&publisher.lock);
	if (publisher.table)
		return;
	publisher.inputs = inputs;
	publisher.table = table;
	must(-pthread_create(&publisher.thread, NULL, keep_publishing, NULL));
}

void publisher_stop(void)
{
	publisher.stopping = true;
	if (publisher.table)
		pthread_join(publisher.thread, NULL);
	publisher.table = NULL;
	publisher.stopping = false;
}
