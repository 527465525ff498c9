/* SPDX-License-Identifier: Apache-2.0 */
/*
 * libdbus's own blocking calls make threads take turns at the socket, so here it never blocks, and is used
 * under one mutex. Of the threads that wait, one is the reader: it polls without the mutex, hands each reply
 * to its caller, and passes the role on when its own has come. The library needs no thread for this.
 *
 * A caller that is handed its reply leaves without taking the mutex again, for which all would queue.
 */
#include "remote/connection.h"

#include <fcntl.h>
#include <lamina.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/error.h"
#include "shm/wait.h"

/* A system bus refuses a connection's calls past 128 unanswered ones. */
#define IN_FLIGHT_MAX 120

enum {
        CALLER_WAITS,
        CALLER_MAY_READ,
        CALLER_ANSWERED
};

struct caller {
        TAILQ_ENTRY(caller) link; /* until it is answered */
        _Atomic uint32_t state;   /* a futex; it changes under the mutex */
        uint32_t serial;
        DBusMessage *reply;
};

struct connection {
        LIST_ENTRY(connection) link;
        DBusConnection *dbus;
        int socket; /* our own copy: libdbus closes its one at a hang-up, even while the reader polls */
        int libdbus_socket;
        int doorbell; /* tells the reader that there is more to write */
        bool forked;
        bool is_direct; /* to the service itself, and not to a bus */
        uint64_t timeout_usec;
        sem_t room;

        pthread_mutex_t mutex; /* for `dbus`, and all below */
        TAILQ_HEAD(, caller) callers;
        bool has_reader;
        bool closing;         /* the service has said that it began no call that it has not answered */
        bool silent;          /* a call has timed out, and nothing has come since */
        uint64_t heard_usec;  /* when the last reply came */
        uint32_t ping_serial; /* of the ping that is not answered yet, or 0 */
};

static pthread_mutex_t all_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, connection) all;

static void before_fork(void)
{
        pthread_mutex_lock(&all_mutex);
}

static void after_fork(void)
{
        pthread_mutex_unlock(&all_mutex);
}

