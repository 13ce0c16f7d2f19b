// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <string.h>

#include "error.h"
#include "options.h"

#define LARGEST_SIZE 4096

int options_copy(void *to, size_t size, const void *from, size_t least_size)
{
	size_t given = from ? *(const size_t *)from : 0;

	memset(to, 0, size);
	if (!from || given < least_size || given > LARGEST_SIZE)
		return error_set(-EINVAL,
				 "the size field of an option struct is %zu: set it to its sizeof",
				 given);
	for (size_t i = size; i < given; i++)
		if (((const char *)from)[i])
			return error_set(-EINVAL, "an option is newer than this library");
	memcpy(to, from, given < size ? given : size);
	return 0;
}
