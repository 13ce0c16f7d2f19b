// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The processes that send on the frames which the injector holds back. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sched.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "lab.h"
#include "process.h"

#define NS_A_SECOND 1000000000ULL

struct delay_line {
	int socket;
	uint64_t delay_ns;
};

/* All frames wait equally long, so the ring is in the order in which they fall due. */
static int send_when_due(void *context, void *data, size_t size)
{
	const struct delay_line *line = context;
	const struct delayed_frame *frame = data;
	uint64_t due = frame->arrival_ns + line->delay_ns;
	struct sockaddr_ll out = { .sll_family = AF_PACKET, .sll_ifindex = frame->out_ifindex };

	out.sll_protocol = ((const struct ethhdr *)frame->bytes)->h_proto;
	if (lab_now_ns() < due)
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
				&(struct timespec){ due / NS_A_SECOND, due % NS_A_SECOND }, NULL);
	/* A full queue or a dead link loses this frame as it would any other. */
	sendto(line->socket, frame->bytes, MIN(frame->length, size - sizeof(*frame)), 0,
	       (struct sockaddr *)&out, sizeof(out));
	return 0;
}

/* A frame is received on the CPU that sends it into a veth, so this is the queue's interrupt. */
static void act_as_interrupt(int queue)
{
	cpu_set_t cpus;
	int skipped;

	if (sched_getaffinity(0, sizeof(cpus), &cpus))
		lab_die("cannot list the CPUs: %m");
	skipped = queue % CPU_COUNT(&cpus);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && skipped--)
			CPU_CLR(cpu, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		lab_die("cannot give queue %d a CPU: %m", queue);
	/* Where this is refused, as in some containers, a busy rank makes the delays longer. */
	sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ .sched_priority = 1 });
}

int delay_line_start(uint64_t delay_ns, int queue)
{
	struct delay_line line = { socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), delay_ns };
	int map = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "delayed", 0, 0, DELAY_RING_BYTES, NULL);
	struct ring_buffer *ring = ring_buffer__new(map, send_when_due, &line, NULL);
	const int room = 1 << 29; /* one link's long queue must not hold up the rest */

	if (line.socket < 0 || !ring ||
	    setsockopt(line.socket, SOL_SOCKET, SO_SNDBUFFORCE, &room, sizeof(room)))
		lab_die("cannot start a delay line: %m");
	if (!process_fork()) {
		if (queue >= 0)
			act_as_interrupt(queue);
		while (ring_buffer__poll(ring, -1) >= 0 || errno == EINTR)
			;
		lab_die("a delay line failed: %m");
	}
	ring_buffer__free(ring);
	close(line.socket);
	return map;
}
