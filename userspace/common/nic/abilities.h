/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What an interface's driver can do for XDP. */
#ifndef XG_NIC_ABILITIES_H
#define XG_NIC_ABILITIES_H

enum nic_ability {
	NIC_ABILITIES_KNOWN = 1,
	NIC_RUNS_XDP = 2,
	NIC_SENDS_REDIRECTED = 4,
	NIC_MULTI_BUFFER = 8, /* never set before Linux 6.3 */
};

/* Touches no interface. It gives zeros without the privilege to load BPF programs. */
void nic_read_abilities(const int *ifindexes, int count, unsigned int *abilities);

#endif
