/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
#ifndef XG_BENCH_MPI_JOB_H
#define XG_BENCH_MPI_JOB_H

#include <mpi.h>

#include "bench/contender.h"

/* Whether a rank that waits in MPI sleeps until a socket is ready, or polls and yields. */
extern bool sleeps_when_idle;

#endif
