/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The exchanger's entry point. It is built on the library's public calls. */
#ifndef XG_EXCHANGER_H
#define XG_EXCHANGER_H

#include "xgather_sort.h"

/* The rate is in bits a second, or 0 if it is unknown. All ranks give the same. */
int exchanger_sort(struct xg_job *job, const struct xg_sort_opts *opts, uint64_t link_rate);

#endif
