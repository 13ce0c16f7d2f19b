/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What collectives.c times, from xgather or from MPI. Each exits if it fails. */
#ifndef XG_COLLECTIVES_H
#define XG_COLLECTIVES_H

#include <stddef.h>

void join(int *rank, int *ranks);
void barrier(void);
void all_reduce(const float *in, float *out, size_t count);
void all_to_all(char *in, char *out, size_t bytes_a_pair);
void all_gather(const char *in, char *out, size_t bytes_a_rank);
void broadcast(char *data, size_t bytes); /* from rank 0 */
void leave(void);

#endif
