/* SPDX-License-Identifier: Apache-2.0 */
#include "content/arriving.h"

#include <fcntl.h>

#include "base/io.h"
#include "content/arriving-compare.h"
#include "content/content.h"
#include "content/flattened.h"
#include "content/stack.h"
#include "core/event.h"
#include "core/handle.h"
#include "core/kept-config.h"
#include "records/labels.h"
#include "shm/crash.h"
#include "shm/wait.h"

/* The top one's notes, as times. They are free, since it is never imported. */
#define NOTE_BUSY NOTE_PROGRESS
#define NOTE_MISS NOTE_PROGRESS_TOTAL

/* One that has stopped completing an image says so. Any other that is at it corrects that within this time.
 */
#define IDLE_USEC (USEC_PER_SEC / 2)
#define PAUSE_USEC (10 * USEC_PER_MSEC)

int arriving_make_top(lamina_store *store, slot_id id, struct bytes config)
{
        _cleanup_close_ int fd = openat(store->layers_fd, DIRECTORY_PATH(store, id, IMAGE_CONFIG),
                                        O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        const int r = fd < 0 ? -errno : write_all(fd, config.data, config.size);

        return r < 0 ? error_errno(r, "cannot write its config")
                     : directory_make_member(store, DIRECTORY_PATH(store, id, ARRIVING_LATE), 0700);
}

int arriving_flatten(lamina_store *store, slot_id top)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        _cleanup_close_ int fd = -EBADF;
        const int r = stack_of_committed(store, top, &stack);

        if (r < 0 || stack.shared[0] != top)
                return r;

        for (size_t i = 0; i < stack.n; i++)
                if (stack.shared[i] == 0)
                        return error_set(-EOPNOTSUPP, "a layer that the store has of it is a directory");

        fd = flattened_open(store, 0, top, &(struct lower_trees){ store->layers_fd, stack.paths, stack.n });
        return fd < 0 ? fd : 0;
}

/* Only a writable layer or a view can lie on the top one. */
static bool find_top(const lamina_store *store, slot_id layer, struct entry *ret)
{
        return entry_peek(store, layer, ret) >= 0 && entry_peek(store, stack_base(ret), ret) >= 0 &&
               layer_is_arriving(ret);
}

bool arriving_is_base(const lamina_store *store, slot_id layer)
{
        struct entry top;

        return find_top(store, layer, &top);
}

int arriving_read_config(const lamina_store *store, slot_id layer, char **ret, size_t *ret_size)
{
        struct entry top;
        int r;

        if (!find_top(store, layer, &top))
                return 0;

        r = file_read(store->layers_fd, DIRECTORY_PATH(store, top.view.id, IMAGE_CONFIG), IMAGE_CONFIG_MAX,
                      ret, ret_size);
        if (r == -ENOENT)
                return error_set(-ENODATA, "it is only a part of an image that is being streamed");
        return r < 0 ? error_errno(r, "cannot read the config of its image") : 1;
}

static int refuse_refuted(void)
{
        return error_set(
                -EILSEQ,
                "the files that were streamed are not the image's: its table of contents does not give its DiffID (pull it without streaming)");
}

/* A refuted one only loses its pin, since nobody needs the warning any more. */
static int settle_owned(lamina_store *store, slot_id id, const struct entry *image)
{
        ENTRY(top);
        int r;

        r = entry_load(store, id, &top);
        if (r < 0 || top.record.source != 0)
                return r < 0 ? r : 1;
        if (top.record.flags & RECORD_REFUTED)
                return entry_update(store, id, NULL, top.view.flags & ~SLOT_PINNED) ?: refuse_refuted();

        top.record.source = image->record.parent;
        r = entry_link(store, id, LINK_SOURCE, top.record.source, true);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = entry_update(store, id, &top.record, top.view.flags & ~SLOT_PINNED);
        if (r < 0) {
                /* So that entry_end() drops the link. */
                entry_mark(store, id, MARK_WRITING, 0);
                return r;
        }
        CRASH_POINT("arriving-aliased");

        event_emit(store, LAMINA_EVENT_CHANGED, id, &top.record);
        return 1;
}

/* Returns 1 if the store has the top one's image. */
static int find_image(const lamina_store *store, slot_id top, struct entry *ret)
{
        _cleanup_free_ char *config = NULL;
        struct digest digest;
        size_t size = 0;
        int r;

        r = arriving_read_config(store, top, &config, &size);
        if (r >= 0)
                r = digest_compute(config, size, &digest);
        if (r < 0)
                return r;

        return entry_find(store, SPACE_IMAGE, NULL, DIGEST_TEXT(&digest), ret) >= 0 && entry_shows(ret) &&
               ret->record.parent != 0;
}

