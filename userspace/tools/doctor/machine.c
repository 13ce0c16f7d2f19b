// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Checks of the kernel and its settings. */
#include <linux/magic.h>
#include <string.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/limits.h"
#include "doctor.h"

static void check_kernel(struct findings *findings)
{
	struct utsname system = {};

	uname(&system);
	if (strverscmp(system.release, "6.1") < 0) {
		report(findings, FAILURE, "kernel",
		       "Linux %s is older than 6.1; install a newer one", system.release);
	} else if (access("/sys/kernel/btf/vmlinux", R_OK)) {
		report(findings, FAILURE, "kernel", "Linux %s has no BTF; install one that has",
		       system.release);
	} else {
		report(findings, FINE, "kernel", "Linux %s, with BTF", system.release);
	}
	if (!read_setting("/proc/sys/net/core/bpf_jit_enable")) {
		report(findings, FAILURE, "jit", "the BPF compiler is off");
		prescribe(findings, "sysctl -w net.core.bpf_jit_enable=1");
	}
}

static void check_bpffs(struct findings *findings)
{
	struct statfs mounted;

	if (!statfs("/sys/fs/bpf", &mounted) && mounted.f_type == BPF_FS_MAGIC) {
		report(findings, FINE, "bpffs", "bpffs is mounted");
		return;
	}
	report(findings, WARNING, "bpffs",
	       "/sys/fs/bpf is not mounted, so xgatherd cannot pin there");
	prescribe(findings, "mount -t bpf bpf /sys/fs/bpf");
}

static void check_module(struct findings *findings)
{
	if (access("/sys/module/xgather", F_OK)) {
		report(findings, FINE, "module",
		       "xgather.ko is not loaded; the switch adds in BPF, which is slower");
	} else if (access("/sys/kernel/btf/xgather", F_OK)) {
		report(findings, FAILURE, "module",
		       "xgather.ko has no BTF, so the switch cannot call it; build it with DKMS or 'make kmod'");
	} else {
		report(findings, FINE, "module", "xgather.ko is loaded");
	}
}

void check_switch_machine(struct findings *findings)
{
	findings->subject = "machine";
	check_kernel(findings);
	check_bpffs(findings);
	check_module(findings);
}

void check_host_machine(struct findings *findings)
{
	long limit = read_setting("/proc/sys/net/core/rmem_max");

	findings->subject = "machine";
	if (limit < 0 || limit >= RECEIVE_BUFFER)
		return;
	report(findings, WARNING, "buffers",
	       "ranks without CAP_NET_ADMIN get receive buffers of only %ld bytes", limit);
	prescribe(findings, "sysctl -w net.core.rmem_max=%d", RECEIVE_BUFFER);
}
