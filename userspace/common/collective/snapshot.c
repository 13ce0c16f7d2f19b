// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "snapshot.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "xg_wire.h"

#define BLOCK_WORDS (32 * 1024)
#define GOLDEN_RATIO 0x9e3779b97f4a7c15

/* Leaves out the device's number, which differs between the clients of a network file system. */
static uint64_t version_of(const struct stat *status)
{
	return xg_mix(xg_mix(xg_mix(status->st_ino) + status->st_size) +
		      status->st_mtim.tv_sec * UINT64_C(1000000000) + status->st_mtim.tv_nsec);
}

/* Collective. Returns -EINVAL if the ranks' shapes or checksums differ. */
static int compare(struct xg_job *job, const struct array_file *file, uint64_t checksum)
{
	char text[128];

	snprintf(text, sizeof(text), "a file of %" PRIu64 " x %" PRIu64 " with checksum %" PRIx64,
		 file->shape[0], file->shape[1], checksum);
	xg_expect(job, text);
	return xg_barrier(job);
}

/* Collective. If any rank has failed, all get that rank's text, and this code. */
static int agree(struct xg_job *job, bool failed, int code)
{
	int err = xg_agree(job, failed ? xg_error() : NULL);

	return err == -ECANCELED ? code : err;
}

static int hash_file(const struct array_file *file, uint64_t size, uint64_t *words, uint64_t *hash)
{
	uint64_t sum = size;

	for (uint64_t at = 0; at < size; at += BLOCK_WORDS * sizeof(*words)) {
		size_t bytes = MIN(size - at, BLOCK_WORDS * sizeof(*words));
		size_t count = howmany(bytes, sizeof(*words));
		int err;

		words[count - 1] = 0;
		err = read_at(file->fd, file->path, words, bytes, at);
		if (err)
			return err;
		for (size_t i = 0; i < count; i++)
			sum += xg_mix(words[i] + (at + i) * GOLDEN_RATIO);
	}
	*hash = sum;
	return 0;
}

/* Hosts may have copies on their own disks. Only the contents can show that those are alike. */
static int compare_copies(struct xg_job *job, const struct array_file *file, uint64_t size)
{
	uint64_t *words = malloc(BLOCK_WORDS * sizeof(*words)), hash = 0;
	int err = agree(job, !words && error_no_memory(), -ENOMEM);

	if (!err && words)
		err = agree(job, hash_file(file, size, words, &hash), -EIO)
			      ?: compare(job, file, hash);
	free(words);
	if (err != -EINVAL)
		return err;
	return error_set(-EIO, "%s: %s", file->path, xg_error());
}

int snapshot_take(struct xg_job *job, const struct array_file *file, uint64_t *version)
{
	struct stat opened = {}, present = {};
	char path[PATH_MAX];
	int err;

	fstat(file->fd, &opened);
	*version = version_of(&opened);
	err = compare(job, file, *version);
	if (err != -EINVAL)
		return err;
	array_split_path(file->path, path);
	stat(path, &present);
	error_describe("%s: another program keeps replacing it", file->path);
	return agree(job, version_of(&present) != *version, -EAGAIN)
		       ?: compare_copies(job, file, opened.st_size);
}

int snapshot_check(const struct array_file *file, uint64_t version)
{
	struct stat status;

	if (fstat(file->fd, &status))
		return error_system(error_from_errno(), "%s", file->path);
	if (version_of(&status) != version)
		return error_set(-EIO, "%s: another program wrote to it while it was being read",
				 file->path);
	return 0;
}
