/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/scenario.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "rig/trial.h"
#include "support/workers.h"

#define IMPORT(store, name, n_files, ...)                                                                    \
        import_named(store, name, n_files, (struct lamina_import_options){ .parent = "base", __VA_ARGS__ })

/* Too long for a sector of the table. */
static const char *long_label(char letter)
{
        static char value[2001];

        return memset(value, letter, sizeof(value) - 1);
}

static int create(lamina_store *store)
{
        return create_with(store, "web", "base", 0);
}

static int create_volatile(lamina_store *store)
{
        const struct lamina_create_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_CREATE_VOLATILE,
                .labels = &(struct lamina_label){ "mark", long_label('a') },
                .n_labels = 1,
        };

        return lamina_create(store, "web", "base", &options, NULL);
}

static int create_view(lamina_store *store)
{
        return create_with(store, "web", "base", LAMINA_CREATE_VIEW);
}

static int create_limited(lamina_store *store)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options),
                                                       .size_limit = 1 << 20 };

        return lamina_create(store, "web", "base", &options, NULL);
}

static int create_in_memory(lamina_store *store)
{
        return create_with(store, "web", "base", LAMINA_CREATE_MEMORY);
}

static int create_furnished(lamina_store *store)
{
        const char *content = content_of("hosts");
        const struct lamina_create_options options = {
                .struct_size = sizeof(options),
                .labels = &(struct lamina_label){ "mark", long_label('a') },
                .n_labels = 1,
                .init_files = &(struct lamina_init_file){ "hosts", S_IFREG | 0644, content, strlen(content) },
                .n_init_files = 1,
        };

        return lamina_create(store, "web", "base", &options, NULL);
}

/* Closing the store ends all of it. There are more handles than fit in a slot. */
static int use_ephemeral(lamina_store *store)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_CREATE_EPHEMERAL };
        lamina_layer *layers[9] = { NULL };
        lamina_mountpoint *mountpoint = NULL;
        int r;

        r = lamina_create(store, "job", "base", &options, &layers[0]);
        for (size_t i = 1; r >= 0 && i < ELEMENTSOF(layers); i++)
                r = lamina_get(store, "job", &layers[i]);
        if (r >= 0)
                r = lamina_mount(layers[0], NULL, &mountpoint);
        if (r >= 0)
                r = lamina_unmount(mountpoint, 0);

        for (size_t i = 0; i < ELEMENTSOF(layers); i++)
                (void) lamina_release(layers[i]);
        return r;
}

static int fill(lamina_store *store)
{
        for (unsigned i = 0; i < 4200; i++) {
                char name[32];
                int r;

                (void) snprintf(name, sizeof(name), "filler-%u", i);
                r = create_with(store, name, "base", LAMINA_CREATE_VOLATILE);
                if (r < 0 && r != -EEXIST)
                        return r;
        }
        return 0;
}

static int label(lamina_store *store)
{
        return set_label(store, "web", "b");
}

static int label_long(lamina_store *store)
{
        return set_label(store, "web", long_label('b'));
}

static int mount_lasting(lamina_store *store)
{
        return mount_ref(store, "web", LAMINA_MOUNT_PERSIST, NULL);
}

static int mount_legacy(lamina_store *store)
{
        int r;

        setenv("LAMINA_LEGACY_MOUNT", "1", 1);
        r = mount_lasting(store);
        unsetenv("LAMINA_LEGACY_MOUNT");
        return r;
}

static int unmount(lamina_store *store)
{
        return unmount_ref(store, "web");
}

static int remove_web(lamina_store *store)
{
        return remove_ref(store, "web", LAMINA_REMOVE_FORCE);
}

static int remove_later(lamina_store *store)
{
        return remove_ref(store, "web", LAMINA_REMOVE_DEFER);
}

static int remove_app(lamina_store *store)
{
        return remove_ref(store, "app", 0);
}

static int seal(lamina_store *store)
{
        return seal_ref(store, "web", "app");
}

static int alias(lamina_store *store)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        return lamina_stat(store, "base", &info) ?: lamina_alias(store, "twin", NULL, info.id, NULL);
}

static int import(lamina_store *store)
{
        return IMPORT(store, "app", 2, .flags = 0);
}

/* With this many files, an import flushes the whole filesystem instead of each. */
static int import_large(lamina_store *store)
{
        return IMPORT(store, "app", 300, .flags = 0);
}

static int import_tagged(lamina_store *store)
{
        return IMPORT(store, "app", 2, .tag = "app");
}

