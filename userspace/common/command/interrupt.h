/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Stopping cleanly on SIGINT, SIGTERM and SIGHUP. */
#ifndef XG_INTERRUPT_H
#define XG_INTERRUPT_H

#include "common/files/output.h"

/*
 * From now on, a signal gives the command a second to notice it and clean up. If the command is
 * stuck, the process removes these outputs and exits anyway.
 */
void interrupt_watch(struct output *outputs, size_t count);

/* Fails once a signal has come. */
int interrupt_check(void);

/*
 * If a signal came, raises it again so that the parent sees the cause. Call it before the outputs
 * go out of scope.
 */
void interrupt_finish(void);

#endif
