#!/bin/bash
# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
# A guest as the switch, with the packages under systemd. `make test-virtio` runs every case on both
# kernels; here they share them out.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"
require_root

on_linux() {
	XG_VM_KERNEL=$1 bash "$XG_SOURCE/selftests/vm/virtio.sh" "${@:2}"
}

test_virtio_on_linux_6_1() {
	on_linux 6.1 test_{starting_without_a_fabric_file_says_so,jobs_run_over_several_queues} \
		test_{a_driver_that_refuses_is_quoted,unfit_ports_and_reloads_reset_no_port} \
		test_{the_doctor_mends_a_jumbo_fabric,pktgen_over_virtio}
}

test_virtio_on_linux_6_12() {
	on_linux 6.12 test_{jobs_run_over_several_queues,the_doctor_turns_an_installed_module_on} \
		test_{metrics_are_served_and_the_group_may_detach,frames_show_a_driver_that_hides_them} \
		test_the_switch_and_its_module_come_back_after_a_reboot
}

run_tests "$@"