static int create_on_app(lamina_store *store)
{
        return create_with(store, "web", "app", 0);
}

static int move_tag(lamina_store *store)
{
        return lamina_tag(store, "base", "app");
}

static int checkpoint(lamina_store *store)
{
        const struct lamina_checkpoint_options options = { .struct_size = sizeof(options), .tag = "app" };
        lamina_layer *layer = NULL;
        int r = lamina_get(store, "web", &layer) ?: lamina_checkpoint(layer, &options, NULL, NULL);

        (void) lamina_release(layer);
        return r;
}

static int fork_web(lamina_store *store)
{
        lamina_layer *layer = NULL;
        int r = lamina_get(store, "web", &layer)
                        ?: lamina_fork(layer, (const char *[]){ "twin" }, 1, NULL, NULL, NULL);

        (void) lamina_release(layer);
        return r;
}

static int create_furnished_in_memory(lamina_store *store)
{
        const char *content = content_of("hosts");
        const struct lamina_create_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_CREATE_MEMORY,
                .init_files = &(struct lamina_init_file){ .path = "hosts",
                                                          .mode = S_IFREG | 0644,
                                                          .data = content,
                                                          .size = strlen(content) },
                .n_init_files = 1,
        };

        return lamina_create(store, "web", "base", &options, NULL);
}

static int roll_back(lamina_store *store)
{
        lamina_layer *layer = NULL;
        int r = lamina_get(store, "web", &layer) ?: lamina_rollback(layer, "app", NULL);

        (void) lamina_release(layer);
        return r ?: lamina_store_drain(store);
}

static int commit(lamina_store *store)
{
        const struct lamina_commit_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_COMMIT_EPOCH,
                                                       .tag = "app" };
        lamina_layer *layer;
        int r;

        r = lamina_get(store, "web", &layer);
        if (r < 0)
                return r;

        r = lamina_commit(layer, &options, NULL, NULL);
        (void) lamina_release(layer);
        return r;
}

static int tag_layer(lamina_store *store)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        uint64_t cursor = 0;

        while (lamina_layer_next(store, 0, &cursor, &info) > 0 && info.depth < 2)
                continue;
        return lamina_tag(store, info.chain_id, "app");
}

static int archive_fd = -EBADF;

static int load(lamina_store *store)
{
        /* With one job the steps come in the same order each time. */
        const struct lamina_load_options options = { .struct_size = sizeof(options), .jobs = 1 };
        char path[32];
        int fd, r;

        (void) snprintf(path, sizeof(path), "/proc/self/fd/%d", archive_fd);
        require_system(fd = open(path, O_RDONLY | O_CLOEXEC));
        r = lamina_load(store, fd, &options);
        close(fd);
        return r;
}

static int convert(lamina_store *store)
{
        struct lamina_convert_result result = { .struct_size = sizeof(result) };
        struct lamina_status status = { .struct_size = sizeof(status) };
        const int r = lamina_convert(store, NULL, &result) ?: lamina_store_status(store, &status);

        /* Only another client that is converting them can be using them. */
        require(r < 0 || result.n_remaining == 0 || status.n_clients > 1,
                "%" PRIu64 " layers keep their old files", result.n_remaining);
        return r;
}

static int get_directories(lamina_store *store)
{
        struct lamina_directories *directories;
        lamina_layer *layer;
        int r, fd;

        r = lamina_get(store, "app", &layer);
        if (r < 0)
                return r;

        r = lamina_layer_directories(layer, &directories);
        (void) lamina_release(layer);
        if (r < 0)
                return r;

        require_system(fd = open(directories->lowers[0], O_PATH | O_CLOEXEC));
        require(file_is_whole(fd, "app"), "%s lacks the layer's file", directories->lowers[0]);
        close(fd);
        free(directories);
        return 0;
}

static int prune(lamina_store *store)
{
        const struct lamina_prune_options options = { .struct_size = sizeof(options),
                                                      .flags = LAMINA_PRUNE_KEEP_BYTES };

        return lamina_prune(store, &options, NULL);
}

static int change_setting(lamina_store *store)
{
        return lamina_set_setting(store, "min-free-inodes", 5);
}

static void note_unmended(void *result, const struct lamina_finding *finding)
{
        if (finding->flags & LAMINA_FINDING_REPAIRED)
                return;

        *(int *) result = strcasestr(finding->message, "input/output error") ? -EIO
                          : strcasestr(finding->message, "no space")         ? -ENOSPC
                          : strstr(finding->message, "timed out")            ? -ETIMEDOUT
                                                                             : 0;
        require(*(int *) result < 0, "not repaired: %s: %s", finding->subject, finding->message);
}

