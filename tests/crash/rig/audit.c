/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/audit.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shm/slot-word.h"

struct words {
        char word[32][192];
        size_t n;
};

__attribute__((format(printf, 2, 3))) static void add_word(struct words *words, const char *format, ...)
{
        va_list arguments;

        require(words->n < ELEMENTSOF(words->word), "too much to describe");
        va_start(arguments, format);
        (void) vsnprintf(words->word[words->n++], sizeof(words->word[0]), format, arguments);
        va_end(arguments);
}

static int compare_words(const void *a, const void *b)
{
        return strcmp(a, b);
}

static void join_words(struct words *words, const char *separator, char *text, size_t size)
{
        qsort(words->word, words->n, sizeof(words->word[0]), compare_words);

        text[0] = '\0';
        for (size_t i = 0, used = 0; i < words->n && used < size; i++)
                used += snprintf(text + used, size - used, "%s%s", i ? separator : "", words->word[i]);
}

void describe_files(lamina_store *store, uint64_t id, char files[static 128])
{
        const struct lamina_mount_options options = { .struct_size = sizeof(options),
                                                      .flags = LAMINA_MOUNT_DETACHED };
        struct words words = { .n = 0 };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        DIR *dir;
        int r;

        require_ok(lamina_get_id(store, id, &layer));
        r = lamina_mount(layer, &options, &mountpoint);
        require(r >= 0 || r == -EBADMSG, "%s", lamina_last_error());
        require_ok(lamina_release(layer));
        if (r < 0) {
                (void) snprintf(files, 128, "refused");
                return;
        }

        dir = fdopendir(openat(lamina_mountpoint_fd(mountpoint), ".", O_RDONLY | O_CLOEXEC));
        require(dir, "cannot list a mount: %m");
        for (const struct dirent *entry; (entry = readdir(dir));)
                if (entry->d_type == DT_REG && entry->d_name[0] != '.')
                        add_word(&words, "%s%s", entry->d_name,
                                 file_is_whole(dirfd(dir), entry->d_name) ? "" : "?");
        closedir(dir);

        require_ok(lamina_unmount(mountpoint, 0));
        join_words(&words, ",", files, 128);
}

static bool exports_whole(lamina_store *store, uint64_t id)
{
        int fd = open("/dev/null", O_WRONLY | O_CLOEXEC), r;
        lamina_layer *layer;

        require_ok(lamina_get_id(store, id, &layer));
        r = lamina_export_layer(layer, fd, NULL);
        require_ok(lamina_release(layer));
        close(fd);
        return r >= 0;
}

static void require_config_kept(lamina_store *store, const struct lamina_info *info)
{
        char *config = NULL;

        if (info->image_id != 0)
                require_ok(lamina_layer_config(store, info->id, &config, NULL));
        free(config);
}

static void describe_layer(lamina_store *store, const struct lamina_info *info, struct words *words)
{
        char files[128], label[32] = "";
        struct lamina_label *labels;
        size_t n_labels;

        require_ok(lamina_get_labels(store, info->id, &labels, &n_labels));
        if (n_labels > 0)
                (void) snprintf(label, sizeof(label), "#%c%zu", labels[0].value[0], strlen(labels[0].value));
        free(labels);

        require_config_kept(store, info);
        if (info->n_mounts > 0)
                add_word(words, "~%s@", info->name);

        describe_files(store, info->id, files);
        if (!info->chain_id[0])
                add_word(words, "%s%s%s(%s)%s", info->flags & LAMINA_INFO_VOLATILE ? "~" : "", info->name,
                         info->kind == LAMINA_KIND_COMMITTED ? "!" : "", files, label);
        else if (!exports_whole(store, info->id))
                add_word(words, "+damaged");
        else if (strcmp(files, "base") != 0)
                add_word(words, "+(%s)%s", files, label);
}

static void describe_image(lamina_store *store, const struct lamina_image_info *info, struct words *words)
{
        char files[128], **tags, *config;

        require_ok(lamina_image_config(store, info->id, &config, NULL));
        require(strstr(config, "diff_ids"), "an image's config is \"%s\"", config);
        free(config);

        if (info->manifest_digest[0]) {
                require_ok(lamina_image_manifest(store, info->manifest_digest, &config, NULL));
                free(config);
        }

        require_ok(lamina_get_tags(store, info->id, &tags));
        describe_files(store, info->layer_id, files);
        if (!tags[0])
                add_word(words, "=(%s)", files);
        for (char **tag = tags; *tag; tag++)
                if (strcmp(*tag, "base") != 0 || strcmp(files, "base") != 0)
                        add_word(words, "%s=(%s)", *tag, files);
        free(tags);
}

void describe_store(lamina_store *store, char state[static STATE_SIZE])
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info layer = { .struct_size = sizeof(layer) };
        struct words words = { .n = 0 };
        uint64_t setting;

        require_ok(lamina_get_setting(store, "min-free-inodes", &setting));
        if (setting != 0)
                add_word(&words, "%%%" PRIu64, setting);

        for (uint64_t cursor = 0; lamina_layer_next(store, 0, &cursor, &layer) > 0;)
                if (strncmp(layer.name, "filler", 6) != 0)
                        describe_layer(store, &layer, &words);
        for (uint64_t cursor = 0; lamina_image_next(store, &cursor, &image) > 0;)
                describe_image(store, &image, &words);

        join_words(&words, " ", state, STATE_SIZE);
}

static struct lamina_status settle(lamina_store *store)
{
        struct lamina_status status = { .struct_size = sizeof(status) };

        require_ok(lamina_store_reap(store));
        require_ok(lamina_store_drain(store));
        require_ok(lamina_store_status(store, &status));
        return status;
}