int arriving_settle(lamina_store *store, slot_id top)
{
        _cleanup_handle_ lamina_layer *real = NULL;
        struct entry entry, image;
        int r, same;

        if (!find_top(store, top, &entry) || entry.record.source != 0)
                return 1;

        top = entry.view.id;
        r = find_image(store, top, &image);
        if (r <= 0)
                return r < 0 ? r : arriving_check_refuted(store, top);

        r = handle_take(store, image.record.parent, HOLD_HIDDEN, &real);
        if (r < 0)
                return r == -ENOENT ? arriving_check_refuted(store, top) : r;

        same = entry.record.flags & RECORD_REFUTED ? 0 : arriving_compare(store, top, real->id);
        if (same < 0)
                return same;

        r = entry_begin(store, top, OPERATION_UPDATE);
        if (r < 0)
                return r == -ENOENT ? 1 : r;

        r = (same ? 0 : content_set_flags(store, top, RECORD_REFUTED, 0)) ?: settle_owned(store, top, &image);
        entry_end(store, top);
        return r;
}

void arriving_retire(lamina_store *store, slot_id top)
{
        _cleanup_handle_ lamina_layer *used = NULL;

        if (entry_change_flags(store, top, 0, SLOT_PINNED) >= 0 &&
            handle_take(store, top, HOLD_VISIBLE, &used) >= 0)
                (void) arriving_settle(store, top);
}

void arriving_unpin_needless(lamina_store *store)
{
        struct entry top, image;
        KEEP_ERROR();

        for (uint64_t cursor = 0; entry_next(store, RECORD_LAYER, &cursor, &top);)
                if (layer_is_arriving(&top) && (top.view.flags & SLOT_PINNED) &&
                    find_image(store, top.view.id, &image) > 0)
                        (void) entry_change_flags(store, top.view.id, 0, SLOT_PINNED);
}

void arriving_refute(lamina_store *store, slot_id top)
{
        KEEP_ERROR();

        if (entry_begin(store, top, OPERATION_UPDATE) >= 0) {
                (void) content_set_flags(store, top, RECORD_REFUTED, 0);
                entry_end(store, top);
        }
}

int arriving_check_refuted(const lamina_store *store, slot_id top)
{
        struct entry entry;

        return entry_peek(store, top, &entry) >= 0 && (entry.record.flags & RECORD_REFUTED) ? refuse_refuted()
                                                                                            : 0;
}

void arriving_set_busy(lamina_store *store, slot_id top, bool busy)
{
        slot_set_note(store->segment, top, NOTE_BUSY, busy ? clock_usec(CLOCK_MONOTONIC) : 0);
}

void arriving_note_miss(lamina_store *store, slot_id top)
{
        slot_set_note(store->segment, top, NOTE_MISS, clock_usec(CLOCK_MONOTONIC));
}

uint64_t arriving_since_miss(const lamina_store *store, slot_id top)
{
        const uint64_t then = slot_note(store->segment, top, NOTE_MISS);

        return clock_usec(CLOCK_MONOTONIC) - then;
}

int arriving_refuse_incomplete(const lamina_store *store, slot_id id)
{
        ENTRY(top);
        const char *image = entry_load(store, id, &top) >= 0
                                    ? labels_find(top.record.labels, ARRIVING_LABEL_IMAGE)
                                    : NULL;

        return error_set(-ENODATA, "its image was being streamed, and is not whole (pull %s)",
                         image ?: "the image");
}

int arriving_refuse_stand_in(const lamina_store *store, slot_id id)
{
        ENTRY(layer);

        if (entry_load(store, id, &layer) < 0 || !layer_is_arriving(&layer))
                return 0;
        return error_set(-EINVAL, "\"%s\" only stands in for a streamed layer (pull %s, and use that)",
                         layer.record.name,
                         labels_find(layer.record.labels, ARRIVING_LABEL_IMAGE) ?: "its image");
}

int arriving_await(lamina_store *store, slot_id layer, lamina_progress_fn progress, void *userdata)
{
        uint64_t sign = 0, since = clock_usec(CLOCK_MONOTONIC);
        struct entry top;
        int r;

        while ((r = arriving_settle(store, layer)) == 0 && find_top(store, layer, &top)) {
                const struct lamina_progress waiting = { .struct_size = sizeof(waiting),
                                                         .step = "wait",
                                                         .subject = top.record.name };
                const uint64_t now = clock_usec(CLOCK_MONOTONIC);
                const uint64_t latest = slot_note(store->segment, top.view.id, NOTE_BUSY);

                if (TAKE_VALUE(sign, latest) != latest)
                        since = now;
                if (now - since >
                    (sign != 0 && hold_any(store->segment, top.view.id) ? store->timeout_usec : IDLE_USEC))
                        return arriving_refuse_incomplete(store, top.view.id);
                if (progress && progress(userdata, &waiting) != 0)
                        return error_set(-ECANCELED, "cancelled");
                usleep(PAUSE_USEC);
        }
        return r < 0 ? r : 0;
}
