/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A channel's UDP socket, with system calls batched both ways. It needs no privilege. */
#ifndef XG_TRANSPORT_H
#define XG_TRANSPORT_H

#include "channel.h"

struct transport;

/*
 * It takes the bound socket over, also on an error. That is -1 for a job of one rank. The peers'
 * addresses are by rank, and must outlive it.
 */
int transport_open(int fd, const union endpoint *addresses, bool may_fragment,
		   struct transport **transport);
/* How many full frames the socket can hold. */
uint32_t transport_buffer_frames(const struct transport *transport, uint32_t mtu);
void transport_close(struct transport *transport);
int transport_fd(const struct transport *transport);

/* Frames that are sent on it leave by the next flush at the latest. */
struct wire *transport_wire(struct transport *transport);
/* Frames that the network refuses count as lost. An error is one that no retry would mend. */
int transport_flush(struct transport *transport);

struct datagram {
	const union endpoint *from;
	const void *payload;
	size_t bytes;
	bool marked; /* with ECN's Congestion Experienced */
};

typedef void transport_handler(void *context, const struct datagram *datagram);

/* Handles one batch of frames without waiting, and returns whether more may be there. */
bool transport_receive(struct transport *transport, transport_handler *handler, void *context);

#endif
