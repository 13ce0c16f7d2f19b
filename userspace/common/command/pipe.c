// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "pipe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOCK_BYTES (4 << 20)

static bool is_standard_input(const char *path)
{
	return !strcmp(path, "-") || !strcmp(path, "/dev/stdin");
}

bool is_pipe(const char *path)
{
	struct stat status;

	return path &&
	       (is_standard_input(path) || (!stat(path, &status) && S_ISFIFO(status.st_mode)));
}

static int agree(struct xg_job *job, int err)
{
	return job ? xg_agree(job, err ? xg_error() : NULL) : err;
}

/* Fills the block, unless the pipe ends first. */
static int read_block(int fd, const char *path, char *block, uint64_t *size)
{
	ssize_t got = fd >= 0;

	for (*size = 0; got && *size < BLOCK_BYTES; *size += got) {
		got = read(fd, block + *size, BLOCK_BYTES - *size);
		if (got < 0)
			return error_system(error_from_errno(), "%s", path);
	}
	return 0;
}

/* fd is negative on every rank but the first. */
static int copy_blocks(struct xg_job *job, const struct input *input, int fd, char *block)
{
	uint64_t size = BLOCK_BYTES;
	int err = 0;

	for (uint64_t offset = 0; !err && size == BLOCK_BYTES; offset += size) {
		err = agree(job, read_block(fd, input->path, block, &size));
		if (!err && job)
			err = xg_broadcast(job, &size, sizeof(size), 0)
				      ?: xg_broadcast(job, block, size, 0);
		err = err
			      ?: agree(job, write_at(input->copy, scratch_directory(), block, size,
						     offset));
	}
	return err;
}

int pipe_receive(struct xg_job *job, struct input *input)
{
	char *block = malloc(BLOCK_BYTES);
	int fd = -1, err;

	input->copy = block ? scratch_open("copy a pipe") : error_no_memory();
	input->copied = input->copy >= 0;
	err = MIN(input->copy, 0);
	if (!err && (!job || !xg_rank(job))) {
		fd = is_standard_input(input->path) ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
						    : open(input->path, O_RDONLY | O_CLOEXEC);
		err = fd < 0 ? error_system(error_from_errno(), "%s", input->path) : 0;
	}
	err = agree(job, err);
	if (!err && block)
		err = copy_blocks(job, input, fd, block);
	if (fd >= 0)
		close(fd);
	free(block);
	return err;
}
