/* SPDX-License-Identifier: Apache-2.0 */
/* One HTTP/2 connection: moves bytes between the socket and nghttp2, and turns its streams into calls. */
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "common/cleanup.h"
#include "grpc-private.h"

#define STREAMS_MAX 1024
#define STREAM_WINDOW 1048576
#define CONNECTION_WINDOW (16 * 1048576)
#define IO_SIZE 65536
#define GRACE_USEC 2000000

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *userdata)
{
        struct grpc_call *call;

        if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
                return 0;

        call = grpc_call_new(userdata, frame->hd.stream_id);
        if (!call)
                return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;

        nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, call);
        return 0;
}

/* The stream's call, if it still takes input. What follows a refusal is dropped. */
static struct grpc_call *receiving_call(struct grpc_connection *connection, int32_t stream_id)
{
        struct grpc_call *call = nghttp2_session_get_stream_user_data(connection->session, stream_id);

        return call && !call->running && !call->finished ? call : NULL;
}

static int on_header(_unused_ nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     _unused_ size_t name_size, const uint8_t *value, _unused_ size_t value_size,
                     _unused_ uint8_t flags, void *userdata)
{
        struct grpc_call *call = receiving_call(userdata, frame->hd.stream_id);

        /* nghttp2 ends both with a NUL, and has refused any inside them. */
        if (call && frame->headers.cat == NGHTTP2_HCAT_REQUEST)
                grpc_request_add_header(call, (const char *) name, (const char *) value);
        return 0;
}

static int on_data(_unused_ nghttp2_session *session, _unused_ uint8_t flags, int32_t stream_id,
                   const uint8_t *data, size_t size, void *userdata)
{
        struct grpc_call *call = receiving_call(userdata, stream_id);

        if (call && grpc_request_add_data(call, data, size) < 0)
                grpc_call_finish(call);
        return 0;
}

