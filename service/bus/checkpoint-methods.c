/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: checkpoints, forks and rollbacks. */
#include "bus/job.h"
#include "bus/objects.h"
#include "bus/options.h"

static int return_image(struct call *call, uint64_t image_id)
{
        return sd_bus_message_append(job_results(call->job), "{sv}", "image", "t", image_id);
}

static int checkpoint_layer(struct call *call)
{
        struct lamina_checkpoint_options options = { .struct_size = sizeof(options), JOB_CALLBACKS(call) };
        uint64_t id = 0, image_id;
        int hold = false, r;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_SWITCH("hold", hold),
                OPTION_TEXT("tag", options.tag),
                { 0 },
        };
        lamina_layer *layer, *top;
        const char *ref;

        r = call_read_ref(call, &ref, table);
        if (r >= 0)
                r = call_use_layer(call, ref, id, &layer);
        if (r >= 0)
                r = job_begin(call);
        if (r < 0)
                return r;

        r = lamina_checkpoint(layer, &options, &top, &image_id);
        if (r < 0)
                return call_library(call, r);

        r = job_return_layer(call, top, hold);
        return r < 0 ? r : return_image(call, image_id);
}
CALL_HANDLER(checkpoint_layer, ACCESS_MANAGE, .is_job = true)

static int add_deletions(struct call *call, const char *const *keys, size_t n,
                         struct lamina_fork_options *options)
{
        struct lamina_label *labels = call_allocate(call, n + options->n_labels, sizeof(*labels));

        if (!labels)
                return -ENOMEM;

        for (size_t i = 0; i < n; i++)
                labels[i].key = keys[i];
        for (size_t i = 0; i < options->n_labels; i++)
                labels[n + i] = options->labels[i];
        options->labels = labels;
        options->n_labels += n;
        return 0;
}

static int fork_layer(struct call *call)
{
        struct lamina_fork_options options = { .struct_size = sizeof(options), JOB_CALLBACKS(call) };
        const char *const *names = NULL, *const *deleted = NULL;
        size_t n_names = 0, n_deleted = 0;
        uint64_t id = 0, image_id = 0;
        int hold = false, r;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_SWITCH("hold", hold),
                OPTION_FLAG("volatile", options.flags, LAMINA_CREATE_VOLATILE),
                OPTION_FLAG("ephemeral", options.flags, LAMINA_CREATE_EPHEMERAL),
                OPTION_LABELS("labels", options.labels, options.n_labels),
                OPTION_TEXTS("delete", deleted, n_deleted),
                { 0 },
        };
        lamina_layer *layer, **made;
        const char *ref;

        r = sd_bus_message_read(call->message, "s", &ref);
        if (r >= 0)
                r = option_read_texts(call, &(struct bus_option) OPTION_TEXTS("names", names, n_names));
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = add_deletions(call, deleted, n_deleted, &options);
        if (r >= 0)
                r = call_use_layer(call, ref, id, &layer);
        if (r < 0)
                return r;

        made = (lamina_layer **) call_allocate(call, n_names, sizeof(lamina_layer *));
        r = made ? job_begin_list(call, "layers", "ao") : -ENOMEM;
        if (r < 0)
                return r;

        r = lamina_fork(layer, names, n_names, &options, made, &image_id);
        for (size_t i = 0; r >= 0 && i < n_names; i++) {
                const uint64_t made_id = lamina_layer_id(made[i]);
                const int kept = call_keep_layer(call, made[i], hold);

                if (call->list_result >= 0)
                        call->list_result = kept < 0 ? kept
                                                     : sd_bus_message_append(job_results(call->job), "o",
                                                                             LAYER_PATH(made_id));
        }

        r = job_end_list(call, r);
        return r < 0 ? r : return_image(call, image_id);
}
CALL_HANDLER(fork_layer, ACCESS_MANAGE, .is_job = true)

static int rollback_layer(struct call *call)
{
        const char *ref, *target;
        lamina_layer *layer;
        uint64_t id = 0;
        int r;

        r = sd_bus_message_read(call->message, "ss", &ref, &target);
        if (r >= 0)
                r = call_read_options(call, (struct bus_option[]){ OPTION_NUMBER("id", id), { 0 } });
        if (r >= 0)
                r = call_use_layer(call, ref, id, &layer);
        return r < 0 ? r : call_library(call, lamina_rollback(layer, target, NULL));
}
CALL_HANDLER(rollback_layer, ACCESS_MANAGE)

const sd_bus_vtable checkpoint_methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        METHOD("CheckpointLayer", ("s", ref, "a{sv}", options), ("o", job), on_checkpoint_layer),
        METHOD("ForkLayer", ("s", ref, "as", names, "a{sv}", options), ("o", job), on_fork_layer),
        METHOD("RollbackLayer", ("s", ref, "s", target, "a{sv}", options), (NULL), on_rollback_layer),
        SD_BUS_VTABLE_END,
};
