// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cores.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/param.h>
#include <unistd.h>

#include "hash.h"

#define MAX_CPUS 8192 /* the most that Linux can be built for */

unsigned int cores_allowed(uint32_t *name)
{
	cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE] = {};
	char host[HOST_NAME_MAX + 1] = "", boot[40] = "";
	int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
	uint64_t hash;

	sched_getaffinity(0, sizeof(cpus), cpus);
	gethostname(host, sizeof(host) - 1);
	/* Many machines are named localhost, and clones of a running guest have its boot ID. */
	hash = hash_text(0, host);
	if (read(fd, boot, sizeof(boot) - 1) > 0)
		hash = hash_text(hash, boot);
	close(fd);
	for (size_t i = 0; i < MAX_CPUS / ULONG_WIDTH; i++)
		hash = xg_mix(hash + ((const unsigned long *)cpus)[i]);
	*name = hash;
	return MAX(CPU_COUNT_S(sizeof(cpus), cpus), 1);
}
