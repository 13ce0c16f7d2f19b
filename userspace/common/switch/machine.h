/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the machine that a switch runs on allows it. */
#ifndef XG_SWITCH_MACHINE_H
#define XG_SWITCH_MACHINE_H

#include <sys/utsname.h>

#include "common/fabric/fabric.h"

/* The file's number, or the default, cut to an eighth of this much memory. */
uint32_t machine_cache_lines(const struct fabric_switch *config, uint64_t memory_bytes);

/* Refuses a kernel that lets two XDP programs interleave on one CPU, and so share a workspace. */
int machine_check_kernel(const struct utsname *kernel);

/* How many CPUs, from CPU 0, can send on every port. 0 if all can. */
uint32_t machine_sending_cpus(const struct fabric_switch *config);

#endif
