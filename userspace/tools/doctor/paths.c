// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Sends a trace from this host through the switches to the other hosts of its jobs. An idle host's
 * kernel quotes it, with the switches' marks, in an ICMP error. Another doctor sends it back.
 */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "common/command/ticker.h"
#include "common/endpoint.h"
#include "doctor.h"
#include "xg_wire.h"

/* It needs struct timespec. */
#include <linux/errqueue.h>

#define ROUNDS 4
#define ROUND_SECONDS 0.5

/* Its nonce is 0, so a running rank ignores it. */
struct trace_frame {
	struct xg_header header;
	struct xg_trace trace;
	struct xg_checksum checksum;
};

enum path {
	PATH_UNTRIED,
	PATH_SILENT,
	PATH_UNSWITCHED,
	PATH_GOOD,
};

struct survey {
	const struct fabric *fabric;
	const struct fabric_job *job;
	int rank;
	int socket;
	int awaited;
	enum path paths[XG_MAX_RANKS];
};

static const struct fabric_host *host_of(const struct survey *survey, int rank)
{
	return &survey->fabric->hosts[survey->job->hosts[rank]];
}

static union endpoint endpoint_of(const struct survey *survey, int rank)
{
	union endpoint endpoint = {};

	endpoint.any.sa_family = survey->fabric->ipv6 ? AF_INET6 : AF_INET;
	if (survey->fabric->ipv6)
		endpoint.v6.sin6_addr = host_of(survey, rank)->address6;
	else
		endpoint.v4.sin_addr = host_of(survey, rank)->address;
	endpoint_set_port(&endpoint, fabric_rank_port(survey->fabric, survey->job, rank, 0));
	return endpoint;
}

static void send_trace(const struct survey *survey, enum xg_opcode opcode, int rank,
		       struct xg_trace trace)
{
	struct trace_frame frame = {
		.header = { .bth = { .opcode = opcode,
				     .pkey = htons(survey->job->key),
				     .dest_qp = htonl(rank) },
			    .version = XG_WIRE_VERSION,
			    .source = survey->rank },
		.trace = trace,
	};
	union endpoint peer = endpoint_of(survey, rank);
	struct xg_fletcher sums = {};

	for (size_t i = 0; i < offsetof(struct trace_frame, checksum) / sizeof(uint32_t); i++)
		xg_fletcher_add(&sums, ((const uint32_t *)&frame)[i]);
	frame.checksum = xg_checksum_of(&sums);
	/* A send fails once for an ICMP error that has just come. */
	for (int attempt = 0; attempt < 2; attempt++)
		if (sendto(survey->socket, &frame, sizeof(frame), 0, &peer.any, sizeof(peer)) >= 0)
			return;
}

static bool is_behind_xgather(const struct survey *survey, int rank)
{
	return survey->fabric->switches[host_of(survey, rank)->switch_index].mode !=
	       FABRIC_MODE_PLAIN;
}

static void note_arrival(struct survey *survey, uint32_t rank, const struct xg_trace *trace)
{
	bool expected;

	if (rank >= XG_MAX_RANKS || survey->paths[rank] != PATH_SILENT)
		return;
	expected = is_behind_xgather(survey, survey->rank) || is_behind_xgather(survey, (int)rank);
	survey->paths[rank] = expected && !trace->switches ? PATH_UNSWITCHED : PATH_GOOD;
	survey->awaited--;
}

static void receive_errors(struct survey *survey)
{
	for (;;) {
		struct cmsghdr control[8];
		struct trace_frame frame;
		struct iovec data = { &frame, sizeof(frame) };
		struct msghdr message = { .msg_iov = &data,
					  .msg_iovlen = 1,
					  .msg_control = control,
					  .msg_controllen = sizeof(control) };
		ssize_t bytes = recvmsg(survey->socket, &message, MSG_ERRQUEUE);
		const struct sock_extended_err *error = (const void *)CMSG_DATA(control);

		if (bytes < 0)
			return;
		if (bytes == sizeof(frame) && error->ee_errno == ECONNREFUSED)
			note_arrival(survey, ntohl(frame.header.bth.dest_qp), &frame.trace);
	}
}

