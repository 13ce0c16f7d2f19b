// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The switch with no mention of the kernel module. Libbpf searches every module for a kfunc, even a
 * weak one, and may do that only with CAP_SYS_ADMIN.
 */
#define XG_WITHOUT_MODULE
#include "switch.bpf.c" /* NOLINT(bugprone-suspicious-include) */
