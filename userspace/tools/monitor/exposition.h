/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The figures of every switch on this machine, in Prometheus's text format. */
#ifndef XG_EXPOSITION_H
#define XG_EXPOSITION_H

#include <stdio.h>

/* A switch that doesn't answer has only xgather_up, at 0.  */
int exposition_write(const char *run_dir, FILE *out);

#endif
