/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the frame tests share. A check that returns false has printed what it saw instead. */
#ifndef XG_CHECK_H
#define XG_CHECK_H

#include "rig.h"
#include "traffic.h"

/* A switch whose port N leads to host hN. Job 0 is h0 to h3; job 1 is h4, h5 and h0. */
#define STAR(settings)                                                                         \
	"[switch top]\n" settings "\n"                                                         \
	"port = p0 h0\nport = p1 h1\nport = p2 h2\nport = p3 h3\nport = p4 h4\nport = p5 h5\n" \
	"[host h0]\naddress = 10.0.0.1\n[host h1]\naddress = 10.0.0.2\n"                       \
	"[host h2]\naddress = 10.0.0.3\n[host h3]\naddress = 10.0.0.4\n"                       \
	"[host h4]\naddress = 10.0.0.5\n[host h5]\naddress = 10.0.0.6\n"                       \
	"[job large]\nkey = 7\nshare = 256\nchannels = 2\nhosts = h0 h1 h2 h3\n"               \
	"[job small]\nkey = 8\nudp_port = 4800\nchannels = 1\nhosts = h4 h5 h0\n"

#define STAR_CHANNELS 2 /* of job 0 */

/* This many lines give job 1 a single set. */
#define STAR_CACHE "cache_lines = 1028"

/* The rig, its first switch, and a run of job 0 with full-width rows. */
extern struct rig *rig;
extern struct xdp_switch *sw;
extern struct run run;

/* Loads a fabric, once for all of a program's cases. Each begins with rig_reset(). */
void load_fabric(const char *text);

#define FRAME_TEST_MAIN(fabric_text)                 \
	int main(int argc, char **argv)              \
	{                                            \
		load_fabric(fabric_text);            \
		return test_harness_run(argc, argv); \
	}

#define FRAME_FIXTURE(name)     \
	FIXTURE(name){};        \
	FIXTURE_SETUP(name)     \
	{                       \
		rig_reset(rig); \
	}                       \
	FIXTURE_TEARDOWN(name)  \
	{                       \
	}

/* The rest concern sw and run, which a case may change. */

#define EXPECT_COUNT(counter, value) EXPECT_EQ(value, rig_count(sw, run.job, XG_COUNT_##counter))

#define ROUTE(...) ((struct route){ __VA_ARGS__ })
#define REQUEST(route, ...) make_request(&run, route, ITEMS(__VA_ARGS__))
#define RESPONSE(route, ...) make_response(&run, route, RECORDS(__VA_ARGS__))
#define SUM(slot, ...) sum_record(&run, slot, ROWS(__VA_ARGS__))
#define LONE(slot, row, fill) lone_record(&run, slot, row, fill)

struct packet on_port(int port, struct packet packet);
struct xg_vector of_generation(int generation, struct xg_vector record);

bool same_bytes(const struct packet *expected, const struct packet *seen);

/* The frame makes exactly one leave, on that port and with those bytes. */
bool yields(struct packet in, int port, struct packet expected);
bool forwarded(struct packet in, int port);

/* The frame makes none leave, and isn't counted as dropped. */
bool absorbed(struct packet in);

/* Runs a request, and the owner's answer to what is left of it. Returns how many items that was. */
int ask_owner(struct packet request);

/* A hash of all that sw keeps, but for its counters. */
uint64_t state_digest(void);

/* The frames that sw has dropped, in all jobs and for all reasons. */
uint64_t total_drops(void);

struct xg_requester *requester_state(int rank);

#endif