void require_settled(lamina_store *store)
{
        struct lamina_lock_info lock = { .struct_size = sizeof(lock) };
        struct lamina_status status = settle(store);

        require(status.n_pending == 0 && status.n_handles == 0 && status.n_clients == 1,
                "%" PRIu64 " pending, %" PRIu64 " handles, %" PRIu64 " clients", status.n_pending,
                status.n_handles, status.n_clients);
        require(lamina_lock_next(store, &(uint64_t){ 0 }, &lock) == 0, "the %s of \"%s\" is still held",
                lock.type, lock.name);
}

static void on_finding(void *userdata, const struct lamina_finding *finding)
{
        require(userdata && fnmatch(userdata, finding->message, FNM_EXTMATCH) == 0, "check: %s: %s: %s",
                finding->type, finding->subject, finding->message);
}

uint64_t find_only(lamina_store *store, uint64_t flags, const char *tolerated)
{
        const struct lamina_check_options options = { sizeof(options), flags, on_finding, NULL,
                                                      (void *) tolerated };
        struct lamina_check_result result = { .struct_size = sizeof(result) };

        require_ok(lamina_check(store, &options, &result));
        return result.n_problems;
}

void require_sound(lamina_store *store)
{
        find_only(store, LAMINA_CHECK_DEEP, NULL);
}

static void remove_id(lamina_store *store, uint64_t id)
{
        const struct lamina_remove_options options = { sizeof(options), LAMINA_REMOVE_FORCE, id };

        require_ok(lamina_remove(store, NULL, &options));
}

static void remove_everything(lamina_store *store)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info layer = { .struct_size = sizeof(layer) };

        for (uint64_t cursor = 0; lamina_image_next(store, &cursor, &image) > 0;)
                remove_id(store, image.id);
        for (uint64_t cursor = 0; lamina_layer_next(store, 0, &cursor, &layer) > 0;)
                remove_id(store, layer.id);
}

static void require_only(const char *root, const char *name, const char *allowed)
{
        char path[128], word[NAME_MAX + 3];
        DIR *dir;

        (void) snprintf(path, sizeof(path), "%s/%s", root, name);
        dir = opendir(path);
        require(dir, "cannot list %s: %m", path);

        for (const struct dirent *entry; (entry = readdir(dir));) {
                (void) snprintf(word, sizeof(word), " %s ", entry->d_name);
                require(strstr(" . .. ", word) || strstr(allowed, word), "%s/%s is left", path,
                        entry->d_name);
        }
        closedir(dir);
}

static bool has_member(const char *root, const char *name)
{
        char path[128];

        (void) snprintf(path, sizeof(path), "%s/%s", root, name);
        return access(path, F_OK) == 0;
}

static void require_no_mounts(const char *root)
{
        FILE *table = fopen("/proc/self/mountinfo", "re");
        char line[4096];

        require(table, "cannot read the mount table: %m");
        while (fgets(line, sizeof(line), table))
                require(!strstr(line, root), "a mount is left: %s", line);
        (void) fclose(table);
}

/* A slot shows that it is being recovered until that is done, however many heirs die at it. */
void await_heirs(const struct world *world)
{
        struct layout *at = mmap(NULL, sizeof(*at), PROT_READ, MAP_SHARED, world->segment_fd, 0);
        uint32_t index = 1;

        require(at != MAP_FAILED, "cannot map the segment: %m");
        for (unsigned attempt = 0;; attempt++) {
                if (lamina_store_reap(world->store) >= 0) {
                        while (index < at->header.slots.capacity &&
                               word_operation(at->slots[index].word) != OPERATION_RECOVER)
                                index++;
                        if (index >= at->header.slots.capacity)
                                break;
                }
                require(attempt < 60000, "slot %u is not recovered: %s", index, lamina_last_error());
                usleep(1000);
        }
        munmap(at, sizeof(*at));
}

/* No call of the library would show a lost cell or a stale link. */
static void require_blank_segment(const char *path)
{
        static const uint32_t no_buckets[N_HIGH_BUCKETS];
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        struct layout *at = mmap(NULL, sizeof(*at), PROT_READ, MAP_SHARED, fd, 0);

        require(at != MAP_FAILED, "cannot map %s: %m", path);
        for (uint32_t i = 1; i < at->header.slots.capacity; i++)
                require(word_state(at->slots[i].word) == SLOT_FREE && !at->links[i].to[0] &&
                                !at->links[i].to[1],
                        "slot %u is left", i);
        for (uint32_t i = 1; i < at->header.cells.capacity; i++)
                require(at->cells[i].owner == 0, "cell %u is left to slot 0x%x", i, at->cells[i].owner);
        require(memcmp((const void *) at->low_buckets, no_buckets, sizeof(at->low_buckets)) == 0 &&
                        memcmp((const void *) at->high_buckets, no_buckets, sizeof(at->high_buckets)) == 0,
                "a name is left");

        munmap(at, sizeof(*at));
        close(fd);
}

void require_nothing_leaked(struct world *world)
{
        struct lamina_status status;

        remove_everything(world->store);
        status = settle(world->store);
        require_blank_segment(status.segment);

        require_only(world->root, ".", " data donors empty last-use layers lock overflow records settings ");
        if (has_member(world->root, "data")) {
                require_only(world->root, "data", "");

                /* What was merged in the index belongs to no one layer. */
                require_ok(lamina_prune(world->store, NULL, NULL));
                require_only(world->root, "donors", "");
        }
        require_only(world->root, "layers", "");
        require_only(world->root, "overflow", "");
        require_only(world->root, "empty", "");
        require_no_mounts(world->root);

        /* A record that is left would come back. */
        world_rebuild(world);
        require_ok(lamina_store_status(world->store, &status));
        require(status.n_layers + status.n_images + status.n_tags + status.n_mounts == 0, "a record is left");
}
