/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Registry1: jobs that pull from and push to an OCI registry. */
#include "bus/job.h"
#include "bus/objects.h"
#include "bus/options.h"

/* No option names a file, and only the service's own user gets its logins, keys and mirrors. */
static struct lamina_registry_options registry_for(const struct call *call)
{
        return (struct lamina_registry_options){
                .struct_size = sizeof(struct lamina_registry_options),
                .flags = call->peer->uid == geteuid() ? 0 : LAMINA_REGISTRY_NO_CONFIG,
        };
}

/* clang-format off */
#define REGISTRY_OPTIONS(registry)                                                                           \
        OPTION_FLAG("plain-http", (registry).flags, LAMINA_REGISTRY_PLAIN_HTTP),                             \
        OPTION_TEXT("username", (registry).username),                                                        \
        OPTION_TEXT("password", (registry).password),                                                        \
        OPTION_NUMBER("attempts", (registry).attempts)
/* clang-format on */

static void append_pulled(void *userdata, const struct lamina_loaded *loaded)
{
        struct call *call = userdata;

        call->list_result = sd_bus_message_append(
                job_results(call->job), "{sv}{sv}{sv}{sv}{sv}", "image", "t", loaded->image_id, "digest", "s",
                loaded->digest, "manifest-digest", "s", loaded->manifest_digest, "downloaded-bytes", "t",
                loaded->downloaded_bytes, "spared-bytes", "t", loaded->spared_bytes);
}

static int pull_image(struct call *call)
{
        struct lamina_registry_options registry = registry_for(call);
        struct lamina_pull_options options = {
                .struct_size = sizeof(options),
                .registry = &registry,
                .loaded = append_pulled,
                JOB_CALLBACKS(call),
        };
        int hold = false, r;
        size_t n_mirrors;
        const struct bus_option table[] = {
                REGISTRY_OPTIONS(registry),
                OPTION_TEXTS("mirrors", registry.mirrors, n_mirrors),
                OPTION_SWITCH("hold", hold),
                OPTION_FLAG("no-sync", options.flags, LAMINA_PULL_NO_SYNC),
                OPTION_FLAG("squash-owners", options.flags, LAMINA_PULL_SQUASH_OWNERS),
                OPTION_FLAG("whole", options.flags, LAMINA_PULL_WHOLE),
                OPTION_TEXT("tag", options.tag),
                OPTION_TEXT("platform", options.platform),
                OPTION_LABELS("labels", options.labels, options.n_labels),
                OPTION_NUMBER("max-size", options.max_size),
                { 0 },
        };
        lamina_layer *top;
        const char *image;

        r = call_read_ref(call, &image, table);
        if (r >= 0)
                r = job_begin(call);
        if (r >= 0)
                r = call_library(call, lamina_pull(call->store, image, &options, &top));
        if (r >= 0 && top)
                r = job_return_layer(call, top, hold && call->list_result >= 0);
        return r < 0 ? r : call->list_result;
}
CALL_HANDLER(pull_image, ACCESS_PULL, .is_job = true)

static int push_image(struct call *call)
{
        struct lamina_registry_options registry = registry_for(call);
        struct lamina_push_options options = { .struct_size = sizeof(options),
                                               .registry = &registry,
                                               JOB_CALLBACKS(call) };
        int as_index = false, r;
        const struct bus_option table[] = {
                REGISTRY_OPTIONS(registry),
                OPTION_SWITCH("index", as_index),
                OPTION_FLAG("gzip", options.flags, LAMINA_PUSH_GZIP),
                OPTION_FLAG("zstd", options.flags, LAMINA_PUSH_ZSTD),
                OPTION_FLAG("zstd-chunked", options.flags, LAMINA_PUSH_ZSTD_CHUNKED),
                { 0 },
        };
        char digest[LAMINA_DIGEST_SIZE];
        const char *const *refs;
        const char *image;
        size_t n_refs;

        r = option_read_texts(call, &(struct bus_option) OPTION_TEXTS("refs", refs, n_refs));
        if (r >= 0)
                r = call_read_ref(call, &image, table);
        if (r < 0)
                return r;
        if (n_refs != 1 && !as_index)
                return call_fail(call, -EINVAL, "without the option \"index\" a push takes one ref, not %zu",
                                 n_refs);

        r = job_begin(call);
        if (r < 0)
                return r;

        r = as_index ? lamina_push_index(call->store, refs, empty_to_null(image), &options, digest)
                     : lamina_push(call->store, refs[0], empty_to_null(image), &options, digest);
        return r < 0 ? call_library(call, r)
                     : sd_bus_message_append(job_results(call->job), "{sv}", "manifest-digest", "s", digest);
}
CALL_HANDLER(push_image, ACCESS_PUSH, .is_job = true)

const sd_bus_vtable registry_methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_METHOD_WITH_ARGS("PullImage", SD_BUS_ARGS("s", image, "a{sv}", options),
                                SD_BUS_RESULT("o", job), on_pull_image,
                                SD_BUS_VTABLE_UNPRIVILEGED | SD_BUS_VTABLE_SENSITIVE),
        SD_BUS_METHOD_WITH_ARGS("PushImage", SD_BUS_ARGS("as", refs, "s", image, "a{sv}", options),
                                SD_BUS_RESULT("o", job), on_push_image,
                                SD_BUS_VTABLE_UNPRIVILEGED | SD_BUS_VTABLE_SENSITIVE),
        SD_BUS_VTABLE_END,
};
