/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Inputs that can be read only once, and by one rank: pipes and standard input. */
#ifndef XG_PIPE_H
#define XG_PIPE_H

#include "common/files/io.h"

/* path may be NULL. "-" stands for standard input, whatever that is. */
bool is_pipe(const char *path);

/*
 * Collective, unless job is NULL. Rank 0 reads its pipe to the end, and every rank gets a copy. If
 * any rank fails with its files, all get -ECANCELED.
 */
int pipe_receive(struct xg_job *job, struct input *input);

#endif