static bool same_file(int a, int b)
{
        struct stat x, y;

        return fstat(a, &x) == 0 && fstat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

/* A child that kept the socket would keep its dead parent's handles and mounts. */
static void after_fork_in_child(void)
{
        for (struct connection *connection; (connection = LIST_FIRST(&all));) {
                LIST_REMOVE(connection, link);
                if (same_file(connection->socket, connection->libdbus_socket))
                        close(connection->libdbus_socket);
                closep(&connection->socket);
                connection->forked = true;
        }
        after_fork();
}

static void guard_fork(void)
{
        (void) pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

/* Returns the futex of the caller that it has answered, if any. */
static const void *deliver(struct connection *connection, DBusMessage *message)
{
        int type = sym_dbus_message_get_type(message);
        uint32_t serial = sym_dbus_message_get_reply_serial(message);

        if (type == DBUS_MESSAGE_TYPE_METHOD_RETURN || type == DBUS_MESSAGE_TYPE_ERROR) {
                connection->heard_usec = clock_usec(CLOCK_MONOTONIC);
                connection->silent = false;
                if (serial == connection->ping_serial)
                        connection->ping_serial = 0;

                for (struct caller *caller = TAILQ_FIRST(&connection->callers); caller;
                     caller = TAILQ_NEXT(caller, link))
                        if (caller->serial == serial) {
                                TAILQ_REMOVE(&connection->callers, caller, link);
                                caller->reply = message;
                                atomic_store(&caller->state, CALLER_ANSWERED);
                                return &caller->state;
                        }
        }
        if (type == DBUS_MESSAGE_TYPE_SIGNAL && connection->is_direct &&
            sym_dbus_message_is_signal(message, LAMINA_BUS_INTERFACE, "Closing"))
                connection->closing = true;
        sym_dbus_message_unref(message);
        return NULL;
}

/* Those who wake up would find the mutex taken. One that has left by then gets a spurious wake-up at worst.
 */
static void deliver_all(struct connection *connection)
{
        const void *answered[IN_FLIGHT_MAX]; /* `room` admits no more callers */
        DBusMessage *message;
        size_t n = 0;

        (void) sym_dbus_connection_read_write(connection->dbus, 0);
        while ((message = sym_dbus_connection_pop_message(connection->dbus))) {
                const void *futex = deliver(connection, message);

                if (futex)
                        answered[n++] = futex;
        }
        if (n == 0)
                return;

        pthread_mutex_unlock(&connection->mutex);
        for (size_t i = 0; i < n; i++)
                futex_wake(answered[i]);
        pthread_mutex_lock(&connection->mutex);
}

static void read_until(struct connection *connection, uint64_t deadline)
{
        bool writing = sym_dbus_connection_has_messages_to_send(connection->dbus);
        struct pollfd fds[] = {
                { .fd = connection->socket, .events = POLLIN | (writing ? POLLOUT : 0) },
                { .fd = connection->doorbell, .events = POLLIN },
        };
        uint64_t now = clock_usec(CLOCK_MONOTONIC);
        struct timespec left = timespec_of(deadline - MIN(deadline, now));

        connection->has_reader = true;
        pthread_mutex_unlock(&connection->mutex);
        if (ppoll(fds, ELEMENTSOF(fds), &left, NULL) > 0 && fds[1].revents)
                (void) eventfd_read(connection->doorbell, &(eventfd_t){ 0 });
        pthread_mutex_lock(&connection->mutex);

        deliver_all(connection);
        connection->has_reader = false;
}

static int send_message(struct connection *connection, DBusMessage *message, uint32_t *ret_serial)
{
        if (!sym_dbus_connection_send(connection->dbus, message, ret_serial))
                return error_oom();

        if (connection->has_reader && sym_dbus_connection_has_messages_to_send(connection->dbus))
                (void) eventfd_write(connection->doorbell, 1);
        return 0;
}

/* The service answers this from its loop, however long its workers take. */
static void ping(struct connection *connection)
{
        _cleanup_(message_unrefp) DBusMessage *message = sym_dbus_message_new_method_call(
                LAMINA_BUS_NAME, LAMINA_BUS_PATH, DBUS_INTERFACE_PEER, "Ping");

        if (!message)
                return;

        sym_dbus_message_set_auto_start(message, false);
        (void) send_message(connection, message, &connection->ping_serial);
}

static int time_out(struct connection *connection)
{
        connection->silent = true;
        return error_set(-ETIMEDOUT, "the service has not answered for %g s",
                         (double) connection->timeout_usec / USEC_PER_SEC);
}

/* -ECONNREFUSED is what a bus says of a call that has reached no service. */
static int hung_up(const struct connection *connection, bool was_sent)
{
        if (!connection->is_direct)
                return error_set(-ECONNRESET, "the bus has closed the connection");
        if (was_sent && !connection->closing)
                return error_set(-ECONNRESET, "the service ended before it answered");
        return error_set(-ECONNREFUSED, "the service is no longer running");
}

/* Whoever gives up the mutex for good must do this, unless a reader has answered it. */
static void pass_on_reading(struct connection *connection)
{
        struct caller *next = TAILQ_FIRST(&connection->callers);

        if (next && !connection->has_reader) {
                atomic_store(&next->state, CALLER_MAY_READ);
                futex_wake(&next->state);
        }
}

/* Returns true, and without the mutex, if the reader has answered the caller. */
static bool sleep_beside_reader(struct connection *connection, struct caller *caller, uint64_t deadline)
{
        const uint64_t now = clock_usec(CLOCK_MONOTONIC);

        atomic_store(&caller->state, CALLER_WAITS);
        pthread_mutex_unlock(&connection->mutex);
        (void) futex_sleep(&caller->state, CALLER_WAITS, deadline - MIN(deadline, now));
        if (atomic_load(&caller->state) == CALLER_ANSWERED)
                return true;

        pthread_mutex_lock(&connection->mutex);
        return false;
}

/* Gives up the mutex. */
static int await_reply(struct connection *connection, struct caller *caller)
{
        const uint64_t half = connection->timeout_usec / 2;
        uint64_t quiet_since = clock_usec(CLOCK_MONOTONIC), now = quiet_since;
        bool pinged = false;
        int r = 0;

        TAILQ_INSERT_TAIL(&connection->callers, caller, link);
        for (; !caller->reply; now = clock_usec(CLOCK_MONOTONIC)) {
                if (!sym_dbus_connection_get_is_connected(connection->dbus)) {
                        r = hung_up(connection, true);
                        break;
                }

                if (connection->heard_usec > quiet_since) {
                        quiet_since = connection->heard_usec;
                        pinged = false;
                } else if (now - quiet_since >= half) {
                        if (pinged) {
                                r = time_out(connection);
                                break;
                        }
                        if (connection->ping_serial == 0)
                                ping(connection);
                        quiet_since = now;
                        pinged = true;
                }

                if (!connection->has_reader)
                        read_until(connection, quiet_since + half);
                else if (sleep_beside_reader(connection, caller, quiet_since + half))
                        return 0;
        }

        if (r < 0)
                TAILQ_REMOVE(&connection->callers, caller, link);
        pass_on_reading(connection);
        pthread_mutex_unlock(&connection->mutex);
        return r;
}

bool connection_is_direct(const struct connection *connection)
{
        return connection->is_direct;
}

bool connection_has_ended(const struct connection *connection)
{
        return connection->is_direct &&
               poll(&(struct pollfd){ .fd = connection->socket, .events = POLLRDHUP }, 1, 0) > 0;
}

int connection_call(struct connection *connection, DBusMessage *message, DBusMessage **ret)
{
        struct caller caller = { 0 };
        int r;

        if (connection->forked)
                return error_set(-ECHILD, "the store was opened before fork() (open it again)");

        while (sem_wait(&connection->room) < 0)
                continue;

        if (connection_has_ended(connection)) {
                sem_post(&connection->room);
                return hung_up(connection, false);
        }
        pthread_mutex_lock(&connection->mutex);

        /* Until the ping is answered, calls fail at once: closing a store must not wait for each handle. */
        if (connection->silent && !connection->has_reader)
                read_until(connection, 0);
        if (connection->silent && sym_dbus_connection_get_is_connected(connection->dbus))
                r = time_out(connection);
        else
                r = send_message(connection, message, &caller.serial);
        if (r >= 0) {
                r = await_reply(connection, &caller);
        } else {
                pass_on_reading(connection);
                pthread_mutex_unlock(&connection->mutex);
        }

        sem_post(&connection->room);
        if (r < 0)
                return r;

        *ret = caller.reply;
        return 0;
}

static int authenticate(struct connection *connection)
{
        uint64_t start = clock_usec(CLOCK_MONOTONIC);

        while (!sym_dbus_connection_get_is_authenticated(connection->dbus)) {
                if (!sym_dbus_connection_get_is_connected(connection->dbus))
                        return error_set(-EACCES, "it did not accept this user");
                if (clock_usec(CLOCK_MONOTONIC) - start > connection->timeout_usec)
                        return error_set(-ETIMEDOUT, "it does not answer");
                (void) sym_dbus_connection_read_write(connection->dbus, 100);
        }

        if (!sym_dbus_connection_can_send_type(connection->dbus, DBUS_TYPE_UNIX_FD))
                return error_set(-EOPNOTSUPP, "it cannot pass descriptors");
        return 0;
}

static int say_hello(struct connection *connection)
{
        _cleanup_(message_unrefp) DBusMessage *reply = NULL, *hello = sym_dbus_message_new_method_call(
                                                                     DBUS_SERVICE_DBUS, DBUS_PATH_DBUS,
                                                                     DBUS_INTERFACE_DBUS, "Hello");
        const char *refusal;
        int r;

        r = hello ? connection_call(connection, hello, &reply) : error_oom();
        if (r < 0)
                return r;

        connection->is_direct = strcmp(sym_dbus_message_get_sender(reply) ?: "", DBUS_SERVICE_DBUS) != 0;
        refusal = sym_dbus_message_get_error_name(reply);
        return refusal ? error_set(lamina_bus_error_code(refusal), "it refused the connection: %s", refusal)
                       : 0;
}

static int connect_socket(struct connection *connection, const char *address)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        DBusError error = DBUS_ERROR_INIT;
        int r;

        connection->dbus = sym_dbus_connection_open_private(address, &error);
        if (!connection->dbus) {
                r = error_set(lamina_bus_error_code(error.name), "%s", error.message);
                sym_dbus_error_free(&error);
                return r;
        }

        if (!sym_dbus_connection_get_socket(connection->dbus, &connection->libdbus_socket))
                return error_set(-EOPNOTSUPP, "it is not a socket");
        connection->socket = fcntl(connection->libdbus_socket, F_DUPFD_CLOEXEC, 3);
        if (connection->socket < 0)
                return error_errno(-errno, "cannot copy its descriptor");

        pthread_once(&once, guard_fork);
        pthread_mutex_lock(&all_mutex);
        LIST_INSERT_HEAD(&all, connection, link);
        pthread_mutex_unlock(&all_mutex);
        return 0;
}

static uid_t listening_user(const struct connection *connection)
{
        struct ucred credentials = { .uid = (uid_t) -1 };

        (void) getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &credentials,
                          &(socklen_t){ sizeof(credentials) });
        return credentials.uid;
}

