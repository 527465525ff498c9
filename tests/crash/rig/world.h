/* SPDX-License-Identifier: Apache-2.0 */
/* A store under trial, and the things that tests put in it. */
#pragma once

#include <stdbool.h>

#include "support/test.h"

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))

/* A failure names the trial, since one line of a test serves thousands of them. */
extern char trial_name[256];
void trial_fail(const char *file, int line, const char *format, ...)
        __attribute__((noreturn, format(printf, 3, 4)));

#define require(condition, ...) ((condition) ? (void) 0 : trial_fail(__FILE__, __LINE__, __VA_ARGS__))
#define require_ok(call) require((call) >= 0, "%s: %s", #call, lamina_last_error())
#define require_system(call) require((call) >= 0, "%s: %m", #call)

struct world {
        char directory[32];
        char disk[48];    /* an empty directory, for a filesystem */
        char runtime[48]; /* a tmpfs, for the segment */
        char root[64];    /* in `disk` */
        uint64_t timeout_usec;
        lamina_store *store; /* NULL while closed */
        int segment_fd;      /* while it is open: stands for a watcher, without which no event is written */
};

bool is_long_run(void);

/* Moves the process into a mount namespace of its own, so there is nothing to undo. */
void world_init(struct world *world);

int world_try_open(struct world *world);
void world_open(struct world *world);
void world_close(struct world *world);
void world_delete_segment(const struct world *world);
void world_rebuild(struct world *world);
void world_destroy(struct world *world);

/* Runs a program, which must succeed. */
#define run_program(...) run_arguments((const char *const[]){ __VA_ARGS__, NULL })
void run_arguments(const char *const *arguments);

/* A file's content follows from its name, so that whoever finds one can tell whether it is whole. */
const char *content_of(const char *name);
bool file_is_whole(int dir_fd, const char *name);

/* Imports a layer with the file /NAME, and `n_files` more in a directory. */
int import_named(lamina_store *store, const char *name, unsigned n_files,
                 struct lamina_import_options options);

/* These take a ref, and give what the library gave. */
int mount_ref(lamina_store *store, const char *ref, uint64_t flags, lamina_mountpoint **ret);
int unmount_ref(lamina_store *store, const char *ref);
int write_file(lamina_store *store, const char *ref, const char *name);
int set_label(lamina_store *store, const char *ref, const char *value);
int seal_ref(lamina_store *store, const char *ref, const char *name);
int remove_ref(lamina_store *store, const char *ref, uint64_t flags);
int create_with(lamina_store *store, const char *name, const char *parent, uint64_t flags);
