/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Gives bytes a path, for the tests of readers that open files. */
#ifndef XG_MEMORY_FILE_H
#define XG_MEMORY_FILE_H

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct memory_file {
	int fd;
	char path[32];
};

/* Replaces what the file, which starts zeroed, held before. */
static inline const char *memory_file(struct memory_file *file, const void *data, size_t size)
{
	if (!*file->path) {
		file->fd = memfd_create("test", MFD_CLOEXEC);
		snprintf(file->path, sizeof(file->path), "/proc/self/fd/%d", file->fd);
	}
	if (ftruncate(file->fd, size) || pwrite(file->fd, data, size, 0) != (ssize_t)size)
		abort();
	return file->path;
}

#endif