static int on_frame(_unused_ nghttp2_session *session, const nghttp2_frame *frame, void *userdata)
{
        struct grpc_call *call = receiving_call(userdata, frame->hd.stream_id);

        if (!call || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
                return 0;

        if (grpc_request_check_headers(call) < 0)
                grpc_call_finish(call);
        else if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
                grpc_call_start(call);
        return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream_id, _unused_ uint32_t error,
                           _unused_ void *userdata)
{
        struct grpc_call *call = nghttp2_session_get_stream_user_data(session, stream_id);

        if (call)
                grpc_call_close(call);
        return 0;
}

static int open_session(struct grpc_connection *connection)
{
        static const nghttp2_settings_entry settings[] = {
                { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, STREAMS_MAX },
                { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW },
        };
        nghttp2_session_callbacks *callbacks = NULL;
        nghttp2_option *option = NULL;
        int r;

        r = nghttp2_session_callbacks_new(&callbacks);
        if (r == 0)
                r = nghttp2_option_new(&option);
        if (r == 0) {
                nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
                nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
                nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
                nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
                nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
                nghttp2_option_set_no_closed_streams(option, 1);
                r = nghttp2_session_server_new2(&connection->session, callbacks, connection, option);
        }
        nghttp2_option_del(option);
        nghttp2_session_callbacks_del(callbacks);

        if (r == 0)
                r = nghttp2_submit_settings(connection->session, 0, settings, ELEMENTSOF(settings));
        if (r == 0)
                r = nghttp2_session_set_local_window_size(connection->session, 0, 0, CONNECTION_WINDOW);
        return r == 0 ? 0 : -ENOMEM;
}

/* Takes frames from nghttp2 only as the socket accepts them, which bounds what a slow reader costs. */
static int gather_output(struct grpc_connection *connection)
{
        while (connection->output.size < IO_SIZE) {
                const uint8_t *data;
                ssize_t size = nghttp2_session_mem_send(connection->session, &data);

                if (size <= 0)
                        return (int) size;
                if (!buffer_append(&connection->output, data, (size_t) size))
                        return -ENOMEM;
        }
        return 0;
}

static void write_output(struct grpc_connection *connection)
{
        struct buffer *output = &connection->output;

        while (!connection->broken) {
                ssize_t size;

                connection->broken = gather_output(connection) < 0;
                if (output->size == 0)
                        return;

                size = send(connection->fd, output->data, output->size, MSG_DONTWAIT | MSG_NOSIGNAL);
                if (size < 0) {
                        connection->broken |= errno != EAGAIN;
                        return;
                }
                buffer_consume(output, (size_t) size);
        }
}

static bool is_over(struct grpc_connection *connection)
{
        return connection->broken ||
               (connection->output.size == 0 && !nghttp2_session_want_read(connection->session) &&
                !nghttp2_session_want_write(connection->session));
}

void grpc_connection_flush(struct grpc_connection *connection)
{
        write_output(connection);
        if (connection->output.size > 0 || is_over(connection))
                eventfd_write(connection->wake_fd, 1);
}

static void read_input(struct grpc_connection *connection)
{
        uint8_t data[IO_SIZE];
        ssize_t size = recv(connection->fd, data, sizeof(data), MSG_DONTWAIT);

        if (size < 0 && errno == EAGAIN)
                return;
        if (size <= 0 || nghttp2_session_mem_recv(connection->session, data, (size_t) size) < 0)
                connection->broken = true;
}

static void exchange(struct grpc_connection *connection, int stop_fd)
{
        uint64_t stop_usec = UINT64_MAX;

        for (write_output(connection); !is_over(connection); write_output(connection)) {
                struct pollfd fds[] = {
                        { .fd = connection->fd, .events = POLLIN | (connection->output.size ? POLLOUT : 0) },
                        { .fd = connection->wake_fd, .events = POLLIN },
                        { .fd = stop_fd, .events = POLLIN },
                };
                uint64_t now = now_usec(CLOCK_MONOTONIC);
                eventfd_t ignored;

                if (now >= stop_usec)
                        return;

                pthread_mutex_unlock(&connection->mutex);
                poll(fds, ELEMENTSOF(fds), stop_fd >= 0 ? -1 : (int) ((stop_usec - now) / 1000 + 1));
                pthread_mutex_lock(&connection->mutex);

                if (fds[0].revents & ~POLLOUT)
                        read_input(connection);
                if (fds[1].revents)
                        eventfd_read(connection->wake_fd, &ignored);
                if (fds[2].revents) {
                        /* The client may repeat any later call on its next connection. */
                        nghttp2_submit_goaway(connection->session, 0,
                                              nghttp2_session_get_last_proc_stream_id(connection->session),
                                              NGHTTP2_NO_ERROR, NULL, 0);
                        stop_usec = now_usec(CLOCK_MONOTONIC) + GRACE_USEC;
                        stop_fd = -EBADF;
                }
        }
}

/* A closed call no longer touches the session, and the last thing that its worker does is to unlock. */
static void end_calls(struct grpc_connection *connection)
{
        struct grpc_call *next;

        for (struct grpc_call *call = LIST_FIRST(&connection->calls); call; call = next) {
                next = LIST_NEXT(call, link);
                grpc_call_close(call);
        }
        while (!LIST_EMPTY(&connection->calls))
                pthread_cond_wait(&connection->changed, &connection->mutex);
}

int grpc_connection_serve(int fd, int stop_fd, const struct grpc_service *service,
                          struct thread_pool *workers)
{
        _cleanup_close_ int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        struct grpc_connection connection = {
                .service = service,
                .workers = workers,
                .fd = fd,
                .wake_fd = wake_fd,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
        };
        int r;

        if (wake_fd < 0)
                return -errno;

        pthread_mutex_lock(&connection.mutex);
        r = open_session(&connection);
        if (r == 0)
                exchange(&connection, stop_fd);
        shutdown(fd, SHUT_RDWR);
        end_calls(&connection);
        pthread_mutex_unlock(&connection.mutex);

        nghttp2_session_del(connection.session);
        buffer_free(&connection.output);
        pthread_cond_destroy(&connection.changed);
        pthread_mutex_destroy(&connection.mutex);
        return r;
}
