// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

int input_open(const struct input *input, uint64_t *size)
{
	const char *path = input->path;
	int fd = input->copied ? fcntl(input->copy, F_DUPFD_CLOEXEC, 0)
			       : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;

	if (fd < 0)
		return error_system(error_from_errno(), "%s", path);
	if (fstat(fd, &status) || !S_ISREG(status.st_mode)) {
		close(fd);
		return error_set(-EINVAL, "%s: not a regular file", path);
	}
	*size = status.st_size;
	return fd;
}

const char *scratch_directory(void)
{
	const char *directory = getenv("TMPDIR");

	return directory && *directory ? directory : "/var/tmp";
}

int scratch_open(const char *purpose)
{
	char path[PATH_MAX];
	int fd;

	snprintf(path, sizeof(path), "%s/xgather-XXXXXX", scratch_directory());
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return error_set(error_from_errno(), "%s: cannot %s there: %m; set TMPDIR",
				 scratch_directory(), purpose);
	unlink(path);
	return fd;
}

int read_at(int fd, const char *path, void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = pread(fd, (char *)data + done, size - done, offset + done);

		if (got < 0)
			return error_system(error_from_errno(), "%s", path);
		if (!got)
			return error_set(-EIO, "%s: truncated while being read", path);
		done += got;
	}
	return 0;
}

int write_at(int fd, const char *path, const void *data, size_t size, uint64_t offset)
{
	for (size_t done = 0; done < size;) {
		ssize_t put = pwrite(fd, (const char *)data + done, size - done, offset + done);

		if (put < 0)
			return error_system(error_from_errno(), "%s", path);
		done += put;
	}
	return 0;
}

bool same_file(const char *a, const char *b)
{
	struct stat first, second;

	return a && b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

int words_reserve(struct words *words, size_t more)
{
	size_t capacity = MAX(words->count + more, MAX(2 * words->capacity, 1024));
	int64_t *grown;

	if (words->at && words->count + more <= words->capacity)
		return 0;
	grown = reallocarray(words->at, capacity, sizeof(*grown));
	if (!grown)
		return error_set(-ENOMEM, "out of memory for a batch of %zu ids",
				 words->count + more);
	words->at = grown;
	words->capacity = capacity;
	return 0;
}
