#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# Linux 6.12's share of virtio.sh. `make test-virtio` runs every case on both kernels.
XG_VM_KERNEL=6.12 exec bash "$(dirname "$0")/virtio.sh" \
	test_{jobs_run_over_several_queues,the_doctor_turns_an_installed_module_on} \
	test_{metrics_are_served_and_the_group_may_detach,frames_show_a_driver_that_hides_them} \
	test_the_switch_and_its_module_come_back_after_a_reboot