/* The socket may lie in /dev/shm, where anyone can take its name once the service has stopped. */
static int check_successor(const struct connection *connection, const struct connection *ended)
{
        uid_t uid = listening_user(connection);

        return uid == 0 || uid == listening_user(ended) ? 0
                                                        : error_set(-EACCES, "user %u listens there", uid);
}

static int open_after(const struct connection *ended, const char *address, uint64_t timeout_usec,
                      struct connection **ret)
{
        struct connection *connection;
        int r;

        r = libdbus_load();
        if (r < 0)
                return r;

        connection = malloc(sizeof(*connection));
        if (!connection)
                return error_oom();

        *connection = (struct connection){
                .socket = -EBADF,
                .doorbell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                .timeout_usec = timeout_usec,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .callers = TAILQ_HEAD_INITIALIZER(connection->callers),
        };
        r = connection->doorbell < 0 ? error_errno(-errno, "cannot make an eventfd") : 0;
        sem_init(&connection->room, false, IN_FLIGHT_MAX);

        if (r >= 0)
                r = connect_socket(connection, address);
        if (r >= 0 && ended)
                r = check_successor(connection, ended);
        if (r >= 0)
                r = authenticate(connection);
        if (r >= 0)
                r = say_hello(connection);
        if (r < 0) {
                connection_close(connection);
                return error_prefix(r, "cannot connect to the bus at %s", address);
        }

        *ret = connection;
        return 0;
}

int connection_open(const char *address, uint64_t timeout_usec, struct connection **ret)
{
        return open_after(NULL, address, timeout_usec, ret);
}

int connection_reopen(const struct connection *ended, const char *address, struct connection **ret)
{
        return open_after(ended, address, ended->timeout_usec, ret);
}

void connection_close(struct connection *connection)
{
        if (!connection)
                return;

        if (connection->socket >= 0) {
                pthread_mutex_lock(&all_mutex);
                LIST_REMOVE(connection, link);
                pthread_mutex_unlock(&all_mutex);
        }

        /* In a child, libdbus's locks may be held by threads that no longer exist. */
        if (connection->dbus && !connection->forked) {
                sym_dbus_connection_close(connection->dbus);
                sym_dbus_connection_unref(connection->dbus);
        }

        closep(&connection->socket);
        closep(&connection->doorbell);
        sem_destroy(&connection->room);
        free(connection);
}
