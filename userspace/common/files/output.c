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

#define MAX_LINKS 40

/* The length of the directory part of a path, including its last slash. */
static int directory_length(const char *path)
{
	return (int)(basename(path) - path);
}

static void directory_of(const char *path, char directory[PATH_MAX])
{
	snprintf(directory, PATH_MAX, "%.*s.", directory_length(path), path);
}

int follow_links(const char *path, char target[PATH_MAX])
{
	int length = snprintf(target, PATH_MAX, "%s", path);

	for (int links = 0; links < MAX_LINKS && length < PATH_MAX; links++) {
		char next[PATH_MAX];
		int size = (int)readlink(target, next, sizeof(next)), kept;

		if (size <= 0)
			return 0;
		kept = *next == '/' ? 0 : directory_length(target);
		length = kept + snprintf(target + kept, PATH_MAX - kept, "%.*s", size, next);
	}
	return length < PATH_MAX ? -ELOOP : -ENAMETOOLONG;
}

int rename_durably(const char *from, const char *to)
{
	char directory[PATH_MAX];
	int fd, cause;

	if (rename(from, to))
		return error_system(error_from_errno(), "%s: cannot write", to);
	directory_of(to, directory);
	fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* A directory may be writable but not readable, and some file systems can't sync one. */
	if (fd < 0 && errno == EACCES)
		return 0;
	cause = fd < 0 || (fsync(fd) && errno != EINVAL) ? errno : 0;
	if (fd >= 0)
		close(fd);
	return cause ? error_system(-cause, "%s: cannot write", to) : 0;
}

static int cannot_write(const struct output *output, int cause)
{
	return error_system(-cause, "%s: cannot write", output->path);
}

int output_name(struct output *output, const char *path, uint64_t id)
{
	struct stat status;
	int err;

	*output = (struct output){ .path = path };
	if (!stat(path, &status)) {
		/* Renaming over a device would replace it. */
		if (!S_ISREG(status.st_mode))
			return error_set(-EINVAL, "%s: the output must be a regular file", path);
		if (access(path, W_OK))
			return cannot_write(output, errno);
		output->mode = status.st_mode;
	} else if (errno != ENOENT || !*path) {
		return cannot_write(output, errno);
	}
	err = follow_links(path, output->target);
	if (err)
		return cannot_write(output, -err);
	if (snprintf(output->temporary, PATH_MAX, "%.*s.xgather-%016" PRIx64 ".tmp",
		     directory_length(output->target), output->target, id) < PATH_MAX)
		return 0;
	*output->temporary = '\0';
	return cannot_write(output, ENAMETOOLONG);
}

int output_create(struct output *output, uint64_t size)
{
	int cause;

	output->fd = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	output->open = output->fd >= 0;
	if (!output->open || (output->mode && fchmod(output->fd, output->mode & ACCESSPERMS)))
		return cannot_write(output, errno);
	cause = size ? posix_fallocate(output->fd, 0, size) : 0;
	return cause ? cannot_write(output, cause) : 0;
}

int output_attach(struct output *output)
{
	output->fd = open(output->temporary, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
	output->open = output->fd >= 0;
	if (output->open)
		return 0;
	if (errno == ENOENT)
		return error_set(-ENOENT,
				 "%s: the output must be in a directory that all ranks share",
				 output->path);
	return cannot_write(output, errno);
}

int output_write(struct output *output, const void *data, size_t size, uint64_t offset)
{
	return write_at(output->fd, output->path, data, size, offset);
}

int output_close(struct output *output)
{
	if (fdatasync(output->fd))
		return cannot_write(output, errno);
	output->open = false;
	return close(output->fd) ? cannot_write(output, errno) : 0;
}

int output_commit(struct output *output)
{
	int err = rename_durably(output->temporary, output->target);

	if (err)
		return err;
	*output->temporary = '\0';
	return 0;
}

/* Whether two paths are one name in one directory. */
static bool same_entry(const char *a, const char *b)
{
	char first[PATH_MAX], second[PATH_MAX];

	directory_of(a, first);
	directory_of(b, second);
	return !strcmp(basename(a), basename(b)) && same_file(first, second);
}

bool same_place(const char *a, const char *b)
{
	return same_file(a, b) || same_entry(a, b);
}

bool output_same_target(const struct output *a, const struct output *b)
{
	return same_entry(a->target, b->target);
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
