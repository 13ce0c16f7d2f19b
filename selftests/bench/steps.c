// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Times a contender's steps through some workloads. Each rank prints a line of JSON for each. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/command/ticker.h"
#include "contender.h"

struct reading {
	char json[256];
	double stolen_seconds;
};

/* The time for which a hypervisor has kept the CPUs from running. */
static double read_stolen_seconds(void)
{
	FILE *file = rank ? NULL : fopen("/proc/stat", "re");
	double ticks = 0;

	if (file && fscanf(file, "cpu %*s %*s %*s %*s %*s %*s %*s %lf", &ticks) != 1)
		errx(EXIT_FAILURE, "/proc/stat has no time stolen");
	if (file)
		fclose(file);
	return ticks / (double)sysconf(_SC_CLK_TCK);
}

/* The CPU time so far, which the lab counts only if it is to write a report. */
static struct reading read_cpu_time(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct reading reading = {};
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/cpu",
		 getenv("XGATHER_RUN_DIR") ?: "");
	if (rank || fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    read(fd, reading.json, sizeof(reading.json) - 1) <= 0)
		strcpy(reading.json, "null");
	reading.stolen_seconds = read_stolen_seconds();
	close(fd);
	reading.json[strcspn(reading.json, "\n")] = '\0';
	return reading;
}

struct run {
	const struct inputs *inputs;
	size_t floats; /* in a batch's sums */
	float *sums;
	float *gradient;
	size_t step;
};

static void take_steps(struct run *run, size_t count, bool training)
{
	struct bags bags[MAX_TABLES];

	for (; count; count--, run->step++) {
		for (size_t table = 0; table < run->inputs->table_count; table++)
			bags[table] = inputs_bags(run->inputs, run->step, rank, table);
		forward(bags, run->sums + run->step * run->floats);
		if (training)
			backward(run->gradient);
	}
}

static void write_sums(const struct run *run, const char *path)
{
	size_t sample_bytes = run->inputs->table_count * run->inputs->dim * sizeof(float);
	int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

	for (size_t step = 0; step < run->step; step++) {
		struct bags bags = inputs_bags(run->inputs, step, rank, 0);

		if (fd < 0 || pwrite(fd, run->sums + step * run->floats, bags.count * sample_bytes,
				     bags.first_sample * sample_bytes) < 0)
			err(EXIT_FAILURE, "%s", path);
	}
	close(fd);
}

/* All hosts share a clock, so the first start and the last end bound the timed part. */
static void time_workload(int number, const struct inputs *inputs, const char *plan,
			  const char *out)
{
	struct run run = { .inputs = inputs,
			   .floats = inputs->batch * inputs->table_count * inputs->dim };
	size_t sums_bytes = inputs_steps(inputs) * run.floats * sizeof(float);
	struct reading before, after;
	double start, end;

	if (inputs->ranks != ranks || ranks > MAX_RANKS || inputs->table_count > MAX_TABLES)
		errx(EXIT_FAILURE, "the inputs are for other ranks, or have too many tables");
	run.sums = touch(reserve(sums_bytes, 1), sums_bytes);
	run.gradient = reserve(run.floats, sizeof(float));
	if (inputs->training)
		fill_gradient(inputs, rank, run.gradient);
	create_tables(inputs, plan);
	take_steps(&run, inputs->warm_steps, inputs->training);

	barrier();
	before = read_cpu_time();
	barrier();
	start = seconds_now();
	take_steps(&run, inputs->timed_steps, inputs->training);
	end = seconds_now();
	barrier();
	after = read_cpu_time();
	barrier();

	if (*out) {
		take_steps(&run, inputs->training, false);
		write_sums(&run, out);
	}
	printf("{\"run\": %d, \"start\": %.7f, \"end\": %.7f, \"cpu\": [%s, %s], \"stolen\": %.2f, \"retries\": %" PRIu64
	       "}\n",
	       number, start, end, before.json, after.json,
	       after.stolen_seconds - before.stolen_seconds, destroy_tables());
	fflush(stdout);
	release(run.sums);
	release(run.gradient);
}

int main(int argc, char **argv)
{
	if (argc < 4 || argc % 3 != 1)
		errx(2, "usage: {INPUTS PLAN SUMS}...; an empty SUMS is not written");
	join();
	for (int i = 1; i < argc; i += 3)
		time_workload(i / 3, inputs_open(argv[i]), argv[i + 1], argv[i + 2]);
	leave();
	return EXIT_SUCCESS;
}
