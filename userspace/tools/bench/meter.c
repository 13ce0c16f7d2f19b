// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Counts and times the frames that come back to the generator. */
#include <linux/if_link.h>
#include <linux/if_packet.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/switch/maps.h"
#include "pktgen.h"
#include "stamp.h"
#include "stamp.skel.h"

#define SETTLE_MICROSECONDS 100000

/* On the command's own veths, XDP spares the CPU that the sender and the switch share. */
static int watch_own_veth(const char *name, const struct stamp_bpf *bpf)
{
	int err = bpf_xdp_attach(if_nametoindex(name), bpf_program__fd(bpf->progs.meter_frame),
				 XDP_FLAGS_DRV_MODE, NULL);

	return err ? error_system(err, "cannot attach to %s", name) : 0;
}

/* The frames have made-up MAC addresses. */
static int watch_interface(struct meter *meter, int rank, const char *name,
			   const struct stamp_bpf *bpf)
{
	struct packet_mreq request = { .mr_ifindex = if_nametoindex(name),
				       .mr_type = PACKET_MR_PROMISC };

	if (setsockopt(meter->promiscuous, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request,
		       sizeof(request)))
		return error_system(error_from_errno(), "cannot make %s promiscuous", name);
	return filter_attach(&meter->filters[rank], name, BPF_TC_INGRESS, bpf->progs.meter_packet);
}

int meter_start(struct meter *meter, const struct bench *bench, const struct stamp_bpf *bpf)
{
	int err = 0;

	*meter = (struct meter){ .promiscuous = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0) };
	for (int rank = 0; rank <= (int)bench->options.threads && !err; rank++)
		err = bench->sw ? watch_own_veth(bench->interfaces[rank], bpf)
				: watch_interface(meter, rank, bench->interfaces[rank], bpf);
	return err;
}

void meter_stop(struct meter *meter)
{
	for (int rank = BENCH_MAX_THREADS; rank >= 0; rank--)
		filter_remove(&meter->filters[rank]);
	close_all(&meter->promiscuous, 1);
}

static int shorter_first(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

struct arrivals meter_read(const struct bench *bench, const struct stamp_bpf *bpf)
{
	uint32_t samples = bench->options.threads * SAMPLES_PER_THREAD, count = 0;
	double *latencies = bench_need(calloc(samples, sizeof(*latencies)));
	struct arrivals arrivals = {};
	struct traffic traffic = {};

	do {
		arrivals.frames = traffic.frames;
		usleep(SETTLE_MICROSECONDS);
		sum_over_cpus(bpf->maps.arrived, 0, &traffic);
	} while (traffic.frames != arrivals.frames);
	arrivals.bytes = traffic.bytes;
	for (uint32_t i = 0; i < samples; i++) {
		struct sample sample;

		if (!map_lookup(bpf->maps.samples, i, &sample) && sample.sent && sample.arrived)
			latencies[count++] = (sample.arrived - sample.sent) * 1e-3;
	}
	if (count) {
		qsort(latencies, count, sizeof(*latencies), shorter_first);
		arrivals.median_latency = latencies[count / 2];
		arrivals.p99_latency = latencies[count * 99 / 100];
		arrivals.max_latency = latencies[count - 1];
	}
	free(latencies);
	return arrivals;
}
