// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Plays tapes through the kernel's pktgen, with a tc program that stamps them on its packets. */
#include <bpf/bpf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/files/io.h"
#include "pktgen.h"
#include "stamp.h"
#include "stamp.skel.h"

#define PKTGEN_DIR "/proc/net/pktgen/"
#define DEVICE_SIZE (IF_NAMESIZE + 8)

/* What one thread has set up. It is on the user's interface, so it is undone on every path. */
struct sender {
	char device[DEVICE_SIZE];
	char thread[DEVICE_SIZE];
	struct filter filter;
	bool added;
};

void pktgen_check(void)
{
	glob_t devices;

	if (access(PKTGEN_DIR "pgctrl", W_OK))
		err(EXIT_FAILURE, "needs root and 'modprobe pktgen': " PKTGEN_DIR "pgctrl");
	/* Starting pktgen starts every device that it has been given. */
	if (glob(PKTGEN_DIR "*", 0, NULL, &devices))
		return;
	for (size_t i = 0; i < devices.gl_pathc; i++) {
		const char *name = devices.gl_pathv[i] + strlen(PKTGEN_DIR);

		if (strcmp(name, "pgctrl") && strncmp(name, "kpktgend_", strlen("kpktgend_")))
			errx(EXIT_FAILURE,
			     "pktgen is set up for %s already; 'echo reset >" PKTGEN_DIR
			     "pgctrl' clears it",
			     name);
	}
	globfree(&devices);
}

static int open_file(const char *name, int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PKTGEN_DIR "%.*s", DEVICE_SIZE, name);
	return open(path, flags | O_CLOEXEC);
}

static __attribute__((format(printf, 2, 3))) int command(const char *file, const char *format, ...)
{
	int fd = open_file(file, O_WRONLY), status = 0;
	char line[DEVICE_SIZE + 32];
	va_list values;

	va_start(values, format);
	vsnprintf(line, sizeof(line), format, values);
	va_end(values);
	if (fd < 0 || dprintf(fd, "%s\n", line) < 0)
		status = error_set(error_from_errno(), "pktgen's %s refused '%s': %m", file, line);
	if (fd >= 0)
		close(fd);
	return status;
}

static struct stamp_bpf *load_stamps(const struct bench *bench, const struct tape *tapes,
				     int threads, uint64_t count)
{
	struct stamp_bpf *bpf = stamp_bpf__open();
	uint32_t ifindex[BENCH_MAX_THREADS + 1];

	if (!bpf)
		err(EXIT_FAILURE, "cannot open the stamping program");
	bpf->rodata->tape_length = tapes->count;
	bpf->rodata->nonce = bench->nonce;
	bpf->rodata->sample_interval = howmany(count, SAMPLES_PER_THREAD);
	if (bpf_map__set_max_entries(bpf->maps.stamps, threads * tapes->count) ||
	    bpf_map__set_max_entries(bpf->maps.samples, threads * SAMPLES_PER_THREAD) ||
	    stamp_bpf__load(bpf))
		err(EXIT_FAILURE, "cannot load the stamping program");
	for (int rank = 0; rank <= threads; rank++)
		ifindex[rank] = if_nametoindex(bench->interfaces[rank]);
	for (uint32_t i = 0; i < threads * tapes->count; i++) {
		const struct packet *frame = &tapes[i / tapes->count].frames[i % tapes->count];
		struct stamp stamp = { .bytes = frame->bytes,
				       .ifindex = ifindex[packet_header(frame)->source],
				       .rekeyed = tapes->rekeyed && packet_is_request(frame) };

		memcpy(stamp.data, frame->data, frame->bytes);
		if (bpf_map_update_elem(bpf_map__fd(bpf->maps.stamps), &i, &stamp, BPF_ANY))
			err(EXIT_FAILURE, "cannot store the frames");
	}
	return bpf;
}

static int configure(struct sender *sender, const struct bench *bench, int thread, uint64_t count,
		     uint64_t rate)
{
	const char *device = sender->device;
	int err;

	snprintf(sender->thread, DEVICE_SIZE, "kpktgend_%d", bench_cpu(thread));
	snprintf(sender->device, DEVICE_SIZE, "%s@%d", bench->interfaces[thread + 1], thread);
	err = command(sender->thread, "add_device %s", device);
	if (err)
		return err;
	sender->added = true;
	err = command(device, "xmit_mode queue_xmit");
	err = err ?: command(device, "pkt_size %lu", ETH_HLEN + bench->options.frame_bytes);
	err = err ?: command(device, "udp_src_min %d", thread);
	err = err ?: command(device, "udp_src_max %d", thread);
	err = err ?: command(device, "flag NO_TIMESTAMP");
	err = err ?: command(device, "count %lu", count);
	return err || !rate ? err : command(device, "ratep %lu", rate);
}

static void undo(struct sender *sender)
{
	if (sender->added)
		command(sender->thread, "rem_device_all");
	filter_remove(&sender->filter);
}

/* The run lasts as long as its slowest thread. */
static int read_result(const struct sender *sender, uint64_t count, double *seconds)
{
	int fd = open_file(sender->device, O_RDONLY);
	const char *sent, *result;
	char text[4096] = "";

	if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
		text[0] = '\0';
	if (fd >= 0)
		close(fd);
	sent = strstr(text, "pkts-sofar: ");
	result = strstr(text, "Result: OK: ");
	if (!sent || !result || strtoull(strchr(sent, ' '), NULL, 10) != count)
		return error_set(-EIO, "pktgen stopped early on %s; is the link up?",
				 sender->device);
	*seconds = MAX(*seconds, strtod(strrchr(strtok((char *)result, "("), ' '), NULL) * 1e-6);
	return 0;
}

static volatile sig_atomic_t caught;

static void note_signal(int number)
{
	caught = number;
}

/* A signal ends pktgen's run, and must leave time to undo the rest. */
static void on_signals(void (*handler)(int number))
{
	struct sigaction action = { .sa_handler = handler };

	sigaction(SIGHUP, &action, NULL);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

struct playback pktgen_play(const struct bench *bench, const struct tape *tapes, struct load load,
			    struct arrivals *arrivals)
{
	/* pktgen numbers its packets in 32 bits. */
	struct playback playback = { .laps = MIN(howmany(load.frames, tapes->count),
						 UINT32_MAX / tapes->count) };
	uint64_t count = playback.laps * tapes->count;
	int threads = bench->options.threads;
	struct stamp_bpf *bpf = load_stamps(bench, tapes, threads, count);
	struct sender senders[BENCH_MAX_THREADS] = {};
	struct meter meter;
	const char *cause;
	bool failed;

	on_signals(note_signal);
	failed = meter_start(&meter, bench, bpf);
	for (int i = 0; i < threads && !failed; i++)
		failed = filter_attach(&senders[i].filter, bench->interfaces[i + 1], BPF_TC_EGRESS,
				       bpf->progs.stamp_packet) ||
			 configure(&senders[i], bench, i, count, load.rate);
	failed = failed || caught || command("pgctrl", "start");
	for (int i = 0; i < threads && !failed; i++)
		failed = read_result(&senders[i], count, &playback.seconds);
	cause = strdupa(xg_error()); /* undoing may fail too */
	while (threads)
		undo(&senders[--threads]);
	/* This waits for the frames that are still on their way. */
	if (!failed && !caught)
		*arrivals = meter_read(bench, bpf);
	meter_stop(&meter);
	stamp_bpf__destroy(bpf);
	on_signals(SIG_DFL);
	if (caught)
		raise(caught);
	if (failed)
		errx(EXIT_FAILURE, "%s", cause);
	return playback;
}
