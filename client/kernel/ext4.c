/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/ext4.h"

#include <ext2fs/ext2fs.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/random.h>
#include <time.h>

#include "base/error.h"
#include "base/library.h"
#include "kernel/ext4-io.h"
#include "kernel/loop.h"
#include "records/format.h"

/* clang-format off */
#define EXT2FS_FUNCTIONS(X) \
        X(ext2fs_add_journal_inode) \
        X(ext2fs_allocate_tables) \
        X(ext2fs_bg_flags_set) \
        X(ext2fs_flush2) \
        X(ext2fs_free) \
        X(ext2fs_initialize) \
        X(ext2fs_inode_alloc_stats2) \
        X(ext2fs_mkdir) \
        X(ext2fs_read_inode_full) \
        X(ext2fs_set_gdt_csum) \
        X(ext2fs_write_inode_full)
/* clang-format on */

static int ext2fs_load(void);
LIBRARY_LOADER(ext2fs_load, "libext2fs.so.2", EXT2FS_FUNCTIONS)

#define BLOCKS_PER_INODE 2
#define INODE_SIZE 256
#define JOURNAL_BLOCKS_MIN 1024
#define JOURNAL_BLOCKS_MAX 16384

/* The kernel keeps one block in this many, up to a bound, from every writer. */
#define KERNEL_RESERVE_RATIO 50
#define KERNEL_RESERVE_MAX 4096

#define INODE_WORK EXT2_GOOD_OLD_FIRST_INO
#define INODE_UPPER (INODE_WORK + 1)

int ext4_check(void)
{
        return ext2fs_load();
}

/* Codes that are no errno are the library's own. */
static int explain(errcode_t code)
{
        if (code == EXT2_ET_NO_MEMORY)
                return error_oom();
        return code < EXT2_ET_BASE
                       ? error_errno(-(int) code, "cannot write its filesystem image")
                       : error_set(-EIO, "cannot make its filesystem (libext2fs error %ld)", code);
}

static void filesystem_freep(ext2_filsys *fs)
{
        if (*fs)
                sym_ext2fs_free(TAKE_PTR(*fs));
}

/* Works in memory. The superblock has no copies, which would each take a block of the store's filesystem. */
static errcode_t lay_out(int fd, uint32_t blocks, uint32_t inodes, ext2_filsys *ret)
{
        struct ext2_super_block wanted = {
                .s_rev_level = EXT2_DYNAMIC_REV,
                .s_blocks_count = blocks,
                .s_inodes_count = inodes,
                .s_log_block_size = __builtin_ctz(LOOP_BLOCK_SIZE / EXT2_MIN_BLOCK_SIZE),
                .s_inode_size = INODE_SIZE,
                .s_log_groups_per_flex = 4,
                .s_errors = EXT2_ERRORS_RO,
                .s_feature_compat = EXT2_FEATURE_COMPAT_EXT_ATTR | EXT2_FEATURE_COMPAT_DIR_INDEX |
                                    EXT4_FEATURE_COMPAT_SPARSE_SUPER2,
                .s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS |
                                      EXT4_FEATURE_INCOMPAT_FLEX_BG,
                .s_feature_ro_compat = EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER |
                                       EXT2_FEATURE_RO_COMPAT_LARGE_FILE | EXT4_FEATURE_RO_COMPAT_HUGE_FILE |
                                       EXT4_FEATURE_RO_COMPAT_GDT_CSUM | EXT4_FEATURE_RO_COMPAT_DIR_NLINK |
                                       EXT4_FEATURE_RO_COMPAT_EXTRA_ISIZE,
        };
        char name[16];

        (void) snprintf(name, sizeof(name), "%d", fd);
        return sym_ext2fs_initialize(name, EXT2_FLAG_64BITS, &wanted, ext4_io_manager(), ret);
}

/* Lays it out twice: first to learn how much its tables take. */
static errcode_t lay_out_with_room(int fd, uint32_t room, uint32_t journal, ext2_filsys *ret)
{
        uint32_t blocks = room + journal + MIN((room + journal) / KERNEL_RESERVE_RATIO, KERNEL_RESERVE_MAX);
        uint32_t inodes = room / BLOCKS_PER_INODE;
        _cleanup_(filesystem_freep) ext2_filsys trial = NULL;
        errcode_t code = lay_out(fd, blocks, inodes, &trial);

        if (code)
                return code;

        /* Each group has two bitmaps and its inodes, which are not placed yet. */
        blocks += trial->super->s_blocks_count - trial->super->s_free_blocks_count;
        blocks += trial->group_desc_count * (2 + trial->inode_blocks_per_group);
        return lay_out(fd, blocks, inodes, ret);
}

