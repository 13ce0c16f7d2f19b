// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "abilities.h"

#include <bpf/bpf.h>
#include <linux/if_ether.h>

#include "driver.skel.h"

static unsigned int ask(const struct driver_bpf *bpf, int ifindex)
{
	struct __sk_buff context = { .ifindex = ifindex };
	char frame[ETH_ZLEN] = "";
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
		    .ctx_in = &context, .ctx_size_in = sizeof(context));

	return bpf_prog_test_run_opts(bpf_program__fd(bpf->progs.xg_abilities), &run) ? 0
										      : run.retval;
}

void nic_read_abilities(const int *ifindexes, int count, unsigned int *abilities)
{
	libbpf_print_fn_t print = libbpf_set_print(NULL);
	struct driver_bpf *bpf = driver_bpf__open_and_load();

	libbpf_set_print(print);
	for (int i = 0; i < count; i++)
		abilities[i] = bpf && ifindexes[i] ? ask(bpf, ifindexes[i]) : 0;
	driver_bpf__destroy(bpf);
}
