// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/hash.h"
#include "report.h"

#define NO_DESCRIPTION "no description"

/* A report is a struct xg_report, then its texts, each with a zero byte, and then its data. */
enum text {
	TEXT_ERROR,
	TEXT_CALL,
	TEXT_DETAIL,
	TEXT_EXPECTED,
	TEXTS,
};

struct report {
	struct xg_report head;
	const char *texts[TEXTS];
	const void *data;
	size_t bytes;
};

void tally_start(struct tally *tally, struct meeting *meeting, int rank)
{
	*tally = (struct tally){ meeting, meeting->error ? FOUND_ERROR : FOUND_AGREEMENT, rank };
}

static const char *expected_of(const struct agenda *agenda)
{
	return agenda->expected ?: NO_DESCRIPTION;
}

uint64_t agenda_hash(const struct agenda *agenda)
{
	return hash_text(hash_text(hash_text(0, agenda->call), agenda->detail), agenda->expected);
}

void *tally_write(const struct tally *tally, bool for_parent, size_t *bytes)
{
	const struct meeting *meeting = tally->meeting;
	const char *texts[TEXTS] = { tally->finding ? meeting->text : "",
				     for_parent ? meeting->agenda->call : "",
				     for_parent ? meeting->agenda->detail : "",
				     for_parent ? expected_of(meeting->agenda) : "" };
	size_t data_bytes = tally->finding ? 0 : meeting->bytes, text_bytes = 0;
	struct xg_report *head;
	char *at;

	for (int i = 0; i < TEXTS; i++)
		text_bytes += strlen(texts[i]) + 1;
	/* This keeps the data aligned for any type. */
	text_bytes = (text_bytes + 7) / 8 * 8;
	*bytes = sizeof(*head) + text_bytes + data_bytes;
	head = calloc(1, *bytes);
	if (!head)
		return NULL;
	*head = (struct xg_report){ .error = -meeting->error,
				    .rank = tally->rank,
				    .text_bytes = text_bytes,
				    .finding = tally->finding,
				    .leaving = meeting->agenda->leaving };
	at = (char *)(head + 1);
	for (int i = 0; i < TEXTS; i++)
		at = stpcpy(at, texts[i]) + 1;
	if (data_bytes)
		memcpy((char *)(head + 1) + text_bytes, meeting->data, data_bytes);
	return head;
}

static bool parse(struct report *report, const char *data, size_t bytes)
{
	const char *at = data + sizeof(report->head), *end;

	if (bytes < sizeof(report->head))
		return false;
	memcpy(&report->head, data, sizeof(report->head));
	if (report->head.text_bytes > bytes - sizeof(report->head) || report->head.text_bytes % 8 ||
	    report->head.finding > FOUND_OTHER_CALL || !report->head.finding != !report->head.error)
		return false;
	end = at + report->head.text_bytes;
	for (int i = 0; i < TEXTS; i++) {
		report->texts[i] = at;
		at = memchr(at, 0, end - at);
		if (!at++)
			return false;
	}
	report->data = end;
	report->bytes = data + bytes - end;
	return true;
}

static bool read_report(struct report *report, struct channel *channel,
			const struct receive *message)
{
	if (!parse(report, message->data, message->bytes))
		channel_fail(channel, -EPROTO, "rank %d sent a malformed report", message->peer);
	return !channel->failure;
}

__attribute__((format(printf, 5, 6))) static void note(struct tally *tally, enum finding finding,
						       int rank, int error, const char *format, ...)
{
	va_list args;

	if (finding < tally->finding || (finding == tally->finding && rank > tally->rank))
		return;
	tally->finding = finding;
	tally->rank = rank;
	tally->meeting->error = error;
	va_start(args, format);
	vsnprintf(tally->meeting->text, sizeof(tally->meeting->text), format, args);
	va_end(args);
}

void tally_add_child(struct tally *tally, struct channel *channel, const struct receive *message)
{
	const struct agenda *own = tally->meeting->agenda;
	int rank = channel->config->rank, child = message->peer;
	struct meeting *meeting = tally->meeting;
	struct report report = {};
	bool described;

	if (!read_report(&report, channel, message))
		return;
	if (report.head.finding)
		note(tally, report.head.finding, report.head.rank, -report.head.error, "%s",
		     report.texts[TEXT_ERROR]);
	/* Descriptions are in the caller's own terms, so two of them say more than the calls'
	 * names. */
	described = own->expected && strcmp(report.texts[TEXT_EXPECTED], NO_DESCRIPTION) != 0 &&
		    strcmp(report.texts[TEXT_EXPECTED], own->expected) != 0;
	if (!described && strcmp(report.texts[TEXT_CALL], own->call) != 0)
		note(tally, FOUND_OTHER_CALL, child, -EINVAL,
		     "rank %d is in %s while rank %d is in %s", child, report.texts[TEXT_CALL],
		     rank, own->call);
	else if (strcmp(report.texts[TEXT_EXPECTED], expected_of(own)) != 0)
		note(tally, FOUND_OTHER_DETAIL, child, -EINVAL,
		     "ranks disagree: rank %d has %s; rank %d has %s", rank, expected_of(own),
		     child, report.texts[TEXT_EXPECTED]);
	else if (strcmp(report.texts[TEXT_DETAIL], own->detail) != 0)
		note(tally, FOUND_OTHER_DETAIL, child, -EINVAL,
		     "ranks disagree on %s: %s on rank %d, but %s on rank %d", own->subject,
		     own->detail, rank, report.texts[TEXT_DETAIL], child);
	/* A rank that is leaving won't make the call again, so the job can't carry on. */
	if (report.head.leaving != own->leaving)
		channel_fail(channel, -EPROTO, "rank %d is in %s while rank %d is in %s", child,
			     report.texts[TEXT_CALL], rank, own->call);
	else if (!tally->finding && report.bytes != meeting->bytes)
		channel_fail(channel, -EPROTO, "rank %d sent a report of the wrong length", child);
	else if (!tally->finding && report.bytes)
		meeting->combine(meeting->data, report.data, report.bytes);
}

void tally_take_verdict(struct tally *tally, struct channel *channel, const struct receive *message)
{
	struct meeting *meeting = tally->meeting;
	struct report report = {};

	if (!read_report(&report, channel, message))
		return;
	tally->finding = report.head.finding;
	tally->rank = report.head.rank;
	meeting->error = -report.head.error;
	snprintf(meeting->text, sizeof(meeting->text), "%s", report.texts[TEXT_ERROR]);
	if (!tally->finding && report.bytes != meeting->bytes)
		channel_fail(channel, -EPROTO, "rank %d sent a verdict of the wrong length",
			     message->peer);
	else if (!tally->finding && report.bytes)
		memcpy(meeting->data, report.data, report.bytes);
}
