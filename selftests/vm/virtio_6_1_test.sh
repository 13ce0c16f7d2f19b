#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Linux 6.1's share of virtio.sh. `make test-virtio` runs every case on both kernels.
XG_VM_KERNEL=6.1 exec bash "$(dirname "$0")/virtio.sh" \
	test_{starting_without_a_fabric_file_says_so,jobs_run_over_several_queues} \
	test_{a_driver_that_refuses_is_quoted,unfit_ports_and_reloads_reset_no_port} \
	test_{the_doctor_mends_a_jumbo_fabric,pktgen_over_virtio}
