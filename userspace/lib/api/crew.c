// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What concerns all of a rank's drivers. */
#include "driver.h"
#include "lib/net/clock.h"

int crew_add(struct crew *crew, const struct job_config *config, struct transport *transport)
{
	struct wire *wire = transport_wire(transport);
	struct worker *worker;
	int err;

	if (crew->engine) {
		worker = engine_add_worker(crew->engine, wire);
	} else {
		crew->engine = engine_new(config, wire, clock_now());
		worker = crew->engine ? crew->engine->workers : NULL;
	}
	if (!worker)
		transport_close(transport);
	err = worker ? driver_start(&crew->drivers[crew->count], crew, worker, transport) : -ENOMEM;
	return err ? error_system(err, "cannot start the job") : 0;
}

void crew_stop(struct crew *crew)
{
	for (int i = 0; i < crew->count; i++)
		driver_stop(&crew->drivers[i]);
	engine_free(crew->engine);
	for (int i = 0; i < crew->count; i++)
		driver_close(&crew->drivers[i]);
}

void crew_lock_others(struct crew *crew)
{
	for (int i = 1; i < crew->count; i++)
		driver_lock(&crew->drivers[i]);
}

void crew_unlock_others(struct crew *crew)
{
	for (int i = 1; i < crew->count; i++) {
		if (worker_has_claims(crew->drivers[i].worker) ||
		    mailbox_is_expecting(crew->drivers[i].worker->mailbox))
			driver_rouse(&crew->drivers[i]);
		driver_release(&crew->drivers[i]);
	}
}

/* The first worker then tells the other ranks. */
void crew_spread_failure(struct crew *crew)
{
	driver_lock(crew->drivers);
	crew_lock_others(crew);
	engine_spread_failure(crew->engine);
	crew_unlock_others(crew);
	driver_rouse(crew->drivers);
	driver_release(crew->drivers);
}

/* Threads take the channels in turn, and each keeps its own, whose caches then hold its rows. */
static struct driver *own_driver(struct crew *crew)
{
	static _Atomic unsigned int threads;
	static __thread unsigned int number;

	number = number ?: ++threads;
	return &crew->drivers[(number - 1) % crew->count];
}

struct driver *crew_submit(struct crew *crew, struct xg_request *request)
{
	struct driver *own = own_driver(crew);
	bool admitted;

	driver_lock(own);
	admitted = worker_admit(own->worker, request);
	if (admitted && request->sharers > 1) {
		driver_unlock(own);
		for (int i = 1; i < request->sharers; i++) {
			struct driver *other =
				&crew->drivers[request_sharer(crew->engine, request, i)];

			driver_lock(other);
			worker_claim(other->worker, request);
			driver_rouse(other);
			driver_unlock(other);
		}
		driver_lock(own);
	}
	if (admitted)
		worker_claim(own->worker, request);
	driver_attend(own);
	driver_kick(own);
	return own;
}

struct xg_stats crew_stats(struct crew *crew)
{
	struct xg_stats total = {};
	size_t fields = (sizeof(total) - offsetof(struct xg_stats, bags)) / sizeof(uint64_t);
	char *sums = (char *)&total + offsetof(struct xg_stats, bags);

	for (struct driver *driver = crew->drivers; driver < crew->drivers + crew->count;
	     driver++) {
		const char *counts =
			(char *)&driver->worker->channel.stats + offsetof(struct xg_stats, bags);

		driver_lock(driver);
		for (size_t i = 0; i < fields; i++)
			((uint64_t *)sums)[i] += ((const uint64_t *)counts)[i];
		driver_unlock(driver);
	}
	return total;
}
