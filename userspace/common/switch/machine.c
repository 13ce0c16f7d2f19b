// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "machine.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/nic/nic.h"
#include "xg_maps.h"

#define MEMORY_SHARE 8
#define FIRST_PREEMPTING_RELEASE "6.18"

/* These give each CPU the transmit ring of the same number, and refuse the CPUs that have none. */
#define DRIVERS_WITH_A_RING_A_CPU "mlx5_core i40e"

uint32_t machine_cache_lines(const struct fabric_switch *config, uint64_t memory_bytes)
{
	const uint64_t set_bytes = sizeof(struct xg_set) + sizeof(struct xg_sketch) +
				   XG_CACHE_WAYS * sizeof(struct xg_line);
	uint32_t lines = config->cache_lines;

	/* By halves, so that a reboot which changes the total a little changes nothing. */
	while (!config->cache_lines_given &&
	       lines / XG_CACHE_WAYS * set_bytes > memory_bytes / MEMORY_SHARE)
		lines /= 2;
	return lines;
}

int machine_check_kernel(const struct utsname *kernel)
{
	if (!strstr(kernel->version, " PREEMPT_RT") ||
	    strverscmp(kernel->release, FIRST_PREEMPTING_RELEASE) < 0)
		return 0;
	return error_set(-EOPNOTSUPP,
			 "Linux %s with PREEMPT_RT can preempt an XDP program, which would corrupt "
			 "sums; boot a kernel without PREEMPT_RT",
			 kernel->release);
}

uint32_t machine_sending_cpus(const struct fabric_switch *config)
{
	const char *given = getenv("XGATHER_SENDING_CPUS");
	uint32_t all = libbpf_num_possible_cpus(), cpus = all;

	if (given && atoi(given) > 0)
		cpus = MIN(cpus, (uint32_t)atoi(given));
	for (int port = 0; port < config->port_count; port++) {
		struct nic nic;

		if (!nic_read(config->ports[port].interface, &nic) &&
		    nic_driver_among(&nic, DRIVERS_WITH_A_RING_A_CPU) && nic.queues.combined_count)
			cpus = MIN(cpus, nic.queues.combined_count);
	}
	return cpus < all ? cpus : 0;
}
