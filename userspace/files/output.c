// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int cannot_write(const struct output *output, int cause, char *error)
{
	return fail_with(error, "%s: cannot write: %s", output->path, strerror(cause));
}

int output_name(struct output *output, const char *path, uint64_t id, char *error)
{
	struct stat status;
	const char *slash;

	*output = (struct output){ .path = path };
	if (!stat(path, &status)) {
		/* Renaming over a device would replace it. */
		if (!S_ISREG(status.st_mode))
			return fail_with(error, "%s: the output must be a regular file", path);
		if (access(path, W_OK) || !realpath(path, output->target))
			return cannot_write(output, errno, error);
		output->mode = status.st_mode;
	} else if (errno != ENOENT || !*path) {
		return cannot_write(output, errno, error);
	} else {
		snprintf(output->target, PATH_MAX, "%s", path);
	}
	slash = strrchr(output->target, '/');
	if (snprintf(output->temporary, PATH_MAX, "%.*s.xgather-%016" PRIx64 ".tmp",
		     slash ? (int)(slash + 1 - output->target) : 0, output->target, id) < PATH_MAX)
		return 0;
	*output->temporary = '\0';
	return cannot_write(output, ENAMETOOLONG, error);
}

int output_create(struct output *output, uint64_t size, char *error)
{
	int cause;

	output->fd = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	output->open = output->fd >= 0;
	if (!output->open || (output->mode && fchmod(output->fd, output->mode & ACCESSPERMS)))
		return cannot_write(output, errno, error);
	cause = size ? posix_fallocate(output->fd, 0, size) : 0;
	return cause ? cannot_write(output, cause, error) : 0;
}

int output_attach(struct output *output, char *error)
{
	output->fd = open(output->temporary, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	output->open = output->fd >= 0;
	if (output->open)
		return 0;
	if (errno == ENOENT)
		return fail_with(error,
				 "%s: the output must be in a directory that all ranks share",
				 output->path);
	return cannot_write(output, errno, error);
}

int output_write(struct output *output, const void *data, size_t size, uint64_t offset, char *error)
{
	return write_at(output->fd, output->path, data, size, offset, error);
}

int output_close(struct output *output, char *error)
{
	if (fdatasync(output->fd))
		return cannot_write(output, errno, error);
	output->open = false;
	return close(output->fd) ? cannot_write(output, errno, error) : 0;
}

int output_commit(struct output *output, char *error)
{
	if (rename(output->temporary, output->target))
		return cannot_write(output, errno, error);
	*output->temporary = '\0';
	return 0;
}

void output_discard(struct output *output)
{
	if (output->open)
		close(output->fd);
	if (*output->temporary)
		unlink(output->temporary);
	output->open = false;
	*output->temporary = '\0';
}
