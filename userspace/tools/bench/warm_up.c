// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Requests and their responses come in by different ports, so only waiting keeps them in order. A
 * few frames are sent at a time, and the switch must have counted them before the next.
 */
#include <err.h>
#include <linux/if_packet.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "common/json/fields.h"
#include "pktgen.h"

#define BURST 32 /* frames; any receive ring holds so many */
#define POLL_MICROSECONDS 200
#define PATIENCE_SECONDS 5

struct progress {
	uint64_t frames;
	uint64_t fills;
};

static struct progress read_progress(const struct bench *bench)
{
	struct json_object *stats = results_ask(bench, "stats");
	struct json_object *total = json_object_object_get(stats, "total");
	struct progress progress = { get_number(total, "requests") + get_number(total, "responses"),
				     get_number(total, "cache_fills") };

	json_object_put(stats);
	return progress;
}

static void send_frame(const struct bench *bench, int fd, const struct packet *frame)
{
	const char *name = bench->interfaces[packet_header(frame)->source];
	struct sockaddr_ll to = { .sll_family = AF_PACKET, .sll_ifindex = if_nametoindex(name) };

	if (sendto(fd, frame->data, frame->bytes, 0, (const struct sockaddr *)&to, sizeof(to)) < 0)
		err(EXIT_FAILURE, "hit: cannot send on %s", name);
}

/* A switch counts a frame before it has finished with it, so the last fills may come later. */
static void await(const struct bench *bench, struct progress start, struct progress due)
{
	time_t deadline = time(NULL) + PATIENCE_SECONDS;
	struct progress now;

	do {
		now = read_progress(bench);
		if (now.frames - start.frames >= due.frames && now.fills - start.fills >= due.fills)
			return;
		usleep(POLL_MICROSECONDS);
	} while (time(NULL) <= deadline);
	if (now.frames - start.frames < due.frames)
		errx(EXIT_FAILURE,
		     "hit: the switch took %lu of the first %lu frames that fill its cache; see 'xgather show stats'",
		     now.frames - start.frames, due.frames);
	errx(EXIT_FAILURE,
	     "hit: the switch cached %lu of %lu rows; lower --rows, or give it more lines",
	     now.fills - start.fills, due.fills);
}

void warm_up(const struct bench *bench)
{
	struct tape tape = tape_make(bench, SCENARIO_FILL, 0);
	int fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	struct progress start = read_progress(bench);

	if (fd < 0)
		err(EXIT_FAILURE, "hit: cannot open a packet socket");
	for (uint32_t i = 0; i < tape.count; i++) {
		const struct packet *frame = &tape.frames[i];

		if (i % BURST == 0 || packet_is_request(frame) != packet_is_request(frame - 1))
			await(bench, start, (struct progress){ .frames = i });
		send_frame(bench, fd, frame);
	}
	await(bench, start, (struct progress){ tape.count, bench->options.rows });
	close(fd);
	free(tape.frames);
}
