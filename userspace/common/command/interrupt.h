/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Stopping cleanly on SIGINT, SIGTERM and SIGHUP. */
#ifndef XG_INTERRUPT_H
#define XG_INTERRUPT_H

#include "common/files/output.h"

/*
 * A signal now gives the command a second to notice it and clean up. If it is stuck, the process
 * discards these outputs and dies all the same.
 */
void interrupt_watch(struct output *outputs, size_t count);

/* Fails once a signal has come. */
int interrupt_check(void);

/* Dies of the signal, if one came, so that the parent sees why. Call it before outputs go away. */
void interrupt_finish(void);

#endif
