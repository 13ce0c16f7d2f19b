# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
RENDEZVOUS_MOCKS := clock_now endpoint_bind endpoint_route poll recv recvfrom sendto
$(O)/selftests/fuzz/rendezvous_fuzz: private LDLIBS += $(RENDEZVOUS_MOCKS:%=-Wl,--wrap=%)
