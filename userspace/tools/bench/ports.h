/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Interfaces for switches that have no hosts. */
#ifndef XG_PORTS_H
#define XG_PORTS_H

#include "common/fabric/fabric.h"

#define PORT_PEER_FORMAT "peer%d" /* numbered in the order of the ports */

/*
 * Moves the calling thread to a new network namespace, with a veth pair for each port name in the
 * fabric. Exits if it cannot.
 */
void private_ports(const struct fabric *fabric, bool up);

#endif
