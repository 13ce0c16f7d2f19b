// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "collective.h"

/* Rank 0 reports its description, which reaches all ranks, and those with another report both. */
static int compare_descriptions(struct xg_job *job, const char *own)
{
	int err = xg_agree(job, xg_rank(job) ? NULL : own);
	char both[3 * DESCRIPTION_SIZE];

	if (err != -ECANCELED)
		return err;
	snprintf(both, sizeof(both), "ranks disagree: rank 0 has %.*s; rank %d has %s",
		 DESCRIPTION_SIZE, xg_error(), xg_rank(job), own);
	return xg_agree(job, strcmp(xg_error(), own) ? both : NULL);
}

static int explain_mismatch(struct xg_job *job, const struct terms *terms, const char *description)
{
	int err = xg_agree(job, terms->refusal ? xg_error() : NULL);

	err = err ?: compare_descriptions(job, *description ? description : "no description");
	if (!err)
		return error_set(-EINVAL, "ranks disagree on %s", terms->subject);
	return err == -ECANCELED ? -EINVAL : err;
}

/* The data, whose head this fills in, becomes the result. */
static int meet_once(struct xg_job *job, const struct terms *terms, struct life_data *data)
{
	uint64_t fingerprint = terms->fingerprint;
	struct expectation expected;
	int err;

	if (expectation_take(job, &expected))
		fingerprint += expected.hash;
	else
		*expected.text = '\0';
	for (const char *letter = terms->subject; *letter; letter++)
		fingerprint = xg_mix(fingerprint + *letter);
	data->meeting.sum = fingerprint + terms->balance + (terms->refusal != 0);
	err = job_collect(job, CALL_MEET, data);
	if (!err && data->meeting.sum != fingerprint * xg_world_size(job))
		err = explain_mismatch(job, terms, expected.text);
	return err;
}

size_t collective_room(const struct xg_job *job)
{
	return life_capacity(job->engine->life) - MEETING_HEAD;
}

int collective_meet(struct xg_job *job, const struct terms *terms, struct xg_table *table)
{
	uint32_t step = collective_room(job) / sizeof(uint16_t);
	uint32_t dim = table && table_is_scaled(table) ? table->dim : 0, first = 0;

	do {
		uint32_t count = earlier(step, dim - first);
		struct life_data data = {
			.bytes = MEETING_HEAD + count * sizeof(uint16_t),
			.meeting.precision = dim ? table->precision : 0,
		};
		int err;

		for (uint32_t j = 0; j < count; j++)
			data.meeting.exponents[j] = table->columns[first + j].exponent;
		err = meet_once(job, terms, &data);
		if (err)
			return err;
		for (uint32_t j = 0; j < count; j++)
			table_scale_column(table, first + j, data.meeting.exponents[j]);
		first += count;
	} while (first < dim);
	return 0;
}

int collective_share(struct xg_job *job, const struct terms *terms, char *buffer, size_t bytes,
		     size_t own_first, size_t own_bytes)
{
	struct life_data data = { .bytes = MEETING_HEAD + bytes,
				  .meeting.precision = PRECISION_WORDS };
	int err;

	if (!terms->refusal && own_bytes)
		memcpy(data.meeting.bytes + own_first, buffer + own_first, own_bytes);
	err = meet_once(job, terms, &data);
	if (!err && !terms->refusal && bytes)
		memcpy(buffer, data.meeting.bytes, bytes);
	return err;
}

void collective_resume(struct xg_job *job, struct xg_table *table)
{
	job_enter(job);
	if (table)
		table->held = false;
	hold_release(job->engine, !job->engine->failure);
	job_kick(job);
	job_exit(job);
}

int collective_publish(struct xg_job *job, const struct terms *terms, struct xg_table *table)
{
	int err = collective_meet(job, terms, table);

	collective_resume(job, table);
	return err;
}

struct xg_table *scratch_table_open(struct xg_job *job, const struct xg_table_opts *opts,
				    uint64_t shard_rows, int which)
{
	struct xg_table *table =
		table_new(opts, shard_rows, XG_MAX_TABLES + which, job->engine->nonce);

	if (!table) {
		error_describe("out of memory");
		return NULL;
	}
	table->held = true;
	job_enter(job);
	table_set_version(table, life_round(job->engine->life));
	engine_add_table(job->engine, table);
	job_exit(job);
	return table;
}

void scratch_table_close(struct xg_job *job, struct xg_table *table)
{
	if (!table)
		return;
	job_enter(job);
	job->engine->tables[table->index] = NULL;
	job_exit(job);
	table_free(table);
}