static int mend(lamina_store *store)
{
        struct lamina_check_result result = { .struct_size = sizeof(result) };
        int unmended = 0;
        const struct lamina_check_options options = { sizeof(options), LAMINA_CHECK_REPAIR, note_unmended,
                                                      NULL, &unmended };

        return lamina_check(store, &options, &result) ?: unmended;
}

/* An import flushes the whole filesystem only while others have little to write. */
static void with_idle_machine(struct world *world)
{
        char path[64];
        FILE *file;

        (void) snprintf(path, sizeof(path), "%s/meminfo", world->directory);
        file = fopen(path, "wxe");
        if (!file)
                return;

        require(fputs("\nDirty: 0 kB\n", file) >= 0 && fclose(file) == 0, "cannot write %s: %m", path);
        require_system(mount(path, "/proc/meminfo", NULL, MS_BIND, NULL));
}

static void with_limited(struct world *world)
{
        require_ok(create_limited(world->store));
}

static void with_new(struct world *world)
{
        require_ok(create(world->store));
}

static void with_web(struct world *world)
{
        with_new(world);
        require_ok(write_file(world->store, "web", "notes"));
}

static void with_long_label(struct world *world)
{
        with_new(world);
        require_ok(set_label(world->store, "web", long_label('a')));
}

static void with_mount(struct world *world)
{
        with_web(world);
        require_ok(mount_lasting(world->store));
}

static void with_app(struct world *world)
{
        require_ok(import_tagged(world->store));
}

static void with_checkpoint(struct world *world)
{
        with_web(world);
        require_ok(checkpoint(world->store));
        require_ok(write_file(world->store, "web", "later"));
}

static void with_app_and_web(struct world *world, int (*create_web)(lamina_store *store))
{
        with_app(world);
        require_ok(create_web(world->store));
        require_ok(write_file(world->store, "web", "notes"));
}

static void with_app_and_furnished(struct world *world)
{
        with_app_and_web(world, create_furnished);
}

static void with_app_and_limited(struct world *world)
{
        with_app_and_web(world, create_limited);
}

static void with_app_and_memory(struct world *world)
{
        with_app_and_web(world, create_furnished_in_memory);
}

static void with_child_of_app(struct world *world)
{
        with_app(world);
        require_ok(create_on_app(world->store));
}

static void with_untagged(struct world *world)
{
        require_ok(import(world->store));
}

static void with_archive(struct world *world)
{
        if (archive_fd >= 0)
                return;

        require_system(archive_fd = memfd_create("archive", MFD_CLOEXEC));
        with_app(world);
        require_ok(lamina_save(world->store, (const char *[]){ "app", NULL }, archive_fd, NULL));
        require_ok(remove_app(world->store));
}

/* The layer keeps "base" from being evicted too. */
static void with_spare_app(struct world *world)
{
        with_new(world);
        with_app(world);
}

static void with_unflushed_app(struct world *world)
{
        require_ok(IMPORT(world->store, "app", 2, .tag = "app", .flags = LAMINA_IMPORT_NO_SYNC));
}

static void with_family(struct world *world)
{
        with_web(world);
        require_ok(seal(world->store));
        require_ok(create_on_app(world->store));
}

static void with_last_child(struct world *world)
{
        with_family(world);
        require_ok(remove_app(world->store));
}

static void with_damage(struct world *world)
{
        struct lamina_info app = { .struct_size = sizeof(app) };
        char path[128];

        with_app(world);
        require_ok(lamina_stat(world->store, "app", &app));
        if (app.flags & LAMINA_INFO_SHARED)
                (void) snprintf(path, sizeof(path), "%s/data/%" PRIx64 "/1", world->root, app.id);
        else
                (void) snprintf(path, sizeof(path), "%s/layers/%" PRIx64 "/fs/app", world->root, app.id);
        require_system(truncate(path, 100));
}

/* A kernel that cannot mount the shared form leaves nothing to convert. */
static void with_other_form(struct world *world)
{
        uint64_t form;
        int r;

        with_app(world);
        require_ok(lamina_get_setting(world->store, "layer-form", &form));
        r = lamina_set_setting(world->store, "layer-form",
                               form == LAMINA_FORM_SHARED ? LAMINA_FORM_DIRECTORY : LAMINA_FORM_SHARED);
        require(r >= 0 || r == -EOPNOTSUPP, "%s", lamina_last_error());
}

