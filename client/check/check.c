/* SPDX-License-Identifier: Apache-2.0 */
#include "check/check.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "core/delete.h"
#include "core/heartbeat.h"
#include "core/settings.h"
#include "prune/evict.h"
#include "shm/crash.h"
#include "shm/wait.h"

#define PROGRESS_INTERVAL_USEC 100000

void check_found(struct check *check, const char *type, enum mending mending, const char *format, ...)
{
        char raw[ERROR_SIZE], message[ERROR_SIZE], subject[ERROR_SIZE];
        va_list arguments;
        size_t length;

        if (!check->certain) {
                check->suspicious = true;
                return;
        }

        if (mending == MENDED)
                CRASH_POINT("check-mended");

        va_start(arguments, format);
        length = vsnprintf(raw, sizeof(raw), format, arguments);
        va_end(arguments);
        if (mending == MENDING_FAILED && length < sizeof(raw))
                (void) snprintf(raw + length, sizeof(raw) - length, "; not repaired: %s",
                                lamina_last_error());

        utf8_escape(message, sizeof(message), raw);
        utf8_escape(subject, sizeof(subject), check->subject);

        HEARTBEAT_PAUSE();
        check->result.n_problems++;
        check->result.n_repaired += mending == MENDED;
        if (check->options.finding)
                check->options.finding(check->options.userdata,
                                       &(struct lamina_finding){
                                               .struct_size = sizeof(struct lamina_finding),
                                               .flags = mending == MENDED ? LAMINA_FINDING_REPAIRED : 0,
                                               .id = check->id,
                                               .type = type,
                                               .subject = subject,
                                               .message = message,
                                       });
}

int check_progress(struct check *check, const char *step, uint64_t done, uint64_t total)
{
        const struct lamina_progress progress = {
                .struct_size = sizeof(progress), .step = step, .subject = "", .done = done, .total = total
        };
        uint64_t now = clock_usec(CLOCK_MONOTONIC);

        if (!check->options.progress || now - check->reported_usec < PROGRESS_INTERVAL_USEC)
                return 0;

        check->reported_usec = now;
        return check->options.progress(check->options.userdata, &progress) != 0
                       ? error_set(-ECANCELED, "cancelled")
                       : 0;
}

static int look(struct check *check, slot_id id, bool certain, examine_fn examine, void *userdata)
{
        ENTRY(entry);
        int r;

        check->certain = certain;
        check->suspicious = false;

        r = entry_load(check->store, id, &entry);
        if (r < 0 || entry.view.state != SLOT_READY || (entry.view.owner != 0 && !certain))
                return r == -ENOENT ? 0 : r;

        HEARTBEAT(check->store, certain ? id : 0);
        check->id = id;
        check->subject = entry.record.path ?: entry.record.name;
        r = examine(check, &entry, userdata);
        check->subject = NULL;
        return r;
}

int check_entry(struct check *check, slot_id id, examine_fn examine, void *userdata)
{
        int r;

        r = look(check, id, false, examine, userdata);
        if (r < 0 || !check->suspicious)
                return r;

        r = entry_begin(check->store, id, OPERATION_CHECK);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = look(check, id, true, examine, userdata);
        entry_end(check->store, id);
        return r;
}

/* What dead clients left is no problem, unless it cannot be cleared away. */
static void recover(struct check *check)
{
        lamina_store *store = check->store;

        check->certain = true;
        check->subject = store->root;
        if (evict_leftovers(store) < 0)
                check_found(check, "leftover", NOT_MENDED, "%s", lamina_last_error());
}

static void check_settings(struct check *check)
{
        uint64_t values[N_SETTINGS];

        check->subject = STORE_SETTINGS;
        if (settings_load(check->store, values) < 0)
                check_found(check, "settings", NOT_MENDED, "%s", lamina_last_error());
}

static int check_entries(struct check *check)
{
        lamina_store *store = check->store;
        int r = 0;

        for (uint32_t index = 1; r >= 0 && index < segment_n_slots(store->segment); index++) {
                struct slot_view view;

                if (slot_peek(store->segment, index, &view) < 0 || view.state != SLOT_READY)
                        continue;

                check->result.n_checked++;
                r = check_entry(check, view.id, check_references, NULL)
                            ?: check_entry(check, view.id, check_files, NULL)
                            ?: check_progress(check, "check", 0, 0);

                /* An entry that nothing keeps is no finding: its last holder may be just about to delete it.
                 */
                delete_if_unused(store, view.id);
        }
        return r;
}

int check_store(struct check *check)
{
        int r;

        recover(check);
        check_settings(check);
        check_superblock(check);

        /* Mounts come before references, and orphans before records: mending the first settles the second. */
        r = check_mounts(check) ?: check_orphans(check) ?: check_slots(check) ?: check_entries(check);
        if (r >= 0 && (check->options.flags & LAMINA_CHECK_DEEP))
                r = check_contents(check);
        return r;
}
