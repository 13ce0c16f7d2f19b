/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef XG_BENCH_JOB_H
#define XG_BENCH_JOB_H

#include "bench/contender.h"

extern struct xg_job *job;

#endif
