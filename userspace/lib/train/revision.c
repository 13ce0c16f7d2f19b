// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "lib/lookup/requester.h"
#include "revision.h"

static bool is_drained(const void *subject)
{
	const struct engine *engine = subject;

	return requester_idle(engine->requester) || engine->failure;
}

void revision_begin(struct revision *revision, struct xg_job *job, struct xg_table *table,
		    const char *subject)
{
	size_t size = xg_world_size(job);

	*revision = (struct revision){ .job = job, .terms.subject = subject };
	pthread_mutex_lock(&job->tables_steady);
	job_enter(job);
	job_drive(job, is_drained, job->engine);
	job_exit(job);
	revision->send = calloc(size, sizeof(*revision->send));
	revision->receive = calloc(size, sizeof(*revision->receive));
	if (!revision->send || !revision->receive) {
		revision->terms.refusal = error_set(-ENOMEM, "out of memory");
	} else if (!table || table->engine != job->engine) {
		revision->terms.refusal = error_set(-EINVAL, "the table is not one of this job's");
	} else {
		revision->table = table;
		terms_add(&revision->terms, table->index);
	}
}

bool revision_address(struct revision *revision, const int64_t *ids, size_t count,
		      size_t message_bytes)
{
	uint32_t size = xg_world_size(revision->job);
	int64_t offsets[XG_MAX_RANKS + 1];

	revision->places = count < UINT32_MAX
				   ? reallocarray(NULL, count + 1, sizeof(*revision->places))
				   : NULL;
	revision->messages = reallocarray(NULL, count + 1, message_bytes);
	if (!revision->places || !revision->messages) {
		revision->terms.refusal = error_set(-ENOMEM, "out of memory for %zu ids", count);
		return false;
	}
	for (size_t i = 0; i < count; i++)
		revision->places[i] = (uint32_t)ids[i] % size;
	group_places(revision->places, count, offsets, size);
	for (size_t i = 0; i < count; i++)
		*(uint32_t *)revision_message(revision, i, message_bytes) = (uint32_t)ids[i] / size;
	for (uint32_t rank = 0; rank < size; rank++)
		revision->send[rank] =
			(struct iovec){ revision->messages + offsets[rank] * message_bytes,
					(offsets[rank + 1] - offsets[rank]) * message_bytes };
	return true;
}

int revision_deliver(struct revision *revision, struct xg_table *scratch, size_t message_bytes)
{
	int err = alltoall_run(revision->job, &revision->terms, scratch, revision->send,
			       revision->receive, false);

	/* A refusal always fails the meeting. */
	err = err ?: revision->terms.refusal;
	for (int rank = 0; rank < xg_world_size(revision->job) && !err; rank++) {
		const struct iovec *inbox = &revision->receive[rank];
		bool valid = inbox->iov_len % message_bytes == 0;

		for (size_t at = 0; valid && at < inbox->iov_len; at += message_bytes)
			valid = *(const uint32_t *)((const char *)inbox->iov_base + at) <
				revision->table->shard_rows;
		if (!valid)
			err = job_fail(revision->job,
				       error_set(-EPROTO,
						 "rank %d sent a row that isn't this rank's",
						 rank));
	}
	return err;
}

void revision_open_table(struct revision *revision)
{
	job_enter(revision->job);
	table_set_version(revision->table, revision->table->version + 1);
	revision->table->held = true;
	job_exit(revision->job);
}

int revision_end(struct revision *revision, int err)
{
	struct xg_job *job = revision->job;

	if (!err) {
		table_settle(revision->table);
		err = collective_publish(job, &revision->terms, revision->table);
	}
	alltoall_close(job);
	pthread_mutex_unlock(&job->tables_steady);
	for (int rank = 0; revision->receive && rank < xg_world_size(job); rank++)
		free(revision->receive[rank].iov_base);
	free(revision->receive);
	free(revision->send);
	free(revision->messages);
	free(revision->places);
	return err;
}