static void with_web_on_app(struct world *world)
{
        with_app(world);
        require_ok(create_on_app(world->store));
}

static void scribble(const struct world *world, const char *name, off_t offset)
{
        char path[128];
        int fd;

        (void) snprintf(path, sizeof(path), "%s/%s", world->root, name);
        require_system(fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
        require_system(pwrite(fd, content_of(name), 512, offset));
        close(fd);
}

static off_t sector_of(uint64_t id, unsigned copy)
{
        uint64_t index = id & 0xffffff;

        return (off_t) ((index / 8 * 2 + copy) * 4096 + index % 8 * 512);
}

/* A fault of each kind that a repair mends by writing. */
static void with_faults(struct world *world)
{
        struct lamina_info web = { .struct_size = sizeof(web) };
        char path[128];

        with_mount(world);
        require_ok(lamina_stat(world->store, "web", &web));
        (void) snprintf(path, sizeof(path), "%s/layers/%" PRIx64 "/mnt", world->root, web.id);
        require_system(umount2(path, 0));

        scribble(world, "records", sector_of(0, 1));
        scribble(world, "records", sector_of(web.id, 0));
        scribble(world, "records", sector_of(100, 0));
        scribble(world, "records", sector_of(100, 1));
        scribble(world, "overflow/1000065.1", 0);

        (void) snprintf(path, sizeof(path), "%s/layers/1000066", world->root);
        require_system(mkdir(path, 0700));
        scribble(world, "layers/1000066/config", 0);
}

/* The dead leave a half-made layer, a half-changed one, and a mount. */
static void with_dead(struct world *world)
{
        with_long_label(world);

        pid_t pids[] = {
                stop_during(world, use_ephemeral, "mount-attached"),
                stop_during(world, label_long, "slot-committed"),
                stop_during(world, import, "import-flushed"),
        };

        /* Only now, or each would clean up after the last. */
        for (size_t i = 0; i < ELEMENTSOF(pids); i++)
                child_kill(pids[i]);
}

static void without_segment(struct world *world)
{
        with_family(world);
        require_ok(set_label(world->store, "web", long_label('a')));
        require_ok(mount_lasting(world->store));
        require_ok(remove_app(world->store));
        child_kill(stop_during(world, import, "import-flushed"));
        world_delete_segment(world);
}

#define WEB "web(base,notes)"
#define APP "+(app,base) app=(app,base)"

/* clang-format off */
const struct scenario scenarios[] = {
        { "initialise", .act = lamina_store_drain, "", { 0 }, "", .opens = true, .is_first = true },
        { "rebuild", .prepare = without_segment, lamina_store_drain, WEB "#a2000 ~web@", { 0 }, WEB "#a2000 ~web@",
          .opens = true },
        { "repair", .prepare = with_dead, lamina_store_reap, "web(base)#b2000", { 0 }, "web(base)#b2000",
          .opens = true },
        { "grow-segment", .act = fill, "", { 0 }, "", .point = "pool-backed" },
        { "grow-table", .act = fill, "", { 0 }, "", .point = "table-grown", .call = "write" },

        { "create", .act = create, "", { 0 }, "web(base)", .repeated = -EEXIST },
        { "create-volatile", .act = create_volatile, "", { 0 }, "~web(base)#a2000", .repeated = -EEXIST },
        { "create-view", .act = create_view, "", { 0 }, "web(base)", .repeated = -EEXIST },
        { "create-limited", .act = create_limited, "", { 0 }, "web(base)", .repeated = -EEXIST },
        { "create-in-memory", .act = create_in_memory, "", { 0 }, "~web(base)", .repeated = -EEXIST },
        { "create-furnished", .act = create_furnished, "", { 0 }, "web(base,hosts)#a2000", .repeated = -EEXIST },
        { "create-on-unflushed", .prepare = with_unflushed_app, create_on_app, APP, { 0 }, APP " web(app,base)",
          .repeated = -EEXIST, .unflushed = true },
        { "ephemeral", .act = use_ephemeral, "", { 0 }, "", .repeated = -EEXIST },
        { "alias", .act = alias, "", { 0 }, "twin!(base)", .repeated = -EEXIST },
        { "label", .prepare = with_new, label, "web(base)", { 0 }, "web(base)#b1" },
        { "label-long", .prepare = with_long_label, label_long, "web(base)#a2000", { 0 }, "web(base)#b2000" },
        { "seal", .prepare = with_web, seal, WEB, { 0 }, "app!(base,notes)", .repeated = -ENOENT },

        { "mount", .prepare = with_new, mount_lasting, "web(base)", { 0 }, "web(base) ~web@" },
        { "mount-chain", .prepare = with_web_on_app, mount_lasting, APP " web(app,base)", { 0 }, APP " web(app,base) ~web@" },
        { "mount-legacy", .prepare = with_web, mount_legacy, WEB, { 0 }, WEB " ~web@", .point = "legacy-mounted" },
        { "mount-limited", .prepare = with_limited, mount_lasting, "web(base)", { 0 }, "web(base) ~web@" },
        { "unmount", .prepare = with_mount, unmount, WEB " ~web@", { 0 }, WEB, .repeated = -EINVAL },

        { "remove-mounted", .prepare = with_mount, remove_web, WEB " ~web@", { WEB }, "", .repeated = -ENOENT },
        { "remove-later", .prepare = with_long_label, remove_later, "web(base)#a2000", { 0 }, "", .repeated = -ENOENT },
        { "remove-parent", .prepare = with_family, remove_app, "app!(base,notes) " WEB, { 0 }, WEB, .repeated = -ENOENT },
        { "remove-last-child", .prepare = with_last_child, remove_web, WEB, { 0 }, "", .repeated = -ENOENT },
        { "remove-image", .prepare = with_app, remove_app, APP, { 0 }, "", .repeated = -ENOENT },
        { "remove-base-image", .prepare = with_child_of_app, remove_app, APP " web(app,base)", { 0 },
          "+(app,base) web(app,base)", .repeated = -ENOENT },

        { "import", .act = import, "", { 0 }, "+(app,base)" },
        { "import-large", .prepare = with_idle_machine, import_large, "", { 0 }, "+(app,base)",
          .point = "record-written", .call = "syncfs" },
        { "import-tagged", .act = import_tagged, "", { 0 }, APP },
        { "import-heals", .prepare = with_damage, import_tagged, "+damaged app=(app?,base)",
          { "+damaged app=(refused)", "+(refused) app=(refused)" }, APP, .damaged = true, .unflushed = true },
        { "load", .prepare = with_archive, load, "", { 0 }, APP },
        { "tag", .prepare = with_untagged, tag_layer, "+(app,base)", { 0 }, APP },
        { "move-tag", .prepare = with_app, move_tag, APP, { 0 }, "+(app,base) =(app,base) app=(base)" },
        { "commit", .prepare = with_web, commit, WEB, { 0 }, "+(base,notes) app=(base,notes) " WEB },

        { "convert", .prepare = with_other_form, convert, APP, { 0 }, APP },
        { "directories", .prepare = with_app, get_directories, APP, { 0 }, APP },
        { "checkpoint", .prepare = with_checkpoint, checkpoint, "+(base,notes) app=(base,notes) web(base,later,notes)",
          { 0 },
          "+(base,later,notes) +(base,notes) =(base,notes) app=(base,later,notes) web(base,later,notes)" },
        { "checkpoint-first", .prepare = with_web, checkpoint, WEB, { 0 }, "+(base,notes) app=(base,notes) " WEB },
        { "fork", .prepare = with_web, fork_web, WEB, { "+(base,notes) =(base,notes) " WEB },
          "+(base,notes) =(base,notes) twin(base,notes) " WEB, .repeated = -EEXIST },
        { "rollback", .prepare = with_app_and_furnished, roll_back, APP " web(base,hosts,notes)#a2000", { 0 },
          APP " web(app,base,hosts)#a2000" },
        { "rollback-limited", .prepare = with_app_and_limited, roll_back, APP " " WEB, { 0 }, APP " web(app,base)" },
        { "rollback-in-memory", .prepare = with_app_and_memory, roll_back, APP " ~web(base,hosts,notes)", { 0 },
          APP " ~web(app,base,hosts)" },

        { "prune", .prepare = with_spare_app, prune, APP " web(base)", { 0 }, "web(base)" },
        { "setting", .act = change_setting, "", { 0 }, "%5", .unlisted = true },
        { "check-repair", .prepare = with_faults, mend, WEB " ~web@", { 0 }, WEB, .damaged = true, .unflushed = true },
};
/* clang-format on */

const size_t n_scenarios = ELEMENTSOF(scenarios);
