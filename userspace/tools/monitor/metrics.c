// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xgather metrics. It is a process of its own, so that the privileged daemon has no open port. */
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <inttypes.h>
#include <netdb.h>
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
	struct addrinfo *found;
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
	struct evconnlistener *listener =
		evconnlistener_new_bind(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_REUSEABLE,
					-1, exporter->found->ai_addr, exporter->found->ai_addrlen);

	signal(SIGPIPE, SIG_IGN);
	evhttp_set_allowed_methods(http, EVHTTP_REQ_GET);
	evhttp_set_timeout(http, IDLE_SECONDS);
	evhttp_set_max_headers_size(http, MAX_HEADER_BYTES);
	evhttp_set_max_body_size(http, 0);
	if (listener && evhttp_bind_listener(http, listener) &&
	    !evhttp_set_cb(http, "/metrics", answer, exporter))
		event_base_dispatch(base);
	return error_set(error_from_errno(), "cannot listen on port %" PRIu64 " of %s: %m",
			 exporter->port, exporter->address);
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

/* libevent's own search skips a family in which only the loopback device has an address. */
static int find_address(struct exporter *exporter)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM };
	char port[sizeof("65535")];

	if (!exporter->port)
		return exporter->address ? error_set(-EINVAL, "--address needs --port") : 0;
	exporter->address = exporter->address ?: "127.0.0.1";
	snprintf(port, sizeof(port), "%u", (uint16_t)exporter->port);
	if (getaddrinfo(exporter->address, port, &hints, &exporter->found))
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

	if (!flags_parse(flags, usage, argc, argv) && !find_address(&exporter))
		status = !!(exporter.port ? serve(&exporter)
					  : exposition_write(exporter.run_dir, stdout));
	if (status)
		fprintf(stderr, "xgather: %s\n", xg_error());
	if (exporter.found)
		freeaddrinfo(exporter.found);
	return status;
}
