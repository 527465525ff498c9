/* SPDX-License-Identifier: Apache-2.0 */
#include <poll.h>

#include "laminactl.h"
#include "layers/details.h"

static void close_watch(lamina_watch **watch)
{
        if (*watch)
                lamina_watch_close(*watch);
}

static void print_labels(const struct lamina_event *event)
{
        for (size_t i = 0; i < event->n_labels; i++) {
                fputs("  ", stdout);
                text_print(stdout, event->labels[i].key);
                putchar('=');
                text_print(stdout, event->labels[i].value);
        }
        if (!(event->flags & LAMINA_EVENT_ALL_LABELS))
                fputs(event->n_labels > 0 ? "  (more labels are missing)" : "  (labels are missing)", stdout);
}

static void print_event(const struct lamina_event *event, bool as_json, bool labels_wanted)
{
        const bool with_labels = labels_wanted && event->id != 0 && event->type <= LAMINA_EVENT_CHANGED;
        const char *kind = lamina_kind_name(event->kind);
        struct json json = { .one_line = true };

        if (!as_json) {
                printf("%s  %-9s  %-9s  ", FORMAT_TIMESTAMP(event->usec), lamina_event_name(event->type),
                       kind ? kind : "-");
                if (*event->keyspace) {
                        putchar('[');
                        text_print(stdout, event->keyspace);
                        fputs("] ", stdout);
                }
                text_print(stdout, event->name);
                if (with_labels)
                        print_labels(event);
                putchar('\n');
                return;
        }

        json_begin_object(&json, NULL);
        json_id(&json, "sequence", event->sequence);
        json_time(&json, "time", event->usec);
        json_string(&json, "event", lamina_event_name(event->type));
        json_id(&json, "id", event->id);
        json_string(&json, "kind", kind);
        json_optional(&json, "keyspace", event->keyspace);
        json_optional(&json, "name", event->name);
        if (with_labels) {
                labels_write_json(&json, "labels", event->labels, event->n_labels);
                json_bool(&json, "labels_complete", event->flags & LAMINA_EVENT_ALL_LABELS);
        }
        json_end_object(&json);
}

/* Also watches standard output, so that `events | head -1` ends without waiting for a second event. */
static int await_event(lamina_watch *watch)
{
        struct pollfd fds[] = { { .fd = lamina_watch_fd(watch), .events = POLLIN }, { .fd = STDOUT_FILENO } };

        if (fflush(stdout) != 0)
                return EXIT_FAILURE;
        if (poll(fds, ELEMENTSOF(fds), -1) < 0 && errno != EINTR)
                return fail_errno(errno, "cannot wait for events");
        return fds[1].revents ? fail_errno(EPIPE, "cannot write to standard output") : 0;
}

static int run(struct cli *cli)
{
        struct lamina_event event = { .struct_size = sizeof(event) };
        _cleanup_(close_watch) lamina_watch *watch = NULL;
        const bool labels_wanted = option_given(cli, "labels");
        uint64_t left = UINT64_MAX;

        if (option_number(cli, "count", 1, UINT32_MAX, &left) != 0)
                return EXIT_USAGE;
        option_warn_unused(cli, "keyspace", "on events, which come from all keyspaces");
        if (cli_open_store(cli) != 0)
                return EXIT_FAILURE;
        if ((labels_wanted && lamina_store_label_events(cli->store) < 0) ||
            lamina_watch_open(cli->store, &watch) < 0)
                return fail_library();

        while (left > 0 && !ferror(stdout)) {
                int r = lamina_watch_next(watch, &event);

                if (r < 0)
                        return fail_library();
                if (r == 0 && await_event(watch) != 0)
                        return EXIT_FAILURE;
                if (r > 0 && lamina_event_name(event.type)) {
                        print_event(&event, cli->json, labels_wanted);
                        left--;
                }
        }
        return 0;
}

static const struct cli_option options[] = {
        { "count", 'n', "N", "Stop after N events" },
        { "labels", 0, NULL,
          "Show the labels that each layer had at the time, or say that some are missing" },
        {},
};

static const struct example examples[] = {
        { "Follow the store, one JSON object a line", "laminactl events --json" },
        { "See which job each layer belonged to", "laminactl events --labels" },
        {},
};

static const struct command command = {
        .name = "events",
        .topic = TOPIC_QUERIES,
        .summary = "Print changes as they happen",
        .description =
                "The events are added, removed, mounted, unmounted, changed, tagged, untagged and evicted. "
                "A setting's change has its name and no kind. "
                "No service is needed. Nobody waits for a slow reader: it gets the event lost, and should "
                "then list the store again.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
