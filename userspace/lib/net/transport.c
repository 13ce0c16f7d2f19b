// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/error.h"
#include "common/limits.h"
#include "transport.h"

#define SEND_MESSAGES 64
#define SEND_BYTES (128 * 1024)
#define RECEIVE_MESSAGES 32
#define RECEIVE_BYTES                                                                      \
	(256 * 1024)	     /* a batch of about this much is still in the cache when read \
			      */
#define DATAGRAM_BYTES 65536 /* the most that GRO joins */
#define GSO_BYTES 65000
/* A socket's buffer is charged about twice a frame's size, and this. */
#define BUFFER_OVERHEAD 1024

/* A full queue on our own link holds us back, but a dead link must not for long. */
#define SEND_TIMEOUT_US 50000

struct message {
	union endpoint peer;
	int rank;
	struct iovec data;
	_Alignas(struct cmsghdr) char control[2 * CMSG_SPACE(sizeof(int))];
	uint16_t segment_bytes;
};

struct transport {
	struct wire wire;
	int fd;
	const union endpoint *addresses;
	bool no_gso;
	int error;
	unsigned int queued;
	size_t queued_bytes;
	int batch; /* messages to receive at once */
	struct mmsghdr send_headers[SEND_MESSAGES];
	struct message sends[SEND_MESSAGES];
	struct mmsghdr receive_headers[RECEIVE_MESSAGES];
	struct message receives[RECEIVE_MESSAGES];
	_Alignas(8) char send_data[SEND_BYTES];
	/* Staggered, or the starts of all the buffers would compete for a few cache sets. */
	_Alignas(8) char receive_data[RECEIVE_MESSAGES][DATAGRAM_BYTES + 1536];
};

static struct msghdr header_for(struct message *message)
{
	return (struct msghdr){
		.msg_name = &message->peer,
		.msg_namelen = sizeof(message->peer),
		.msg_iov = &message->data,
		.msg_iovlen = 1,
		.msg_control = message->control,
		.msg_controllen = sizeof(message->control),
	};
}

/* Without privilege the size is capped, and congestion control makes up for it. */
static bool set_buffer(int fd, int privileged_option, int option)
{
	const int bytes = RECEIVE_BUFFER;

	return setsockopt(fd, SOL_SOCKET, privileged_option, &bytes, sizeof(bytes)) &&
	       setsockopt(fd, SOL_SOCKET, option, &bytes, sizeof(bytes));
}

static int configure(int fd, bool v6, bool may_fragment)
{
	const int on = 1, ecn_capable = IPTOS_ECN_ECT0;
	const int discovery = may_fragment ? IP_PMTUDISC_DONT : IP_PMTUDISC_DO;
	const struct timeval timeout = { .tv_usec = SEND_TIMEOUT_US };

	/* A rank that is blocked in sending asks for nothing, so that buffer is as large. */
	if (set_buffer(fd, SO_RCVBUFFORCE, SO_RCVBUF) || set_buffer(fd, SO_SNDBUFFORCE, SO_SNDBUF))
		return -errno;
	if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, v6 ? SOL_IPV6 : SOL_IP, v6 ? IPV6_MTU_DISCOVER : IP_MTU_DISCOVER,
		       &discovery, sizeof(discovery)) ||
	    setsockopt(fd, v6 ? SOL_IPV6 : SOL_IP, v6 ? IPV6_TCLASS : IP_TOS, &ecn_capable,
		       sizeof(ecn_capable)) ||
	    setsockopt(fd, v6 ? SOL_IPV6 : SOL_IP, v6 ? IPV6_RECVTCLASS : IP_RECVTOS, &on,
		       sizeof(on)) ||
	    setsockopt(fd, SOL_UDP, UDP_GRO, &on, sizeof(on)))
		return -errno;
	return 0;
}

static struct outgoing *reserve(struct wire *wire)
{
	struct transport *transport = (struct transport *)wire;

	if (transport->queued == SEND_MESSAGES ||
	    transport->queued_bytes + sizeof(struct outgoing) > SEND_BYTES)
		transport_flush(transport);
	return (struct outgoing *)(transport->send_data + transport->queued_bytes);
}

/* GSO cuts a message into frames of one size, of which the last may be shorter. */
static bool extends(const struct message *last, int rank, size_t bytes, uint32_t gso_frames)
{
	size_t length = last->data.iov_len;

	return last->rank == rank && bytes <= last->segment_bytes &&
	       length % last->segment_bytes == 0 && length / last->segment_bytes < gso_frames &&
	       length + bytes <= GSO_BYTES;
}

static void queue_frame(struct wire *wire, const struct outgoing *frame, size_t bytes,
			uint32_t gso_frames)
{
	struct transport *transport = (struct transport *)wire;
	int rank = (int)ntohl(frame->header.bth.dest_qp);
	void *place = reserve(wire);

	if (place != frame)
		memcpy(place, frame, bytes);
	transport->queued_bytes += bytes;
	if (transport->queued && !transport->no_gso &&
	    extends(&transport->sends[transport->queued - 1], rank, bytes,
		    min(gso_frames, XG_MAX_GSO_FRAMES))) {
		transport->sends[transport->queued - 1].data.iov_len += bytes;
		return;
	}
	transport->sends[transport->queued++] = (struct message){
		.peer = transport->addresses[rank],
		.rank = rank,
		.data = { place, bytes },
		.segment_bytes = bytes,
	};
}