static void receive_frame(struct survey *survey)
{
	struct trace_frame frame;

	if (recv(survey->socket, &frame, sizeof(frame), MSG_DONTWAIT) != sizeof(frame) ||
	    frame.header.nonce || frame.header.source >= survey->job->rank_count)
		return;
	if (frame.header.bth.opcode == XG_OP_TRACE)
		send_trace(survey, XG_OP_TRACED, frame.header.source, frame.trace);
	else if (frame.header.bth.opcode == XG_OP_TRACED)
		note_arrival(survey, frame.header.source, &frame.trace);
}

static void receive_for(struct survey *survey, double seconds)
{
	double now = seconds_now(), end = now + seconds;
	struct pollfd ready = { .fd = survey->socket, .events = POLLIN };

	do {
		poll(&ready, 1, (int)((end - now) * 1000));
		receive_errors(survey);
		receive_frame(survey);
		now = seconds_now();
	} while (survey->awaited && now < end);
}

static void trace_paths(struct survey *survey)
{
	const int on = 1;

	if (survey->fabric->ipv6)
		setsockopt(survey->socket, SOL_IPV6, IPV6_RECVERR, &on, sizeof(on));
	else
		setsockopt(survey->socket, SOL_IP, IP_RECVERR, &on, sizeof(on));
	for (int rank = 0; rank < survey->job->rank_count; rank++) {
		if (rank == survey->rank || survey->job->local_ranks[rank])
			continue;
		survey->paths[rank] = PATH_SILENT;
		survey->awaited++;
	}
	for (int round = 0; round < ROUNDS && survey->awaited; round++) {
		for (int rank = 0; rank < survey->job->rank_count; rank++) {
			if (survey->paths[rank] != PATH_SILENT)
				continue;
			send_trace(survey, XG_OP_TRACE, rank, (struct xg_trace){});
			/* The answers of a large job would overflow the socket. */
			receive_for(survey, 0);
		}
		if (survey->awaited)
			receive_for(survey, ROUND_SECONDS);
	}
}

static void report_paths(struct findings *findings, const struct survey *survey, enum path path,
			 enum severity severity, const char *outcome)
{
	int count = 0, first = 0;

	for (int rank = survey->job->rank_count - 1; rank >= 0; rank--) {
		if (survey->paths[rank] == path) {
			first = rank;
			count++;
		}
	}
	if (count == 1)
		report(findings, severity, "path", "frames for %s %s", host_of(survey, first)->name,
		       outcome);
	else if (count)
		report(findings, severity, "path", "frames for %s and %d more %s",
		       host_of(survey, first)->name, count - 1, outcome);
}

static void check_rank(struct findings *findings, struct survey *survey)
{
	union endpoint own = endpoint_of(survey, survey->rank);

	survey->socket = endpoint_bind(&own, survey->rank);
	if (survey->socket < 0) {
		report(findings, FINE, "path", "not tried with frames, since %s", xg_error());
		return;
	}
	trace_paths(survey);
	close(survey->socket);
	report_paths(findings, survey, PATH_GOOD, FINE, "arrive through the switches");
	report_paths(
		findings, survey, PATH_UNSWITCHED, FAILURE,
		"arrive, but no xgather switch handles them; run xgather doctor on the switches");
	report_paths(
		findings, survey, PATH_SILENT, WARNING,
		"get no answer; they are lost, or such a host is off, runs the job, or sends no ICMP");
}

void check_paths(struct doctor *doctor)
{
	const struct fabric *fabric = doctor->fabric;

	for (const struct fabric_job *job = fabric->jobs; job < fabric->jobs + fabric->job_count;
	     job++) {
		struct survey survey = { .fabric = fabric, .job = job };

		doctor->findings.subject = job->name;
		for (; survey.rank < job->rank_count; survey.rank++) {
			union endpoint own = endpoint_of(&survey, survey.rank);

			if (endpoint_is_local(&own)) {
				check_rank(&doctor->findings, &survey);
				break;
			}
		}
	}
}