static errcode_t make_tables(int fd, ext2_filsys fs)
{
        struct ext2_super_block *super = fs->super;
        errcode_t code;

        if (getrandom(super->s_uuid, sizeof(super->s_uuid), 0) < 0 ||
            getrandom(super->s_hash_seed, sizeof(super->s_hash_seed), 0) < 0 ||
            ftruncate(fd, (off_t) super->s_blocks_count * LOOP_BLOCK_SIZE) < 0)
                return errno;
        super->s_def_hash_version = EXT2_HASH_HALF_MD4;

        code = sym_ext2fs_allocate_tables(fs);
        if (code)
                return code;

        /* Holes read as zeros, so the kernel need not fill the tables. */
        for (dgrp_t group = 0; group < fs->group_desc_count; group++)
                sym_ext2fs_bg_flags_set(fs, group, EXT2_BG_INODE_ZEROED);
        for (ext2_ino_t inode = 1; inode < EXT2_GOOD_OLD_FIRST_INO; inode++)
                if (inode != EXT2_ROOT_INO)
                        sym_ext2fs_inode_alloc_stats2(fs, inode, +1, 0);
        return 0;
}

static errcode_t make_directories(ext2_filsys fs, const struct stat *upper)
{
        struct ext2_inode_large inode;
        struct timespec now;
        errcode_t code;

        code = sym_ext2fs_mkdir(fs, EXT2_ROOT_INO, EXT2_ROOT_INO, NULL);
        code = code ?: sym_ext2fs_mkdir(fs, EXT2_ROOT_INO, INODE_WORK, LAYER_WORK);
        code = code ?: sym_ext2fs_mkdir(fs, EXT2_ROOT_INO, INODE_UPPER, LAYER_TREE);
        code = code ?: sym_ext2fs_read_inode_full(fs, INODE_UPPER, EXT2_INODE(&inode), sizeof(inode));
        if (code)
                return code;

        inode.i_mode = upper->st_mode;
        inode.i_uid = upper->st_uid;
        inode.i_gid = upper->st_gid;
        ext2fs_set_i_uid_high(inode, upper->st_uid >> 16);
        ext2fs_set_i_gid_high(inode, upper->st_gid >> 16);
        inode.i_mtime = (uint32_t) upper->st_mtime;
        inode.i_mtime_extra =
                (uint32_t) upper->st_mtim.tv_nsec << EXT4_EPOCH_BITS |
                ((((int64_t) upper->st_mtime - (int32_t) upper->st_mtime) >> 32) & EXT4_EPOCH_MASK);

        /* Only this tells one image's root from another's, and libext2fs sets whole seconds. */
        clock_gettime(CLOCK_REALTIME, &now);
        inode.i_crtime_extra |= (uint32_t) now.tv_nsec << EXT4_EPOCH_BITS;
        return sym_ext2fs_write_inode_full(fs, INODE_UPPER, EXT2_INODE(&inode), sizeof(inode));
}

int ext4_write(int fd, const struct ext4_options *format)
{
        uint32_t room = format->room / LOOP_BLOCK_SIZE;
        uint32_t journal = format->journal ? MIN(MAX(room / 64, JOURNAL_BLOCKS_MIN), JOURNAL_BLOCKS_MAX) : 0;
        _cleanup_(filesystem_freep) ext2_filsys fs = NULL;
        errcode_t code;
        int r;

        r = ext2fs_load();
        if (r < 0)
                return r;

        code = lay_out_with_room(fd, room, journal, &fs);
        code = code ?: make_tables(fd, fs) ?: make_directories(fs, &format->upper);
        if (!code && journal > 0)
                code = sym_ext2fs_add_journal_inode(fs, journal,
                                                    EXT2_MKJOURNAL_LAZYINIT | EXT2_MKJOURNAL_NO_MNT_CHECK);
        code = code ?: sym_ext2fs_set_gdt_csum(fs) ?: sym_ext2fs_flush2(fs, EXT2_FLAG_FLUSH_NO_SYNC);
        code = (fs ? ext4_io_write_error(fs->io) : 0) ?: code;
        return code ? explain(code) : 0;
}
