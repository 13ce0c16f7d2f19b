// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Puts the generator's tc programs on its interfaces. */
#include "pktgen.h"

int filter_attach(struct filter *filter, const char *interface, enum bpf_tc_attach_point point,
		  const struct bpf_program *program)
{
	/* libbpf would report a qdisc that is there already. */
	libbpf_print_fn_t print = libbpf_set_print(NULL);

	filter->hook = (struct bpf_tc_hook){ .sz = sizeof(filter->hook),
					     .ifindex = if_nametoindex(interface),
					     .attach_point = point };
	filter->options = (struct bpf_tc_opts){ .sz = sizeof(filter->options),
						.prog_fd = bpf_program__fd(program) };
	filter->made_qdisc = !bpf_tc_hook_create(&filter->hook);
	libbpf_set_print(print);
	filter->attached = !bpf_tc_attach(&filter->hook, &filter->options);
	return filter->attached
		       ? 0
		       : error_set(error_from_errno(), "cannot attach to %s: %m", interface);
}

void filter_remove(struct filter *filter)
{
	filter->options.prog_fd = filter->options.prog_id = 0;
	if (filter->attached)
		bpf_tc_detach(&filter->hook, &filter->options);
	filter->hook.attach_point = BPF_TC_INGRESS | BPF_TC_EGRESS;
	if (filter->made_qdisc)
		bpf_tc_hook_destroy(&filter->hook);
}
