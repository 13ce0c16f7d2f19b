/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A rank's UDP socket, with system calls batched both ways. It needs no privilege. */
#ifndef XG_TRANSPORT_H
#define XG_TRANSPORT_H

#include <stddef.h>

#include "endpoint.h"

struct transport;

/* On success it owns the bound socket. The addresses, by rank, must outlive it. */
int transport_open(int fd, const union endpoint *addresses, bool may_fragment,
		   struct transport **transport);
void transport_close(struct transport *transport);
int transport_fd(const struct transport *transport);

/* Copies a frame, to leave by the next flush at the latest. */
void transport_queue(struct transport *transport, int rank, const void *payload, size_t bytes);

/* Frames that the network refuses count as lost. An error is one that no retry would mend. */
int transport_flush(struct transport *transport);

typedef void transport_handler(void *context, const union endpoint *from, const void *payload,
			       size_t bytes);

/* Handles one batch of frames without waiting, and returns whether more may be there. */
bool transport_receive(struct transport *transport, transport_handler *handler, void *context);

#endif
