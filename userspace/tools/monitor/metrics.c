// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather metrics. It is a process of its own, so that the privileged daemon has no open port. */
#include <arpa/inet.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "common/admin/flags.h"
#include "exposition.h"
#include "tools/commands.h"

#define IDLE_SECONDS 30
#define MAX_HEADER_BYTES 16384

struct exporter {
	const char *run_dir;
	const char *address;
	uint64_t port;
};

static void answer(struct evhttp_request *request, void *context)
{
	struct exporter *exporter = context;
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	int err = out ? exposition_write(exporter->run_dir, out) : error_no_memory();

	if (out)
		fclose(out);
	if (err) {
		fprintf(stderr, "xgather: %s\n", xg_error());
		evhttp_send_error(request, HTTP_INTERNAL, NULL);
	} else {
		evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
				  "text/plain; version=0.0.4");
		evbuffer_add(evhttp_request_get_output_buffer(request), text, size);
		evhttp_send_reply(request, HTTP_OK, "OK", NULL);
	}
	free(text);
}

/* Returns only if it fails. */
static int listen_and_answer(struct exporter *exporter, struct event_base *base,
			     struct evhttp *http)
{
	const char *address = exporter->address ?: "127.0.0.1";

	signal(SIGPIPE, SIG_IGN);
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
	evhttp_set_timeout(http, IDLE_SECONDS);
	evhttp_set_max_headers_size(http, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(http, 0);
	if (!evhttp_set_cb(http, "/metrics", answer, exporter) &&
	    !evhttp_bind_socket(http, address, exporter->port))
		event_base_dispatch(base);
	return error_set(error_from_errno(), "cannot listen on port %" PRIu64 " of %s: %m",
			 exporter->port, address);
}

static int serve(struct exporter *exporter)
{
	struct event_base *base = event_base_new();
	struct evhttp *http = base ? evhttp_new(base) : NULL;
	int err = error_set(-ENOMEM, "cannot start the server: %m");

	if (http) {
		err = listen_and_answer(exporter, base, http);
		evhttp_free(http);
	}
	if (base)
		event_base_free(base);
	return err;
}

static int check(struct exporter *exporter)
{
	struct in6_addr parsed;

	if (!exporter->address)
		return 0;
	if (!exporter->port)
		return error_set(-EINVAL, "--address needs --port");
	if (inet_pton(AF_INET, exporter->address, &parsed) != 1 &&
	    inet_pton(AF_INET6, exporter->address, &parsed) != 1)
		return error_set(-EINVAL, "--address takes an IP address, not '%s'",
				 exporter->address);
	return 0;
}

int cmd_metrics(int argc, char **argv)
{
	static const char usage[] =
		"Usage: xgather metrics [OPTION...]\n"
		"Print the counters of this machine's switches for Prometheus, or serve them.\n";
	struct exporter exporter = {};
	const struct flag flags[] = {
		{ "port", "PORT", "serve /metrics over HTTP until killed", .number = &exporter.port,
		  1, UINT16_MAX },
		{ "address", "IP", "to listen on (default 127.0.0.1)", .text = &exporter.address },
		RUN_DIR_FLAG(&exporter.run_dir),
		{},
	};
	int status = EXIT_USAGE;

	if (!flags_parse(flags, usage, argc, argv) && !check(&exporter))
		status = !!(exporter.port ? serve(&exporter)
					  : exposition_write(exporter.run_dir, stdout));
	if (status)
		fprintf(stderr, "xgather: %s\n", xg_error());
	return status;
}