static void flush(struct wire *wire)
{
	transport_flush((struct transport *)wire);
}

uint32_t transport_buffer_frames(const struct transport *transport, uint32_t mtu)
{
	int bytes = RECEIVE_BUFFER;
	socklen_t size = sizeof(bytes);

	if (transport->fd >= 0)
		getsockopt(transport->fd, SOL_SOCKET, SO_RCVBUF, &bytes, &size);
	return max(bytes / (2 * min(mtu, XG_MAX_FRAME) + BUFFER_OVERHEAD), 1);
}

int transport_open(int fd, const union endpoint *addresses, bool may_fragment,
		   struct transport **transport)
{
	int err = fd < 0 ? 0 : configure(fd, endpoint_is_v6(addresses), may_fragment);
	struct transport *opened = err ? NULL : calloc(1, sizeof(*opened));

	if (!opened && fd >= 0)
		close(fd);
	if (!opened)
		return error_system(err ?: -ENOMEM, "cannot set up a UDP socket");
	opened->wire = (struct wire){ reserve, queue_frame, flush };
	opened->fd = fd;
	opened->batch = RECEIVE_MESSAGES;
	opened->addresses = addresses;
	/* Page faults are taken now, and not in the middle of a lookup. */
	explicit_bzero(opened->send_data, SEND_BYTES);
	for (int i = 0; i < RECEIVE_MESSAGES; i++) {
		explicit_bzero(opened->receive_data[i], DATAGRAM_BYTES / 4);
		opened->receives[i].data =
			(struct iovec){ opened->receive_data[i], DATAGRAM_BYTES };
		opened->receive_headers[i].msg_hdr = header_for(&opened->receives[i]);
	}
	*transport = opened;
	return 0;
}

void transport_close(struct transport *transport)
{
	if (transport->fd >= 0)
		close(transport->fd);
	free(transport);
}

int transport_fd(const struct transport *transport)
{
	return transport->fd;
}

struct wire *transport_wire(struct transport *transport)
{
	return &transport->wire;
}

static bool is_segmented(const struct message *message)
{
	return message->data.iov_len > message->segment_bytes;
}

static struct msghdr send_header_for(struct message *message)
{
	struct msghdr header = header_for(message);
	struct cmsghdr *option = CMSG_FIRSTHDR(&header);

	*option = (struct cmsghdr){ CMSG_LEN(sizeof(uint16_t)), SOL_UDP, UDP_SEGMENT };
	memcpy(CMSG_DATA(option), &message->segment_bytes, sizeof(uint16_t));
	header.msg_controllen = is_segmented(message) ? CMSG_SPACE(sizeof(uint16_t)) : 0;
	return header;
}

int transport_flush(struct transport *transport)
{
	for (unsigned int i = 0; i < transport->queued; i++)
		transport->send_headers[i].msg_hdr = send_header_for(&transport->sends[i]);
	for (unsigned int at = 0; at < transport->queued;) {
		int sent = sendmmsg(transport->fd, transport->send_headers + at,
				    transport->queued - at, 0);

		if (sent > 0 || errno == EINTR) {
			at += sent > 0 ? sent : 0;
			continue;
		}
		if (errno == EAGAIN)
			break;
		/* GSO can't fragment, and older kernels refuse it without checksum offload. */
		if (is_segmented(&transport->sends[at]))
			transport->no_gso |= errno == EIO || errno == EINVAL || errno == EMSGSIZE;
		else if (errno == EMSGSIZE)
			transport->error = -errno;
		at++;
	}
	transport->queued = 0;
	transport->queued_bytes = 0;
	return transport->error;
}

/* Returns the size of the frames that GRO joined into a message, or else its length. */
static size_t read_options(struct mmsghdr *message, bool *marked)
{
	size_t frame_bytes = message->msg_len;

	for (struct cmsghdr *option = CMSG_FIRSTHDR(&message->msg_hdr); option;
	     option = CMSG_NXTHDR(&message->msg_hdr, option)) {
		int value = 0;

		memcpy(&value, CMSG_DATA(option),
		       min(option->cmsg_len - CMSG_LEN(0), sizeof(value)));
		if (option->cmsg_level != SOL_UDP)
			*marked = IPTOS_ECN(value) == IPTOS_ECN_CE;
		else if (value > 0 && value % 4 == 0)
			frame_bytes = value;
	}
	return frame_bytes;
}

bool transport_receive(struct transport *transport, transport_handler *handler, void *context)
{
	int count = transport->fd < 0 ? 0
				      : recvmmsg(transport->fd, transport->receive_headers,
						 transport->batch, MSG_DONTWAIT, NULL);
	bool full = count == transport->batch;
	size_t bytes = 0;

	for (int i = 0; i < count; i++) {
		struct mmsghdr *message = &transport->receive_headers[i];
		struct datagram datagram = { .from = &transport->receives[i].peer };
		size_t step = read_options(message, &datagram.marked);

		for (size_t at = 0; at < message->msg_len; at += step) {
			datagram.payload = transport->receive_data[i] + at;
			datagram.bytes = min(message->msg_len - at, step);
			handler(context, &datagram);
		}
		bytes += message->msg_len;
		message->msg_hdr = header_for(&transport->receives[i]);
	}
	if (bytes)
		transport->batch =
			(int)min((size_t)count * RECEIVE_BYTES / bytes, RECEIVE_MESSAGES);
	return full;
}
